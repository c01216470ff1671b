"""One or two edits, of which one may be confined to the body or the tail of a vector loop."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit, Edits
from qarith.verify.observation import Observation
from qarith.verify.report import Cause
from qarith.verify.sample import Sample

LANES = (4, 8, 16, 32)


@dataclass(frozen=True)
class Region:
    """What is left after the last whole vector of each row or of the whole tensor; or else all before that."""

    lanes: int
    by_row: bool
    is_tail: bool

    def holds(self, positions: Array, shape: Shape) -> Array:
        run = max(prod(shape[-1:] if self.by_row else shape), 1)
        return (positions % run >= run - run % self.lanes) == self.is_tail

    def __str__(self) -> str:
        where = "after the last whole vector" if self.is_tail else "in the whole vectors"
        return f"{where} of {self.lanes} in each row" if self.by_row else f"{where} of {self.lanes}"


REGIONS = [Region(lanes, by_row, tail) for tail, by_row, lanes in product((True, False), (False, True), LANES)]


@dataclass(frozen=True)
class Hypothesis:
    """Edits that are made everywhere, and perhaps one more that is `confined` to a region."""

    edits: Edits
    confined: tuple[Edit, Region] | None = None

    @property
    def _ranked(self) -> list[Edit]:
        return sorted(self.edits, key=lambda edit: edit.rank)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([edit.id for edit in self._ranked] + (["vector_tail"] if self.confined else [])))

    def cause(self) -> Cause:
        sentences = [edit.explanation for edit in self._ranked]
        if self.confined:
            edit, region = self.confined
            sentences.append(f"The vector body and the tail differ. Only {region}: {edit.explanation} ({edit.id})")
        return Cause(self.ids, " ".join(f"{sentence}." for sentence in sentences))

    def edits_at(self, position: int, shape: Shape) -> Edits:
        if self.confined is None:
            return self.edits
        edit, region = self.confined
        return (*self.edits, edit) if region.holds(np.array(position), shape) else self.edits

    def predicted(self, sample: Sample, stops: bool = True) -> Real:
        values = sample.predicted(self.edits, stops)
        if self.confined is None:
            return values
        edit, region = self.confined
        inside = region.holds(sample.positions, sample.seen.trial.shape)
        return np.where(inside, sample.predicted((*self.edits, edit), stops), values)

    def errors(self, sample: Sample) -> Array:
        return sample.errors(self.predicted(sample))

    def reproduces(self, seen: Observation) -> bool:
        return not self.errors(seen.sample).any() and not self.errors(seen.whole).any()
