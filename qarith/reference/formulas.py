"""The primitives that take more than a line, as real-valued formulas with named roundings.

A word in Qm.n has a sign, m integer bits and n fraction bits: its code is its value times 2**n. `high_mul` of two words
adds their integer bits, so a product is followed by a saturating left shift back to the format that is wanted.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from qarith.reference.exact import Real, away, bit_length, high_mul, power_of_two, saturate, to_float32, up

# The table holds the logistic function at every 1/24, and a position has nine bits between two entries.
TABLE_STEPS_IN_ONE = 24 * 2**9


def decompose(scale: Real, bits: int = 32) -> tuple[Real, Real]:
    """scale = fraction * 2**exponent, with the fraction rounded to `bits`. One that rounds to 1 becomes 1/2."""
    fraction, exponent = np.frexp(scale)
    one = 2.0 ** (bits - 1)
    multiplier = away(fraction * one)
    carried = multiplier == one
    multiplier, shift = np.where(carried, one / 2, multiplier), np.where(carried, exponent + 1, exponent)
    return np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)


def reduce_multiplier(multiplier: Real) -> Real:
    """From Q0.31 to Q0.15."""
    return saturate(up(multiplier / 2**16), 16)


@cache
def _constant(value: Real, bits: int, integer_bits: int = 0) -> Real:
    """The code of a real constant, rounded first to 32 bits and then to `bits`."""
    return away(away(value * 2.0 ** (31 - integer_bits)) / 2.0 ** (32 - bits))


def _with_fewer_integer_bits(x: Real, old: int, new: int, bits: int) -> Real:
    return saturate(x * 2.0 ** (old - new), bits)


def inverse_sqrt(x: Real, steps: int = 5) -> tuple[Real, Real]:
    """(multiplier, shift) for 1 / sqrt(x), by some steps of Newton's method: root = 3/2 root - v/2 root**3."""
    # Scale x by a power of 4, whose root is exact, until it reads as a v in [1/4, 1) in Q2.29.
    powers_of_four = np.floor((29 - bit_length(x)) / 2)
    v = np.floor(x * power_of_two(2 * powers_of_four) / 2)  # Q3.28
    half_v = away(v / 2)

    root, three_halves = _constant(1, 32, 3), _constant(3 / 2, 32, 3)  # Q3.28
    for _ in range(steps):
        cube = _with_fewer_integer_bits(high_mul(high_mul(root, root), root), 9, 3, 32)
        root = _with_fewer_integer_bits(high_mul(three_halves, root) - high_mul(half_v, cube), 6, 3, 32)

    # 1 / sqrt(x) is 2**powers_of_four / sqrt(v * 2**29). Of sqrt(2**29), the factor sqrt(2) goes into the multiplier
    # and 2**14 into the shift. Reading Q3.28 as Q0.31 gives three places back.
    multiplier, shift = high_mul(root, _constant(np.sqrt(1 / 2), 32)), powers_of_four - 14 + 3
    multiplier, shift = multiplier * power_of_two(np.maximum(shift, 0)), np.minimum(shift, 0)
    # The root of 1 does not fit Q0.31, and 0 has none.
    return np.where(x <= 1, 2.0**31 - 1, multiplier), np.where(x <= 1, 0, shift)


def _two_over_one_plus(x: Real, bits: int, steps: int = 3) -> Real:
    """1 / d with d = (1 + x) / 2, by some steps of Newton's method from the line 48/17 - 32/17 d.

    x is a fraction in [0, 1), and the result has two integer bits.
    """
    almost_one = 2.0 ** (bits - 1) - 1
    d = away((x + almost_one) / 2)
    estimate = _constant(48 / 17, bits, 2) + high_mul(d, _constant(-32 / 17, bits, 2), bits)
    for _ in range(steps):
        residual = _constant(1, bits, 2) - high_mul(d, estimate, bits)
        estimate = estimate + _with_fewer_integer_bits(high_mul(estimate, residual, bits), 4, 2, bits)
    return estimate


def _one_over_one_plus(x: Real, bits: int, steps: int = 3) -> Real:
    """As a fraction. Read with one integer bit in place of two, a code is worth half as much."""
    return _with_fewer_integer_bits(_two_over_one_plus(x, bits, steps), 1, 0, bits)


def reciprocal(x: Real, integer_bits: Real, steps: int = 3) -> tuple[Real, Real]:
    """With x worth (1 + fraction) * 2**bits_over_unit, gives 1 / (1 + fraction) in Q0.31, and bits_over_unit."""
    leading_zeros = 32 - bit_length(x)
    fraction = x * power_of_two(leading_zeros) - 2.0**31
    return _one_over_one_plus(fraction, 32, steps), integer_bits - leading_zeros


def exp(x: Real, integer_bits: Real, bits: int, order: int = 4, factors: Iterable[int] = range(7)) -> Real:
    """exp(v) = exp(-1/8) * exp(t) * exp(-quarters / 4), where |t| <= 1/8. All but x are fractions."""
    one = 2.0 ** (bits - 1)
    v = x * power_of_two(integer_bits) / one
    quarters = -np.floor(4 * v) - 1
    t = (v + quarters / 4 + 1 / 8) * one

    # Taylor's series to the fourth order: exp(t) - 1 = t + ((t**4 / 4 + t**3) / 3 + t**2) / 2.
    t2 = high_mul(t, t, bits) if order >= 2 else 0 * t
    t3 = high_mul(t2, t, bits) if order >= 3 else 0 * t
    t4 = high_mul(t2, t2, bits) if order >= 4 else 0 * t
    series = t + away((high_mul(away(t4 / 4) + t3, _constant(1 / 3, bits), bits) + t2) / 2)
    centre = _constant(np.exp(-1 / 8), bits)
    result = saturate(centre + high_mul(centre, series, bits), bits)

    # One factor for each bit of `quarters`, lowest first. Seven bits reach v = -32.
    for weight in (2.0**place for place in factors):
        decayed = high_mul(result, _constant(np.exp(-weight / 4), bits), bits)
        result = np.where(np.floor(quarters / weight) % 2 == 1, decayed, result)
    return np.where(v == 0, one - 1, np.where(v < -32, 0, result))


def tanh(x: Real, integer_bits: Real, bits: int) -> Real:
    """tanh |v| = 2 / (1 + exp(-2 |v|)) - 1. Read with one more integer bit, a code is worth twice as much."""
    decay = exp(-np.abs(x), integer_bits + 1, bits)
    magnitude = _two_over_one_plus(decay, bits) - _constant(1, bits, 2)
    return np.sign(x) * _with_fewer_integer_bits(magnitude, 2, 0, bits)


def logistic(x: Real, integer_bits: Real, bits: int) -> Real:
    """1 / (1 + exp(-|v|)), which for a negative v is taken from the largest fraction."""
    upper = _one_over_one_plus(exp(-np.abs(x), integer_bits, bits), bits)
    almost_one, half = 2.0 ** (bits - 1) - 1, 2.0 ** (bits - 2)
    return np.where(x == 0, half, np.where(x > 0, upper, almost_one - upper))


def table_position(x: Real, scale: Real, exact_exponents: tuple[int, ...]) -> Real:
    """x * scale in the table's steps. A scale near 2**exponent, for one of `exact_exponents`, counts as that."""
    scale = to_float32(scale)
    ideal_gain = TABLE_STEPS_IN_ONE * scale
    # The gain is doubled until it fills 15 bits, 31 times at most, and then loses its fraction.
    doublings = (ideal_gain[..., None] * 2.0 ** np.arange(31) <= 32767 / 2).sum(axis=-1)
    gain = np.floor(ideal_gain * power_of_two(doublings)) / power_of_two(doublings)
    for exponent in exact_exponents:
        gain = np.where(np.abs(np.log2(scale) - exponent) < 0.001, TABLE_STEPS_IN_ONE * 2.0**exponent, gain)
    return up(x * gain)


@cache
def _logistic_entries() -> Real:
    curve = 65536 / (1 + np.exp(-np.arange(0, 256.5, 0.5) / 24))
    sample, midway, following = curve[:-1:2], curve[1::2], curve[2::2]
    # Each entry is off the curve by half of the error that interpolation would make midway to the next.
    table = up(sample - ((sample + following) / 2 - midway) / 2)
    table[-1] = 65535
    return table


def _interpolated_logistic(position: Real) -> Real:
    """65536 / (1 + exp(-v)), by straight lines between the 256 entries of the table, and flat beyond them."""
    return np.interp(position / 2**9, np.arange(256), _logistic_entries())


def table_tanh(position: Real) -> Real:
    """tanh v = 2 logistic(2 v) - 1, in Q0.15."""
    return np.sign(position) * (up(_interpolated_logistic(2 * np.abs(position))) - 32768)


def table_logistic(position: Real) -> Real:
    """In Q0.15. A negative v takes 1 - logistic(-v)."""
    upper = np.minimum(up(_interpolated_logistic(np.abs(position)) / 2), 32767)
    return np.where(position >= 0, upper, 32768 - upper)
