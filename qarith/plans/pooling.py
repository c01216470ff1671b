"""AVERAGE_POOL_2D and MAX_POOL_2D. They work on raw codes and never rescale."""

from dataclasses import dataclass
from typing import Any

from qarith._support.arguments import Shape
from qarith.errors import UnsupportedError
from qarith.plans.rescale import Constants, activation_range
from qarith.plans.window import Window, plan_window
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for, declined
from qarith.tensor import QParams, QTensor


@dataclass(frozen=True)
class Pool:
    averages: bool
    window: Window
    low: int
    high: int
    output_shape: Shape

    def constants(self) -> dict[str, Constants]:
        return {"output": {"low": self.low, "high": self.high}}


def plan_pool(
    operator: str,
    x: QTensor,
    output: QParams,
    geometry: tuple[Any, Any, str],
    activation: str,
    runtime: RuntimeLike | None,
) -> Pool:
    """`geometry` is size, stride and padding."""
    arithmetic_for(runtime, operator, x.dtype.name)
    if output.dtype != x.dtype:
        raise UnsupportedError(f"{operator.upper()} cannot turn {x.dtype} into {output.dtype}")
    size, stride, padding = geometry
    window = plan_window(x.shape, size, stride, 1, padding)
    if any(step > taps for step, taps in zip(window.stride, window.size, strict=True)):
        runtime = declined(runtime)
    if output != x.qparams:
        is_close = output.zero_point == x.qparams.zero_point and float(abs(output.scale - x.qparams.scale)) <= 1e-6
        accepting = ("ignored", "close") if is_close else ("ignored",)
        detail = "with an output quantized unlike the input"
        arithmetic_for(runtime, operator, x.dtype.name, detail, lambda r: r.unequal_quantization in accepting)
    shape = (x.shape[0], *window.output, x.shape[3])
    return Pool(operator == "average_pool_2d", window, *activation_range(output, activation), shape)
