"""What Numba's target, which need not be the host, can do. An instruction that the target lacks aborts LLVM."""

from numba.core.registry import cpu_target

_, _, _FEATURE_LIST = cpu_target.target_context.codegen().magic_tuple()
_FEATURES = set(_FEATURE_LIST.split(","))

HAS_AVX2 = "+avx2" in _FEATURES
HAS_AVX512 = {"+avx512bw", "+avx512vl"} <= _FEATURES
HAS_VBMI = HAS_AVX512 and "+avx512vbmi" in _FEATURES
HAS_VNNI = HAS_AVX512 and "+avx512vnni" in _FEATURES
