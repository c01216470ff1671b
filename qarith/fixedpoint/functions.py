"""Inverse square root, reciprocal, exp, tanh and logistic, by Newton steps and a Taylor polynomial."""

import math

import numpy as np

from qarith.fixedpoint.compiler import Word, body, routine
from qarith.fixedpoint.elementary import largest, nearest_shift, saturate, saturating_left_shift
from qarith.fixedpoint.elementary import saturating_rounding_doubling_high_mul as mul
from qarith.fixedpoint.words import widen

INVERSE_ROOT_TWO = 1518500250  # 1 / sqrt(2) in Q0.31
ONE_THIRD = 715827883  # Q0.31
EXP_MINUS_EIGHTH = 1895147668  # Q0.31
FIRST_GUESS_OFFSET = 1515870810  # 48 / 17 in Q2.29
FIRST_GUESS_SLOPE = -1010580540  # -32 / 17 in Q2.29
EXP_MINUS_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)  # exp(-1/4), exp(-1/2), ...


@body
def bit_length(x: Word) -> Word:
    return widen(math.frexp(np.float64(x))[1])


@body
def _narrowed(constant: int, bits: int) -> Word:
    return nearest_shift(widen(constant), 32 - widen(bits), True)


@routine
def inverse_sqrt_multiplier(x: Word) -> tuple[Word, Word]:
    """Newton's method. `reference.formulas.inverse_sqrt` explains each step."""
    value = widen(x)
    if value <= 1:
        return largest(32), widen(0)
    bit_pairs = (29 - bit_length(value)) >> 1
    normalized = value << (2 * bit_pairs) if bit_pairs >= 0 else value >> 2  # Q2.29, in [1/4, 1)
    half = nearest_shift(normalized >> 1, 1, True)  # Q3.28
    root, three_halves = widen(1 << 28), 3 << 27  # Q3.28
    for _ in range(5):
        cube = saturating_left_shift(mul(mul(root, root, 32), root, 32), 9 - 3, 32)  # Q9.22 to Q3.28
        root = saturating_left_shift(mul(three_halves, root, 32) - mul(half, cube, 32), 6 - 3, 32)  # Q6.25 to Q3.28
    shift = bit_pairs - 11
    return mul(root, INVERSE_ROOT_TWO, 32) << max(shift, 0), min(shift, 0)


@routine
def _two_over_one_plus(x: Word, bits: int) -> Word:
    """2 / (1 + x) with two integer bits, for x in [0, 1)."""
    half_denominator = (x + largest(bits) + 1) >> 1
    estimate = _narrowed(FIRST_GUESS_OFFSET, bits) + mul(half_denominator, _narrowed(FIRST_GUESS_SLOPE, bits), bits)
    for _ in range(3):
        residual = (1 << (widen(bits) - 3)) - mul(half_denominator, estimate, bits)
        estimate += saturating_left_shift(mul(estimate, residual, bits), 2, bits)
    return estimate


@body
def reciprocal(x: Word, integer_bits: Word) -> tuple[Word, Word]:
    headroom = 32 - bit_length(x)
    fraction = (widen(x) << headroom) - (1 << 31)
    return saturating_left_shift(_two_over_one_plus(fraction, widen(32)), 1, 32), widen(integer_bits) - headroom


@body
def _exp_near_minus_eighth(offset: Word, bits: int) -> Word:
    """exp(-1/8 + offset) to the fourth order."""
    square = mul(offset, offset, bits)
    cube = mul(square, offset, bits)
    fourth_over_4 = nearest_shift(mul(square, square, bits), 2, True)
    higher_terms = nearest_shift(mul(fourth_over_4 + cube, _narrowed(ONE_THIRD, bits), bits) + square, 1, True)
    centre = _narrowed(EXP_MINUS_EIGHTH, bits)
    return saturate(centre + mul(centre, offset + higher_terms, bits), bits)


@routine
def exp_on_negative_values(x: Word, integer_bits: Word, bits: int = 32) -> Word:
    value, width = widen(x), widen(bits)
    fraction_bits = width - 1 - widen(integer_bits)
    if value == 0:
        return largest(width)
    if value < -32 << fraction_bits:
        return widen(0)
    quarter = 1 << (fraction_bits - 2)
    within_quarter = ((value & (quarter - 1)) - quarter) << widen(integer_bits)
    result = _exp_near_minus_eighth(within_quarter + (1 << (width - 4)), width)
    quarters = -(value >> (fraction_bits - 2)) - 1
    for factor in EXP_MINUS_POWERS:
        if quarters & 1:
            result = mul(result, _narrowed(factor, width), width)
        quarters >>= 1
    return result


@body
def tanh(x: Word, integer_bits: Word, bits: int = 32) -> Word:
    value, width = widen(x), widen(bits)
    # One more integer bit reads the same code as twice the value.
    decay = exp_on_negative_values(-abs(value), widen(integer_bits) + 1, width)
    magnitude = saturating_left_shift(_two_over_one_plus(decay, width) - (1 << (width - 3)), 2, width)
    return 0 if value == 0 else -magnitude if value < 0 else magnitude


@body
def logistic(x: Word, integer_bits: Word, bits: int = 32) -> Word:
    value, width = widen(x), widen(bits)
    decay = exp_on_negative_values(-abs(value), widen(integer_bits), width)
    upper = saturating_left_shift(_two_over_one_plus(decay, width), 1, width)
    return 1 << (width - 2) if value == 0 else largest(width) - upper if value < 0 else upper
