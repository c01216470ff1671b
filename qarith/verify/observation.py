"""What a kernel gave for one call, beside what it should have given."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, as_array, flag
from qarith.errors import DomainError, QarithError
from qarith.reference.exact import Real, real
from qarith.verify.mistakes import Mistake, Part
from qarith.verify.replay import predict
from qarith.verify.trial import Trial, same_plan

Mistakes = tuple[Mistake, ...]


def flat_values(value: Any, name: str, shape: Shape, holds_codes: bool, prefix: bool) -> Real:
    """A user's array, list, QTensor or LSTM result as flat float64, once it is known to fit `shape`."""
    array, size = as_array(getattr(value, "output", value), name), prod(shape)
    if array.dtype.kind not in "iuf":
        raise DomainError(f"{name} must hold numbers, not {type(value).__name__} with {array.dtype.name} values")
    if holds_codes and array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.floor(array))).all():
        raise DomainError(f"{name} holds fractions, but the operator gives integer codes: quantize real values first")
    given, wanted = ([length for length in sizes if length != 1] for sizes in (array.shape, shape))
    # Axes may be merged, but [2, 3] given for [3, 2] is another layout.
    is_merged = len(given) < 2 or given == wanted or (len(given) != len(wanted) and given[-1:] == wanted[-1:])
    is_start = prefix and 0 < array.size < size and (len(given) < 2 or given[-1:] == wanted[-1:])
    if not (array.size == size and is_merged) and not is_start:
        is_short = 0 < array.size < size and not prefix
        advice = "; to check only the values that are there, ask for a prefix" if is_short else ""
        raise DomainError(f"{name} has shape {list(array.shape)}, but the operator gives {list(shape)}{advice}")
    return np.array(array, np.float64).ravel()


def _spread(positions: Array, count: int) -> Array:
    return positions[:: -(-positions.size // count) or 1]


class Observation:
    """`got` and `expected` are flat, and `wrong` lists where they differ. `trace` holds the expected stages."""

    def __init__(self, trial: Trial, got: Any, prefix: bool = False, intermediates: Any = None) -> None:
        self.trial, holds_codes = trial, trial.call.dtype.kind != "f"
        self.got = flat_values(got, "got", trial.shape, holds_codes, flag(prefix, "prefix"))
        self.trace = trial.trace
        self.expected = real(self.trace["output"]).ravel()[: self.got.size]
        self.wrong = np.flatnonzero(trial.differ(self.got, self.expected))
        if not isinstance(intermediates, Mapping | None):
            raise DomainError("intermediates must map the names of stages to their values")
        self.intermediates = {name: self._stage(name, values, prefix) for name, values in (intermediates or {}).items()}
        self.sample = self._sample()
        self._trials: dict[Mistakes, Trial] = {(): trial}
        self._runtimes = [trial]
        self._screened: dict[Trial, Real] = {}
        self._sums: dict[Any, Any] = {}

    def _stage(self, name: str, values: Any, prefix: bool) -> Real:
        if name not in self.trace:
            raise DomainError(f"there is no stage {name!r:.60}, only {', '.join(self.trace)}")
        return flat_values(values, f"stage {name}", self.trace[name].shape, self.trace[name].dtype.kind != "f", prefix)

    def _sample(self) -> Array:
        """A few telling positions: wrong ones, right ones, the extremes and the tail."""
        everywhere = np.arange(self.got.size)
        if self.trial.is_recurrent or everywhere.size <= 128:
            return everywhere
        extremes = [pick(values) for pick in (np.argmin, np.argmax) for values in (self.got, self.expected)]
        parts = _spread(self.wrong, 48), _spread(everywhere, 32), everywhere[-16:], self.wrong[-8:], extremes
        return np.unique(np.concatenate(parts))

    def with_mistakes(self, mistakes: Mistakes) -> Trial:
        """Each of them is made in the order of the parts."""
        if mistakes not in self._trials:
            *earlier, last = sorted(mistakes, key=lambda mistake: mistake.part)
            trial = last.made_in(self.with_mistakes(tuple(earlier)))
            if last.part == Part.RUNTIME:  # Runtimes often agree, and then one run serves them all.
                self._runtimes.append(trial)
                trial = next(known for known in self._runtimes if same_plan(known.call.plan, trial.call.plan))
            self._trials[mistakes] = trial
        return self._trials[mistakes]

    def predicted(self, mistakes: Mistakes, at: Array | None) -> Real:
        """NaN where the edited arithmetic is undefined, and after an LSTM has left the user's values."""
        trial = self.with_mistakes(mistakes)
        if trial is self.trial:
            return self.expected if at is None else self.expected[at]
        if at is self.sample and trial in self._screened:
            return self._screened[trial]
        try:
            values = predict(trial, at, self.got if self.wrong.size else None, self._sums)[: self.got.size]
        except QarithError:
            values = np.full(self.got.size if at is None else at.size, np.nan)
        if at is self.sample and not trial.is_recurrent:
            self._screened[trial] = values
        elif at is self.sample and len(mistakes) == 1:  # An LSTM's sample is its whole output, so little is kept.
            self._screened[trial] = values.astype(np.float32)
        return values
