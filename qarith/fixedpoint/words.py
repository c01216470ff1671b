"""The few operations, beyond Python's operators, from which every other body is made.

Numba promotes small integers in ways that surprise (uint8 1 - 2 is 2**64 - 1), so a body widens its arguments first.
"""

from functools import partial
from typing import Any

import numpy as np

from qarith.fixedpoint.compiler import Word, body, scalar_body


@scalar_body
def cast(x: Word, number_type: Any) -> Word:
    return number_type(x)


@partial(scalar_body, compiled=lambda x: np.int64(x))
def widen(x: Word) -> Word:
    """An int64. A Python int is wide enough as it is, and far quicker."""
    return x if type(x) is int else np.int64(x)


@partial(scalar_body, compiled=lambda x: np.int64(np.int32(np.int64(x))))
def wrap32(x: Word) -> Word:
    """The low 32 bits, signed."""
    if type(x) is int and -(2**31) <= x < 2**31:
        return x
    return ((widen(x) & 0xFFFFFFFF) ^ 2**31) - 2**31


@scalar_body
def where(condition: Word, if_true: Word, if_false: Word) -> Word:
    """A choice that vectors can make lane by lane."""
    return if_true if condition else if_false


@scalar_body
def nudged_product(a: Word, b: Word, nudge: Word, negative_nudge: Word, low_places: Word, high_places: Word) -> Word:
    """The product of two 32-bit words, plus the nudge for its sign, shifted right and wrapped to 32 bits."""
    product = wrap32(a) * wrap32(b)
    return wrap32((product + (negative_nudge if product < 0 else nudge)) >> (low_places + high_places))


@body
def rounded_product(a: Word, b: Word) -> Word:
    """a * b for floats, rounded before any sum that follows. A GPU would otherwise fuse the two."""
    return a * b


@body
def clamp(x: Word, low: Word, high: Word) -> Word:
    return min(max(x, low), high)
