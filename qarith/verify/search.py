"""Finds the mistakes that reproduce every value: screens each on a few positions, then confirms it on all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.reference.exact import Real
from qarith.verify.mistakes import CATALOGUE, Mistake, Part
from qarith.verify.observation import Mistakes, Observation
from qarith.verify.replay import is_sampled, predict
from qarith.verify.report import Cause

LANES = (4, 8, 16, 32)
_MOST_CAUSES = 12
# How many of the closest mistakes are each paired with all others: where trials are cheap, and elsewhere.
_CHEAP_ANCHORS, _ANCHORS = 40, 4
_RANK = {mistake: rank for rank, mistake in enumerate(CATALOGUE)}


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
    """Mistakes that are made everywhere, and perhaps one more that is `confined` to a region."""

    mistakes: Mistakes
    confined: tuple[Mistake, Region] | None = None

    @property
    def ids(self) -> tuple[str, ...]:
        ids = [mistake.id for mistake in self.mistakes] + (["vector_tail"] if self.confined else [])
        if len(ids) == 1 and self.mistakes and self.mistakes[0].with_rule:
            ids.insert(0, f"rule:{self.mistakes[0].with_rule}")
        return tuple(dict.fromkeys(ids))

    @property
    def is_compound(self) -> bool:
        return any(mistake.with_rule for mistake in self.mistakes)

    def cause(self) -> Cause:
        sentences = [mistake.explanation for mistake in self.mistakes]
        if self.confined:
            mistake, region = self.confined
            sentences.append(
                f"The vector body and the tail differ. Only {region}: {mistake.explanation} ({mistake.id})"
            )
        return Cause(self.ids, " ".join(f"{sentence}." for sentence in sentences))

    def mistakes_at(self, position: int, shape: Shape) -> Mistakes:
        if self.confined is None:
            return self.mistakes
        mistake, region = self.confined
        return (*self.mistakes, mistake) if region.holds(np.array(position), shape) else self.mistakes

    def predicted(self, seen: Observation, at: Array | None) -> Real:
        values = seen.predicted(self.mistakes, at)
        if self.confined is None:
            return values
        mistake, region = self.confined
        inside = region.holds(np.arange(values.size) if at is None else at, seen.trial.shape)
        return np.where(inside, seen.predicted((*self.mistakes, mistake), at), values)


def _screened(mistake: Mistake, seen: Observation) -> Real:
    return seen.predicted((mistake,), seen.sample)


class _Search:
    def __init__(self, observations: Sequence[Observation]) -> None:
        self.observations = sorted(observations, key=lambda seen: -seen.wrong.size / max(seen.got.size, 1))
        self.failing = [seen for seen in self.observations if seen.wrong.size]
        self.is_lone = sum(seen.wrong.size for seen in self.failing) == 1
        self.candidates = [
            mistake
            for mistake in CATALOGUE
            if any(seen.with_mistakes((mistake,)) is not seen.trial for seen in self.failing)
        ]
        # Positions outside the samples that have refuted a hypothesis, and so may refute the next.
        self.refuting = {seen: np.zeros(0, np.intp) for seen in observations}

    def _errors(self, hypothesis: Hypothesis, seen: Observation, at: Array | None) -> Array:
        return seen.trial.differ(hypothesis.predicted(seen, at), seen.got if at is None else seen.got[at])

    def fits(self, hypothesis: Hypothesis) -> bool:
        for position, seen in enumerate(self.observations):
            samples = [at for at in (seen.sample, self.refuting[seen]) if at.size]
            if any(self._errors(hypothesis, seen, at).any() for at in samples):
                self.observations.insert(0, self.observations.pop(position))
                return False
        for seen in self.observations:
            if seen.sample.size < seen.got.size and (errors := self._errors(hypothesis, seen, None)).any():
                self.refuting[seen] = np.append(self.refuting[seen], np.flatnonzero(errors)[:4])
                return False
        return True

    def confirmed(self, hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
        found: dict[tuple[str, ...], Hypothesis] = {}
        for hypothesis in hypotheses:
            if len(found) < _MOST_CAUSES and hypothesis.ids not in found and self.fits(hypothesis):
                found[hypothesis.ids] = hypothesis
        return list(found.values())

    def distance(self, values_of: Callable[[Observation], Real]) -> tuple[float, float]:
        """How far the samples stay from the user's values: in count, and in size."""
        count = size = 0.0
        for seen in self.failing[:3]:
            values, got = values_of(seen), seen.got[seen.sample]
            count += seen.trial.differ(values, got).mean()
            with np.errstate(all="ignore"):
                size += np.abs(np.nan_to_num(values) - np.nan_to_num(got)).mean()
        return count, size

    def anchors(self) -> list[Mistake]:
        """The mistakes that come closest on their own, by either measure."""
        distances = {mistake: self.distance(partial(_screened, mistake)) for mistake in self.candidates}
        if self.failing[0].trial.is_recurrent:  # One that changes nothing would run every step again in each pair.
            count, size = self.distance(lambda seen: predict(seen.trial, seen.sample, seen.got))
            distances = {mistake: pair for mistake, pair in distances.items() if pair[0] < count or pair[1] < size}
        by_count = sorted(distances, key=lambda mistake: distances[mistake])
        by_size = sorted(distances, key=lambda mistake: distances[mistake][::-1])
        ranked = dict.fromkeys(mistake for pair in zip(by_count, by_size, strict=True) for mistake in pair)
        return list(ranked)[: _CHEAP_ANCHORS if is_sampled(self.failing[0].trial) else _ANCHORS]

    def pairs(self, anchors: list[Mistake]) -> Iterator[Hypothesis]:
        ranks = {tuple(sorted((_RANK[a], _RANK[b]))) for a in anchors for b in self.candidates if a.part != b.part}
        for pair in sorted(ranks, key=lambda pair: (sum(pair), pair)):
            yield Hypothesis(tuple(CATALOGUE[rank] for rank in pair))

    def tails(self, base: Mistakes) -> Iterator[Hypothesis]:
        """Those that confine one more mistake to where `base` is wrong. A recurrence would spread it further."""
        if self.failing[0].trial.is_recurrent:
            return
        wrong = [(seen.sample[self._errors(Hypothesis(base), seen, seen.sample)], seen) for seen in self.failing]
        regions = [
            region
            for region in REGIONS
            if all(region.holds(at, seen.trial.shape).all() for at, seen in wrong)
            and not all(region.holds(seen.sample, seen.trial.shape).all() for seen in self.observations)
        ]
        for mistake, region in product(self.candidates, regions):
            # A short tail leaves room for chance, so one wrong value is evidence only for a rare effect.
            if not self.is_lone or mistake.id.startswith(("rule:", "rounding:half")):
                yield Hypothesis(base, (mistake, region))


def find_causes(observations: Sequence[Observation]) -> list[Hypothesis]:
    """The simplest hypotheses that reproduce all the observations: single mistakes, or failing that, pairs."""
    if not any(seen.wrong.size for seen in observations):
        return []
    search = _Search(observations)
    singles = [Hypothesis((mistake,)) for mistake in search.candidates]
    found = search.confirmed(single for single in singles if not single.is_compound)
    if all(hypothesis.mistakes[0].part == Part.RUNTIME for hypothesis in found):
        tails = (tail for tail in search.tails(()) if tail.confined and not search.fits(Hypothesis(tail.confined[:1])))
        found += search.confirmed(tails)
    if found or search.is_lone:
        return found or search.confirmed(singles)
    anchors = search.anchors()
    pairs = list(search.pairs(anchors))
    return (
        search.confirmed([*singles, *(pair for pair in pairs if not pair.is_compound)])
        or search.confirmed(pair for pair in pairs if pair.is_compound)
        or search.confirmed(tail for anchor in anchors[:_ANCHORS] for tail in search.tails((anchor,)))
    )


def causes_of_most(observations: Sequence[Observation]) -> tuple[list[Hypothesis], list[Observation]]:
    """Where nothing explains all the cases: causes of one that also reproduce most others, and the cases they do."""
    failing = [seen for seen in observations if seen.wrong.size]
    found = find_causes(failing[:1])
    reach = [[seen for seen in observations if _reproduces(hypothesis, seen)] for hypothesis in found]
    widest = max(reach, key=len, default=[])
    if 2 * sum(seen in widest for seen in failing) <= len(failing):
        return [], []
    return [hypothesis for hypothesis, cases in zip(found, reach, strict=True) if cases == widest], widest


def _reproduces(hypothesis: Hypothesis, seen: Observation) -> bool:
    return not seen.trial.differ(hypothesis.predicted(seen, None), seen.got).any()
