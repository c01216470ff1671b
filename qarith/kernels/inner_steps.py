"""Sums of a few products in one vector register, with each processor's own instructions."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from qarith.kernels.lane_type import I32, I64, LANES, Lanes, call_llvm, shuffle
from qarith.kernels.lanes import address
from qarith.kernels.target import HAS_AVX2, HAS_VNNI

# The sums in one register. A panel holds the weights of so many units.
PANEL = 16 if HAS_VNNI else 8
_SUMS, _PAIRS, _BYTES = (ir.VectorType(ir.IntType(32 // group), group * PANEL) for group in (1, 2, 4))
_ONES = ir.Constant(_PAIRS, [1] * _PAIRS.count)


def _multiply_pairs(builder: Any, a: Any, b: Any) -> Any:
    """Sums of neighbouring int16 products."""
    if HAS_AVX2:
        return call_llvm(builder, "llvm.x86.avx512.pmaddw.d.512" if HAS_VNNI else "llvm.x86.avx2.pmadd.wd", _SUMS, a, b)
    wide = ir.VectorType(I32, 2 * PANEL)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(shuffle(builder, products, products, range(parity, 2 * PANEL, 2)) for parity in (0, 1)))


def _float_step(builder: Any, total: Any, weights: Any, x: Any) -> Any:
    return builder.fadd(total, builder.fmul(x, weights))


def _pair_step(builder: Any, total: Any, weights: Any, x: Any) -> Any:
    return builder.add(total, _multiply_pairs(builder, builder.bitcast(x, _PAIRS), builder.sext(weights, _PAIRS)))


def _offset_step(builder: Any, total: Any, weights: Any, x: Any) -> Any:
    """VNNI only. Four products of an unsigned byte and a signed one, added without saturation."""
    return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", _SUMS, total, x, builder.bitcast(weights, _SUMS))


def _split_step(builder: Any, total: Any, *operands: Any) -> Any:
    """AVX2 only. It saturates each pair of products to int16, which magnitudes of at most 128 never pass.

    `operands` are the weights, magnitudes and signs of one step or of two, whose pairs are added before they widen.
    """
    pairs = []
    for at in range(0, len(operands), 3):
        weights, magnitudes, signs = (builder.bitcast(operand, _BYTES) for operand in operands[at : at + 3])
        pairs.append(call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", _PAIRS, magnitudes, builder.xor(weights, signs)))
    return builder.add(total, _multiply_pairs(builder, reduce(builder.add, pairs), _ONES))


class InnerStep(NamedTuple):
    # Takes the builder, the sums so far, the weights and the words.
    add_products: Callable[..., Any]
    # Where the 32-bit words of activations lie from the step's offset.
    words: tuple[int, ...] = (0,)


# By the type of the staged activations.
INNER_STEPS: dict[types.Type, InnerStep] = {
    types.float32: InnerStep(_float_step),
    types.int16: InnerStep(_pair_step),
    types.int8: InnerStep(_offset_step),
    types.uint8: InnerStep(_split_step, (0, LANES)),
}


def _load_pairs(context: Any, builder: Any, array_type: types.Array, array: Any, at: Any) -> list[Any]:
    """Two vectors of int16, as registers."""
    first = builder.bitcast(address(context, builder, array_type, array, at, I64(2 * LANES)), _PAIRS.as_pointer())
    return [builder.load(builder.gep(first, [I32(part)]), align=1) for part in range(LANES // PANEL)]


def _joined(builder: Any, registers: list[Any]) -> Any:
    return shuffle(builder, registers[0], registers[-1], range(LANES))


@intrinsic
def pair_moments(typing: Any, row: types.Array, at: types.Integer) -> Any:
    """Two vectors of int16 from position `at`, as the sum of each pair and the wrapped sum of its squares."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = _load_pairs(context, builder, row, *values)
        sums = _joined(builder, [_multiply_pairs(builder, part, _ONES) for part in parts])
        squares = _joined(builder, [_multiply_pairs(builder, part, part) for part in parts])
        return context.make_tuple(builder, signature.return_type, (sums, squares))

    return types.UniTuple(Lanes(types.int32), 2)(row, types.int64), generate
