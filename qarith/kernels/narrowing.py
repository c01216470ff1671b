"""From int32 lanes to an output's codes. x86 narrows several vectors together in far fewer instructions than each."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.kernels.lane_type import I32, I64, LANES, Lanes, call_llvm, shuffle, splat
from qarith.kernels.lanes import address, saturated
from qarith.kernels.target import HAS_AVX2, HAS_AVX512

# The int32 in one register, and in each of the 128-bit blocks within which x86 packs.
_REGISTER, _BLOCK = 16 if HAS_AVX512 else 8, 4


def _packed(builder: Any, instruction: str, registers: list[Any]) -> list[Any]:
    """Each two registers as one, saturated to half their width."""
    name = f"llvm.x86.avx512.{instruction}.512" if HAS_AVX512 else f"llvm.x86.avx2.{instruction}"
    wide = registers[0].type
    narrow = ir.VectorType(ir.IntType(wide.element.width // 2), 2 * wide.count)
    return [call_llvm(builder, name, narrow, *registers[at : at + 2]) for at in range(0, len(registers), 2)]


def _clamped(builder: Any, codes: Any, is_signed: bool, low: Any, high: Any) -> Any:
    compare = builder.icmp_signed if is_signed else builder.icmp_unsigned
    for order, bound in ((">", low), ("<", high)):
        bounds = splat(builder, builder.trunc(bound, codes.type.element), codes.type.count)
        codes = builder.select(compare(order, codes, bounds), codes, bounds)
    return codes


def _bytes_by_packing(builder: Any, vectors: list[Any], is_signed: bool, zero_point: Any, *bounds: Any) -> list[Any]:
    parts = [range(at, at + _REGISTER) for at in range(0, LANES, _REGISTER)]
    words = _packed(builder, "packssdw", [shuffle(builder, v, v, part) for v in vectors for part in parts])
    offset = splat(builder, builder.trunc(zero_point, ir.IntType(16)), 2 * _REGISTER)
    words = [call_llvm(builder, f"llvm.sadd.sat.v{2 * _REGISTER}i16", w.type, w, offset) for w in words]
    # Each block of the result holds that block of four registers.
    order = [block * 4 + register for register in range(4) for block in range(_REGISTER // _BLOCK)]
    results = []
    for woven in _packed(builder, "packsswb" if is_signed else "packuswb", words):
        blocks = builder.bitcast(_clamped(builder, woven, is_signed, *bounds), ir.VectorType(I32, _REGISTER))
        codes = builder.bitcast(shuffle(builder, blocks, blocks, order), woven.type)
        results += [shuffle(builder, codes, codes, range(at, at + LANES)) for at in range(0, woven.type.count, LANES)]
    return results


@intrinsic
def store_codes(typing: Any, array: types.Array, places: Any, four: Any, limits: Any) -> Any:
    """Four whole vectors, to four flat positions, each within the limits and then with their zero point added."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        written, positions, sums, ends = values
        vectors, is_signed = cgutils.unpack_tuple(builder, sums), array.dtype.signed
        low, high, zero_point = (
            context.cast(builder, value, kind, types.int64)
            for value, kind in zip(cgutils.unpack_tuple(builder, ends), limits, strict=True)
        )
        bounds = builder.add(low, zero_point), builder.add(high, zero_point)
        if HAS_AVX2 and array.dtype.bitwidth == 8:
            codes = _bytes_by_packing(builder, vectors, is_signed, zero_point, *bounds)
        else:
            offset = splat(builder, builder.trunc(zero_point, vectors[0].type.element))
            narrow = (saturated(context, builder, builder.add(v, offset), four.dtype, array.dtype) for v in vectors)
            codes = [_clamped(builder, vector, is_signed, *bounds) for vector in narrow]
        for position, vector in zip(cgutils.unpack_tuple(builder, positions), codes, strict=True):
            first = address(context, builder, array, written, position, I64(LANES))
            builder.store(vector, builder.bitcast(first, vector.type.as_pointer()), align=1)

    return types.none(array, types.UniTuple(types.int64, 4), four, limits), generate


@intrinsic
def nearest_int32(typing: Any, lanes: Lanes) -> Any:
    """Of float32 lanes whose results fit, with ties to even."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,), half = values, LANES // 2
        if HAS_AVX512 or not HAS_AVX2:
            nearest = call_llvm(builder, f"llvm.rint.v{LANES}f32", vector.type, vector)
            return builder.fptosi(nearest, ir.VectorType(I32, LANES))
        halves = (shuffle(builder, vector, vector, range(first, first + half)) for first in (0, half))
        low, high = (call_llvm(builder, "llvm.x86.avx.cvt.ps2dq.256", ir.VectorType(I32, half), h) for h in halves)
        return shuffle(builder, low, high, range(LANES))

    return Lanes(types.int32)(lanes), generate
