"""BATCH_MATMUL: products of two stacks of matrices, neither of which need be a constant."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.plans.accumulator import USUAL, Accumulator
from qarith.plans.faults import Fault, LowestCodesOnBothSides
from qarith.plans.protocol import Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import EndsInRequantize, Requantize, Rescale, require_symmetric_int16, scale_ratio
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, route, select
from qarith.runtimes.measured.batch_matmul import MIXED
from qarith.tensor import QParams


@dataclass(frozen=True)
class Stacks:
    """`left` is [..., rows, depth] and `right` is [..., depth, units], once each has been transposed if it is to be."""

    left: Shape
    right: Shape
    transposes_left: bool
    transposes_right: bool

    @property
    def depth(self) -> int:
        return self.left[-1]

    @property
    def batch(self) -> Shape:
        return np.broadcast_shapes(self.left[:-2], self.right[:-2])

    @property
    def product(self) -> Shape:
        return *self.batch, self.left[-2], self.right[-1]

    def operands(self, zero_points: tuple[int, int] = (0, 0)) -> tuple[Operand, ...]:
        left = ("depth", "row") if self.transposes_left else ("row", "depth")
        right = ("channel", "depth") if self.transposes_right else ("depth", "channel")
        return Operand("a", zero_points[0], axes=left), Operand("b", zero_points[1], axes=right)


@dataclass(frozen=True, eq=False)
class BatchMatmul(EndsInRequantize):
    """Each operand less its zero point, multiplied and summed in `bits` bits."""

    stacks: Stacks
    zero_points: tuple[int, int]
    bits: int
    fault: Fault | None = None
    accumulator: Accumulator = USUAL

    locality: ClassVar[Locality] = "whole"

    def operands(self) -> tuple[Operand, ...]:
        return self.stacks.operands(self.zero_points)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        a, b = (Span.of_codes(x.dtype, zero_point) for x, zero_point in zip(inputs, self.zero_points, strict=True))
        span = a.times(b).scaled(self.stacks.depth)
        yield StageSpan("acc", span, self.accumulator.narrowest(self.bits), self.output.rescale)

    def faults(self) -> tuple[Fault, ...]:
        return (self.fault,) if self.fault else ()

    def constants(self) -> dict[str, Constants]:
        word = self.accumulator.constants(self.bits)
        return {"acc": {"zero_points": list(self.zero_points), **word}, **self.output.constants()}


@dataclass(frozen=True, eq=False)
class FloatBatchMatmul(Plan):
    stacks: Stacks

    locality: ClassVar[Locality] = "whole"

    def operands(self) -> tuple[Operand, ...]:
        return self.stacks.operands()

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.stacks.product, inputs[0].dtype),)


def _transposed(shape: Shape) -> Shape:
    return *shape[:-2], shape[-1], shape[-2]


def plan_stacks(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> Stacks:
    if len(a) < 2 or len(b) < 2:
        raise DomainError(f"a and b must have at least two axes, not the shapes {a} and {b}")
    left, right = _transposed(a) if transpose_a else a, _transposed(b) if transpose_b else b
    if left[-1] != right[-2]:
        raise DomainError(f"a has rows of {left[-1]} and b has columns of {right[-2]}: their shapes are {a} and {b}")
    if any(1 != m != n != 1 for m, n in zip(reversed(a[:-2]), reversed(b[:-2]), strict=False)):
        raise DomainError(f"the leading axes of the shapes {a} and {b} do not broadcast")
    stacks = Stacks(left, right, transpose_a, transpose_b)
    check_shape(stacks.product, "the output")
    return stacks


def _shape_traits(stacks: Stacks) -> dict[str, int]:
    return {"rank": len(stacks.product), "empty": 0 in (*stacks.left, *stacks.right)}


def plan_float_batch_matmul(stacks: Stacks, runtime: RuntimeLike | None) -> FloatBatchMatmul:
    if runtime is not None:
        route(runtime, "batch_matmul", "float32", **_shape_traits(stacks))
    return FloatBatchMatmul(stacks)


def plan_batch_matmul(
    stacks: Stacks, a: QParams, b: QParams, output: QParams, runtime: RuntimeLike | None
) -> BatchMatmul:
    is_mixed = a.dtype == np.int16 and b.dtype == np.int8
    if output.dtype != a.dtype or not (b.dtype == a.dtype or is_mixed):
        raise UnsupportedError(f"BATCH_MATMUL does not take {a.dtype} by {b.dtype} to {output.dtype}")
    require_symmetric_int16("batch_matmul", a, b, output)
    if is_mixed and b.zero_point != 0:
        raise UnsupportedError(f"int16 BATCH_MATMUL needs zero points of 0, not {b.zero_point}")
    peak = Span.of_codes(a.dtype, a.zero_point).times(Span.of_codes(b.dtype, b.zero_point)).peak() * stacks.depth
    if a.dtype == np.int16 and peak >= 2**47:
        raise UnsupportedError(f"a depth of {stacks.depth} can take the accumulator beyond its defined 48 bits")
    types = MIXED if is_mixed else a.dtype.name
    record = select(runtime, "batch_matmul", types, right_zero_point=b.zero_point != 0, **_shape_traits(stacks)).record
    fault = LowestCodesOnBothSides() if types == "int8" and record.pairs_in_16_bits else None
    rescale = Rescale.by(record.rule, scale_ratio(a.scale, b.scale, output.scale, record.scale_arithmetic))
    bits = 64 if a.dtype == np.int16 else 32
    stage = Requantize.to(output, rescale)
    return BatchMatmul(stacks, (a.zero_point, b.zero_point), bits, fault, output=stage, output_shape=stacks.product)
