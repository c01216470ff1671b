"""Which runtimes give the user's tensors and, if the expected one does not, why."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import fill
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.report import Axis, Block, HeatMap, Table, Text
from qarith.verify.models.common.lineup import operator_label
from qarith.verify.models.common.tally import Tally
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.models.verification.run_causes import CauseSearch, RunCause
from qarith.verify.report import Report


def _indented(text: str) -> str:
    return fill(text, 110, initial_indent="  ", subsequent_indent="  ")


@dataclass(eq=False)
class Verdict:
    """`subject` is the runtime that a mismatch is described against: the named one, or else the closest."""

    search: CauseSearch
    tallies: dict[str, Tally]
    subject: str
    causes: list[RunCause] = field(default_factory=list)
    departure: FirstBadOperator | None = None
    # The report of `verify.diagnose` on the departing operator, and the invocations that it covers.
    diagnosis: Report | None = None
    scope: str = ""

    @property
    def matching(self) -> list[str]:
        return [name for name, tally in self.tallies.items() if not tally.mismatches]

    @property
    def ok(self) -> bool:
        return self.subject in self.matching

    def _differences(self) -> dict[int, Array]:
        arrays = self.search.recordings[self.subject].arrays
        return {index: self.search.observed.differences(index, expected) for index, expected in arrays.items()}

    def first_mismatch(self) -> dict[str, Any] | None:
        """The earliest invocation with one, and in it the earliest tensor."""
        model, found = self.search.lineup.model, []
        order = {index: position for position, op in enumerate(model.operators) for index in op.outputs}
        for index, expected in self.search.recordings[self.subject].arrays.items():
            aparts = (self.search.observed.apart(index, turn, array) for turn, array in enumerate(expected))
            first = next(((turn, int(np.flatnonzero(a)[0])) for turn, a in enumerate(aparts) if a.any()), None)
            found += [(first[0], order.get(index, len(model.operators)), index, first[1])] if first else []
        if not found:
            return None
        invocation, _, index, flat = min(found)
        ours = self.search.recordings[self.subject].arrays[index][invocation]
        return {
            "tensor": index,
            "invocation": invocation,
            "index": [int(axis) for axis in np.unravel_index(flat, ours.shape)],
            "expected": ours.flat[flat].item(),
            "got": self.search.observed.piece(index, invocation, ours.size)[flat].item(),
        }

    def _maps(self) -> Iterator[HeatMap]:
        differences, model = self._differences(), self.search.lineup.model
        for index in [index for index, apart in differences.items() if apart.any()][:3] or list(differences)[-1:]:
            apart, ours = differences[index], self.search.recordings[self.subject].arrays[index][0]
            is_single = apart.size <= ours.size and ours.ndim
            width, rows = (ours.shape[-1], "row") if is_single else (ours.size, "invocation")
            cells = np.pad(apart, (0, -apart.size % max(width, 1))).reshape(-1, max(width, 1))
            title = f"Map of mismatches: {model.label(index)}" if apart.any() else "Map of mismatches: none"
            yield HeatMap(title, cells, Axis("element"), Axis(rows), f"yours - {self.subject}", sparse=True)

    def _departure_blocks(self, departure: FirstBadOperator, position: int) -> Iterator[Block]:
        model, tallies = self.search.lineup.model, sorted(departure.tallies.items())
        if len(self.search.observed.arrays) > 1:
            rows = [[at, model.operators[at].name, f"{t.mismatches:,}", t.percent, t.largest] for at, t in tallies]
            title = f"Each operator on your own inputs to it, against {self.subject}"
            yield Table(
                title, ("#", "operator", "differ", "share", "largest"), rows, sorted(departure.tallies).index(position)
            )
        if len(departure.suspects()) == 1:
            yield Text(f"The first to depart is {operator_label(model, position)}: {departure.tallies[position]}.")
        if self.diagnosis is not None and (self.diagnosis.causes or len(departure.suspects()) == 1):
            yield Text(f"Diagnosis of {operator_label(model, position)}, in {self.scope}", "heading")
            yield from (block for block in self.diagnosis.document().blocks if not isinstance(block, HeatMap))

    def notes(self) -> list[str]:
        if self.ok or self.causes or self.departure is None:
            return []
        outputs = [apart for index, apart in self._differences().items() if index in self.search.lineup.model.outputs]
        stale = (
            "Your outputs are right, so the inner dumps may be of reused memory. In LiteRT, set "
            "experimental_preserve_all_tensors; in TFLM, preserve_all_tensors."
        )
        outputs_match = bool(outputs) and not any(apart.any() for apart in outputs)
        return [*self.departure.notes(), *([stale] if outputs_match else [])]

    def _mismatch_blocks(self, first: dict[str, Any]) -> Iterator[Block]:
        verdict = f"{self.subject} does not give your values" if self.search.named else "no runtime gives your values"
        yield Text(f"MISMATCH: {verdict}.", "bad")
        where = f"invocation {first['invocation']}, {self.search.lineup.model.label(first['tensor'])}{first['index']}"
        yield Text(f"The first is in {where}: {self.subject} gives {first['expected']}, you have {first['got']}.")
        yield from self._maps()
        if self.departure is not None and self.departure.position is not None:
            yield from self._departure_blocks(self.departure, self.departure.position)
        if not (self.diagnosis is not None and self.diagnosis.causes):
            yield from (Text(f"Cause {' + '.join(cause.ids)}\n{_indented(cause.explanation)}") for cause in self.causes)
        if not self.causes:
            yield Text("No known cause gives every one of your values.")
        yield from map(Text, self.notes())

    def blocks(self) -> Iterator[Block]:
        rows = [[name, f"{t.total:,}", f"{t.mismatches:,}", t.percent, t.largest] for name, t in self.tallies.items()]
        yield Table("Your values against each runtime", ("runtime", "values", "differ", "share", "largest"), rows)
        if first := self.first_mismatch():
            yield from self._mismatch_blocks(first)
        else:
            yield Text(f"OK: your values are those of {', '.join(self.matching)}.", "good")
            yield from self._maps()

    def to_dict(self) -> dict[str, Any]:
        departure = None
        if self.departure is not None and self.departure.position is not None:
            departure = {
                "operator": self.departure.position,
                "suspects": self.departure.suspects(),
                "diagnosis": None if self.diagnosis is None else self.diagnosis.to_dict(),
            }
        return {
            "ok": self.ok,
            "matching": self.matching,
            "runtimes": {name: tally.to_dict() for name, tally in self.tallies.items()},
            "against": self.subject,
            "first_mismatch": self.first_mismatch(),
            "causes": [cause.to_dict() for cause in self.causes],
            "departure": departure,
            "notes": self.notes(),
        }


def _tally(search: CauseSearch, name: str) -> Tally:
    tally = Tally()
    for index, expected in search.recordings[name].arrays.items():
        tally.add(search.observed.differences(index, expected))
    return tally


def _explain(found: Verdict) -> None:
    search, lineup = found.search, found.search.lineup
    found.causes = list(search.other_runtimes(found.matching) if found.matching else search.handling())
    names = [search.named] if search.named else found.causes[0].runtimes if found.causes else list(lineup.programs)
    departures = [
        FirstBadOperator.find(lineup.programs[n], search.stimulus, search.observed, lineup.backend) for n in names
    ]
    found.departure = departure = min(departures, key=FirstBadOperator.distance)
    found.subject = departure.program.runtime.name
    if found.causes:
        return
    # An operator is diagnosed first only where its inputs are known to be the user's.
    if len(departure.suspects()) > 1:
        found.causes = [cause for name in names for cause in search.edited_arithmetic(name)]
    if not found.causes:
        found.diagnosis, found.scope = departure.diagnose(search.stimulus, lineup.backend)
        where = f"In {operator_label(lineup.model, departure.position or 0)}, {found.scope}"
        causes = () if found.diagnosis is None else found.diagnosis.causes
        found.causes = [
            RunCause(tuple(cause.ids), f"{where}: {cause.explanation}", (found.subject,)) for cause in causes
        ]


def verdict_on(search: CauseSearch) -> Verdict:
    tallies = {name: _tally(search, name) for name in search.lineup.programs}
    found = Verdict(search, tallies, search.named or min(tallies, key=lambda name: tallies[name].mismatches))
    if not found.ok:
        _explain(found)
    return found
