"""What a comparison found. Its data has every two runtimes; its text groups them, and shows each difference once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith.graph.structure import Graph
from qarith.report import Axis, Block, Document, Lines, Showable, Table, Text
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.runtime_difference import RuntimeDifference, find_difference
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import Tally
from qarith.verify.models.common.wording import conditions, refusals
from qarith.verify.models.comparison.tallies import PairTallies


@dataclass(frozen=True, eq=False)
class Pair:
    """Two runtimes. Pairs whose plans are alike share their `tallies`."""

    ours: RuntimeRunner
    theirs: RuntimeRunner
    tallies: PairTallies

    @property
    def names(self) -> tuple[str, str]:
        return self.ours.runtime.name, self.theirs.runtime.name

    @property
    def title(self) -> str:
        return " : ".join(self.names)

    @cached_property
    def difference(self) -> RuntimeDifference | None:
        return find_difference(self.ours, self.theirs, self.tallies.differing)

    def to_dict(self) -> dict[str, Any]:
        tallies = self.tallies
        return {
            "runtimes": list(self.names),
            "outputs": tallies.outputs.to_dict(),
            "top_class_changes": tallies.top_class.mismatches if tallies.top_class.total else None,
            "first_departure": self.difference.to_dict() if self.difference else None,
            "operators": [
                {
                    "index": position,
                    "name": operator.name,
                    "own": tallies.own[position].to_dict(),
                    "accumulated": tallies.accumulated[position].to_dict(),
                }
                for position, operator in enumerate(self.ours.graph.nodes)
            ],
            "share_by_invocation": tallies.by_invocation.values.tolist(),
        }


def _percentages(title: str, axis: Axis, shares: Mapping[str, ArrayLike]) -> Iterator[Lines]:
    if shares and all(np.size(values) > 1 for values in shares.values()):
        if len(shares) == 1:  # A lone line gets no legend.
            title += f", {next(iter(shares))}"
        yield Lines(
            title, axis, {name: np.multiply(100, values) for name, values in shares.items()}, "% of values that differ"
        )


def _charts(pairs: Sequence[Pair]) -> Iterator[Block]:
    tallies, working = {pair.title: pair.tallies for pair in pairs}, list(pairs[0].ours.graph.working)
    own = {name: [t.own[position].share for position in working] for name, t in tallies.items()}
    accumulated = {name: [t.accumulated[position].share for position in working] for name, t in tallies.items()}
    yield from _percentages("By layer, on its own", Axis("operator", working), own)
    yield from _percentages("By layer, accumulated", Axis("operator", working), accumulated)
    by_invocation = {name: t.by_invocation.values for name, t in tallies.items()}
    yield from _percentages("Outputs over time", Axis("invocation"), by_invocation)
    for position in sorted(pairs[0].tallies.by_step):
        by_step = {name: t.by_step[position].values for name, t in tallies.items()}
        yield from _percentages(f"Within the sequence of operator {position}", Axis("time step"), by_step)


def _cell(tally: Tally) -> str:
    return f"{tally.percent} by {tally.largest:g}" if tally.mismatches else "0%"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Showable):
    """Where every two runtimes part on a model. Print it for the report.

    refused: by runtime, why it does not run the model.
    """

    graph: Graph
    stimulus: Stimulus
    pairs: Sequence[Pair]
    refused: dict[str, str]

    @cached_property
    def _by_names(self) -> dict[tuple[str, str], Pair]:
        return {pair.names: pair for pair in self.pairs}

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        """The runtimes that gave the same bits, under the first of them."""
        groups: dict[str, list[str]] = {}
        for name in dict.fromkeys(name for pair in self.pairs for name in pair.names):
            alike = (first for first in groups if self._by_names[first, name].tallies.same_bits)
            groups.setdefault(next(alike, name), []).append(name)
        return groups

    def _differences(self) -> list[Pair]:
        """Each group beside the earlier one that is most like it, since any other two differ by several of those."""
        firsts = list(self._groups)
        return [
            min((self._by_names[earlier, name] for earlier in firsts[:place]), key=lambda pair: pair.tallies.distance)
            for place, name in enumerate(firsts[1:], 1)
        ]

    @cached_property
    def _letters(self) -> dict[str, str]:
        return {name: ascii_uppercase[place % 26] * (1 + place // 26) for place, name in enumerate(self._groups)}

    def _short_title(self, pair: Pair) -> str:
        return " : ".join(self._letters[name] for name in pair.names)

    def _group_table(self) -> Table:
        earlier, rows = list(self._groups)[:-1], []
        for name, members in self._groups.items():
            pairs = (self._by_names.get((other, name)) for other in earlier)
            shares = [pair.tallies.outputs.percent if pair else None for pair in pairs]
            rows.append([self._letters[name], *shares, ", ".join(members)])
        title = "Groups that give the same bits, and the share of the model's outputs that differ between them"
        return Table(title, ("group", *(self._letters[name] for name in earlier), "runtimes"), rows)

    def _output_table(self, pairs: Sequence[Pair]) -> Table:
        rows = []
        for pair in pairs:
            outputs, top_class = pair.tallies.outputs, pair.tallies.top_class
            position = pair.tallies.differing.moments[0].position
            changes = f"{top_class.mismatches:,} of {top_class.total:,}" if top_class.total else None
            first = f"{position} {self.graph.nodes[position].name}"
            rows.append([self._short_title(pair), outputs.percent, outputs.largest, changes, first])
        return Table(
            "The model's outputs", ("groups", "differ", "largest", "top class changes", "first to depart"), rows
        )

    def _operator_table(self, pairs: Sequence[Pair]) -> Table:
        """With one difference there is room for what accumulates, too."""
        columns = {self._short_title(pair): pair.tallies.own for pair in pairs}
        title = "Operators that differ on their own: the share of values, and by how much at most"
        if len(pairs) == 1:
            columns = {"on its own": pairs[0].tallies.own, "accumulated": pairs[0].tallies.accumulated}
            title = "Operators that differ: the share of values, and by how much at most"
        rows = [
            [position, operator.name, *(_cell(tallies[position]) for tallies in columns.values())]
            for position, operator in enumerate(self.graph.nodes)
            if any(tallies[position].mismatches for tallies in columns.values())
        ]
        return Table(title, ("#", "operator", *columns), rows)

    def document(self) -> Document:
        pairs = self._differences()
        blocks: list[Block] = [Text(conditions(self.graph, self.stimulus)), *refusals(self.refused)]
        if pairs:
            reasons = Text("\n".join(f"{self._short_title(pair)}  {pair.difference}" for pair in pairs))
            blocks += [self._group_table(), self._output_table(pairs), reasons, self._operator_table(pairs)]
        else:
            (names,) = self._groups.values()
            blocks.append(Text(f"All give the same bits: {', '.join(names)}.", "good"))
        if any(self.graph.tensors[i].dtype.kind == "f" for node in self.graph.nodes for i in node.outputs):
            blocks.append(Text("Float operators are not modelled to the bit: the real ones also differ in rounding."))
        return Document("Runtimes compared", [*blocks, *_charts(pairs or self.pairs[:1])])

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data, which is what `qarith compare --json` prints."""
        return {
            "invocations": len(self.stimulus),
            "refused": self.refused,
            "groups": list(self._groups.values()),
            "pairs": [pair.to_dict() for pair in self.pairs],
        }
