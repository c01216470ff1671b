"""Every runtime on the same inputs: where they part, why, and how far it carries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError, UnsupportedError
from qarith.ops.calls import Backend
from qarith.report import Axis, Block, Document, Lines, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tflite.contents import Graph
from qarith.tflite.model import ModelLike, as_model
from qarith.verify.models.common.lineup import (
    Lineup,
    Moment,
    Program,
    Progress,
    Stimulus,
    model_runtimes,
    operator_label,
)
from qarith.verify.models.common.runtime_difference import DifferingMoments, RuntimeDifference, find_difference
from qarith.verify.models.common.tally import Tally, difference
from qarith.verify.models.common.wording import conditions, refusals


@dataclass(eq=False)
class Pair:
    """Two runtimes. An operator's `own` tally gives both the first one's inputs; `accumulated` lets each run alone."""

    ours: Program
    theirs: Program
    own: list[Tally]
    accumulated: list[Tally]
    by_invocation: list[Tally]
    outputs: Tally = field(default_factory=Tally)
    # For each sequence LSTM, by its position, the accumulated tally of each time step.
    by_step: dict[int, list[Tally]] = field(default_factory=dict)
    # Each row of the first output is a decision among the classes of its last axis.
    top_class: Tally = field(default_factory=Tally)
    evidence: DifferingMoments = field(default_factory=DifferingMoments)

    @classmethod
    def of(cls, ours: Program, theirs: Program, invocations: int) -> "Pair":
        counts = len(ours.model.operators), len(ours.model.operators), invocations
        own, accumulated, by_invocation = ([Tally() for _ in range(count)] for count in counts)
        return cls(ours, theirs, own, accumulated, by_invocation)

    @property
    def names(self) -> tuple[str, str]:
        return self.ours.runtime.name, self.theirs.runtime.name

    @property
    def title(self) -> str:
        return " : ".join(self.names)

    def observe(self, ours: Moment, theirs: Moment, backend: Backend) -> None:
        model, position = self.ours.model, ours.position
        if ours.output.shape != theirs.output.shape:
            raise UnsupportedError(f"{operator_label(model, position)} has another shape in {' and '.join(self.names)}")
        self._observe_own(ours, backend)
        apart = difference(theirs.output, ours.output, tolerance=0)
        self.accumulated[position].add(apart)
        if model.operators[position].name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
            steps = apart if model.operators[position].options.get("time_major") else apart.swapaxes(0, 1)
            for tally, step in zip(self.by_step.setdefault(position, [Tally() for _ in steps]), steps, strict=True):
                tally.add(step)
        for index in set(model.outputs) & set(ours.results):
            self._observe_output(ours.invocation, ours.results[index], theirs.results[index], index == model.outputs[0])

    def _observe_own(self, ours: Moment, backend: Backend) -> None:
        try:
            alone, *_ = self.theirs.apply(ours.position, ours.before, backend).values()
        except UnsupportedError:  # They leave our inputs undefined, though not their own.
            return
        apart = difference(alone, ours.output, tolerance=0)
        self.own[ours.position].add(apart)
        self.evidence.add(ours, apart)

    def _observe_output(self, invocation: int, ours: Array, theirs: Array, is_first: bool) -> None:
        apart = difference(theirs, ours, tolerance=0)
        self.outputs.add(apart)
        self.by_invocation[invocation].add(apart)
        if is_first and ours.ndim and ours.shape[-1] > 1:
            self.top_class.add(np.asarray(ours.argmax(-1) != theirs.argmax(-1), int))

    @cached_property
    def parting(self) -> RuntimeDifference | None:
        return find_difference(self.ours, self.theirs.runtime, self.evidence)

    def summary(self) -> list[object]:
        first = "none: the same bits"
        if self.parting:
            first = f"{self.parting.position} {self.ours.model.operators[self.parting.position].name}"
        changes = f"{self.top_class.mismatches:,} of {self.top_class.total:,}" if self.top_class.total else None
        return [self.title, self.outputs.percent, self.outputs.largest, changes, first]

    def table(self) -> Table:
        rows = [
            [position, operator.name, own.percent, own.largest, accumulated.percent, accumulated.largest]
            for position, (operator, own, accumulated) in enumerate(self._operators())
        ]
        columns = "#", "operator", "differ on its own", "largest", "differ accumulated", "largest"
        return Table(self.title, columns, rows, self.parting.position if self.parting else None)

    def _operators(self) -> Iterator[Any]:
        return zip(self.ours.model.operators, self.own, self.accumulated, strict=True)

    def to_dict(self) -> dict[str, Any]:
        return {
            "runtimes": list(self.names),
            "outputs": self.outputs.to_dict(),
            "top_class_changes": self.top_class.mismatches if self.top_class.total else None,
            "first_departure": self.parting.to_dict() if self.parting else None,
            "operators": [
                {"index": position, "name": operator.name, "own": own.to_dict(), "accumulated": accumulated.to_dict()}
                for position, (operator, own, accumulated) in enumerate(self._operators())
            ],
            "share_by_invocation": [tally.share for tally in self.by_invocation],
        }


def _percentages(title: str, axis: str, series: dict[str, Sequence[Tally]]) -> Iterator[Lines]:
    if series and all(len(tallies) > 1 for tallies in series.values()):
        shares = {name: [100 * tally.share for tally in tallies] for name, tallies in series.items()}
        if len(series) == 1:  # A lone line gets no legend.
            title += f", {next(iter(series))}"
        yield Lines(title, Axis(axis), shares, "% of values that differ")


@dataclass(frozen=True, eq=False)
class Comparison(Showable):
    model: Graph
    stimulus: Stimulus
    pairs: Sequence[Pair]
    refused: dict[str, str]

    def _distinct_pairs(self) -> list[Pair]:
        """Those that differ, less those of a runtime that gives the same bits as an earlier one."""
        echoes = {pair.names[1] for pair in self.pairs if pair.parting is None}
        return [pair for pair in self.pairs if pair.parting and echoes.isdisjoint(pair.names)]

    def _charts(self, pairs: Sequence[Pair]) -> Iterator[Block]:
        yield from _percentages("By layer, on its own", "operator", {p.title: p.own for p in pairs})
        yield from _percentages("By layer, accumulated", "operator", {p.title: p.accumulated for p in pairs})
        yield from _percentages("Outputs over time", "invocation", {p.title: p.by_invocation for p in pairs})
        for position in pairs[0].by_step:
            title = f"Within the sequence of operator {position}"
            yield from _percentages(title, "time step", {p.title: p.by_step[position] for p in pairs})

    def document(self) -> Document:
        pairs = self._distinct_pairs()
        columns = "runtimes", "differ", "largest", "top class changes", "first to depart"
        blocks: list[Block] = [Text(conditions(self.model, self.stimulus)), *refusals(self.refused)]
        blocks.append(Table("The model's outputs", columns, [pair.summary() for pair in self.pairs]))
        if any(self.model.tensors[i].dtype.kind == "f" for op in self.model.operators for i in op.outputs):
            blocks.append(Text("Float operators are modelled to 1e-5: the real ones also differ in their last bits."))
        blocks += self._charts(pairs or self.pairs)
        for pair in pairs:
            blocks += [pair.table(), Text(str(pair.parting))]
        return Document("Runtimes compared", blocks)

    def to_dict(self) -> dict[str, Any]:
        pairs = [pair.to_dict() for pair in self.pairs]
        return {"invocations": len(self.stimulus), "refused": self.refused, "pairs": pairs}


def _require_two(lineup: Lineup) -> None:
    if len(lineup.programs) < 2:
        reason = next(iter(lineup.reasons().values()))
        raise UnsupportedError(f"only {next(iter(lineup.programs))} runs the model, so nothing compares: {reason}")


def compare_runtimes(
    model: ModelLike,
    inputs: Any = None,
    *,
    runtimes: Sequence[RuntimeLike] = (),
    reset: bool = False,
    backend: Backend = "cpu",
    progress: Progress | None = None,
) -> Comparison:
    """Run each of `runtimes`, by default all that accept the model, and compare every two of them.

    `inputs` is an array, or a tuple with one for each input, that may have a leading axis of invocations. Without it
    they are seeded. State carries from one invocation to the next unless `reset`.
    """
    graph, chosen = as_model(model), [get(runtime) for runtime in runtimes]
    if chosen and len({runtime.name for runtime in chosen}) < max(len(chosen), 2):
        raise DomainError("name two or more different runtimes to compare, or none for all")
    lineup = Lineup(graph, chosen or model_runtimes(), backend, required=chosen)
    _require_two(lineup)
    stimulus = Stimulus.of(graph, inputs, reset)
    pairs = [Pair.of(ours, theirs, len(stimulus)) for ours, theirs in combinations(lineup.programs.values(), 2)]
    for moments in lineup.walk(stimulus, progress):
        pairs = [pair for pair in pairs if set(pair.names) <= set(moments)]
        for pair in pairs:
            pair.observe(moments[pair.names[0]], moments[pair.names[1]], backend)
    _require_two(lineup)
    return Comparison(graph, stimulus, pairs, lineup.reasons())
