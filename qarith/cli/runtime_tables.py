"""The runtime records, for reading."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import wrap
from typing import Any

from qarith import runtimes
from qarith._support.wording import grouped
from qarith.report import Document, Showable, Table, Text
from qarith.runtimes import Runtime, summary
from qarith.runtimes.catalogue import CATALOGUE
from qarith.runtimes.limits import Limit

_LIST_WIDTH = 32
_ADVICE = (
    "The resolver is experimental_op_resolver_type, where you make LiteRT's Interpreter. Without it you get XNNPACK.\n"
    "No name stands for 32-bit Arm Linux, for an NPU or GPU delegate, or for other OPTIMIZED_KERNEL_DIRs.\n"
    "Or let the data tell: qarith verify MODEL --input X --got Y"
)


class RuntimeList(Showable):
    def document(self) -> Document:
        entries = {name: CATALOGUE[name] for name in runtimes.names()}
        signs = [[name, entry.where, entry.sign] for name, entry in entries.items()]
        versions = grouped({name: entry.version for name, entry in entries.items()})
        blocks = (
            Table("", ("name", "board or processor", "build flag, setting or log line"), signs),
            Text(_ADVICE),
            Table("", ("checked against", "names"), [[version, ", ".join(names)] for names, version in versions]),
        )
        return Document("Runtimes", blocks)

    def to_dict(self) -> dict[str, Any]:
        return {"runtimes": [runtimes.get(name).to_dict() for name in runtimes.names()]}


def _folded(operators: Iterable[str], types: Iterable[str], text: str) -> Iterator[tuple[str, ...]]:
    """One long list would push every row's text off the screen."""
    return zip_longest(
        wrap(", ".join(operators), _LIST_WIDTH), wrap(" | ".join(types), _LIST_WIDTH), [text], fillvalue=""
    )


def _fields_table(title: str, rows: Iterable[summary.SummaryRow]) -> Table:
    cells = [line for row in rows for line in _folded(row.operators, row.types, row.said)]
    return Table(title, ("operator", "types", "arithmetic"), cells)


def _limits_table(title: str, limits: Iterable[Limit]) -> Table:
    cells = [line for limit in limits for line in _folded(limit.operators, limit.types, limit.reason)]
    return Table(title, ("operator", "types", "reason"), cells)


@dataclass(frozen=True)
class RuntimeSheet(Showable):
    runtime: Runtime

    def _blocks(self) -> Iterator[Text | Table]:
        runtime, entry = self.runtime, CATALOGUE.get(self.runtime.name)
        yield Text(f"{'Checked against' if entry else 'A record of your own, based on'} {runtime.version}.")
        if runtime.accumulator_bits is not None:
            yield Text(
                f"Accumulators have {runtime.accumulator_bits} bits; on overflow: {runtime.accumulator_overflow}."
            )
        if runtime.multiplier_bits != 32:
            yield Text(f"Multipliers have {runtime.multiplier_bits} bits.")
        if entry is not None and entry.base is not None:
            base = runtimes.get(entry.base)
            yield _fields_table(f"Where it differs from {base.name}", summary.departures(runtime, base))
            if lacking := summary.lacking(runtime, base):
                yield Text(f"Refused, or not measured, unlike on {base.name}: {', '.join(lacking)}.")
        yield _fields_table("Every operator", summary.fields_of(runtime))
        if runtime.refuses:
            yield _limits_table("What it refuses or gets wrong", runtime.refuses)
        if runtime.delegate is not None:
            yield _limits_table(
                f"What its delegate leaves to {runtime.delegate.fallback.name}", runtime.delegate.declines
            )

    def document(self) -> Document:
        return Document(f"{self.runtime.name}: {self.runtime.summary}", list(self._blocks()))

    def to_dict(self) -> dict[str, Any]:
        return self.runtime.to_dict()
