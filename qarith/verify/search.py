"""Finds the edits that reproduce every value: screens each on a sample, confirms it on all, and weighs the evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from qarith.verify.edits import edits_of, roundings, unknowns_of
from qarith.verify.edits.edit import Edit, Edits, Survey
from qarith.verify.edits.lines import straight_lines
from qarith.verify.edits.sources import recovered_places
from qarith.verify.hypothesis import REGIONS, Hypothesis
from qarith.verify.observation import Observation
from qarith.verify.replay import UNSUITABLE
from qarith.verify.solving import solved
from qarith.verify.weighing import could_bear_out_any, evidence, informative, is_borne_out

_MOST_KNOWN, _MOST_OTHERS = 16, 3
# How many of the edits that come closest are each paired with the known mistakes, and how many with all others.
_ANCHORS, _WIDE_ANCHORS = 8, 2
_CLOSER, _BITS_OF_AN_ANCHOR = 0.9, 20
# The search ends after about so many microseconds of replays.
_MOST_WORK = 1.5e7
# Once a hypothesis fits, others of its class are sought for so much longer.
_FURTHER_WORK = 1.5e6
# The bits that it takes to say which region, or which other edit.
_SURCHARGE = 4


@dataclass(frozen=True)
class Finding:
    """`doubtful` also reproduce every value, but on too little evidence."""

    causes: list[Hypothesis] = field(default_factory=list)
    doubtful: list[Hypothesis] = field(default_factory=list)
    says_too_little: bool = False
    is_cut_short: bool = False


class _Distance(NamedTuple):
    """How far a prediction stays from the user's values: the share that is wrong, and the mean error."""

    share: float
    size: float

    def is_below(self, other: "_Distance") -> bool:
        return self.share < _CLOSER * other.share or self.size < _CLOSER * other.size


class _Search:
    def __init__(self, observations: Sequence[Observation]) -> None:
        self.observations = list(observations)
        self.failing = sorted((seen for seen in observations if seen.wrong.size), key=lambda seen: -seen.wrong.size)
        # The observation that refuted the last hypothesis is asked first about the next.
        self._order = [*self.failing, *(seen for seen in observations if not seen.wrong.size)]
        self.informative = informative(observations)
        self._tried: list[Edit] = []
        self.doubtful: list[Hypothesis] = []

    @property
    def work(self) -> float:
        return sum(seen.work for seen in self.observations)

    @property
    def is_spent(self) -> bool:
        return self.work > _MOST_WORK

    def fits(self, hypothesis: Hypothesis) -> bool:
        for position, seen in enumerate(self._order):
            if hypothesis.errors(seen.sample).any():
                self._order.insert(0, self._order.pop(position))
                return False
        for seen in self._order:
            if seen.sample is not seen.whole and (errors := hypothesis.errors(seen.whole)).any():
                seen.take_in(np.flatnonzero(errors))
                return False
        return True

    @cached_property
    def evidence(self) -> tuple[float, int]:
        return evidence(self.observations, [seen.expected for seen in self.observations])

    def _evidence_beyond(self, edits: Edits) -> tuple[float, int]:
        if not edits:
            return self.evidence
        predictions = [seen.whole.predicted(edits, stops=False)[: seen.got.size] for seen in self.observations]
        return evidence(self.observations, predictions)

    def _is_borne_out(self, hypothesis: Hypothesis) -> bool:
        """Each edit has to earn its place, by what is left to explain without it."""
        edits = hypothesis.edits
        parts = [(edit, tuple(other for other in edits if other is not edit)) for edit in edits]
        parts += [(hypothesis.confined[0], edits)] if hypothesis.confined else []
        surcharge = _SURCHARGE if len(parts) > 1 or hypothesis.confined else 0
        return all(
            is_borne_out(edit, *self._evidence_beyond(others), self.informative, surcharge) for edit, others in parts
        )

    def confirmed(self, hypotheses: Iterable[Hypothesis], most: int = _MOST_OTHERS) -> list[Hypothesis]:
        """If the evidence bears out any that fits, it cannot be told from the others that do."""
        found: dict[object, Hypothesis] = {}
        limit = _MOST_WORK
        for hypothesis in hypotheses:
            is_known = all(edit.is_known for edit in hypothesis.edits)
            key = (
                hypothesis.ids
                if is_known
                else tuple(edit.explanation.split(" (only")[0][:24] for edit in hypothesis.edits)
            )
            if key not in found and self.fits(hypothesis):
                found[key] = hypothesis
                limit = limit if is_known and len(hypothesis.edits) == 1 else min(limit, self.work + _FURTHER_WORK)
            if len(found) == most or self.work > limit:
                break
        if borne_out := list(filter(self._is_borne_out, found.values())):
            return borne_out + [hypothesis for hypothesis in found.values() if hypothesis not in borne_out]
        self.doubtful = self.doubtful or list(found.values())
        return []

    @np.errstate(all="ignore")
    def _overshoots(self, base: Edits, edit: Edit) -> bool:
        """Whether it does so much more than the kernel did that the stronger edits of its series need no trying."""
        sample = self.failing[0].sample
        before = sample.predicted(base)
        effect, needed = np.abs(sample.predicted((*base, edit)) - before), np.abs(sample.got - before)
        known = np.isfinite(effect + needed)
        changes_more = np.count_nonzero(effect[known]) > 4 + np.count_nonzero(needed[known])
        return bool(changes_more and effect[known].sum() > 4 * needed[known].sum())

    def extended(self, base: Edits, edits: Iterable[Edit]) -> Iterator[Hypothesis]:
        ended, families, is_too_harmful = set(), set(), cache(partial(self._overshoots, base))
        for edit in edits:
            if edit.series in ended or edit.family in ended:
                continue
            if edit.gauge and not edit.is_known and is_too_harmful(edit.gauge):
                continue
            yield Hypothesis((*base, edit))
            self._tried += [] if base else [edit]
            if edit.series is not None and not edit.is_known and self._overshoots(base, edit):
                ended.add(edit.series)
            if edit.family is not None and edit.family not in families:
                families.add(edit.family)
                before, after = self._distance(base), self._distance((*base, edit))
                if after != before and not after.is_below(before):
                    ended.add(edit.family)

    def solutions(self, survey: Survey) -> Iterator[Hypothesis]:
        for unknown in unknowns_of(survey):
            if self.is_spent:
                return
            if edit := solved(unknown, self._order, (), lambda edit: self.fits(Hypothesis((edit,)))):
                yield Hypothesis((edit,))

    @np.errstate(all="ignore")
    def _distance(self, edits: Edits) -> _Distance:
        sample = self.failing[0].sample
        values = sample.predicted(edits)
        sizes = np.abs(values - sample.got)
        sizes = sizes[np.isfinite(sizes)]
        return _Distance(sample.errors(values).mean(), sizes.mean() if sizes.size else np.inf)

    def anchors(self) -> list[Edit]:
        """The edits that come closest on their own, by either measure. Of those that do the same, the first will do."""
        right = self._distance(())
        closer: dict[_Distance, Edit] = {}
        for edit in self._tried:
            if self.is_spent:
                break
            if (distance := self._distance((edit,))).is_below(right):
                closer.setdefault(distance, edit)
        rankings = [
            sorted((distance for distance, edit in closer.items() if edit.is_known or takes_all), key=measure)
            for takes_all, measure in product((False, True), (lambda pair: pair, lambda pair: pair[::-1]))
        ]
        ranked = (closer[ranking[rank]] for rank in range(_ANCHORS) for ranking in rankings if rank < len(ranking))
        return list(dict.fromkeys(ranked))[:_ANCHORS]

    def _explains_a_part(self, anchor: Edit) -> bool:
        """Judged on all values: the sample favours wrong ones, some of which any small edit puts right by chance."""
        seen = self.failing[:1]
        before, after = (
            evidence(seen, [seen[0].whole.predicted(edits, stops=False)[: seen[0].got.size]])
            for edits in ((), (anchor,))
        )
        return before[0] - after[0] >= _BITS_OF_AN_ANCHOR

    def _seconds(self, anchor: Edit, among: str) -> Iterator[Hypothesis]:
        try:
            survey = self.failing[0].survey((anchor,))
            edits = list(roundings.edits(survey)) if among == "roundings" else edits_of(survey)
        except UNSUITABLE:
            return
        chosen = (edit for edit in edits if edit.is_known != (among == "others") and not edit.id.startswith("runtime:"))
        yield from self.extended((anchor,), chosen)

    def pairs(self, anchors: Iterable[Edit], among: str) -> Iterator[Hypothesis]:
        return (pair for anchor in anchors for pair in self._seconds(anchor, among))

    def tails(self, base: Edits, edits: Sequence[Edit]) -> Iterator[Hypothesis]:
        """Those that confine one more edit to where `base` is wrong. A recurrence would spread it further."""
        if self.failing[0].trial.call.plan.time_axis is not None:
            return
        wrong = [(seen.sample.positions[Hypothesis(base).errors(seen.sample)], seen) for seen in self.failing]
        regions = [
            region
            for region in REGIONS
            if all(region.holds(at, seen.trial.shape).all() for at, seen in wrong)
            and not all(region.holds(seen.sample.positions, seen.trial.shape).all() for seen in self.observations)
        ]
        sample = self.failing[0].sample
        insides = {region: region.holds(sample.positions, sample.seen.trial.shape) for region in regions}
        if not base and not any(region.is_tail for region in regions):
            # The whole vectors are most of the output, so what was hopeless everywhere is hopeless there.
            tried = set(self._tried)
            edits = [edit for edit in edits if edit in tried]
        for edit in edits if regions else ():
            errors = (everywhere := Hypothesis((*base, edit))).errors(sample)
            clean = [region for region in regions if not errors[insides[region]].any()]
            if clean and not self.fits(everywhere):
                yield from (Hypothesis(base, (edit, region)) for region in clean)
            if self.is_spent:
                return

    def rounds(self) -> Iterator[list[Hypothesis]]:
        """From the simplest hypotheses to the freest."""
        survey = self.failing[0].survey()
        edits = edits_of(survey)
        known, others = [edit for edit in edits if edit.is_known], [edit for edit in edits if not edit.is_known]
        found = self.confirmed(self.extended((), known), _MOST_KNOWN)
        if all(hypothesis.ids[0].startswith("runtime:") for hypothesis in found):
            found += self.confirmed(self.tails((), known))
        # The real-valued operator fits too wherever the kernel heeds something that the runtime ignores.
        if [hypothesis.ids for hypothesis in found] == [("computed_in_float",)] and self._distance(()).size > 0.5:
            found = self.confirmed(self.extended((), others)) + found
        yield found
        rules = {edit.id: edit for edit in reversed(known) if edit.id.startswith("rule:")}
        yield self.confirmed(self.pairs(reversed(rules.values()), "roundings"), _MOST_KNOWN)
        paired = self.anchors()
        if survey.variant.plan.time_axis is not None:
            # Pairs cost a sequence more than all the other edits do, so only an edit that comes very close goes first.
            paired = [edit for edit in paired[:2] if self._distance((edit,)).size < self._distance(()).size / 4]
        yield self.confirmed(self.pairs(paired, "known"), _MOST_KNOWN)
        yield self.confirmed(self.extended((), others))
        yield self.confirmed(self.solutions(survey))
        yield self.confirmed(Hypothesis((edit,)) for edit in recovered_places(self.failing[0]))
        anchors = list(filter(self._explains_a_part, self.anchors()))
        yield self.confirmed(self.pairs((anchor for anchor in anchors if anchor not in paired), "known"))
        yield self.confirmed(self.tails((), others))
        yield self.confirmed(tail for anchor in anchors[:_WIDE_ANCHORS] for tail in self.tails((anchor,), known))
        yield self.confirmed(Hypothesis((edit,)) for edit in straight_lines(self.observations))
        yield self.confirmed(self.pairs(anchors[:_WIDE_ANCHORS], "others"))


@np.errstate(all="ignore")
def find_causes(observations: Sequence[Observation]) -> Finding:
    """The simplest hypotheses that reproduce all the observations, if those say enough."""
    if not any(seen.wrong.size for seen in observations):
        return Finding()
    search = _Search(observations)
    for causes in search.rounds():
        if causes:
            return Finding(causes)
        if search.doubtful or not could_bear_out_any(*search.evidence, search.informative):
            return Finding([], search.doubtful, says_too_little=True)
        if search.is_spent:
            return Finding(is_cut_short=True)
    return Finding()


def causes_of_most(observations: Sequence[Observation]) -> tuple[list[Hypothesis], list[Observation]]:
    """Where nothing explains all the cases: causes of one that also reproduce most others, and the cases they do."""
    failing = [seen for seen in observations if seen.wrong.size]
    found = find_causes(failing[:1]).causes
    reach = [list(filter(partial(Hypothesis.reproduces, hypothesis), observations)) for hypothesis in found]
    widest = max(reach, key=len, default=[])
    if 2 * sum(seen in widest for seen in failing) <= len(failing):
        return [], []
    return [hypothesis for hypothesis, cases in zip(found, reach, strict=True) if cases == widest], widest
