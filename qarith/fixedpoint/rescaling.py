"""Multiplication by a real scale: its decomposition, and each rounding rule.

Every integer rule is one formula, floor((x * 2**left * multiplier + nudge) / 2**places), and differs from the
others in its terms alone. The rule is therefore data, and one compiled kernel serves them all.
"""

import math
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import cast, clamp, nudged_product, rounded_product, widen, wrap32

DOUBLE, DOUBLE_UP, SINGLE, REDUCED, DOUBLE_FLOOR, SINGLE_AWAY, SINGLE_SHIFTED, REDUCED_31 = range(8)
RULE_CODES = {
    "double": DOUBLE,
    "double_up": DOUBLE_UP,
    "single": SINGLE,
    "reduced": REDUCED,
    "double_floor": DOUBLE_FLOOR,
    "single_away": SINGLE_AWAY,
    "single_shifted": SINGLE_SHIFTED,
    "reduced_31": REDUCED_31,
}
_ROUNDING_TWICE = DOUBLE, DOUBLE_UP, DOUBLE_FLOOR
REDUCING = REDUCED, REDUCED_31


class Terms(NamedTuple):
    """What turns x into floor((wrap32(x * 2**left) * multiplier + nudge) / 2**(low_places + high_places))."""

    left: Word
    multiplier: Word
    nudge: Word
    # Takes the place of `nudge` where the product is negative.
    negative_nudge: Word
    # The shift comes in two parts, the first at most 32, because AVX2 has no arithmetic shift of 64-bit lanes.
    low_places: Word
    high_places: Word


# Stands in for a stage that a layer lacks.
NO_TERMS = Terms(0, 0, 0, 0, 0, 0)


@body
def quantize_multiplier(scale: Word, bits: int = 32) -> tuple[Word, Word]:
    fraction, exponent = math.frexp(np.float64(scale))
    one = 1 << (widen(bits) - 1)
    magnitude = widen(math.floor(abs(fraction) * one + 0.5))
    multiplier, shift = (-magnitude if fraction < 0 else magnitude), widen(exponent)
    if multiplier == one:
        multiplier, shift = multiplier >> 1, shift + 1
    return (widen(0), widen(0)) if shift < -31 else (multiplier, shift)


def quantize_multipliers(scales: Array, bits: int = 32) -> tuple[Array, Array]:
    """The same in int64 for an array of scales that are not negative. A plan must not wait for a compiler."""
    if scales.ndim == 0:
        multiplier, shift = quantize_multiplier(float(scales), bits)
        return np.array(multiplier, np.int64), np.array(shift, np.int64)
    (fraction, exponent), one = np.frexp(scales), 1 << (bits - 1)
    nearest = (fraction * one + 0.5).astype(np.int64)
    carry = nearest >> (bits - 1)
    multipliers, shifts = nearest >> carry, exponent + carry
    is_flushed = shifts < -31
    multipliers[is_flushed] = shifts[is_flushed] = 0
    return multipliers, shifts


@body
def reduce_multiplier(multiplier: Word) -> Word:
    return min((widen(multiplier) + (1 << 15)) >> 16, 32767)


@body
def rescale_terms(multiplier: Word, shift: Word, rule: int) -> Terms:
    exponent, rounds_twice = widen(shift), rule in _ROUNDING_TWICE
    left = exponent if rounds_twice and exponent > 0 else 0
    if rule == SINGLE_SHIFTED and exponent >= 0:
        left = exponent + 1
    elif rule == REDUCED_31:
        left = 1
    factor = reduce_multiplier(multiplier) << 16 if rule in REDUCING else widen(multiplier)
    places = 31 - exponent if rule == REDUCED_31 else 31 + left - exponent
    nudge = negative_nudge = half = 1 << (places - 1)
    if rule == SINGLE_AWAY:
        negative_nudge = half - 1
    elif rule == DOUBLE_FLOOR:
        nudge = negative_nudge = 1 << 30
    elif rounds_twice and places > 31:
        # Half a step of the high multiply, then half a step of the shift. To send a negative tie down,
        # take off one step of the high multiply.
        nudge = (1 << 30) + half
        negative_nudge = nudge - (1 << 31) if rule == DOUBLE else nudge
    low_places = places if places < 32 else 32
    return Terms(left, factor, nudge, negative_nudge, low_places, places - low_places)


@body
def shifts_right(terms: Terms) -> bool:
    """Whether the scale is below one half, as it nearly always is."""
    return terms.low_places == 32 and terms.left == 0


@body
def as_right_shift(terms: Terms) -> Terms:
    """Terms that shift right, with what follows from that as constants. The compiler then drops three shifts."""
    return Terms(0, terms.multiplier, terms.nudge, terms.negative_nudge, 32, terms.high_places)


@body
def as_high_word(terms: Terms) -> Terms:
    """Terms that drop the product's whole low word, which is free, and shift x further left to make up for it.

    They give the same result wherever the longer left shift does not wrap.
    """
    more = 32 - terms.low_places
    nudge, negative_nudge = terms.nudge << more, terms.negative_nudge << more
    return Terms(terms.left + more, terms.multiplier, nudge, negative_nudge, 32, terms.high_places)


@body
def rescale(x: Word, terms: Terms) -> Word:
    """A 32-bit x under any integer rule."""
    left, multiplier, nudge, negative_nudge, low_places, high_places = terms
    return nudged_product(wrap32(x) << left, multiplier, nudge, negative_nudge, low_places, high_places)


@body
def rescale_wide(x: Word, terms: Terms) -> Word:
    """A 48-bit x under the reduced rule, whose multiplier and nudge end in 16 zero bits.

    Here `left` is the number of bits that the result has fewer than 32.
    """
    places = terms.low_places + widen(terms.high_places) - 16
    rounded = wrap32((widen(x) * widen(terms.multiplier >> 16) + (terms.nudge >> 16)) >> places)
    return wrap32(rounded << terms.left) >> terms.left


@body
def multiply_by_quantized_multiplier(x: Word, multiplier: Word, shift: Word, rule: int) -> Word:
    terms = rescale_terms(multiplier, shift, rule)
    return rescale_wide(x, terms) if rule == REDUCED else rescale(x, terms)


@body
def round_half_away(x: Word) -> Word:
    whole = np.trunc(x)
    fraction = x - whole
    return whole + np.trunc(fraction + fraction)


@body
def _nearest_float32(x: Word, scale: Word) -> Word:
    return np.rint(cast(x, np.float32) * scale)


@body
def _limited(nearest: Word, low: Word, high: Word) -> Word:
    """Limited before a conversion could overflow."""
    return cast(clamp(cast(nearest, np.float64), np.float64(low), np.float64(high)), np.int64)


@body
def rescale_float32(x: Word, scale: Word, low: Word, high: Word) -> Word:
    """The float32 rule, limited to [low, high]."""
    return _limited(_nearest_float32(x, scale), low, high)


@body
def rescale_float32_narrow(x: Word, scale: Word, low: int, high: int) -> Word:
    """The same in 32-bit lanes, for limits that float32 holds exactly."""
    return cast(clamp(_nearest_float32(x, scale), np.float32(low), np.float32(high)), np.int32)


@body
def rescale_float64(x: Word, scale: Word, low: Word, high: Word) -> Word:
    """The float64 rule, limited to [low, high]."""
    return _limited(round_half_away(rounded_product(cast(x, np.float64), scale)), low, high)
