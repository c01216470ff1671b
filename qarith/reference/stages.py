"""An operator is a sequence of named stages. This records them for a trace, and lets a diagnosis replace one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce, wraps
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from qarith._support.arguments import Array, Shape, signed_range
from qarith.reference import exact
from qarith.reference.exact import Real
from qarith.reference.folds import Fold, in_one_stretch

Formula = TypeVar("Formula", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Trace(Mapping[str, Array]):
    """The values inside one call. It is a mapping from each stage's name to its values.

    stages: that mapping, in execution order. The values are in the output's layout.
    saturated, wrapped: by stage, how many values did so.
    """

    stages: Mapping[str, Array]
    saturated: Mapping[str, int]
    wrapped: Mapping[str, int]

    def __getitem__(self, name: str) -> Array:
        return self.stages[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stages)

    def __len__(self) -> int:
        return len(self.stages)


def replaceable(formula: Formula) -> Formula:
    """Make this formula a step, which a diagnosis can watch or take otherwise. The original is `__wrapped__`."""

    @wraps(formula)
    def step(stages: "Stages", *operands: Any) -> Any:
        return stages.take(formula, *operands)

    return cast(Formula, step)


class Stages:
    """The context of one run. `replacements` maps a `replaceable` formula's name to a function like it, or a kept
    stage's name to a function of `(stages, values)`."""

    def __init__(
        self,
        replacements: Mapping[str, Callable[..., Any]] | None = None,
        recording: bool = False,
        fold: Fold = in_one_stretch,
    ) -> None:
        self.replacements = replacements or {}
        self.fold = fold
        self.recording = recording
        # Where a stage is kept once a time step, the axis along which the steps are stacked.
        self.time_axis: int | None = None
        self._kept: dict[str, list[Real]] = defaultdict(list)
        self._counts: dict[str, Counter[str]] = {"saturated": Counter(), "wrapped": Counter()}
        self._pending: dict[str, list[Real]] = defaultdict(list)
        self._settled = Counter[str]()

    def note(self, event: str, where: Real) -> None:
        """Count the values that `saturated` or `wrapped` toward the next stage that is kept."""
        if self.recording:
            self._pending[event].append(where)

    def settle(self) -> None:
        """The values that are noted from here on are others, though they go toward the same stage."""
        while self._pending:
            event, places = self._pending.popitem()
            self._settled[event] += int(np.count_nonzero(reduce(np.logical_or, places)))

    def take(self, formula: Callable[..., Any], *operands: Any) -> Any:
        return self.replacements.get(formula.__name__, formula)(self, *operands)

    def part(self, name: str, function: Callable[..., Real], *operands: Any) -> Real:
        """`function(*operands)`, whose stages all begin with `name`. A diagnosis skips it where nothing has changed."""
        return function(*operands)

    def tap(self, name: str, values: Real) -> Real:
        """A word that a kernel holds on the way. A diagnosis can edit it, but it is no stage of the trace."""
        return values

    def positions(self, shape: Shape) -> Array:
        """Each value's flat index in its whole tensor."""
        return np.arange(prod(shape)).reshape(shape)

    @replaceable
    def clamp(self, values: Real, low: float, high: float) -> Real:
        clamped = np.asarray(values).clip(low, high)
        self.note("saturated", clamped != values)
        return clamped

    def saturate(self, values: Real, bits: int) -> Real:
        return self.clamp(values, *signed_range(bits))

    @replaceable
    def wrap(self, values: Real, where: Real = True) -> Real:
        if exact.is_below(values, 2.0**31):
            return values
        wrapped = np.where(where, exact.wrap(values), values)
        self.note("wrapped", wrapped != values)
        return wrapped

    def keep(self, name: str, values: Real) -> Real:
        if name in self.replacements:
            values = self.replacements[name](self, values)
        if self.recording:
            self._kept[name].append(values)
            self.settle()
            for event, counts in self._counts.items():
                counts[name] += self._settled.pop(event, 0)
        return values

    def trace(self, integers: bool) -> Trace:
        def gathered(pieces: list[Real]) -> Array:
            values = np.asarray(pieces[0]) if self.time_axis is None else np.stack(pieces, self.time_axis)
            return values.astype(np.int64) if integers else values

        stages = {name: gathered(pieces) for name, pieces in self._kept.items()}
        return Trace(stages, dict(self._counts["saturated"]), dict(self._counts["wrapped"]))
