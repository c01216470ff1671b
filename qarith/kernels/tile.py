"""Sums of products in vector registers: the innermost block of every matrix product, and a row's moments."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.kernels.lanes import I16, I32, I64, LANES, Lanes, address, call_llvm, shuffle, splat

# The sums in one register.
_WIDTH = 8
# A panel holds the weights of this many units.
PANEL = 2 * _WIDTH
_SUMS, _PAIRS = ir.VectorType(I32, _WIDTH), ir.VectorType(I16, 2 * _WIDTH)


def _multiply_pairs(context: Any, builder: Any, a: Any, b: Any) -> Any:
    """Sums of neighbouring int16 products, on Numba's target: an instruction that the target lacks aborts LLVM."""
    if "+avx2" in context.codegen().magic_tuple()[2].split(","):
        return call_llvm(builder, "llvm.x86.avx2.pmadd.wd", _SUMS, a, b)
    wide = ir.VectorType(I32, 2 * _WIDTH)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(shuffle(builder, products, products, range(parity, 2 * _WIDTH, 2)) for parity in (0, 1)))


def _multiply_add(context: Any, builder: Any, total: Any, x: Any, weights: Any) -> Any:
    if total.type != _SUMS:
        return builder.fadd(total, builder.fmul(x, weights))
    pairs = builder.bitcast(x, _PAIRS), builder.sext(weights, _PAIRS)
    return builder.add(total, _multiply_pairs(context, builder, *pairs))


@intrinsic
def pair_moments(typing: Any, row: types.Array, at: types.Integer) -> Any:
    """Two vectors of int16 from position `at`, as the sum of each pair and the wrapped sum of its squares."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(
            address(context, builder, row, values[0], values[1], I64(2 * LANES)), _PAIRS.as_pointer()
        )
        halves = [builder.load(builder.gep(first, [I32(half)]), align=1) for half in (0, 1)]
        ones = ir.Constant(_PAIRS, [1] * _PAIRS.count)
        sums = [_multiply_pairs(context, builder, half, ones) for half in halves]
        squares = [_multiply_pairs(context, builder, half, half) for half in halves]
        joined = [shuffle(builder, low, high, range(LANES)) for low, high in (sums, squares)]
        return context.make_tuple(builder, signature.return_type, joined)

    return types.UniTuple(Lanes(types.int32), 2)(row, types.int64), generate


class _Operands:
    """Loads from a tile's arrays, each taken as flat."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        names = ("x", "starts", "offsets", "panels", "bias", "out")
        self.arrays = dict(zip(names, zip(signature.args, values, strict=True), strict=False))

    def size(self, name: str, axis: int) -> Any:
        kind, array = self.arrays[name]
        return self.builder.extract_value(self.context.make_array(kind)(self.context, self.builder, array).shape, axis)

    def pointer(self, name: str, at: Any, count: int) -> Any:
        first = address(self.context, self.builder, *self.arrays[name], at, I64(count))
        vector = ir.VectorType(self.context.get_value_type(self.arrays[name][0].dtype), count)
        return self.builder.bitcast(first, vector.as_pointer())

    def load(self, name: str, at: Any, count: int) -> Any:
        return self.builder.load(self.pointer(name, at, count), align=1)

    def position(self, name: str, at: Any) -> Any:
        return self.builder.bitcast(self.load(name, at, 1), I64)

    def index(self, major: Any, stride: Any, minor: Any) -> Any:
        return self.builder.add(self.builder.mul(major, stride), minor)


def _generate(rows: int, vectors: int, context: Any, builder: Any, signature: Any, values: Any) -> None:
    operands = _Operands(context, builder, signature, values)
    pitch, first_row, first_panel, first_step, last_step = values[6:]
    is_float = isinstance(signature.args[0].dtype, types.Float)
    group, word = (1, ir.FloatType()) if is_float else (2, I32)
    zeros = ir.Constant(ir.VectorType(word, _WIDTH), None)
    sums = {cell: cgutils.alloca_once_value(builder, zeros) for cell in product(range(rows), range(vectors))}
    starts = [operands.position("starts", builder.add(first_row, I64(row))) for row in range(rows)]

    with cgutils.for_range_slice(builder, first_step, last_step, I64(1)) as (step, _):
        offset = operands.position("offsets", step)
        weights = []
        for vector in range(vectors):
            line = operands.index(builder.add(first_panel, I64(vector // 2)), operands.size("panels", 1), step)
            at = operands.index(line, I64(PANEL * group), I64(vector % 2 * _WIDTH * group))
            weights.append(operands.load("panels", at, _WIDTH * group))
        for row, start in enumerate(starts):
            x = splat(builder, builder.bitcast(operands.load("x", builder.add(start, offset), group), word), _WIDTH)
            for vector in range(vectors):
                total = sums[row, vector]
                builder.store(_multiply_add(context, builder, builder.load(total), x, weights[vector]), total)

    begins = builder.icmp_signed("==", first_step, I64(0))
    for (row, vector), total in sums.items():
        unit = operands.index(first_panel, I64(PANEL), I64(vector * _WIDTH))
        at = operands.index(builder.add(first_row, I64(row)), pitch, unit)
        target = operands.pointer("out", at, _WIDTH)
        base = builder.load(builder.select(begins, operands.pointer("bias", unit, _WIDTH), target), align=1)
        part = builder.load(total)
        result = builder.fadd(base, part) if is_float else builder.add(base, builder.sext(part, base.type))
        builder.store(result, target, align=1)


def make_tile(rows: int, panels: int) -> Any:
    """An intrinsic that sums steps [first_step, last_step) for so many rows and panels.

    It adds them to the bias if they are the first steps, and otherwise to what `out` holds.
    """

    @intrinsic
    def tile(
        typing: Any,
        x: Any,
        starts: Any,
        offsets: Any,
        weights: Any,
        bias: Any,
        out: Any,
        pitch: Any,
        row: Any,
        panel: Any,
        first_step: Any,
        last_step: Any,
    ) -> Any:
        signature = types.none(x, starts, offsets, weights, bias, out, *[types.int64] * 5)
        return signature, lambda *arguments: _generate(rows, panels * PANEL // _WIDTH, *arguments)

    return tile
