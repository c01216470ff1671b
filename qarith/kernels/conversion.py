"""QUANTIZE and DEQUANTIZE."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.rescaling import round_half_away
from qarith.fixedpoint.words import clamp, rounded_product, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, flat, launch
from qarith.kernels.recording import recordable
from qarith.kernels.requantize import prepare_requantize, with_tail
from qarith.plans.conversion import Convert, Dequantize, Quantize

DIVIDE_FLOAT32, DIVIDE_FLOAT64, RECIPROCAL = range(3)
METHOD_CODES = {"divide_float32": DIVIDE_FLOAT32, "divide_float64": DIVIDE_FLOAT64, "reciprocal": RECIPROCAL}


@body
def quantized(x: Word, scale: Word, zero_point: int, low: int, high: int, method: int, overflow: Any) -> Word:
    saturates, conversion_saturates = overflow
    if method == RECIPROCAL:
        steps = np.float64(np.rint(x * (np.float32(1) / scale)))
    else:
        steps = round_half_away(np.float64(x / scale) if method == DIVIDE_FLOAT32 else np.float64(x) / scale)
    if not abs(steps) < 2.0**31:
        if conversion_saturates:
            steps = np.float64(2.0**31 - 1 if x > 0 else -(2.0**31) if x < 0 else 0.0)
        elif saturates:
            return widen(low if x < 0 else high)
        else:
            steps = np.float64(-(2.0**31))
    code = widen(steps) + zero_point
    return clamp(code if saturates else wrap32(code), low, high)


@body
def dequantized(code: Word, scale: Word, zero_point: int, distributed: bool, fused: bool) -> Word:
    offset = rounded_product(np.float32(-zero_point), scale)
    if fused:
        # float64 holds the product, and its sum with the rounded offset, exactly.
        return np.float32(rounded_product(np.float64(code), np.float64(scale)) + offset)
    if distributed:
        return rounded_product(np.float32(code), scale) + offset
    return np.float32(widen(code) - zero_point) * scale


@kernel
def _quantize(x: Array, out: Array, constants: Any) -> None:
    for at in range(x.size):
        out[at] = quantized(x[at], *constants)


@kernel
def _dequantize(x: Array, out: Array, constants: Any) -> None:
    for at in range(x.size):
        out[at] = dequantized(x[at], *constants)


@kernel
def _centre(x: Array, out: Array, zero_point: int) -> None:
    for at in range(x.size):
        out[at] = x[at] - zero_point


def mapped(loop: Step, dtype: Any, *constants: Any) -> Step:
    """A step from a kernel that takes a flat input, a flat output and constants."""

    def run(x: Array) -> Array:
        out = np.empty(x.shape, dtype)
        launch(loop, flat(x), out.ravel(), *constants)
        return out

    return recordable(run)


def quantize_constants(plan: Quantize, method: str) -> tuple[Any, ...]:
    """What `quantized` takes after the value."""
    output, overflow = plan.output, (plan.saturates, plan.conversion_saturates)
    return output.scale, output.zero_point, *type_range(output.dtype), METHOD_CODES[method], overflow


def dequantize_constants(plan: Dequantize, method: str) -> tuple[Any, ...]:
    """What `dequantized` takes after the code."""
    return plan.input.scale, plan.input.zero_point, method == "distributed", method == "fused"


@cpu_kernel(Quantize)
def prepare_quantize(plan: Quantize) -> Step:
    def under(method: str) -> Step:
        return mapped(_quantize, plan.output.dtype, quantize_constants(plan, method))

    return with_tail(under, plan.method, plan.vector)


@cpu_kernel(Dequantize)
def prepare_dequantize(plan: Dequantize) -> Step:
    def under(method: str) -> Step:
        return mapped(_dequantize, np.float32, dequantize_constants(plan, method))

    return with_tail(under, plan.method, plan.vector)


@cpu_kernel(Convert)
def prepare_convert(plan: Convert) -> Step:
    finish = prepare_requantize(plan.output)
    centred = mapped(_centre, np.int32, plan.input_zero_point)
    return recordable(lambda x: finish(centred(x)), finish)
