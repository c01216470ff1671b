"""The primitives on Python ints, on arrays and in compiled code, each beside its formula."""

from collections.abc import Callable, Iterator
from functools import partial

import numba
import numpy as np

from benchmarks.elementwise_rows import MULTIPLIER, SHIFT, accumulators
from benchmarks.harness import Row
from qarith import fixedpoint
from qarith._support.arguments import Array


def high_mul(a: int, b: int) -> int:
    return min((a * b + (1 << 30)) >> 31, 2**31 - 1)


def divide(x: int, exponent: int) -> int:
    mask = (1 << exponent) - 1
    return (x >> exponent) + ((x & mask) > (mask >> 1) + (x < 0))


def rescale(x: int, multiplier: int, shift: int) -> int:
    return divide(high_mul(x << max(shift, 0), multiplier), max(-shift, 0))


def scalar_row(primitive: Callable[..., int], formula: Callable[..., int], *operands: list[int]) -> Row:
    ours, peer = (lambda function=function: list(map(function, *operands)) for function in (primitive, formula))
    work = f"`{primitive.__name__}` on Python ints, {len(operands[0]):,} calls"
    return Row(work, ours, {"the formula in Python": peer}, 0.2, lambda: ours() == peer())


def high_mul_in_numpy(a: Array, b: Array | int) -> Array:
    return np.minimum((a.astype(np.int64) * b + (1 << 30)) >> 31, 2**31 - 1)


def rescale_in_numpy(x: Array, multiplier: int, shift: int) -> Array:
    high = (x.astype(np.int64) * multiplier + (1 << 30)) >> 31
    return (high + (1 << (-shift - 1)) - (high < 0)) >> -shift


def array_row(primitive: Callable[..., Array], formula: Callable[..., Array], goal: float, *operands: object) -> Row:
    ours, peer = partial(primitive, *operands), partial(formula, *operands)
    work = f"`{primitive.__name__}`, 64 Ki int32"
    return Row(work, ours, {"NumPy in int64": peer}, goal, lambda: np.array_equal(ours(), peer()))


@numba.njit
def with_primitive(acc: Array, out: Array, multiplier: int, shift: int) -> Array:
    for i in range(acc.size):
        out[i] = fixedpoint.multiply_by_quantized_multiplier(acc[i], multiplier, shift)
    return out


@numba.njit
def with_formula(acc: Array, out: Array, multiplier: int, shift: int) -> Array:
    left, right = max(shift, 0), max(-shift, 0)
    nudge, pull = (1 << 30) + ((1 << (30 + right)) if right else 0), (1 << 31) if right else 0
    for i in range(acc.size):
        x = np.int64(np.int32(np.int64(acc[i]) << left))
        out[i] = (x * np.int64(np.int32(multiplier)) + nudge - (pull if x < 0 else 0)) >> (31 + right)
    return out


def compiled_row() -> Row:
    acc = accumulators(2**16)
    ours, peer = (
        lambda loop=loop, out=out: loop(acc, out, MULTIPLIER, SHIFT)
        for loop, out in ((with_primitive, np.empty_like(acc)), (with_formula, np.empty_like(acc)))
    )
    work = "`multiply_by_quantized_multiplier` in a user's `@njit`"
    return Row(work, ours, {"the formula inline": peer}, 0.95, lambda: np.array_equal(ours(), peer()))


def rows() -> Iterator[Row]:
    np.ones(2**21)  # Once this is freed, the heap is warm, and NumPy's temporaries cost no page faults.
    rng, acc = np.random.default_rng(0), accumulators(2**16)
    x, multipliers, places = (
        rng.integers(*span, 1000).tolist() for span in ((-(2**31), 2**31), (2**30, 2**31), (1, 16))
    )
    yield scalar_row(fixedpoint.saturating_rounding_doubling_high_mul, high_mul, x, multipliers)
    yield scalar_row(fixedpoint.rounding_divide_by_pot, divide, x, places)
    yield scalar_row(fixedpoint.multiply_by_quantized_multiplier, rescale, x, multipliers, [-n for n in places])
    yield array_row(fixedpoint.multiply_by_quantized_multiplier, rescale_in_numpy, 3, acc, MULTIPLIER, SHIFT)
    yield array_row(fixedpoint.saturating_rounding_doubling_high_mul, high_mul_in_numpy, 2, acc, acc[::-1] * 9973)
    yield compiled_row()
