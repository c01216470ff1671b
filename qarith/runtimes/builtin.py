"""Puts the built-in runtimes together from the catalogue and the rows of `qarith.runtimes.measured`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from qarith.runtimes import measured
from qarith.runtimes.arithmetic import Arithmetic
from qarith.runtimes.catalogue import CATALOGUE, lineage
from qarith.runtimes.limits import Limit
from qarith.runtimes.record import Delegate, Runtime
from qarith.runtimes.rows import LimitRow, Row, each

Records = Mapping[str, Arithmetic]

_BELOW_256 = 256 - 2.0**-16
_XNNPACK_RATIOS = {"add": (2.0**-10, _BELOW_256), "mul": (2.0**-16, _BELOW_256), "quantize": (2.0**-8, 128)}
_XNNPACK_MAX_RANK = 6


def _gather() -> tuple[dict[str, dict[str, list[Row]]], list[LimitRow]]:
    """Every row, by runtime and then operator; and every limit."""
    rows: dict[str, dict[str, list[Row]]] = {name: defaultdict(list) for name in CATALOGUE}
    limits: list[LimitRow] = []
    for found in iter_modules(measured.__path__):
        family = vars(import_module(f"{measured.__name__}.{found.name}"))
        limits += family.get("LIMITS", ())
        for operators, by_runtime in family["ROWS"].items():
            for names, row in by_runtime.items():
                for name in each(names):
                    for operator in each(operators):
                        rows[name][operator].append(row)
    return rows, limits


_ROWS, _LIMITS = _gather()


@cache
def _kernels(name: str | None, operator: str) -> Records:
    """The records of a runtime's own kernels: of a runtime with a delegate, those that the delegate takes."""
    if name is None or operator not in _ROWS[name]:
        return {}
    entry = CATALOGUE[name]
    records, fallback = dict(_kernels(entry.base, operator)), _kernels(entry.fallback, operator)
    for row in _ROWS[name][operator]:
        for several, change in row.items():
            for types in each(several):
                if change is None:
                    del records[types]
                elif isinstance(change, Arithmetic):
                    records[types] = change
                else:
                    records[types] = replace(records.get(types) or fallback[types], **change)
    return records


def _limits(name: str, declined: bool) -> tuple[Limit, ...]:
    family = set(lineage(name))
    return tuple(
        row.limit
        for row in _LIMITS
        if row.is_declined == declined and not family.isdisjoint(row.runtimes) and family.isdisjoint(row.exempt)
    )


@cache
def _runtime(name: str) -> Runtime:
    entry = CATALOGUE[name]
    own = {operator: _kernels(name, operator) for operator in _ROWS[name]}
    operators = {operator: {**_kernels(entry.fallback, operator), **records} for operator, records in own.items()}
    delegate = None
    if entry.fallback:
        takes = {operator: tuple(records) for operator, records in own.items() if records}
        declines = _limits(name, declined=True)
        delegate = Delegate(_runtime(entry.fallback), _XNNPACK_RATIOS, _XNNPACK_MAX_RANK, takes, declines)
    accepted = {operator: records for operator, records in operators.items() if records}
    return Runtime(name, entry.summary, entry.version, accepted, delegate, _limits(name, declined=False))


BUILTIN = {name: _runtime(name) for name in CATALOGUE}
