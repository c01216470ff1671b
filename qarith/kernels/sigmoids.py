"""The logistic function and tanh of float64 lanes, where the C library would take one value at a time.

Rounded to float32, both equal glibc's float64 functions at every float32 argument. NaN stays NaN.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import where
from qarith.kernels.lane_type import LANES, Lanes

# Adding this rounds to an integer, which then stands in the lowest bits.
_ROUNDER = 1.5 * 2.0**52
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# ln 2 in two parts. The first is short, so that its multiples are exact.
_LN2_HIGH, _LN2_LOW = round(math.log(2) * 2**32) / 2**32, -4.2009150726810846e-11
# Taylor's, for the powers from 13 down to 2. Within ln 2 / 2 of zero, the next term is below 2^-57.
_COEFFICIENTS = np.array([1 / math.factorial(power) for power in range(13, 1, -1)])
# The exponential of this fits float64, and both functions have long reached their ends in float32.
_REACH = 700.0


@intrinsic
def _power_of_two(typing: Any, rounded: Lanes) -> Any:
    """Of the integers that stand in the lowest bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,), words = values, context.get_value_type(Lanes(types.int64))
        exponents = builder.add(builder.bitcast(vector, words), words([_EXPONENT_BIAS] * LANES))
        return builder.bitcast(builder.shl(exponents, words([_MANTISSA_BITS] * LANES)), vector.type)

    return rounded(rounded), generate


@body
def _exponential(x: Word) -> tuple[Word, Word]:
    """A power of two and a small growth, with e^x = power * (1 + growth)."""
    x = min(_REACH, max(-_REACH, x))
    rounded = x * (1 / math.log(2)) + _ROUNDER
    octaves = rounded - _ROUNDER
    rest = x - octaves * _LN2_HIGH - octaves * _LN2_LOW
    series = rest * _COEFFICIENTS[0]
    for at in range(1, len(_COEFFICIENTS)):
        series = (series + _COEFFICIENTS[at]) * rest
    return _power_of_two(rounded), rest + rest * series


@body
def logistic(x: Word) -> Word:
    power, growth = _exponential(0 - x)
    return 1 / (1 + (power + power * growth))


@body
def tanh(x: Word) -> Word:
    power, growth = _exponential(2 * x)
    less_one = power * growth + (power - 1)
    return where(x != 0, less_one / (less_one + 2), x)  # Zero keeps its sign.
