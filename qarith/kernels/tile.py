"""Sums of products in vector registers: the innermost block of every matrix product, and a row's moments."""

from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qarith.kernels.lane_type import I32, I64, LANES, Lanes, call_llvm, shuffle, splat
from qarith.kernels.lanes import address
from qarith.kernels.target import HAS_AVX2, HAS_VNNI

# A panel holds the weights of this many units.
PANEL = 16
# The sums in one register.
_WIDTH = 16 if HAS_VNNI else 8
_SUMS, _PAIRS, _BYTES = (ir.VectorType(ir.IntType(32 // group), group * _WIDTH) for group in (1, 2, 4))
_ONES = ir.Constant(_PAIRS, [1] * _PAIRS.count)


def _multiply_pairs(builder: Any, a: Any, b: Any) -> Any:
    """Sums of neighbouring int16 products."""
    if HAS_AVX2:
        return call_llvm(builder, "llvm.x86.avx512.pmaddw.d.512" if HAS_VNNI else "llvm.x86.avx2.pmadd.wd", _SUMS, a, b)
    wide = ir.VectorType(I32, 2 * _WIDTH)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(shuffle(builder, products, products, range(parity, 2 * _WIDTH, 2)) for parity in (0, 1)))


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


# By the type of the staged activations: the inner step, and where its 32-bit words lie from the step's offset.
_STEPS: dict[types.Type, tuple[Any, tuple[int, ...]]] = {
    types.float32: (_float_step, (0,)),
    types.int16: (_pair_step, (0,)),
    types.int8: (_offset_step, (0,)),
    types.uint8: (_split_step, (0, LANES)),
}


@intrinsic
def pair_moments(typing: Any, row: types.Array, at: types.Integer) -> Any:
    """Two vectors of int16 from position `at`, as the sum of each pair and the wrapped sum of its squares."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(
            address(context, builder, row, values[0], values[1], I64(2 * LANES)), _PAIRS.as_pointer()
        )
        parts = [builder.load(builder.gep(first, [I32(part)]), align=1) for part in range(LANES // _WIDTH)]
        sums = [_multiply_pairs(builder, part, _ONES) for part in parts]
        squares = [_multiply_pairs(builder, part, part) for part in parts]
        joined = [shuffle(builder, moments[0], moments[-1], range(LANES)) for moments in (sums, squares)]
        return context.make_tuple(builder, signature.return_type, joined)

    return types.UniTuple(Lanes(types.int32), 2)(row, types.int64), generate


@intrinsic
def narrow_product(typing: Any, x: Lanes, weights: Lanes) -> Any:
    """x * weights, for floats or for lanes that hold int16 values, which x86 multiplies twice as fast as int32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if x.element == types.float32:
            return builder.fmul(*values)
        if not HAS_AVX2:
            return builder.mul(*values)
        factors = values[0], builder.and_(values[1], values[1].type([0xFFFF] * LANES))
        parts = [
            _multiply_pairs(builder, *(builder.bitcast(shuffle(builder, f, f, lanes), _PAIRS) for f in factors))
            for lanes in (range(first, first + _WIDTH) for first in range(0, LANES, _WIDTH))
        ]
        return shuffle(builder, parts[0], parts[-1], range(LANES))

    return x(x, weights), generate


class _Operands:
    """Loads from a tile's arrays, each taken as flat."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        names = ("x", "starts", "offsets", "panels", "bias", "out")
        self.arrays = dict(zip(names, zip(signature.args, values, strict=True), strict=False))
        staged = signature.args[0].dtype
        self.group = 32 // staged.bitwidth
        self.sums = ir.VectorType(ir.FloatType(), _WIDTH) if staged == types.float32 else _SUMS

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

    def activations(self, start: Any, offset: int) -> Any:
        """One step's 32 bits of activations, in every lane."""
        word = self.load("x", self.builder.add(start, I64(offset)), self.group)
        return splat(self.builder, self.builder.bitcast(word, self.sums.element), _WIDTH)

    def weights(self, first_panel: Any, vector: int, step: Any) -> Any:
        panel, unit = divmod(vector * _WIDTH, PANEL)
        line = self.index(self.builder.add(first_panel, I64(panel)), self.size("panels", 1), step)
        at = self.index(line, I64(PANEL * self.group), I64(unit * self.group))
        return self.load("panels", at, _WIDTH * self.group)


def _generate(rows: int, vectors: int, span: int, context: Any, builder: Any, signature: Any, values: Any) -> None:
    operands, staged = _Operands(context, builder, signature, values), signature.args[0].dtype
    pitch, first_row, first_panel, first_step, last_step = values[6:]
    (inner_step, words), is_float = _STEPS[staged], staged == types.float32
    add, zeros = builder.fadd if is_float else builder.add, ir.Constant(operands.sums, None)
    starts = [operands.position("starts", builder.add(first_row, I64(row))) for row in range(rows)]
    initial = [operands.activations(start, 0) if staged == types.uint8 else zeros for start in starts]
    sums = {cell: cgutils.alloca_once_value(builder, initial[cell[0]]) for cell in product(range(rows), range(vectors))}

    with cgutils.for_range_slice(builder, first_step, last_step, I64(span)) as (step, _):
        offset, steps = operands.position("offsets", step), [builder.add(step, I64(ahead)) for ahead in range(span)]
        weights = [[operands.weights(first_panel, vector, each) for each in steps] for vector in range(vectors)]
        for row, start in enumerate(starts):
            first = builder.add(start, offset)
            x = [[operands.activations(first, ahead * operands.group + at) for at in words] for ahead in range(span)]
            for vector in range(vectors):
                factors = [factor for w, words in zip(weights[vector], x, strict=True) for factor in (w, *words)]
                total = builder.load(sums[row, vector])
                if len(sums) == 1 and not is_float:  # A lone sum would wait for each multiplication.
                    total = add(total, inner_step(builder, zeros, *factors))
                else:
                    total = inner_step(builder, total, *factors)
                builder.store(total, sums[row, vector])

    begins = builder.icmp_signed("==", first_step, I64(0))
    for (row, vector), total in sums.items():
        unit = operands.index(first_panel, I64(PANEL), I64(vector * _WIDTH))
        at = operands.index(builder.add(first_row, I64(row)), pitch, unit)
        target = operands.pointer("out", at, _WIDTH)
        base = builder.load(builder.select(begins, operands.pointer("bias", unit, _WIDTH), target), align=1)
        part = builder.load(total)
        builder.store(add(base, part if is_float else builder.sext(part, base.type)), target, align=1)


def make_tile(rows: int, panels: int, span: int = 1) -> Any:
    """An intrinsic that sums steps [first_step, last_step) for so many rows and panels.

    It adds them to the bias if they are the first steps, and otherwise to what `out` holds. The products of `span`
    steps, whose activations lie side by side, are added before they are widened. Split bytes start from their
    row's correction, so they take all steps in one call.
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
        return signature, lambda *arguments: _generate(rows, panels * PANEL // _WIDTH, span, *arguments)

    return tile
