"""The primitives' definitions in exact fractions, apart from both back ends."""

import math
from fractions import Fraction

import numpy as np


def up(value):
    return math.floor(value + Fraction(1, 2))


def away(value):
    return up(value) if value >= 0 else -up(-value)


ROUNDINGS = {"half_away": away, "half_up": up, "half_even": round, "floor": math.floor, "trunc": math.trunc}


def saturate(value, bits):
    return max(-(2 ** (bits - 1)), min(value, 2 ** (bits - 1) - 1))


def wrap(value, bits=32):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def float32(value):
    """The nearest float32, ties to even, for values in its normal range."""
    if value == 0:
        return Fraction(0)
    step = Fraction(2) ** (math.frexp(value)[1] - 24)
    return round(Fraction(value) / step) * step


def decompose(scale, bits=32):
    shift = math.frexp(scale)[1]
    multiplier = away(Fraction(scale) / Fraction(2) ** shift * 2 ** (bits - 1))
    if multiplier == 2 ** (bits - 1):
        multiplier, shift = multiplier // 2, shift + 1
    return (0, 0) if shift < -31 else (multiplier, shift)


def rescale(x, multiplier, shift, rule):
    scale = Fraction(multiplier) * Fraction(2) ** (shift - 31)
    if rule == "single":
        return wrap(up(x * scale))
    if rule == "reduced":
        return wrap(up(x * min(up(Fraction(multiplier, 2**16)), 32767) * Fraction(2) ** (shift - 15)))
    if rule == "float32":
        return round(float32(float32(x) * float32(scale)))
    if rule == "float64":
        return away(Fraction(float(x * scale)))
    high = up(Fraction(wrap(x * 2 ** max(shift, 0)) * multiplier, 2**31))
    return (away if rule == "double" else up)(Fraction(high, 2 ** max(-shift, 0)))


def edges(bits):
    """Zero, the rails, and each power of two with its neighbours."""
    values = {sign * 2**power + step for sign in (1, -1) for power in range(bits) for step in (-1, 0, 1)}
    return np.array(sorted(value for value in values if value == saturate(value, bits)))
