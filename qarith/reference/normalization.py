"""LOG_SOFTMAX and L2_NORMALIZATION."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import type_range
from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, bit_length, high_mul, multiply_add, saturate, to_float32
from qarith.reference.layer_norm import inverse_root
from qarith.reference.requantize import multiply
from qarith.reference.softmax import below_maximum, fixed_point_exponentials
from qarith.reference.stages import Stages
from qarith.reference.steps import approximate, divide, running_sum, total

if TYPE_CHECKING:
    from qarith.plans import normalization as plans


def _times(x: Real, fraction: float) -> Real:
    return high_mul(x, away(fraction * 2.0**31))


def log(x: Real) -> Real:
    """ln x in Q5.26, of an x of 1 or more in Q12.19.

    Write x = 2**k * r / c, with r from sqrt(1/2) to 1 and c = 2**(-1/4) in the middle of that range. Then ln x is
    k ln 2 + ln(r / c), and the last term is a ratio of two cubics in r - c. r and what follows from it are in Q0.31.
    """
    c, length = 2**-0.25, bit_length(x)
    mantissa = np.ldexp(x, (31 - length).astype(np.int32))
    # The runtimes compare the mantissa with sqrt(1/2) by the length of this rounded product.
    is_high = bit_length(_times(x, 0.5**0.5)) == length
    r = np.where(is_high, mantissa, saturate(2 * _times(mantissa, 0.5**0.5), 32))
    k = length - 20 + np.where(is_high, 0.75, 0.25)

    midpoint, gap = away((r + away(c * 2.0**31)) / 2), 2 * (r - away(c * 2.0**31))
    square = high_mul(gap, gap)
    numerator = high_mul(gap, r) + _times(high_mul(gap, square), 11 / 240 / c)
    factor = away((2 * c - 1 / c) * 2.0**31) + gap + _times(square, 1 / 20 / c)
    denominator = 2.0**31 + high_mul(midpoint, factor) + _times(gap, 1 / 4 / c)
    inverse, _ = formulas.reciprocal(denominator, 1)

    # The two terms meet in Q6.25.
    return saturate(2 * (_times(k * 2.0**25, np.log(2)) + high_mul(away(numerator / 2**6), inverse)), 32)


@formula("FixedPointLogSoftmax")
def fixed_point_log_softmax(stages: Stages, plan: plans.FixedPointLogSoftmax, x: Real) -> Real:
    """The difference from the maximum less the logarithm of the sum, from Q5.26 to steps of 1/16."""
    exponentials = fixed_point_exponentials(stages, plan, x)
    logarithm = approximate(stages, "log", exponentials.row_sum, (2.0**-19, 2.0**-26), log)
    acc = stages.keep("acc", exponentials.argument - stages.tap("logarithm", logarithm))
    steps = stages.tap("rescaled", divide(stages, "last shift", acc, 2.0**22, "half_away"))
    lowest, highest = type_range(plan.dtype)
    return stages.clamp(np.where(exponentials.counted, steps + highest, lowest), lowest, highest)


@formula("Float32LogSoftmax")
def float32_log_softmax(stages: Stages, plan: plans.Float32LogSoftmax, x: Real) -> Real:
    """The maximum joins the logarithm before either meets the input, which costs bits where the codes are large."""
    exponential = stages.tap("exp", to_float32(np.exp(to_float32(plan.input_scale * below_maximum(stages, x)))))
    row_sum = stages.tap("sum", running_sum(stages, exponential))
    maximum = stages.fold(lambda so_far: np.maximum(so_far, x.max(axis=-1, keepdims=True)), -np.inf)
    offset = multiply_add(plan.input_scale, maximum, to_float32(np.log(row_sum)), plan.is_fused)
    steps = multiply_add(16 * plan.input_scale, x, -16 * offset, plan.is_fused)
    lowest, highest = type_range(plan.dtype)
    return stages.clamp(divide(stages, "conversion to an integer", steps, 1, "half_even") + highest, lowest, highest)


@formula("FloatLogSoftmax")
def float_log_softmax(stages: Stages, plan: plans.FloatLogSoftmax, x: Real) -> Real:
    difference = below_maximum(stages, x)
    return difference - np.log(total(stages, "sum", np.exp(difference)))[..., None]


@formula("L2Normalization")
def l2_normalization(stages: Stages, plan: plans.L2Normalization, x: Real) -> Real:
    centred = stages.tap("centred input", x - plan.input_zero_point)
    row_squares = total(stages, "sum of squares", centred**2)[..., None]
    squares = stages.keep("squares", stages.wrap(np.broadcast_to(row_squares, x.shape)))
    multiplier, shift = inverse_root(stages, np.maximum(squares[..., :1], 0))
    steps = multiply(stages, centred * 2**plan.code_shift, multiplier, shift + 7 - plan.code_shift, plan.rule)
    return stages.clamp(stages.keep("rescaled", steps) + plan.zero_point, *type_range(plan.dtype))


@formula("FloatL2Normalization")
def float_l2_normalization(stages: Stages, plan: plans.FloatL2Normalization, x: Real) -> Real:
    return x / np.maximum(np.sqrt(total(stages, "sum of squares", x**2)), plan.least_norm)[..., None]
