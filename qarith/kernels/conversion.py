"""QUANTIZE and DEQUANTIZE."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.rescaling import round_half_away
from qarith.fixedpoint.words import cast, clamp, rounded_product, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, mapped
from qarith.kernels.lanes import LANES, largest_of, load, store, zeros
from qarith.kernels.lookup import every_code, through_table
from qarith.kernels.recording import recordable, unrecorded
from qarith.kernels.requantize import Limits, limits_of, requantized, shared_scaling, with_tail
from qarith.plans.conversion import Convert, Dequantize, Quantize

DIVIDE_FLOAT32, DIVIDE_FLOAT64, RECIPROCAL = range(3)
METHOD_CODES = {"divide_float32": DIVIDE_FLOAT32, "divide_float64": DIVIDE_FLOAT64, "reciprocal": RECIPROCAL}
_FAR, _WORTH_A_TABLE = 2**30, 4096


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


@body
def _ordinary_steps(x: Word, scale: Word, method: int) -> Word:
    """Of a vector. NaN, and any value that might overflow, comes out as far as `_FAR`."""
    if method == DIVIDE_FLOAT64:
        return cast(min(max(round_half_away(cast(x, np.float64) / scale), -_FAR), _FAR), np.int32)
    steps = np.rint(x * (np.float32(1) / scale)) if method == RECIPROCAL else round_half_away(x / scale)
    return cast(min(max(steps, -_FAR), _FAR), np.int32)


@kernel
def _quantize(x: Array, out: Array, constants: Any) -> None:
    (scale, zero_point, _, _, method, _), farthest = constants, zeros()
    for at in range(0, x.size, LANES):
        count = min(LANES, x.size - at)
        steps = _ordinary_steps(load(x, at, count), scale, method)
        farthest = max(farthest, max(steps, 0 - steps))
        store(out, at, count, steps + zero_point)
    if largest_of(farthest) == _FAR:
        for at in range(x.size):
            out[at] = quantized(x[at], *constants)


@kernel
def _dequantize(x: Array, out: Array, constants: Any) -> None:
    for at in range(x.size):
        out[at] = dequantized(x[at], *constants)


@kernel
def _convert(x: Array, out: Array, zero_point: int, scaling: Any, limits: Limits) -> None:
    for at in range(0, x.size, LANES):
        count = min(LANES, x.size - at)
        store(out, at, count, requantized(load(x, at, count) - zero_point, scaling, limits))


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
    output = plan.output

    def under(rule: str) -> Step:
        scaling = shared_scaling(output.rescale.throughout(rule))
        direct = mapped(_convert, output.dtype, plan.input_zero_point, scaling, limits_of(output))
        if output.dtype.itemsize > 1 or prod(plan.output_shape) < _WORTH_A_TABLE:
            return direct
        # A plan does not know its input's type.
        by_type = cache(lambda dtype: through_table(unrecorded(direct, every_code(dtype))))
        return recordable(lambda x: by_type(x.dtype)(x) if x.itemsize == 1 else direct(x))

    return with_tail(under, output.rescale.rule, output.rescale.vector)
