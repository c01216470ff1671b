"""Reductions over axes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, flag, integer, name_of, signed_range
from qarith.errors import UnsupportedError
from qarith.plans.movement import integer_list
from qarith.plans.protocol import Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import Requantize, Rescale, scale_ratio, vector_body
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.reduction import Averaging, Summing
from qarith.tensor import QParams

Function = Literal["mean", "sum", "reduce_prod", "reduce_max", "reduce_min"]


class Axes(NamedTuple):
    """The axes of an input of `shape` that are `reduced`, in order. The call `listed` so many, repeats included."""

    shape: Shape
    reduced: tuple[int, ...]
    listed: int
    keep_dims: bool

    @property
    def terms(self) -> int:
        """How many values go into each output."""
        return prod(self.shape[axis] for axis in self.reduced)

    @property
    def output_shape(self) -> Shape:
        if self.keep_dims:
            return tuple(1 if axis in self.reduced else size for axis, size in enumerate(self.shape))
        return tuple(size for axis, size in enumerate(self.shape) if axis not in self.reduced)


@dataclass(frozen=True, eq=False)
class OverAxes(Plan):
    axes: Axes
    dtype: np.dtype[Any]

    locality: ClassVar[Locality] = "whole"

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.axes.output_shape, self.dtype),)


@dataclass(frozen=True, eq=False)
class Reduction(OverAxes):
    """`function` of the values as they are. Integers wrap at 32 bits, and an extreme passes over NaN."""

    function: Function


@dataclass(frozen=True, eq=False)
class ExtremePosition(OverAxes):
    """Where along one axis the largest value, or else the smallest, first occurs."""

    of_largest: bool


@dataclass(frozen=True, eq=False)
class SumOfCodes(OverAxes):
    """A 32-bit sum. Unless it `is_centred`, it is of raw codes, and a later offset makes up for their zero point."""

    input_zero_point: int
    is_centred: bool

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input_zero_point),)

    @property
    def subtracted(self) -> int:
        """What is taken off each code."""
        return self.input_zero_point if self.is_centred else 0

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        acc = Span.of_codes(self.dtype, self.subtracted).scaled(self.axes.terms)
        yield StageSpan("acc", acc, rescale=self.output_stage.rescale if self.output_stage else None)


@dataclass(frozen=True, eq=False)
class RescaledSum(SumOfCodes):
    output: Requantize

    @property
    def output_stage(self) -> Requantize:
        return self.output

    def constants(self) -> dict[str, Constants]:
        return {"input": {"zero_point": self.subtracted, "terms": self.axes.terms}, "output": self.output.stage()}


@dataclass(frozen=True, eq=False)
class Float32Sum(SumOfCodes):
    """sum * gain + offset in float32. The offset holds the input's zero point, and under ties to even the output's."""

    gain: float
    zero_point: int
    ties_to_even: bool
    is_fused: bool
    # What the conversion to int32 makes of a float that is too high.
    above_int32: int

    def constants(self) -> dict[str, Constants]:
        return {"output": {"scale": self.gain, "zero_point": self.zero_point}}


def plan_axes(shape: Shape, axes: ArrayLike, keep_dims: bool) -> Axes:
    """An axis may be named twice. A tensor without axes may be reduced over axis 0, which does nothing."""
    rank = len(shape)
    named = [integer(axis, "axes", -rank, max(rank - 1, 0)) for axis in integer_list(axes, "axes")]
    if not rank and len(named) > 1:
        raise UnsupportedError(f"x has no axes, so it cannot be reduced over {len(named)}")
    listed = [axis % rank for axis in named] if rank else []
    planned = Axes(shape, tuple(sorted(set(listed))), len(listed), flag(keep_dims, "keep_dims"))
    if planned.terms == 0:
        raise UnsupportedError(f"a reduction over an empty axis is not defined, and x has shape {shape}")
    return planned


def record_for(runtime: RuntimeLike | None, operator: str, types: str, axes: Axes, **traits: Any) -> Any:
    return select(runtime, operator, types, listed_axes=axes.listed, input_rank=len(axes.shape), **traits).record


def _divided(rescale: Rescale, terms: int) -> Rescale:
    """The runtimes divide the integer multiplier, after a left shift that makes up for the quotient's lost bits."""
    places = min(terms.bit_length() - 1, 31 + int(rescale.shift))
    quotient = Rescale.fixed(rescale.rule, (int(rescale.multiplier) << places) // terms, rescale.shift - places)
    return replace(quotient, scale=np.asarray(rescale.scale / terms))


def _plan_centred(axes: Axes, source: QParams, output: QParams, divisor: int, rule: str) -> RescaledSum:
    rescale = _divided(Rescale.by(rule, scale_ratio(source.scale, 1, output.scale, "float64")), divisor)
    return RescaledSum(axes, output.dtype, source.zero_point, is_centred=True, output=Requantize.to(output, rescale))


def _plan_image_mean(axes: Axes, source: QParams, output: QParams, record: Averaging) -> RescaledSum:
    """The input's zero point is rounded to output steps by itself, which moves every output by up to half a step."""
    zero_point = np.float32(scale_ratio(source.zero_point, source.scale, output.scale, "float32"))
    offset = output.zero_point - int(zero_point + np.copysign(np.float32(0.5), zero_point))
    vector = vector_body(record.vector_rule, record.lanes, axes.shape[3])
    rescale = Rescale.by(record.rule, source.scale / (np.float32(axes.terms) * output.scale), vector)
    stage = replace(Requantize.to(output, rescale), zero_point=offset)
    return RescaledSum(axes, output.dtype, source.zero_point, is_centred=False, output=stage)


def _plan_float32(axes: Axes, source: QParams, output: QParams, divisor: int, record: Summing) -> Float32Sum:
    gain = float(source.scale / output.scale * (1 / np.float32(divisor)))
    lowest, highest = signed_range(32)
    return Float32Sum(
        axes,
        output.dtype,
        source.zero_point,
        is_centred=False,
        gain=gain,
        zero_point=output.zero_point,
        ties_to_even=record.method == "float32_even",
        is_fused=record.fuses_multiply_add,
        above_int32=highest if record.saturates else lowest,
    )


def _require_ratio_below(bits: int, operator: str, source: QParams, output: QParams) -> None:
    if float(source.scale) >= 2**bits * float(output.scale):
        raise UnsupportedError(f"{operator.upper()} overflows with an input scale of 2**{bits} output steps or more")


@np.errstate(over="ignore")
def _plan_sum(operator: str, axes: Axes, source: QParams, output: QParams, record: Summing) -> SumOfCodes:
    _require_ratio_below(30, operator, source, output)
    divisor = axes.terms if operator == "mean" else 1
    if record.method != "integer":
        return _plan_float32(axes, source, output, divisor, record)
    is_image = len(axes.shape) == 4 and axes.reduced == (1, 2) and axes.keep_dims
    if is_image and isinstance(record, Averaging) and record.rescales_image_zero_point:
        _require_ratio_below(22, operator, source, output)
        return _plan_image_mean(axes, source, output, record)
    return _plan_centred(axes, source, output, divisor, record.rule)


def plan_on_codes(
    operator: Function, axes: Axes, source: QParams, output: QParams, runtime: RuntimeLike | None
) -> OverAxes:
    if source.dtype.itemsize > 2:
        raise UnsupportedError(f"{operator.upper()} takes {source.dtype} only as a plain array, not as codes")
    traits = {"has_zero_point": source.zero_point != 0 or output.zero_point != 0, "requantizes": source != output}
    record = record_for(runtime, operator, name_of(source.dtype), axes, **traits)
    if isinstance(record, Summing):
        return _plan_sum(operator, axes, source, output, record)
    return Reduction(axes, output.dtype, operator)
