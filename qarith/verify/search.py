"""Finds the edits that reproduce every value: screens each on a sample, confirms it on all, and weighs the evidence."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np

from qarith.verify.edits import edits_of, roundings, unknowns_of
from qarith.verify.edits.channels import solved_by_channel
from qarith.verify.edits.clamps import with_a_cast
from qarith.verify.edits.edit import Edit, Edits, Survey, in_wide_words
from qarith.verify.edits.known import MOVING
from qarith.verify.edits.lines import straight_lines
from qarith.verify.edits.sources import recovered_places, recovered_strides
from qarith.verify.hypothesis import Hypothesis
from qarith.verify.observation import Observation
from qarith.verify.regions import VECTOR_REGIONS, Region, other_regions
from qarith.verify.replay import UNSUITABLE
from qarith.verify.solving import solved
from qarith.verify.weighing import could_bear_out_any, evidence, informative, is_borne_out

_MOST_KNOWN, _MOST_OTHERS = 16, 4
# How many of the edits that come closest are each paired with the known mistakes, and how many with all others.
_ANCHORS, _WIDE_ANCHORS = 8, 2
_CLOSER, _BITS_OF_AN_ANCHOR = 0.9, 20
# The search ends after about so many microseconds of replays.
_MOST_WORK = 1.5e7
# Once a hypothesis fits, others of its class are sought for so much longer.
_FURTHER_WORK = 1.5e6
# Each round of pairs takes no more than this.
_WORK_ON_PAIRS = 1.5e6
# The bits that it takes to say which region, or which other edit.
_SURCHARGE, _SURCHARGE_OF_A_REGION = 4, 16
_FEW_VALUES = 16
# Of edits that are worded alike, so many are listed.
_MOST_ALIKE = 2


@dataclass(frozen=True)
class Finding:
    """`doubtful` also reproduce every value, but on too little evidence.

    It `is_thin` if a general edit rests on few values, where one width or another mimics many a mistake.
    """

    causes: list[Hypothesis] = field(default_factory=list)
    doubtful: list[Hypothesis] = field(default_factory=list)
    says_too_little: bool = False
    is_cut_short: bool = False
    is_thin: bool = False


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
        self._numb: dict[tuple[Edits, Edits], bool] = {}
        self._edits: dict[object, list[Edit]] = {}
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
        if hypothesis.confined and not hypothesis.confined[1].is_of_vectors:
            surcharge = _SURCHARGE_OF_A_REGION
        return all(
            is_borne_out(edit, *self._evidence_beyond(others), self.informative, surcharge) for edit, others in parts
        )

    def confirmed(self, hypotheses: Iterable[Hypothesis], most: int = _MOST_OTHERS) -> list[Hypothesis]:
        """If the evidence bears out any that fits, it cannot be told from the others that do."""
        found: dict[object, Hypothesis] = {}
        alike, limit = Counter[object](), _MOST_WORK
        for hypothesis in hypotheses:
            is_known = all(edit.is_known for edit in hypothesis.edits)
            words = tuple(edit.explanation.split(" (only")[0] for edit in hypothesis.edits)
            key, start = hypothesis.ids if is_known else words, tuple(text[:24] for text in words)
            if key not in found and (is_known or alike[start] < _MOST_ALIKE) and self.fits(hypothesis):
                found[key] = hypothesis
                alike[start] += 1
                limit = limit if is_known and len(hypothesis.edits) == 1 else min(limit, self.work + _FURTHER_WORK)
            if len(found) == most or self.work > limit:
                break
        if best := next(filter(self._is_borne_out, found.values()), None):
            return [best, *(hypothesis for hypothesis in found.values() if hypothesis is not best)]
        self.doubtful = self.doubtful or list(found.values())
        return []

    @np.errstate(all="ignore")
    def _strength(self, base: Edits, edit: Edit) -> int:
        """1 if it does far more than the kernel did, -1 if far less, and otherwise 0."""
        sample = self.failing[0].sample
        before = sample.predicted(base)
        effect, needed = np.abs(sample.predicted((*base, edit)) - before), np.abs(sample.got - before)
        known = np.isfinite(effect + needed)
        effect, needed = effect[known], needed[known]
        count, needed_count = np.count_nonzero(effect), np.count_nonzero(needed)
        if count > 4 + needed_count and effect.sum() > 4 * needed.sum():
            return 1
        return -1 if 2 * count + 2 < needed_count or 4 * (effect.sum() + 2) < needed.sum() else 0

    def _is_numb(self, base: Edits, edit: Edit) -> bool:
        """Whether its word reaches none of the sample's outputs, as the recurrent weights do not at the first step."""
        if (base, edit.probes) not in self._numb:
            sample = self.failing[0].sample
            same = (np.array_equal(sample.predicted((*base, probe)), sample.predicted(base)) for probe in edit.probes)
            self._numb[base, edit.probes] = bool(edit.probes) and all(same)
        return self._numb[base, edit.probes]

    def _too_weak(self, base: Edits, series: Sequence[Edit]) -> Sequence[Edit]:
        """Those before the last that does far too little. That one is spared, since effects grow unevenly."""
        end = bisect_left(series, 0, key=partial(self._strength, base))
        return series[: max(end - 1, 0)]

    def _overflowing(self, edit: Edit) -> Iterator[Hypothesis]:
        """A mistake may take values where right ones never go, and there a kernel need not act as the runtime does."""
        sample, plan = self.failing[0].sample, self.failing[0].trial.call.plan
        values = sample.predicted((edit,))
        if (edit,) in sample.wrapping and sample.errors(values).any():
            yield Hypothesis((in_wide_words(edit),))
        is_pool = plan.locality == "window" and plan.output_stage is None
        if is_pool and (errors := sample.errors(values)).any() and sample.seen.trial.is_at_a_rail(values[errors]).all():
            yield Hypothesis((with_a_cast(edit),))

    def extended(self, base: Edits, edits: Iterable[Edit]) -> Iterator[Hypothesis]:
        edits, series = list(edits), defaultdict(list)
        for edit in edits:
            series[edit.series].append(edit)
        ended, families, weak = set(), set(), set[Edit]()

        @cache
        def is_too_harmful(edit: Edit) -> bool:
            return self._strength(base, edit) > 0

        for edit in edits:
            if not edit.is_known and self._is_numb(base, edit):
                continue
            if edit.series is not None and not edit.is_known and edit.series in series:
                weak.update(self._too_weak(base, series.pop(edit.series)))
            if edit.series in ended or edit.family in ended or edit in weak:
                continue
            if edit.gauge and not edit.is_known and is_too_harmful(edit.gauge):
                continue
            yield Hypothesis((*base, edit))
            if not base:
                self._tried.append(edit)
                yield from self._overflowing(edit)
            if edit.series is not None and not edit.is_known and is_too_harmful(edit):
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
            if self._is_numb((), unknown.edit(1)):
                continue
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

    def _comes_close(self, anchor: Edit) -> bool:
        before, after = self._distance(()), self._distance((anchor,))
        return after.size < before.size / 4 or after.share < before.share / 2

    def _edits_of(self, survey: Survey) -> list[Edit]:
        """Most edits leave a formula the same steps and words, so that one list serves them all."""
        structure = tuple((address, visits[0].kind) for address, visits in survey.sites.items())
        if structure not in self._edits:
            self._edits[structure] = edits_of(survey)
        return self._edits[structure]

    def _seconds(self, anchor: Edit, among: str) -> Iterator[Hypothesis]:
        try:
            survey = self.failing[0].survey((anchor,))
            edits = list(roundings.edits(survey)) if among == "roundings" else self._edits_of(survey)
        except UNSUITABLE:
            return
        chosen = (edit for edit in edits if edit.is_known != (among == "others") and not edit.id.startswith("runtime:"))
        # Between them, a width and another free edit can mimic too much.
        is_free = among == "others" and not anchor.is_known
        yield from self.extended((anchor,), (edit for edit in chosen if not (is_free and edit.series)))

    def pairs(self, anchors: Iterable[Edit], among: str) -> Iterator[Hypothesis]:
        limit = self.work + _WORK_ON_PAIRS
        return takewhile(
            lambda _: self.work < limit, (pair for anchor in anchors for pair in self._seconds(anchor, among))
        )

    def confined(self, base: Edits, edits: Sequence[Edit], among: Iterable[Region]) -> Iterator[Hypothesis]:
        """Those that confine one more edit to where `base` is wrong. A recurrence would spread it further."""
        if self.failing[0].trial.call.plan.time_axis is not None:
            return
        wrong = [(seen.sample.positions[Hypothesis(base).errors(seen.sample)], seen) for seen in self.failing]
        regions = [
            region
            for region in among
            if all(region.holds(at, seen.trial).all() for at, seen in wrong)
            and not all(region.holds(seen.sample.positions, seen.trial).all() for seen in self.observations)
        ]
        sample = self.failing[0].sample
        insides = {region: region.holds(sample.positions, sample.seen.trial) for region in regions}
        if not base and all(inside.mean() > 0.75 for inside in insides.values()):
            # What was hopeless everywhere is hopeless in most of the output.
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
        edits = self._edits_of(survey)
        known, others = [edit for edit in edits if edit.is_known], [edit for edit in edits if not edit.is_known]
        found = self.confirmed(self.extended((), known), _MOST_KNOWN)
        if all(hypothesis.ids[0].startswith("runtime:") for hypothesis in found):
            found += self.confirmed(self.confined((), known, VECTOR_REGIONS))
        # The real-valued operator fits too wherever the kernel heeds something that the runtime ignores.
        if [hypothesis.ids for hypothesis in found] == [("computed_in_float",)] and self._distance(()).size > 0.5:
            found = self.confirmed(self.extended((), others)) + found
        yield found
        # An edit of values alone gives equal outputs for equal operands.
        is_by_value = not self.failing[0].depends_on_the_place
        paired: list[Edit] = []
        if is_by_value:
            rules = {edit.id: edit for edit in reversed(known) if edit.id.startswith("rule:")}
            yield self.confirmed(self.pairs(reversed(rules.values()), "roundings"), _MOST_KNOWN)
            paired = self.anchors()
        if survey.variant.plan.time_axis is not None:
            # Pairs cost a sequence more than all the other edits do, so only an edit that comes very close goes first.
            paired = list(filter(self._comes_close, paired[:2]))
        yield self.confirmed(self.pairs(paired, "known"), _MOST_KNOWN)
        yield self.confirmed(self.extended((), (edit for edit in others if is_by_value or edit.id in MOVING)))
        yield self.confirmed(self.solutions(survey) if is_by_value else ())
        for recover in (recovered_places, recovered_strides):
            yield self.confirmed(Hypothesis((edit,)) for edit in recover(self.failing[0]))
        anchors = list(filter(self._explains_a_part, self.anchors()))
        yield self.confirmed(self.pairs((anchor for anchor in anchors if anchor not in paired), "known"))
        yield self.confirmed(self.confined((), others, VECTOR_REGIONS))
        yield self.confirmed(self.confined((), edits, other_regions(self.failing[0].trial, self.failing[0].wrong)))
        tails = (tail for anchor in anchors[:_WIDE_ANCHORS] for tail in self.confined((anchor,), known, VECTOR_REGIONS))
        yield self.confirmed(tails)
        yield self.confirmed(Hypothesis((edit,)) for edit in straight_lines(self.observations))
        yield self.confirmed(self.pairs(filter(self._comes_close, anchors[:_WIDE_ANCHORS]), "others"))
        yield self.confirmed(Hypothesis((edit,)) for edit in solved_by_channel(self.failing[0]))


@np.errstate(all="ignore")
def find_causes(observations: Sequence[Observation]) -> Finding:
    """The simplest hypotheses that reproduce all the observations, if those say enough."""
    if not any(seen.wrong.size for seen in observations):
        return Finding()
    search = _Search(observations)
    for causes in search.rounds():
        if causes:
            is_general = not all(edit.is_known for edit in causes[0].edits) and not causes[0].confined
            return Finding(causes, is_thin=is_general and search.evidence[1] < _FEW_VALUES)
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
