"""The steps that formulas are made of. A diagnosis finds each where it is taken, and tries other ways of taking it.

A step's `name` is what a report calls it.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.exact import ROUNDINGS, Real, high_mul, product_parts, real, up, wrap
from qarith.reference.stages import Stages, replaceable

_WEIGHTS_AT_ONCE = 2**16


@replaceable
def divide(stages: Stages, name: str, numerator: Real, divisor: Real, rounding: str) -> Real:
    """The quotient as a whole number. With a divisor of 1, this is the rounding of a real number."""
    return ROUNDINGS[rounding](numerator / divisor)


@replaceable
def high_multiply(stages: Stages, name: str, a: Real, b: Real, bits: int) -> Real:
    """The product of two fractions of `bits` bits, ties up."""
    return high_mul(a, b, bits)


@replaceable
def shift_product(stages: Stages, name: str, x: Real, multiplier: Real, places: Real, rounding: str) -> Real:
    """x * multiplier / 2**places in 32 bits, from a product of up to 63. The rounding is half_up or half_away."""
    sign = np.sign(x) if rounding == "half_away" else 1
    whole, rest = product_parts(multiplier, sign * x, places)
    rest = up(rest)
    result = wrap(sign * (wrap(whole) + rest))
    stages.note("wrapped", result != sign * (whole + rest))
    return result


@replaceable
def total(stages: Stages, name: str, terms: Real) -> Real:
    """The sum along the last axis, which goes away."""
    return stages.fold(lambda so_far: so_far + terms.sum(axis=-1), -0.0)


@replaceable
def largest(stages: Stages, name: str, terms: Real) -> Real:
    """The maximum along the last axis, which goes away."""
    return stages.fold(lambda so_far: np.maximum(so_far, terms.max(axis=-1)), -np.inf)


def running_sum(stages: Stages, terms: Real) -> Real:
    """Along the last axis, which stays. It rounds to float32 after every term, in index order."""

    def advance(so_far: Real) -> Real:
        return np.cumsum(np.concatenate([so_far, terms], axis=-1), axis=-1, dtype=np.float32)[..., -1:]

    return stages.fold(advance, np.zeros_like(terms[..., :1]), real)


def of_whole_rows(stages: Stages, function: Callable[[Array], Any], terms: Array) -> Any:
    """For what cannot be worked out a stretch at a time. The rows are kept, so give them in a narrow type."""
    return stages.fold(lambda so_far: [*so_far, terms], [], lambda parts: function(np.concatenate(parts, axis=-1)))


def _with_each_unit(x: Real, weights: Array) -> Real:
    """`x @ weights.T`. Only a few units at a time are in float64, so that the weights take no more than their bytes."""
    units = max(_WEIGHTS_AT_ONCE // max(weights.shape[-1], 1), 1)
    if len(weights) <= units:
        return x @ real(weights).T
    return np.concatenate([x @ real(weights[at : at + units]).T for at in range(0, len(weights), units)], axis=-1)


@replaceable
def dot(stages: Stages, name: str, x: Real, weights: Array, bias: Real, depthwise: bool) -> Real:
    """Weights are [units, depth], in any type. x is [..., depth], or [..., units, depth] if each unit has its own."""
    products = np.einsum("...ud,ud->...u", x, real(weights)) if depthwise else _with_each_unit(x, weights)
    return stages.fold(lambda so_far: products + so_far, bias)


@replaceable
def approximate(
    stages: Stages, name: str, x: Real, scales: tuple[float, float], method: Callable[..., Real], *constants: Hashable
) -> Real:
    """`method(x, *constants)`, which stands for the real function `name` between codes of these two scales."""
    return method(x, *constants)
