"""Multiplication by a real scale: its decomposition, and each rounding rule.

Every integer rule is one formula, floor((x * 2**left * multiplier + nudge) / 2**places), and differs from the
others in its terms alone. The rule is therefore data, and one compiled kernel serves them all.
"""

import math

import numpy as np

from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import cast, clamp, nudged_product, rounded_product, widen, wrap32

DOUBLE, DOUBLE_UP, SINGLE, REDUCED, DOUBLE_FLOOR, SINGLE_AWAY = range(6)
RULE_CODES = {
    "double": DOUBLE,
    "double_up": DOUBLE_UP,
    "single": SINGLE,
    "reduced": REDUCED,
    "double_floor": DOUBLE_FLOOR,
    "single_away": SINGLE_AWAY,
}

# left, multiplier, nudge, negative_nudge, low_places, high_places
Terms = tuple[Word, Word, Word, Word, Word, Word]


@body
def quantize_multiplier(scale: Word) -> tuple[Word, Word]:
    fraction, exponent = math.frexp(np.float64(scale))
    magnitude = widen(abs(fraction) * 2.0**31 + 0.5)
    multiplier, shift = (-magnitude if fraction < 0 else magnitude), widen(exponent)
    if multiplier == 1 << 31:
        multiplier, shift = multiplier >> 1, shift + 1
    return (widen(0), widen(0)) if shift < -31 else (multiplier, shift)


@body
def reduce_multiplier(multiplier: Word) -> Word:
    return min((widen(multiplier) + (1 << 15)) >> 16, 32767)


@body
def rescale_terms(multiplier: Word, shift: Word, rule: int) -> Terms:
    rounds_twice = rule in (DOUBLE, DOUBLE_UP, DOUBLE_FLOOR)
    left = max(widen(shift), 0) if rounds_twice else 0
    factor = reduce_multiplier(multiplier) << 16 if rule == REDUCED else widen(multiplier)
    places = 31 + left - widen(shift)
    half = 1 << (places - 1)
    nudge = negative_nudge = half
    if rule == SINGLE_AWAY:
        negative_nudge = half - 1
    elif rule == DOUBLE_FLOOR:
        nudge = negative_nudge = 1 << 30
    elif rounds_twice and places > 31:
        # Half a step of the high multiply, then half a step of the shift. To send a negative tie down,
        # take off one step of the high multiply.
        nudge = (1 << 30) + half
        negative_nudge = nudge - (1 << 31) if rule == DOUBLE else nudge
    low_places = min(places, 32)
    return left, factor, nudge, negative_nudge, low_places, places - low_places


@body
def shifts_right(terms: Terms) -> bool:
    """Whether the scale is below one half, as it nearly always is."""
    return terms[4] == 32


@body
def as_right_shift(terms: Terms) -> Terms:
    """Terms that shift right, with what follows from that as constants. The compiler then drops three shifts."""
    return 0, terms[1], terms[2], terms[3], 32, terms[5]


@body
def rescale(x: Word, terms: Terms) -> Word:
    """A 32-bit x under any integer rule."""
    left, multiplier, nudge, negative_nudge, low_places, high_places = terms
    return nudged_product(wrap32(x) << left, multiplier, nudge, negative_nudge, low_places, high_places)


@body
def rescale_wide(x: Word, terms: Terms) -> Word:
    """A 48-bit x under the reduced rule, whose multiplier and nudge end in 16 zero bits."""
    _, multiplier, nudge, _, low_places, high_places = terms
    return wrap32((widen(x) * widen(multiplier >> 16) + (nudge >> 16)) >> (low_places + widen(high_places) - 16))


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
