"""SOFTMAX by each of its methods."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qarith._support.arguments import type_range
from qarith.errors import UnsupportedError
from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, bit_length, power_of_two, real, saturate, to_float32, up
from qarith.reference.requantize import multiply, rescale
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import approximate, divide, high_multiply, largest, running_sum, total

if TYPE_CHECKING:
    from qarith.plans.softmax import FixedPointSoftmax, Float32Softmax, FloatSoftmax, IntegerSumSoftmax, TableSoftmax


def below_maximum(stages: Stages, x: Real) -> Real:
    return stages.tap("difference", x - stages.tap("maximum", largest(stages, "maximum", x)[..., None]))


def _sum(stages: Stages, terms: Real) -> Real:
    return stages.tap("sum", total(stages, "sum", terms)[..., None])


@replaceable
def reciprocal(stages: Stages, x: Real, integer_bits: int) -> tuple[Real, Real]:
    return formulas.reciprocal(x, integer_bits)


class Exponentials(NamedTuple):
    """`argument` is in Q5.26, `value` in Q0.31 and `row_sum` in Q12.19. What is not `counted` has a value of 0."""

    counted: Real
    argument: Real
    value: Real
    row_sum: Real


def fixed_point_exponentials(stages: Stages, plan: FixedPointSoftmax, x: Real) -> Exponentials:
    difference = below_maximum(stages, x)
    counted = difference >= -plan.radius
    argument = stages.keep("input", rescale(stages, np.where(counted, difference, 0), plan.rescale))
    exponential = approximate(stages, "exp", argument, (2.0**-26, 2.0**-31), formulas.exp, 5, 32)
    exponential = stages.keep("exp", np.where(counted, exponential, 0))
    row_sum = _sum(stages, divide(stages, "shift of each exponential", exponential, 2.0**12, "half_away"))
    if (row_sum >= plan.sum_limit).any():
        raise UnsupportedError(plan.refusal)
    return Exponentials(counted, argument, exponential, row_sum)


@formula("FixedPointSoftmax")
def fixed_point_softmax(stages: Stages, plan: FixedPointSoftmax, x: Real) -> Real:
    exponentials = fixed_point_exponentials(stages, plan, x)
    inverse, bits_over_unit = reciprocal(stages, exponentials.row_sum, 12)
    share = high_multiply(stages, "high multiply", stages.tap("reciprocal", inverse), exponentials.value, 32)
    lowest, highest = type_range(plan.dtype)
    step = power_of_two(31 + bits_over_unit) / (highest - lowest + 1)
    steps = divide(stages, "last shift", stages.tap("share", share), step, "half_away")
    return stages.clamp(stages.tap("rescaled", steps) + lowest, lowest, highest)


@formula("Float32Softmax")
def float32_softmax(stages: Stages, plan: Float32Softmax, x: Real) -> Real:
    exponential = stages.tap("exp", to_float32(np.exp(to_float32(plan.exponent_scale * below_maximum(stages, x)))))
    row_sum = stages.tap("sum", running_sum(stages, exponential))
    steps = to_float32(exponential * to_float32(1 / to_float32(row_sum * float(plan.output.scale))))
    if plan.output.dtype == np.uint8:
        nearest = divide(stages, "conversion to an integer", to_float32(steps + 0.5), 1, "trunc")
    else:
        nearest = divide(stages, "conversion to an integer", steps, 1, "half_away")
    return stages.clamp(nearest + plan.output.zero_point, *type_range(plan.output.dtype))


@formula("IntegerSumSoftmax")
def integer_sum_softmax(stages: Stages, plan: IntegerSumSoftmax, x: Real) -> Real:
    """Exponentials in units of 1 / 65535, times the multiplier that stands for the float32 reciprocal of their sum."""
    exponential = to_float32(np.exp(to_float32(plan.exponent_scale * below_maximum(stages, x))))
    exponential = stages.tap("exp", up(to_float32(65535 * exponential)))
    gain = to_float32(1 / to_float32(to_float32(_sum(stages, exponential)) * float(plan.output.scale)))
    fraction, shift = np.frexp(gain)
    steps = stages.tap("rescaled", multiply(stages, exponential, fraction * 2.0**31, real(shift), plan.rule))
    return stages.clamp(steps + plan.output.zero_point, *type_range(plan.output.dtype))


@cache
def interpolation_table(function: str, arithmetic: str) -> Real:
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
    """The table spans the int16 codes, with a sample at every 128th."""
    return up(np.interp(saturate(x, 16) / 128 + 256, np.arange(513), table))


def _exp_by_table(x: Real, arithmetic: str) -> Real:
    """The table covers [-10, 0], so a difference of 0 is its highest code."""
    return _look_up(interpolation_table("exp", arithmetic), x + 32767)


@formula("TableSoftmax")
def table_softmax(stages: Stages, plan: TableSoftmax, x: Real) -> Real:
    argument = stages.keep("input", rescale(stages, below_maximum(stages, x), plan.rescale))
    exponential = approximate(stages, "exp", argument, (10 / 65535, 2.0**-15), _exp_by_table, plan.table_arithmetic)
    exponential = stages.keep("exp", exponential)
    row_sum = _sum(stages, exponential)
    # The sum is (1 + fraction) * unit. The table of 1 / (1 + fraction) begins at the lowest code.
    unit = power_of_two(bit_length(row_sum) - 1)
    fraction = up(row_sum / unit * 2**16) - 2**16
    inverse = _look_up(interpolation_table("reciprocal", plan.table_arithmetic), fraction - 32768)
    share = stages.tap("share", exponential * stages.tap("reciprocal", inverse))
    codes = divide(stages, "last shift", share, unit, "half_up")
    return stages.clamp(codes, 0, 32767) if plan.clamps_output else stages.wrap(codes * 2**16) / 2**16


@formula("FloatSoftmax")
def float_softmax(stages: Stages, plan: FloatSoftmax, x: Real) -> Real:
    exponential = stages.keep("exp", np.exp(plan.beta * below_maximum(stages, x)))
    return exponential / _sum(stages, exponential)
