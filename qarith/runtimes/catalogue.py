"""The built-in runtimes: what each stands for, how to tell that it is yours, and which it is based on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """A runtime with a `fallback` has a delegate. Its `base`, if it has one, is then the base of the delegate."""

    summary: str
    version: str
    # The boards or processors, and the build flag, setting or log line.
    where: str
    sign: str
    base: str | None = None
    fallback: str | None = None


_LITERT, _ACL = "ai-edge-litert 2.4.1 on x86-64", "Compute Library 24.11 on AArch64"
_CMSIS_NN = "tflite-micro 90b983c2 with CMSIS-NN 4ab83cc3, emulated"
_ARM64 = "ai-edge-litert 2.4.1 on AArch64, emulated"
_ARM64_BOARDS = "64-bit Raspberry Pi, phones"
_REFERENCE, _OPTIMIZED = "resolver BUILTIN_REF", "resolver BUILTIN_WITHOUT_DEFAULT_DELEGATES"
_DELEGATED = 'the log says "Created TensorFlow Lite XNNPACK delegate"'

CATALOGUE = {
    "tflm": Entry(
        "TensorFlow Lite Micro's reference kernels",
        "tflite-micro 0.dev20261023182759",
        "any microcontroller",
        "no OPTIMIZED_KERNEL_DIR, or the Python package",
    ),
    "litert_ref": Entry("LiteRT's reference kernels", _LITERT, "x86-64", _REFERENCE),
    "litert_opt": Entry("LiteRT's optimized kernels, without XNNPACK", _LITERT, "x86-64", _OPTIMIZED, "litert_ref"),
    "litert_xnnpack": Entry("LiteRT with its default settings", _LITERT, "x86-64", _DELEGATED, fallback="litert_opt"),
    "acl": Entry("Arm's NEON layer-norm kernel", _ACL, "AArch64", "NEQLSTMLayerNormalizationKernel", "acl_ref"),
    "acl_ref": Entry("The reference in Arm's layer-norm test", _ACL, "any", "Compute Library's test suite"),
    "tflm_cmsis_nn": Entry(
        "TensorFlow Lite Micro with CMSIS-NN", _CMSIS_NN, "Cortex-M", "OPTIMIZED_KERNEL_DIR=cmsis_nn", "tflm"
    ),
    "tflm_cmsis_nn_single": Entry(
        "TensorFlow Lite Micro with CMSIS-NN, built to round once",
        _CMSIS_NN,
        "Cortex-M",
        "also -DCMSIS_NN_USE_SINGLE_ROUNDING",
        "tflm_cmsis_nn",
    ),
    "litert_ref_arm64": Entry("LiteRT's reference kernels on AArch64", _ARM64, _ARM64_BOARDS, _REFERENCE, "litert_ref"),
    "litert_opt_arm64": Entry("LiteRT's optimized kernels on AArch64", _ARM64, _ARM64_BOARDS, _OPTIMIZED, "litert_opt"),
    "litert_xnnpack_arm64": Entry(
        "LiteRT with its default settings on AArch64",
        _ARM64,
        "Raspberry Pi 4 and 5, phones",
        _DELEGATED,
        "litert_xnnpack",
        "litert_opt_arm64",
    ),
    "litert_xnnpack_arm64_a53": Entry(
        "LiteRT with its default settings on a Cortex-A53",
        _ARM64,
        "Raspberry Pi 3 and Zero 2",
        "the same line, and CPU part 0xd03 in /proc/cpuinfo",
        "litert_xnnpack_arm64",
        "litert_opt_arm64",
    ),
}
# With no runtime named, a verification passes an output of these alone.
DESKTOP = ("tflm", "litert_ref", "litert_opt", "litert_xnnpack")


def lineage(name: str) -> list[str]:
    """A built-in runtime, its base, the base of that, and so on."""
    base = CATALOGUE[name].base
    return [name, *lineage(base)] if base else [name]
