"""Roundings and word limits on float64 arrays. Every step here is exact."""

from collections.abc import Callable
from typing import Any

import numpy as np

# A float64 array, or a number that broadcasts against one.
Real = Any


def real(values: Any) -> Real:
    return np.asarray(values, np.float64)


def power_of_two(exponent: Real) -> Real:
    return np.ldexp(1.0, np.asarray(exponent).astype(np.int32))


def up(value: Real) -> Real:
    """To nearest, ties toward +infinity."""
    # Adding a half could round. Counting whole halves cannot, and the last term turns -0 into 0.
    return np.ceil(np.floor(value * 2.0) * 0.5) + 0.0


def away(value: Real) -> Real:
    """To nearest, ties away from zero."""
    return np.sign(value) * up(np.abs(value))


ROUNDINGS: dict[str, Callable[[Real], Real]] = {
    "half_away": away,
    "half_up": up,
    "half_even": np.rint,
    "floor": np.floor,
    "trunc": np.trunc,
}


def to_float32(value: Real) -> Real:
    with np.errstate(over="ignore"):
        return real(real(value).astype(np.float32))


def multiply_add(a: Real, b: Real, c: Real, fused: bool) -> Real:
    """a * b + c of float32 values, in float32. Where it is `fused`, as on Arm, the product is not rounded first."""
    if not fused:
        return to_float32(to_float32(a * b) + c)
    product = a * b
    total = product + c
    # Rounding to float64 and then to float32 errs only if the first lands midway between two float32 values.
    # What the first rounding lost then says which of them is nearer.
    share_of_c = total - product
    lost = (product - (total - share_of_c)) + (c - share_of_c)
    nearest = to_float32(total)
    opposite = 2 * total - nearest
    return np.where((to_float32(opposite) == opposite) & (lost * (opposite - nearest) > 0), opposite, nearest)


def saturate(value: Real, bits: int) -> Real:
    return real(value).clip(-(2.0 ** (bits - 1)), 2.0 ** (bits - 1) - 1)


def is_below(value: Real, bound: float) -> bool:
    """Whether every magnitude is."""
    return bool(np.abs(value).max(initial=0) < bound)


def wrap(value: Real, bits: int = 32) -> Real:
    period = 2.0**bits
    if is_below(value, period / 2):
        return value
    return value - period * up(value / period)


def bit_length(value: Real) -> Real:
    return real(np.frexp(value)[1])


def product_parts(a: Real, b: Real, places: Real) -> tuple[Real, Real]:
    """a * b / 2**places as a whole number and a rest, since the product itself can need 63 bits.

    It serves a 32-bit a with a 32-bit b, and a 16-bit a with a 48-bit b.
    """
    if is_below(product := a * b, 2.0**53):
        return 0.0, product * power_of_two(-places)
    b_high = np.floor(b / 65536)
    high = a * b_high * power_of_two(16 - places)
    low = a * (b - 65536 * b_high) * power_of_two(-places)
    whole = np.floor(high)
    # Bits below both one half and high's last bit cannot move a floor or an `up`, and would not fit.
    step = power_of_two(np.minimum(16 - places, -1))
    return whole, high - whole + np.floor(low / step) * step


def high_mul(a: Real, b: Real, bits: int = 32) -> Real:
    """The product of two fractions of `bits` bits, ties up."""
    whole, rest = product_parts(a, b, bits - 1)
    return saturate(whole + up(rest), bits)
