"""Saturating sums, high multiplies and rounding shifts."""

from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import where, widen

HALF_AWAY, HALF_UP, HALF_EVEN, FLOOR, TRUNC = range(5)
ROUNDING_CODES = {"half_away": HALF_AWAY, "half_up": HALF_UP, "half_even": HALF_EVEN, "floor": FLOOR, "trunc": TRUNC}


@body
def largest(bits: int) -> Word:
    return (1 << (widen(bits) - 1)) - 1


@body
def saturate(x: Word, bits: int) -> Word:
    value, highest = widen(x), largest(bits)
    return highest if value > highest else ~highest if value < ~highest else value


@body
def wrap(x: Word, bits: int) -> Word:
    value, sign_bit = widen(x), 1 << (widen(bits) - 1)
    return (value & (sign_bit - 1)) - (value & sign_bit)


@body
def saturating_add(a: Word, b: Word, bits: int = 32) -> Word:
    return saturate(widen(a) + widen(b), bits)


@body
def saturating_sub(a: Word, b: Word, bits: int = 32) -> Word:
    return saturate(widen(a) - widen(b), bits)


@body
def saturating_left_shift(x: Word, exponent: Word, bits: int = 32) -> Word:
    return saturate(widen(x) << widen(exponent), bits)


@body
def saturating_rounding_doubling_high_mul(a: Word, b: Word, bits: int = 32) -> Word:
    fraction_bits = widen(bits) - 1
    one = 1 << fraction_bits
    high = (widen(a) * widen(b) + (one >> 1)) >> fraction_bits
    return high if high < one else one - 1


@body
def saturating_doubling_high_mul(a: Word, b: Word, bits: int = 32) -> Word:
    fraction_bits = widen(bits) - 1
    one, high = 1 << fraction_bits, (widen(a) * widen(b)) >> fraction_bits
    return high if high < one else one - 1


@body
def nearest_shift(x: Word, exponent: Word, ties_away: Word) -> Word:
    """x / 2**exponent to nearest; ties go up, or away from zero. Nothing is added to x, so it fits any width."""
    mask = (1 << exponent) - 1
    below, below_half = x >> exponent, mask >> 1
    largest_dropped = where(x < 0, below_half + 1 if ties_away else below_half, below_half)
    return where((x & mask) > largest_dropped, below + 1, below)


@body
def rounding_divide_by_pot(x: Word, exponent: Word, rounding: int) -> Word:
    value, places = widen(x), widen(exponent)
    mask = (1 << places) - 1
    if rounding == FLOOR:
        return value >> places
    if rounding == TRUNC:
        return (value + (mask if value < 0 else 0)) >> places
    if rounding == HALF_EVEN:
        return (value + (mask >> 1) + ((value >> places) & mask & 1)) >> places
    return nearest_shift(value, places, rounding == HALF_AWAY)


@body
def rounding_half_sum(a: Word, b: Word, rounding: int) -> Word:
    return rounding_divide_by_pot(widen(a) + widen(b), 1, rounding)
