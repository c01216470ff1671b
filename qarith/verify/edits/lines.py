"""Recovers the table that a function of one code used, and finds whether a few straight lines make it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qarith._support.wording import abridged
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit, hooking
from qarith.verify.observation import Observation
from qarith.verify.replay import DUMP, Step

_MOST_LINES = 72
_BITS_OF_A_LINE = 12


class Line(NamedTuple):
    """floor(slope * x + offset), from `start` on."""

    start: float
    slope: float
    offset: float


def recovered_table(seen: Observation, values: Real) -> tuple[Real, Real] | None:
    """The codes that were given, and the one of `values` that goes with each; None if these are no function of them."""
    trial = seen.trial
    if trial.call.plan.locality != "element" or len(trial.inputs) != 1 or trial.inputs[0].shape != trial.shape:
        return None
    codes, first, inverse = np.unique(trial.inputs[0].ravel()[: values.size], return_index=True, return_inverse=True)
    return (codes, values[first]) if np.array_equal(values[first][inverse], values) else None


def _through(x: Real, y: Real) -> Line | None:
    """The spread of y - slope * x is convex in the slope, and a line fits where it is below 1."""
    length = max(x[-1] - x[0], 1)
    low, high = (y[-1] - y[0] - 1) / length, (y[-1] - y[0] + 1) / length
    for _ in range(30):
        slope = (low + high) / 2
        rest = y - slope * x
        if rest.max() - rest.min() < 1 - 1e-7:
            return Line(x[0], slope, (rest.max() + rest.min() + 1) / 2)
        low, high = (slope, high) if x[rest.argmax()] > x[rest.argmin()] else (low, slope)
    return None


def _lines(x: Real, y: Real, most: int) -> list[Line] | None:
    """Each goes as far as it can. None if it takes more than `most`."""
    lines: list[Line] = []
    while x.size and len(lines) < most:
        fitting, failing, line = 1, x.size + 1, Line(x[0], 0, y[0])
        while failing - fitting > 1:
            count = min(2 * fitting, (fitting + failing) // 2)
            longer = _through(x[:count], y[:count])
            fitting, failing, line = (count, failing, longer) if longer else (fitting, count, line)
        lines.append(line)
        x, y = x[fitting:], y[fitting:]
    return None if x.size else lines


def _on_lines(lines: Sequence[Line], step: Step, output: Real) -> Real:
    cut, (x,) = step.replay.cut, step.replay.variant.inputs
    x, (starts, slopes, offsets) = cut.operand(x) if cut else x, np.transpose(lines)
    chosen = np.maximum(np.searchsorted(starts, x, side="right") - 1, 0)
    return np.floor(slopes[chosen] * x + offsets[chosen])


def straight_lines(observations: Sequence[Observation]) -> Iterator[Edit]:
    """Any table is made of lines, so this says something only if the right table needs at least twice as many."""
    seen = observations[0]
    if seen.trial.dtype.kind == "f" or seen.trial.call.plan.output_stage:
        return
    got, right = recovered_table(seen, seen.got), recovered_table(seen, seen.expected)
    if got is None or right is None:
        return
    lines = _lines(*got, _MOST_LINES)
    if lines and _lines(*right, 2 * len(lines) - 1) is None:
        starts = abridged([f"{line.start:g} (slope {line.slope:.3g})" for line in lines], 8)
        explanation = f"The function is piecewise linear: {len(lines)} straight lines, from the codes {starts}"
        hook = partial(_on_lines, lines)
        yield Edit("wrong_function", explanation, hooking([DUMP], hook), freedom=_BITS_OF_A_LINE * len(lines))
