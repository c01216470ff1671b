"""An operand, a stage or a constant of a call, as a word that any change of values can be made to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit, Edits, Make, Place
from qarith.verify.edits.known import id_for
from qarith.verify.parts import Path

Change = Callable[[Real], Real]
_MANY_CODES = 2**16
STATISTICS = "statistics"
TITLES = {"acc": "accumulator", "rescaled": "rescaled value", "dump": "output", "low": "lower bound"}
TITLES |= {"high": "upper bound", "a": "rescaled a", "b": "rescaled b", "input": "rescaled input"}
TITLES |= {"weights": "array of weights", "multiplier and shift": "pair of multiplier and shift"}
TITLES |= {"operand state output": "output state at the start", "operand state cell": "cell at the start"}
TITLES |= {"recurrent": "sum of the gate", "high multiply": "result of the high multiply"}


def is_many_codes(array: Real) -> bool:
    return np.size(array) > _MANY_CODES and array.itemsize <= 2


def is_many_floats(array: Real) -> bool:
    return np.size(array) > _MANY_CODES and array.dtype == np.float32


def _typical(array: Real) -> Array:
    """Flat. Of many codes each only once, and of many floats some and the extremes."""
    if is_many_floats(array):
        return np.append(array.flat[:: array.size // _MANY_CODES | 1], [array.min(), array.max()])
    return np.unique(array) if is_many_codes(array) else np.ravel(array)


@dataclass(frozen=True, eq=False)
class Word:
    """`arrays` are values that it was seen to have. `changing` takes a change, and whether that moves values about.

    A word of the formula also has its `place`, and a constant the `paths` to it.
    """

    name: str
    subject: str
    role: Literal["operand", "stage", "constant", "argument", "dump"]
    arrays: Sequence[Real]
    changing: Callable[[Change, bool], Make]
    is_minor: bool = False
    place: Place | None = None
    paths: tuple[Path, ...] = ()

    @cached_property
    def values(self) -> Real:
        values = np.concatenate([*map(_typical, self.arrays)]).astype(np.float64)
        return values[np.isfinite(values)]

    @cached_property
    def is_integer(self) -> bool:
        return bool(self.values.size and (self.values == np.floor(self.values)).all())

    @property
    def is_scalar(self) -> bool:
        return all(np.size(array) == 1 for array in self.arrays)

    @property
    def is_several(self) -> bool:
        """Unlike words that can be moved together, but have no one value or width."""
        return self.name in ("multiplier and shift", STATISTICS)

    @cached_property
    def bits(self) -> int:
        """The width that it needs, with a sign."""
        return int(max(self.values.max(initial=0), -1 - self.values.min(initial=0))).bit_length() + 1

    def edit(
        self, id: str, effect: str, change: Change, *hows: str, moves: bool = False, series: object = None
    ) -> Edit:
        explanation, make = f"{self.subject} {effect}", self.changing(change, moves)
        id, replans = id_for(id, self.name, *hows), self.role == "argument"
        return Edit(id, explanation, make, series, replans, probes=self._probes)

    @cached_property
    def _probes(self) -> Edits:
        if self.role == "argument" or self.is_several:
            return ()
        changes: tuple[Change, ...] = (
            lambda values: -values - 1,
            lambda values: 2 * values + 2.0 ** min(self.bits + 8, 24),
        )
        return tuple(Edit("", "", self.changing(change, False)) for change in changes)
