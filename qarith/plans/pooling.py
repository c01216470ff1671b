"""AVERAGE_POOL_2D and MAX_POOL_2D. They work on raw codes and never rescale."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import ClassVar

from qarith._support.arguments import Array, Shape, name_of
from qarith.errors import UnsupportedError
from qarith.plans.protocol import IMAGE_AXES, Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import activation_range, float_range
from qarith.plans.spans import Span, StageSpan
from qarith.plans.window import Window
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for, select
from qarith.tensor import QParams, QTensor


@dataclass(frozen=True)
class OverWindows(Plan):
    averages: bool
    window: Window
    low: float
    high: float
    output_shape: Shape

    locality: ClassVar[Locality] = "window"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", axes=IMAGE_AXES),)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.output_shape, inputs[0].dtype),)


@dataclass(frozen=True)
class FloatPool(OverWindows):
    pass


@dataclass(frozen=True)
class Pool(OverWindows):
    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        if self.averages:
            cells = prod(map(min, self.window.size, self.window.image))
            yield StageSpan("acc", Span.of_codes(inputs[0].dtype).scaled(cells))

    def constants(self) -> dict[str, Constants]:
        return {"output": {"low": self.low, "high": self.high}}


def plan_pool(
    operator: str,
    x: QTensor,
    output: QParams,
    window: Window,
    activation: str,
    runtime: RuntimeLike | None,
) -> Pool:
    skips_cells = any(step > taps for step, taps in zip(window.stride, window.size, strict=True))
    runtime = select(runtime, operator, name_of(x.dtype), stride_beyond_window=skips_cells).runtime
    if output.dtype != x.dtype:
        raise UnsupportedError(f"{operator.upper()} cannot turn {x.dtype} into {output.dtype}")
    cells = prod(map(min, window.size, window.image))
    if operator == "average_pool_2d" and name_of(x.dtype) == "uint8" and 255 * cells + cells // 2 >= 2**31:
        raise UnsupportedError(f"the sum of {cells:,} uint8 cells can pass 31 bits, where LiteRT's kernel sets differ")
    if output != x.qparams:
        is_close = output.zero_point == x.qparams.zero_point and float(abs(output.scale - x.qparams.scale)) <= 1e-6
        accepting = ("ignored", "close") if is_close else ("ignored",)
        detail = "with an output quantized unlike the input"
        arithmetic_for(runtime, operator, name_of(x.dtype), detail, lambda r: r.unequal_quantization in accepting)
    shape = (x.shape[0], *window.output, x.shape[3])
    return Pool(operator == "average_pool_2d", window, *activation_range(output, activation), shape)


def plan_float_pool(operator: str, shape: Shape, window: Window, activation: str) -> FloatPool:
    output_shape = (shape[0], *window.output, shape[3])
    return FloatPool(operator == "average_pool_2d", window, *float_range(activation), output_shape)
