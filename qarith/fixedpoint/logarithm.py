"""The natural logarithm, by a rational function on half an octave."""

import math

from qarith.fixedpoint.compiler import Word, routine
from qarith.fixedpoint.elementary import nearest_shift, saturating_left_shift
from qarith.fixedpoint.elementary import saturating_rounding_doubling_high_mul as mul
from qarith.fixedpoint.functions import bit_length, reciprocal
from qarith.fixedpoint.words import widen


def _fraction(value: float) -> int:
    """In Q0.31."""
    return round(value * 2**31)


_C = 2**-0.25
_CENTRE, _ROOT_HALF, _LN_2 = _fraction(_C), _fraction(0.5**0.5), _fraction(math.log(2))
_NUMERATOR_CUBE = _fraction(11 / 240 / _C)
_FACTOR_CONSTANT, _FACTOR_SQUARE = _fraction(2 * _C - 1 / _C), _fraction(1 / 20 / _C)
_DENOMINATOR_LINEAR = _fraction(1 / 4 / _C)


@routine
def _log_over_centre(r: Word) -> Word:
    """ln(r / 2**(-1/4)) in Q6.25, for r from sqrt(1/2) to 1 in Q0.31."""
    gap = 2 * (r - _CENTRE)
    square = mul(gap, gap, 32)
    factor = _FACTOR_CONSTANT + gap + mul(square, _FACTOR_SQUARE, 32)
    denominator = (1 << 31) + mul((r + _CENTRE + 1) >> 1, factor, 32) + mul(gap, _DENOMINATOR_LINEAR, 32)
    numerator = mul(gap, r, 32) + mul(mul(gap, square, 32), _NUMERATOR_CUBE, 32)
    inverse, _ = reciprocal(denominator, 1)
    return mul(nearest_shift(numerator, 6, True), inverse, 32)


@routine
def log(x: Word) -> Word:
    """ln x in Q5.26, of an x of 1 or more in Q12.19. `reference.normalization.log` derives it."""
    length = bit_length(x)
    r, quarter_octaves = widen(x) << (31 - length), 4 * (length - 20) + 3
    if bit_length(mul(x, _ROOT_HALF, 32)) < length:
        r, quarter_octaves = saturating_left_shift(mul(r, _ROOT_HALF, 32), 1, 32), quarter_octaves - 2
    return saturating_left_shift(mul(quarter_octaves << 23, _LN_2, 32) + _log_over_centre(r), 1, 32)
