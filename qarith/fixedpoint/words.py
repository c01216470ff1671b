"""The few operations, beyond Python's operators, from which every other body is made.

Numba promotes small integers in ways that surprise (uint8 1 - 2 is 2**64 - 1), so a body widens its arguments first.
"""

from typing import Any

import numpy as np

from qarith.fixedpoint.compiler import Word, body, scalar_body


@scalar_body
def cast(x: Word, number_type: Any) -> Word:
    return number_type(x)


@scalar_body
def widen(x: Word) -> Word:
    return np.int64(x)


@scalar_body
def wrap32(x: Word) -> Word:
    """The low 32 bits, signed."""
    return np.int64(np.int32(np.int64(x)))


@scalar_body
def nudged_product(a: Word, b: Word, nudge: Word, negative_nudge: Word, position: Word) -> Word:
    """The 32 bits from `position` (32 at most) upward of a * b plus the nudge for its sign. a and b are 32-bit."""
    product = wrap32(a) * wrap32(b)
    nudged = product + (negative_nudge if product < 0 else nudge)
    return wrap32(np.int64(np.uint64(nudged) >> np.uint64(position)))


@body
def rounded_product(a: Word, b: Word) -> Word:
    """a * b for floats, rounded before any sum that follows. A GPU would otherwise fuse the two."""
    return a * b


@body
def clamp(x: Word, low: Word, high: Word) -> Word:
    return min(max(x, low), high)
