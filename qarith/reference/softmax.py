"""SOFTMAX by each of its methods."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import type_range
from qarith.errors import UnsupportedError
from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, bit_length, high_mul, power_of_two, real, saturate, to_float32, up
from qarith.reference.requantize import rescale
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.softmax import FixedPointSoftmax, Float32Softmax, FloatSoftmax, TableSoftmax


def _below_maximum(x: Real) -> Real:
    return x - x.max(axis=-1, keepdims=True)


@formula("FixedPointSoftmax")
def fixed_point_softmax(stages: Stages, plan: FixedPointSoftmax, x: Real) -> Real:
    difference = _below_maximum(x)
    counted = difference >= -plan.radius
    argument = stages.keep("input", rescale(stages, difference * counted, plan.rescale))
    exponential = stages.keep("exp", formulas.exp(argument, 5, 32) * counted)
    total = away(exponential / 2.0**12).sum(axis=-1, keepdims=True)
    if (total >= plan.sum_limit).any():
        raise UnsupportedError(plan.refusal)
    inverse, bits_over_unit = formulas.reciprocal(total, 12)
    share = high_mul(inverse, exponential) * power_of_two(-31 - bits_over_unit)
    lowest, highest = type_range(plan.dtype)
    return stages.clamp(away(share * (highest - lowest + 1)) + lowest, lowest, highest)


@formula("Float32Softmax")
def float32_softmax(stages: Stages, plan: Float32Softmax, x: Real) -> Real:
    exponential = to_float32(np.exp(to_float32(plan.exponent_scale * _below_maximum(x))))
    # A running sum rounds after every term, in index order.
    total = real(np.cumsum(exponential, axis=-1, dtype=np.float32)[..., -1:])
    steps = to_float32(exponential * to_float32(1 / to_float32(total * float(plan.output.scale))))
    nearest = np.trunc(to_float32(steps + 0.5)) if plan.output.dtype == np.uint8 else away(steps)
    return stages.clamp(nearest + plan.output.zero_point, *type_range(plan.output.dtype))


@cache
def _table(function: str, arithmetic: str) -> Real:
    """513 samples in Q0.15, each less half of the error that interpolation makes midway to the next."""
    rounded: Callable[[Real], Real] = to_float32 if arithmetic == "float32" else real
    unit = rounded((10 if function == "exp" else 1) / 65535)
    span = rounded(unit * 65535)
    start, step = -span if function == "exp" else 0, span / 512
    output_unit = rounded(2 / 65535)
    gain = rounded(65536 / rounded(rounded(output_unit * 32767) + rounded(output_unit * 32768)))

    def curve(v: Real) -> Real:
        return rounded(gain * rounded(np.exp(v) if function == "exp" else 1 / rounded(1 + v)))

    knots = rounded(start + rounded(np.arange(513) * step))
    samples = away(curve(knots))
    interpolated = away(rounded(curve(knots[1:]) + samples[:-1]) / 2)
    error = interpolated - away(curve(rounded(knots[:-1] + step / 2)))
    return saturate(samples - np.append(away(error / 2), 0), 16)


def _look_up(table: Real, x: Real) -> Real:
    return up(np.interp(saturate(x, 16) / 128 + 256, np.arange(513), table))


@formula("TableSoftmax")
def table_softmax(stages: Stages, plan: TableSoftmax, x: Real) -> Real:
    argument = stages.keep("input", rescale(stages, _below_maximum(x), plan.rescale))
    exponential = stages.keep("exp", _look_up(_table("exp", plan.table_arithmetic), argument + 32767))
    total = exponential.sum(axis=-1, keepdims=True)
    unit = power_of_two(bit_length(total) - 1)
    inverse = _look_up(_table("reciprocal", plan.table_arithmetic), up(total / unit * 65536) - 65536 - 32768)
    return stages.clamp(up(exponential * inverse / unit), 0, 32767)


@formula("FloatSoftmax")
def float_softmax(stages: Stages, plan: FloatSoftmax, x: Real) -> Real:
    exponential = stages.keep("exp", np.exp(plan.beta * _below_maximum(x)))
    return exponential / exponential.sum(axis=-1, keepdims=True)
