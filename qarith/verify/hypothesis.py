"""One or two edits, of which one may be confined to a region of the output."""

from dataclasses import dataclass

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit, Edits
from qarith.verify.observation import Observation
from qarith.verify.regions import Region
from qarith.verify.report import Cause
from qarith.verify.sample import Sample
from qarith.verify.trial import Trial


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
        ids = [edit.id for edit in self._ranked]
        if self.confined:
            edit, region = self.confined
            ids.append("vector_tail" if region.is_of_vectors else edit.id)
        return tuple(dict.fromkeys(ids))

    def cause(self) -> Cause:
        sentences = [edit.explanation for edit in self._ranked]
        if self.confined:
            edit, region = self.confined
            confined = f"Only {region.text}: {edit.explanation}"
            sentences.append(
                f"The vector body and the tail differ. {confined} ({edit.id})" if region.is_of_vectors else confined
            )
        return Cause(self.ids, " ".join(f"{sentence}." for sentence in sentences))

    def edits_at(self, position: int, trial: Trial) -> Edits:
        if self.confined is None:
            return self.edits
        edit, region = self.confined
        return (*self.edits, edit) if region.holds(np.array([position]), trial)[0] else self.edits

    def predicted(self, sample: Sample, stops: bool = True) -> Real:
        values = sample.predicted(self.edits, stops)
        if self.confined is None:
            return values
        edit, region = self.confined
        inside = region.holds(sample.positions, sample.seen.trial)
        return np.where(inside, sample.predicted((*self.edits, edit), stops), values)

    def errors(self, sample: Sample) -> Array:
        return sample.errors(self.predicted(sample))

    def reproduces(self, seen: Observation) -> bool:
        return not self.errors(seen.sample).any() and not self.errors(seen.whole).any()
