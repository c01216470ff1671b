"""What a float model's tensors hold over the samples, in a fixed amount of memory, and the ranges that suit them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array, choice, type_range
from qarith.explore.calibration import METHODS, USUAL_PERCENTILE, checked_percentile
from qarith.explore.ideal_lstm import IdealRun
from qarith.explore.ideal_model import IdealModel

Range = tuple[float, float]
# A value this large stands for infinity, as in the padding before a max pool. It goes to a rail and is not counted.
ENDLESS = 1e30
# A bin is a float32 without its last bits. It is within 0.4% of its values, however far off an outlier is.
_DROPPED_BITS = 15
_SHRINKS = 2.0 ** (-np.arange(256) / 16)


@dataclass(frozen=True)
class Calibration:
    method: str = "minmax"
    percentile: float = USUAL_PERCENTILE

    def __post_init__(self) -> None:
        choice(self.method, "method", METHODS)
        checked_percentile(self.percentile)


class Seen:
    """The least and the greatest of a tensor's values and, if they are counted, how many fall in each bin."""

    def __init__(self) -> None:
        self.low, self.high = 0.0, 0.0
        self._bins, self._counts = np.zeros(0, np.int64), np.zeros(0)

    def add(self, values: Array, is_counted: bool) -> None:
        if max(-values.min(), values.max()) >= ENDLESS:
            values = values[np.abs(values) < ENDLESS]
        self.low, self.high = float(values.min(initial=self.low)), float(values.max(initial=self.high))
        if is_counted:
            bins = values.astype(np.float32).ravel().view(np.uint32) >> _DROPPED_BITS
            counts = np.bincount(bins, minlength=2 ** (32 - _DROPPED_BITS)).astype(np.float64)
            counts[self._bins] += self._counts
            self._bins = np.flatnonzero(counts)
            self._counts = counts[self._bins]

    def range(self, calibration: Calibration, dtype: np.dtype[Any]) -> Range:
        """int16 is symmetric, so its range comes from the magnitudes."""
        if calibration.method == "minmax" or self.low == self.high:
            return self.low, self.high
        middles = ((self._bins << _DROPPED_BITS) + 2 ** (_DROPPED_BITS - 1)).astype(np.uint32).view(np.float32)
        values = np.clip(np.where(np.abs(middles) < np.finfo(np.float32).tiny, 0, middles), self.low, self.high)
        lowest, highest = type_range(dtype)
        if dtype == np.int16:
            values, lowest = np.abs(values), 0
        order = np.argsort(values)
        values, counts = values[order].astype(np.float64), self._counts[order]
        if calibration.method == "mse":
            return _least_squared_error(values, counts, highest - lowest)
        low, high = _percentiles(values, counts, calibration.percentile)
        # Values may be so sparse that the percentiles see zeros alone.
        return (self.low, self.high) if low == high == 0 else (low, high)


def _percentiles(values: Array, counts: Array, percentile: float) -> Range:
    dropped = (1 - percentile / 100) * counts.sum()
    low, high = (np.searchsorted(np.cumsum(side), dropped, "right") for side in (counts, counts[::-1]))
    return float(values[low]), float(values[::-1][high])


def _least_squared_error(values: Array, counts: Array, steps: int) -> Range:
    """A value that is rounded costs a twelfth of a squared step, or its own square if that is less."""
    lows, highs = min(values[0], 0) * _SHRINKS, max(values[-1], 0) * _SHRINKS
    below = np.square(np.maximum(lows[:, None] - values, 0)) @ counts
    above = np.square(np.maximum(values - highs[:, None], 0)) @ counts
    noise = np.square((highs - lows[:, None]) / steps) / 12
    order = np.argsort(np.abs(values))
    squares, weights = np.square(values[order]), counts[order]
    smaller = np.searchsorted(squares, noise)
    own, fewer = (np.append(0, np.cumsum(terms))[smaller] for terms in (squares * weights, weights))
    errors = below[:, None] + above + own + noise * (weights.sum() - fewer)
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[low]), float(highs[high])


@dataclass(frozen=True, eq=False)
class Observed:
    """`tensors` by index, and `lstms` by the operator's position."""

    calibration: Calibration
    tensors: dict[int, Seen]
    lstms: dict[int, IdealRun]

    def range(self, index: int, dtype: np.dtype[Any]) -> Range:
        return self.tensors[index].range(self.calibration, dtype)


def observe(ideal: IdealModel, calibration: Calibration, on_progress: Callable[[int, int], None]) -> Observed:
    tensors, lstms, done = defaultdict[int, Seen](Seen), dict[int, IdealRun](), 0
    for piece in ideal.pieces():
        done += piece.count
        for index, values in piece.values.items():
            tensors[index].add(values, is_counted=calibration.method != "minmax")
        for position, run in piece.lstms.items():
            lstms[position] = run.after(lstms.get(position, run), piece.count / done)
        on_progress(done, len(ideal.samples))
    return Observed(calibration, dict(tensors), lstms)
