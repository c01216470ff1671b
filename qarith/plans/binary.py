"""ADD, SUB, SQUARED_DIFFERENCE and MUL, with broadcasting."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, name_of, type_range
from qarith.errors import UnsupportedError
from qarith.plans.plain import broadcast_shape
from qarith.plans.protocol import Constants, Operand
from qarith.plans.rescale import (
    EndsInRequantize,
    Requantize,
    Rescale,
    VectorBody,
    activation_range,
    power_of_two_exponent,
    require_one_type,
    scale_ratio,
    vector_body,
)
from qarith.plans.sampled import Sampled
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for, select
from qarith.runtimes.measured.binary import Addition
from qarith.tensor import QParams, QTensor

# How the operands' sizes compare along an axis, with a standing for the one that is broadcast furthest in.
_BOTH, _A_REPEATS, _B_REPEATS = range(3)
# The optimized kernels have vector code for these stretches of axes, innermost first, and for any part of them.
_VECTOR_PATTERN = (_BOTH, _A_REPEATS, _BOTH, _B_REPEATS, _BOTH)


@dataclass(frozen=True, eq=False)
class Binary(EndsInRequantize):
    zero_points: tuple[int, int]

    def operands(self) -> tuple[Operand, ...]:
        return tuple(map(Operand, "ab", self.zero_points))

    def constants(self) -> dict[str, Constants]:
        operands = {name: {"zero_point": value} for name, value in zip("ab", self.zero_points, strict=True)}
        return {**operands, **self.output.constants()}

    def centred_spans(self, *inputs: Array) -> list[Span]:
        return [Span.of_codes(x.dtype, zero_point) for x, zero_point in zip(inputs, self.zero_points, strict=True)]


@dataclass(frozen=True, eq=False)
class Add(Binary):
    """Each operand, less its zero point and times 2**left_shift, is rescaled. Their `combination` is requantized."""

    left_shift: int
    rescales: tuple[Rescale, Rescale]
    # The operator's name: add, sub or squared_difference.
    combination: str = "add"

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        operands = zip(self.centred_spans(*inputs), self.rescales, strict=True)
        a, b = (span.scaled(2**self.left_shift * rescale.scale) for span, rescale in operands)
        yield StageSpan("a", a)
        yield StageSpan("b", b)
        acc = a.plus(b if self.combination == "add" else b.scaled(-1))
        if self.combination == "squared_difference":
            acc = Span(0.0, acc.peak() ** 2)
        yield StageSpan("acc", acc, rescale=self.output.rescale)

    def constants(self) -> dict[str, Constants]:
        operands = {
            name: {"zero_point": zero_point, "left_shift": self.left_shift, **rescale.constants()}
            for name, zero_point, rescale in zip("ab", self.zero_points, self.rescales, strict=True)
        }
        return {**operands, **self.output.constants()}


@dataclass(frozen=True, eq=False)
class Mul(Binary):
    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        a, b = self.centred_spans(*inputs)
        yield StageSpan("acc", a.times(b), rescale=self.output.rescale)


def _is_broadcast(a: QTensor, b: QTensor, shape: Shape) -> bool:
    return not a.data.size == b.data.size == math.prod(shape)


def _rule(record: Any, a: QTensor, b: QTensor, shape: Shape) -> str:
    return str(record.rule if _is_broadcast(a, b, shape) else record.same_shape_rule or record.rule)


def _operand_vector(record: Addition, a: Shape, b: Shape, shape: Shape) -> VectorBody | None:
    a, b = ((1,) * (len(shape) - len(operand)) + operand for operand in (a, b))
    if a == b:
        return vector_body(record.vector_rule, record.lanes, math.prod(shape))
    axes = [sizes for sizes in zip(reversed(a), reversed(b), strict=True) if sizes != (1, 1)]
    if next(size_a != 1 for size_a, size_b in axes if size_a != size_b):
        axes = [sizes[::-1] for sizes in axes]
    stretches = [
        (kind, math.prod(map(max, sizes)))
        for kind, sizes in groupby(axes, lambda s: _BOTH if s[0] == s[1] else _A_REPEATS if s[0] == 1 else _B_REPEATS)
    ]
    pattern = iter(_VECTOR_PATTERN)
    if not record.vectors_when_broadcast or not all(kind in pattern for kind, _ in stretches):
        return None
    innermost, run = stretches[0]
    if innermost == _BOTH:
        return vector_body(record.vector_rule, record.lanes, run)
    return vector_body(record.splat_rule, record.splat_lanes, run)


def _direct(scales: tuple[float, float], output: float) -> tuple[int, list[Rescale], Rescale]:
    """Integer weights, the larger of 21 bits, and one rounding."""
    ratios = [float(scale_ratio(scale, 1, output, "float32")) for scale in scales]
    places = 21 - math.frexp(max(ratios))[1]
    weights = [Rescale.by("single", round(math.ldexp(ratio, places))) for ratio in ratios]
    return 0, weights, Rescale.by("single", 2.0**-places)


def _shifted(exponents: list[int], output: int) -> tuple[int, list[Rescale], Rescale]:
    if max(exponents) != output or min(exponents) < output - 15:
        raise UnsupportedError(
            "with pot_scale_int16 and power-of-two scales, one input must have the output's scale, "
            "and the other a scale from 2**-15 of it up to the same"
        )
    return 0, [Rescale.by("single_away", 2.0 ** (e - output)) for e in exponents], Rescale.by("single", 1)


def _reach(operand: QTensor) -> float:
    """The largest real value that the operand can stand for, in magnitude."""
    return max(abs(code - operand.qparams.zero_point) for code in type_range(operand.dtype)) * float(
        operand.qparams.scale
    )


def _check_narrowing(operator: str, reach: float, output: QParams, runtime: RuntimeLike | None) -> None:
    if (steps := reach / float(output.scale)) + abs(output.zero_point) > 32766:
        detail = f"with results of up to {steps:.0f} output steps, which its vectors wrap at 16 bits"
        arithmetic_for(runtime, operator, name_of(output.dtype), detail, lambda record: not record.narrows_vectors)


def _left_shift(combination: str, dtype: np.dtype[Any]) -> int:
    """The spare bits that the sum, or the square, leaves in 32."""
    if combination == "squared_difference":
        return 0 if dtype == np.int16 else 7
    return 15 if dtype == np.int16 else 20


def plan_add(
    combination: str,
    a: QTensor,
    b: QTensor,
    output: QParams,
    activation: str,
    pot_scale_int16: bool,
    runtime: RuntimeLike | None,
) -> Add:
    scales, output_scale = (float(a.qparams.scale), float(b.qparams.scale)), float(output.scale)
    ratios = tuple(scale_ratio(scale, 1, output_scale, "float32") for scale in scales)
    runtime, record = select(runtime, combination, name_of(a.dtype), ratio=ratios)
    require_one_type(combination, a.qparams, b.qparams, output)
    shape = broadcast_shape(a.shape, b.shape)
    exponents = [e for scale in (*scales, output_scale) if (e := power_of_two_exponent(scale)) is not None]
    if record.method == "direct" and combination != "squared_difference":
        left_shift, operands, last = _direct(scales, output_scale)
    elif record.shifts_powers_of_two and pot_scale_int16 and len(exponents) == 3:
        select(runtime, combination, name_of(a.dtype), shifts_a_broadcast=_is_broadcast(a, b, shape))
        left_shift, operands, last = _shifted(exponents[:2], exponents[2])
    else:
        left_shift, common = _left_shift(combination, a.dtype), 2 * max(scales)
        vector, rule = _operand_vector(record, a.shape, b.shape, shape), _rule(record, a, b, shape)
        operands = [
            Rescale.by(rule, scale_ratio(scale, 1, common, record.scale_arithmetic), vector) for scale in scales
        ]
        step = common / 2**left_shift
        other_factor = step if combination == "squared_difference" else 1
        last = Rescale.by(rule, scale_ratio(step, other_factor, output_scale, record.scale_arithmetic))
        if last.shift > 0:
            select(runtime, combination, name_of(a.dtype), enlarges=True)
        if vector:
            _check_narrowing(combination, _reach(a) + _reach(b), output, runtime)
    zero_points = a.qparams.zero_point, b.qparams.zero_point
    stage = Requantize.to(output, last, activation)
    return Add(zero_points, left_shift, (operands[0], operands[1]), combination, output=stage, output_shape=shape)


def plan_mul(
    a: QTensor, b: QTensor, output: QParams, activation: str, same_tensor: bool, runtime: RuntimeLike | None
) -> Mul | Sampled:
    ratio = scale_ratio(a.qparams.scale, b.qparams.scale, output.scale, "float32")
    runtime, record = select(runtime, "mul", name_of(a.dtype), ratio=ratio)
    require_one_type("mul", a.qparams, b.qparams, output)
    shape = broadcast_shape(a.shape, b.shape)
    if same_tensor and record.squares:
        bounds = activation_range(output, activation)
        return Sampled("square", a.qparams, output, "float32_even", record.squares == "fused", bounds, operand="a")
    if math.prod(shape) >= record.lanes:
        _check_narrowing("mul", _reach(a) * _reach(b), output, runtime)
    scale = scale_ratio(a.qparams.scale, b.qparams.scale, output.scale, record.scale_arithmetic)
    vector = vector_body(record.vector_rule, record.lanes, math.prod(shape))
    rescale = Rescale.by(_rule(record, a, b, shape), scale, vector)
    zero_points = a.qparams.zero_point, b.qparams.zero_point
    return Mul(zero_points, output=Requantize.to(output, rescale, activation), output_shape=shape)
