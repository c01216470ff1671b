"""A verdict as a report. Runtimes that give the same values share a row, and a cause."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from textwrap import wrap

import numpy as np

from qarith._support.wording import grouped
from qarith.report import Axis, Block, HeatMap, Table, Text
from qarith.verify.given_dumps import unused_notes
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.models.verification.places import Stage, place_label
from qarith.verify.models.verification.verdict import Mismatch, Verdict
from qarith.verify.models.verification.whole_run_causes import RunCause, Runs

_MAPS_SHOWN = 3


def _runtime_table(runs: Runs) -> Table:
    bits = {
        name: [sha256(values.tobytes()).digest() for arrays in runs.recorded[name].values() for values in arrays]
        for name in runs.lineup.distinct()
    }
    rows = []
    for names, _ in grouped({name: bits[runs.lineup.first_alike[name]] for name in runs.lineup.runners}):
        tally = runs.tallies[names[0]]
        rows.append([f"{tally.total:,}", f"{tally.mismatches:,}", tally.percent, tally.largest, ", ".join(names)])
    return Table("Your values against each runtime", ("values", "differ", "share", "largest", "runtimes"), rows)


def _maps(verdict: Verdict) -> Iterator[HeatMap]:
    differences, graph = verdict.differences(), verdict.runs.lineup.graph
    wrong = [index for index, apart in differences.items() if apart.any()]
    for index in wrong[:_MAPS_SHOWN] or list(differences)[-1:]:
        apart, ours = differences[index], verdict.runs.recorded[verdict.subject][index][0]
        is_single = apart.size <= ours.size and ours.ndim
        width, rows = (ours.shape[-1], "row") if is_single else (ours.size, "invocation")
        cells = np.pad(apart, (0, -apart.size % max(width, 1))).reshape(-1, max(width, 1))
        title = f"Map of mismatches: {place_label(graph, index) if wrong else 'none'}"
        yield HeatMap(title, cells, Axis("element"), Axis(rows), f"yours - {verdict.subject}", sparse=True)


def _operator_blocks(verdict: Verdict, first_bad: FirstBadOperator, position: int) -> Iterator[Block]:
    graph, tallies, diagnosis = first_bad.runner.graph, dict(sorted(first_bad.tallies.items())), verdict.diagnosis
    if len(verdict.runs.user.arrays) > 1:
        rows = [[at, graph.nodes[at].name, f"{t.mismatches:,}", t.percent, t.largest] for at, t in tallies.items()]
        title = f"Each operator on your own inputs to it, against {verdict.subject}"
        yield Table(title, ("#", "operator", "differ", "share", "largest"), rows, list(tallies).index(position))
    is_certain = len(first_bad.suspects()) == 1
    if is_certain:
        yield Text(f"The first to depart is {graph.node_label(position)}: {tallies[position]}.")
    if diagnosis is not None and (diagnosis.report.causes or is_certain):
        yield Text(f"Diagnosis of {graph.node_label(position)}, in {diagnosis.scope}", "heading")
        yield from (block for block in diagnosis.report.document().blocks if not isinstance(block, HeatMap))


def _cause_blocks(causes: Sequence[RunCause]) -> Iterator[Text]:
    runtimes = [cause.runtimes[0] for cause in causes if cause.difference]
    for cause in causes:
        explanation = cause.explanation
        if cause.difference and cause.runtimes[0] != runtimes[0]:
            continue
        if cause.difference and len(runtimes) > 1:
            explanation += f" They are also those of {', '.join(runtimes[1:])}."
        lines = [f"  {line}" for paragraph in explanation.splitlines() for line in wrap(paragraph, 108)]
        yield Text("\n".join([f"Cause {' + '.join(cause.ids)}", *lines]))


def _mismatch_blocks(verdict: Verdict, first: Mismatch) -> Iterator[Block]:
    runs, subject = verdict.runs, verdict.subject
    if len(runs.expected) == 1:
        yield Text(f"MISMATCH: {subject} does not give your values.", "bad")
    elif verdict.matching:
        yield Text(f"MISMATCH: none of {', '.join(runs.expected)} gives your values.", "bad")
    else:
        yield Text("MISMATCH: no runtime gives your values.", "bad")
    place = first.tensor if first.stage is None or first.operator is None else Stage(first.operator, first.stage)
    where = f"invocation {first.invocation}, {place_label(runs.lineup.graph, place)}{first.index}"
    yield Text(f"The first is in {where}: {subject} gives {first.expected}, you have {first.got}.")
    yield from _maps(verdict)
    if verdict.first_bad is not None and verdict.first_bad.position is not None:
        yield from _operator_blocks(verdict, verdict.first_bad, verdict.first_bad.position)
    if verdict.diagnosis is None:
        yield from _cause_blocks(verdict.causes)
    if not verdict.causes:
        yield Text("No known cause gives every one of your values.")
    yield from map(Text, verdict.notes())


def verdict_blocks(verdict: Verdict) -> Iterator[Block]:
    yield _runtime_table(verdict.runs)
    if verdict.first_mismatch:
        yield from _mismatch_blocks(verdict, verdict.first_mismatch)
    else:
        yield Text(f"OK: your values are those of {', '.join(verdict.matching)}.", "good")
        yield from _maps(verdict)
    yield from map(Text, unused_notes(verdict.runs.unused))
    if verdict.runs.user.arrays.keys().isdisjoint(verdict.runs.lineup.graph.outputs):
        yield Text("No output of the model was given.")
