"""Searches for better ranges on half of the samples, and judges the result on the other half."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith import formats
from qarith._support.wording import counted
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.blaming import Watcher
from qarith.explore.calibration import calibrate
from qarith.explore.experiments import Suspect, suspects_of
from qarith.explore.ideal import Ideal, Progress
from qarith.explore.judge import Judge, Score
from qarith.explore.measures import in_db, in_range, real_range
from qarith.explore.samples import Samples
from qarith.explore.usage import Usage
from qarith.graph.program import Program, runtimes_that_take
from qarith.graph.scales import mismatches, tied_groups, with_qparams
from qarith.graph.structure import Graph
from qarith.plans.rescale import power_of_two_exponent
from qarith.report import Block, Document, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams

# A smaller gain is more likely luck on these samples than a better range.
_WORTHWHILE = 0.03
_PERCENTILES = (99.9, 99)
_ROUNDS = 2
# A converter may join the names of many fused operators.
_NAME_LENGTH = 40
# Two ranges whose ends differ by this share of their width are not both worth a trial.
_NEAR = 0.02
Changes = dict[int, QParams]


@dataclass(frozen=True, eq=False, repr=False)
class Retuned(Showable):
    """A model with better ranges. Print it for what changed.

    model: the new model or, with no changes, the one given.
    changes: the new `QParams`, by the tensor's index.
    before, after: the `Score` of the old and of the new model, on the samples that were held out.
    held_out: how many those were.
    """

    model: formats.Model
    changes: Mapping[int, QParams]
    before: Score
    after: Score
    held_out: int
    _original: Graph

    def _rows(self) -> Iterator[dict[str, Any]]:
        groups = tied_groups(self._original)
        for index, qparams in sorted(self.changes.items()):
            tensor: Any = self._original.tensors[index]
            ranges = {"old_range": list(real_range(tensor.qparams)), "range": list(real_range(qparams))}
            parameters = {name: np.asarray(vars(qparams)[name]).tolist() for name in ("scale", "zero_point")}
            yield {
                "index": index,
                "name": tensor.name,
                **ranges,
                **parameters,
                "tied_to": sorted(groups[index] - {index}),
            }

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        scores = {"before": self.before.to_dict(), "after": self.after.to_dict()}
        return {"changes": list(self._rows()), **scores, "held_out": self.held_out}

    def document(self) -> Document:
        before, after, unseen = (
            self.before,
            self.after,
            f"On {counted(self.held_out, 'sample')} that it did not tune on",
        )
        if not self.changes:
            return Document(
                "Retuned", [Text(f"{unseen}, no other ranges beat {in_db(before.sqnr_db)}: nothing is changed.")]
            )
        gain = f"{unseen}, the output goes from {in_db(before.sqnr_db)} to {in_db(after.sqnr_db)}"
        if before.accuracy is not None and after.accuracy is not None:
            gain += f", and the accuracy from {100 * before.accuracy:.1f}% to {100 * after.accuracy:.1f}%"
        rows = [
            (row["index"], in_range(*row["old_range"]), in_range(*row["range"]), row["name"][:_NAME_LENGTH])
            for row in self._rows()
        ]
        blocks: list[Block] = [Text(f"{gain}.", "good"), Table("", ("tensor", "old range", "new range", "name"), rows)]
        return Document("Retuned", blocks)


def _in_form_of(old: QParams, suspect: Suspect, low: float, high: float) -> QParams:
    """int16 stays symmetric, and a stage whose scale is a power of two keeps one."""
    new = QParams.from_range(low, high, old.dtype, symmetric=old.dtype.itemsize > 1 and old.zero_point == 0)
    if suspect.kind == "stage" and old.dtype == np.int16 and power_of_two_exponent(old.scale) is not None:
        return QParams(2.0 ** math.ceil(math.log2(new.scale)), 0, old.dtype)
    return new


def _candidates(ideal: Ideal, suspect: Suspect, usages: list[Usage]) -> list[QParams]:
    """The first covers every value, and the second has the least squared error."""
    old, kept = suspect.qparams, np.concatenate([usage.kept for usage in usages])
    if suspect.kind == "weights":
        is_symmetric = old.dtype != np.uint8 and not np.any(old.zero_point)
        return [calibrate(ideal.reals[suspect.index], old.dtype, symmetric=is_symmetric, axis=old.axis)]
    ranges: list[Any] = [
        (min(usage.low for usage in usages), max(usage.high for usage in usages)),
        real_range(calibrate(kept, old.dtype, "mse", symmetric=old.dtype.itemsize > 1)),
        *(np.percentile(kept, [100 - share, share]) for share in _PERCENTILES),
    ]
    return [_in_form_of(old, suspect, *ends) for ends in ranges]


def _is_free(ideal: Ideal, suspect: Suspect) -> bool:
    if suspect.kind == "weights":
        return suspect.index in ideal.reals
    # The hidden value's tensor may declare another type than the layer gives it.
    is_as_declared = suspect.qparams == ideal.program.graph.tensors[suspect.index].qparams
    return is_as_declared and not suspect.is_fixed and suspect.qparams.dtype.itemsize <= 2


def _options(ideal: Ideal, samples: Samples) -> dict[int, list[QParams]]:
    """For one tensor of each group of tied ones that is free to change."""
    suspects, groups = suspects_of(ideal.program), tied_groups(ideal.program.graph)
    watcher, options = Watcher(ideal, suspects), {}
    for moments in ideal.invocations(samples):
        watcher.watch(moments)
    for group in dict.fromkeys(groups[suspect.index] for suspect in suspects):
        members = [suspect for suspect in suspects if suspect.index in group and watcher.usages[suspect.index].count]
        if members and all(_is_free(ideal, member) for member in members):
            first = min(members, key=lambda member: member.kind == "weights")
            options[first.index] = _candidates(ideal, first, [watcher.usages[member.index] for member in members])
    return options


def _is_near(one: QParams, other: QParams) -> bool:
    if one.axis is not None or other.axis is not None:
        return one == other
    ends, others = np.array(real_range(one)), np.array(real_range(other))
    return bool(np.abs(ends - others).max() <= _NEAR * np.ptp(ends))


class _Search:
    """`takers` are the runtimes that must take the model after each change."""

    def __init__(self, ideal: Ideal, judge: Judge, takers: list[str]) -> None:
        self.ideal, self.judge, self.takers, self.changes = ideal, judge, takers, Changes()
        self.program, self.cost = ideal.program, judge.score(ideal.program).cost

    def attempt(self, changes: Changes, least_gain: float = _WORTHWHILE) -> None:
        if changes == self.changes:
            return
        given = self.ideal.program
        with suppress(UnsupportedError):
            program = Program(with_qparams(given.graph, changes, self.ideal.reals), given.runtime)
            cost = self.judge.score(program).cost
            if cost < self.cost * (1 - least_gain) and runtimes_that_take(program.graph, self.takers) == self.takers:
                self.changes, self.program, self.cost = changes, program, cost

    def _tune(self, index: int, candidates: list[QParams]) -> None:
        # Going back to the model's own range may cost a little: a change must earn its place.
        self.attempt({other: q for other, q in self.changes.items() if other != index}, -_WORTHWHILE / 3)
        tried: list[Any] = [self.program.graph.tensors[index].qparams]
        for qparams in candidates:
            if not any(_is_near(qparams, earlier) for earlier in tried):
                self.attempt(self.changes | {index: qparams})
                tried.append(qparams)

    def run(self, options: dict[int, list[QParams]], progress: Progress | None) -> "_Search":
        tensors: Any = self.ideal.program.graph.tensors
        # One outlier spoils the range of every tensor that it reaches, and mending one alone may gain nothing.
        for rank in range(2):
            chosen = {index: candidates[min(rank, len(candidates) - 1)] for index, candidates in options.items()}
            self.attempt({index: q for index, q in chosen.items() if not _is_near(q, tensors[index].qparams)})
        turns, last_change = list(options) * _ROUNDS, 0
        for done, index in enumerate(turns, 1):
            earlier = self.changes
            if done - last_change <= len(options):  # Otherwise this very trial has been made.
                self._tune(index, options[index])
            if self.changes != earlier:
                last_change = done
            if progress is not None:
                progress(done, len(turns))
        return self


def _searched(ideal: Ideal, samples: Samples, progress: Progress | None) -> _Search:
    """Planning for every runtime is slow, so each change is held to that only if the result of all of them fails it."""
    judge, options, takers = ideal.judge(samples), _options(ideal, samples), runtimes_that_take(ideal.program.graph)
    search = _Search(ideal, judge, []).run(options, progress)
    if runtimes_that_take(search.program.graph, takers) == takers:
        return search
    return _Search(ideal, judge, takers).run(options, progress)


def retune(
    model: formats.ModelLike,
    samples: Any,
    *,
    runtime: RuntimeLike,
    float_model: formats.ModelLike | None = None,
    labels: Any = None,
    reset: bool | None = None,
    progress: Progress | None = None,
) -> Retuned:
    """The model with better ranges, as `.model`, and what changed. The arguments are those of `blame`.

    It tunes on half of the samples. Unless the other half then has less error and no less accuracy, nothing changes.
    """
    ideal = Ideal.of(model, samples, runtime, float_model, labels, reset)
    count, graph = len(ideal.samples), ideal.program.graph
    if count < 2:
        raise DomainError("retuning needs two samples at least: it judges on some that it did not tune on")
    # Alternate samples, since data sets are often sorted; but a stream whose state carries over must stay in order.
    halves = (np.s_[::2], np.s_[1::2]) if ideal.samples.reset else (np.s_[: count // 2], np.s_[count // 2 :])
    tuning, held_out = map(ideal.samples.part, halves)
    search, judge = _searched(ideal.matched(), tuning, progress), ideal.judge(held_out)
    program, before = search.program, judge.score(ideal.program)
    rematched: Any = {index: program.graph.tensors[index].qparams for index in mismatches(graph)}
    changes = {index: q for index, q in (rematched | search.changes).items() if q != graph.tensors[index].qparams}
    with suppress(UnsupportedError):
        after = judge.score(program)
        if after.cost < before.cost and (after.accuracy or 0) >= (before.accuracy or 0):
            return Retuned(formats.model_of(program.graph), changes, before, after, len(held_out), graph)
    return Retuned(formats.model_of(graph), {}, before, before, len(held_out), graph)
