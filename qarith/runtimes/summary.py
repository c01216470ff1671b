"""A runtime in few rows: operators and types that share what is said of them stand together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from qarith._support.wording import grouped
from qarith.runtimes.record import Runtime


class SummaryRow(NamedTuple):
    operators: list[str]
    types: tuple[str, ...]
    said: Any


def merged(runtimes: Iterable[Runtime], describe: Callable[[str, str], Hashable]) -> Iterator[SummaryRow]:
    """`describe(operator, types)` for each pair that some of the runtimes have, unless it gives nothing."""
    by_operator: dict[str, dict[Hashable, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for runtime in runtimes:
        for operator, records in runtime.operators.items():
            for types in records:
                if said := describe(operator, types):
                    by_operator[operator][said][types] = None
    for operators, rows in grouped(dict(sorted(by_operator.items()))):
        yield from (SummaryRow(operators, tuple(types), said) for said, types in rows.items())


def fields_of(runtime: Runtime) -> Iterator[SummaryRow]:
    """Each record's fields, but those that are None."""

    def describe(operator: str, types: str) -> str:
        values = vars(runtime.operators[operator][types]).items()
        return ", ".join(f"{field}={value}" for field, value in values if value is not None) or "accepted"

    return merged([runtime], describe)


def departures(runtime: Runtime, base: Runtime) -> Iterator[SummaryRow]:
    """The fields in which `runtime` differs from `base`."""

    def describe(operator: str, types: str) -> str:
        theirs = base.operators.get(operator, {}).get(types)
        if theirs is None:
            return ""
        ours = vars(runtime.operators[operator][types]).items()
        return ", ".join(f"{field}={value}" for field, value in ours if vars(theirs).get(field) != value)

    return merged([runtime], describe)


def lacking(runtime: Runtime, base: Runtime) -> list[str]:
    """The operators of `base`, or the types of one, that `runtime` does not have."""
    found = []
    for operator, records in sorted(base.operators.items()):
        absent = [types for types in records if types not in runtime.operators.get(operator, {})]
        if absent:
            found.append(operator if len(absent) == len(records) else f"{operator} ({'; '.join(absent)})")
    return found
