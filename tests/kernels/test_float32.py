"""The fused multiply-add of both back ends, against exact fractions."""

from fractions import Fraction

import numba
import numpy as np

from qarith.kernels import float32
from qarith.reference import exact


def nearest_float32(value):
    guess = np.float32(value)
    neighbours = guess, np.nextafter(guess, np.float32(np.inf)), np.nextafter(guess, np.float32(-np.inf))
    return min(neighbours, key=lambda near: (abs(Fraction(float(near)) - value), near.view(np.int32) % 2))


def test_a_fused_multiply_add_rounds_once():
    rng = np.random.default_rng(0)
    # Products of two odd 13-bit numbers often lie midway between two float32 values, where a tiny addend decides.
    a, b = (2 * rng.integers(2048, 2896, (2, 600)) + 1).astype(np.float32) * rng.choice(np.float32([-1, 1]), (2, 600))
    c = (rng.normal(size=600) * rng.choice([0, 1e-20, 1, 1e7], 600)).astype(np.float32)
    wanted = [nearest_float32(int(x) * int(y) + Fraction(float(z))) for x, y, z in zip(a, b, c, strict=True)]
    compiled = numba.njit(lambda a, b, c, fused: float32.multiply_add(a, b, c, fused))

    assert (np.float32(exact.real(a) * b + c) != wanted).any(), "no case tells one rounding from two"
    for fused, expected in ((True, wanted), (False, a * b + c)):
        np.testing.assert_array_equal(exact.multiply_add(*map(exact.real, (a, b, c)), fused), expected)
        np.testing.assert_array_equal([compiled(*operands, fused) for operands in zip(a, b, c, strict=True)], expected)
