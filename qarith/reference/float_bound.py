"""How far a correct float32 result may lie from another.

The order of a float sum is the kernel's to choose, so its error grows with the terms and not with the result. A sum of
n terms t is taken to be uncertain by

    2**-24 * (sqrt(n) * sum(|t|) + n * |sum(t)|)

The first part is for roundings that fall at random, and the second for those that all fall one way, as they do when
the terms are alike. Every float output is uncertain by 2**-21 of itself besides.

The formulas run several times with each such value moved by its uncertainty, up or down at random. A result's *spread*
is the width of the range that it takes, and so follows it through activations, time steps and later operators. Two
results agree if they differ by no more than the spread plus `TOLERANCE`, absolute and relative.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from inspect import unwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.backend import evaluate
from qarith.reference.exact import Real
from qarith.reference.folds import Fold, in_one_stretch
from qarith.reference.stages import Stages
from qarith.reference.steps import dot, total

if TYPE_CHECKING:
    from qarith.plans.protocol import Plan

TOLERANCE = 1e-5
_ROUNDING, _LAST_BITS = 2.0**-24, 2.0**-21
_PAIRS_OF_RUNS = 4


def is_float_arithmetic(plan: Plan, inputs: Sequence[Array]) -> bool:
    """From floats to floats. A conversion to or from codes is exact."""
    return all(part.dtype == np.float32 for part in (inputs[0], plan.outputs(*inputs)[0]))


class Disturbance:
    """One of the runs. Two with the same seed and opposite directions move every value in opposite ways."""

    def __init__(self, seed: int, direction: int) -> None:
        self._rng, self._direction = np.random.default_rng(seed), direction

    def _moved(self, values: Real, by: Real) -> Real:
        signs = self._rng.choice((-self._direction, self._direction), np.shape(values))
        return values + signs * np.nan_to_num(by, posinf=0)

    def _sum(self, exact: Real, magnitude: Real, terms: int) -> Real:
        return self._moved(exact, _ROUNDING * (terms**0.5 * magnitude + terms * np.abs(exact)))

    def _total(self, stages: Stages, name: str, terms: Real) -> Real:
        exact, magnitude = (unwrap(total)(stages, name, part) for part in (terms, np.abs(terms)))
        return self._sum(exact, magnitude, stages.fold(lambda count: count + terms.shape[-1], 0))

    def _dot(self, stages: Stages, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
        exact = unwrap(dot)(stages, name, x, weights, bias, depthwise)
        magnitude = unwrap(dot)(stages, name, np.abs(x), np.abs(weights), np.abs(bias), depthwise)
        return self._sum(exact, magnitude, stages.fold(lambda count: count + weights.shape[-1], 1))

    def run(self, plan: Plan, *inputs: Array, fold: Fold = in_one_stretch) -> Any:
        """What the plan's step gives."""
        results = evaluate(Stages({"total": self._total, "dot": self._dot}, fold=fold), plan, *inputs)
        with np.errstate(over="ignore"):
            moved = tuple(
                np.array(self._moved(values, _LAST_BITS * np.abs(values)), np.float32)
                for values in (results if isinstance(results, tuple) else (results,))
            )
        return moved if isinstance(results, tuple) else moved[0]


def disturbances() -> Iterator[Disturbance]:
    return (Disturbance(seed, direction) for seed in range(_PAIRS_OF_RUNS) for direction in (1, -1))


def spreads(runs: Iterable[Any]) -> list[Array]:
    """Flat, of each result. A run gives one array or a tuple of them, and is not kept."""
    lows: list[Array] = []
    highs: list[Array] = []
    with np.errstate(invalid="ignore"):
        for run in runs:
            results = run if isinstance(run, tuple) else (run,)
            lows = list(map(np.minimum, lows or results, results))
            highs = list(map(np.maximum, highs or results, results))
        widths = (np.subtract(high, low, dtype=np.float64).ravel() for low, high in zip(lows, highs, strict=True))
        return [np.nan_to_num(width, copy=False, posinf=0) for width in widths]


def spreads_of(plan: Plan, inputs: Sequence[Array]) -> list[Array]:
    """Of each output and state of one operator, on inputs that are certain."""
    return spreads(disturbance.run(plan, *inputs) for disturbance in disturbances())


def disagree(got: Array, expected: Array, spread_of: Callable[[], Real]) -> Array:
    """Where two float results differ. Their spread takes time to find, so it is asked for only if it can matter."""
    with np.errstate(invalid="ignore", over="ignore"):
        if (beyond := np.not_equal(got, expected)).any():
            beyond = ~np.isclose(got, expected, TOLERANCE, TOLERANCE, equal_nan=True)
        if not beyond.any():
            return np.asarray(beyond)
        excess = np.asarray(np.subtract(got, expected, dtype=np.float64))
        np.abs(excess, out=excess)
        excess -= TOLERANCE * (1 + np.abs(expected))
        return np.asarray(beyond & ~(excess <= spread_of()))
