"""Reads a saved runtime: a whole snapshot, or the name of a base with overrides."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from qarith._support.arguments import choice, instance
from qarith.errors import DomainError
from qarith.runtimes.arithmetic import KINDS, Arithmetic
from qarith.runtimes.builtin import BUILTIN
from qarith.runtimes.limits import Limit, read_names
from qarith.runtimes.record import WIDTH_FIELDS, Delegate, Runtime

Data = Mapping[str, Any]

# Snapshots without "refuses" hold only the first twenty operators. By their digests, these are the unedited ones, which
# stand for the built-in runtimes, later operators and all.
_UNEDITED = {
    "2c00684a29a14d68": "tflm",
    "fca9b2b66120c9e0": "litert_ref",
    "48b917a041ec006e": "litert_opt",
    "81d456a202fbc67d": "litert_xnnpack",
    "3c6c15c84775c037": "acl",
    "65037ed5c2788da8": "acl_ref",
}


def read_runtime(data: Data) -> Runtime:
    try:
        if "base" in data:
            return _over_base(data)
        if "refuses" not in data and (name := _UNEDITED.get(_digest(data))):
            return BUILTIN[name]
        return _snapshot(data)
    except DomainError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DomainError(f"not a runtime record: {error!r}") from error


def _digest(data: Data) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def _kinds_for(operator: str, types: str) -> tuple[type[Arithmetic], ...]:
    """The classes whose fields the planner of this operator reads."""
    tables = [runtime.operators[operator] for runtime in BUILTIN.values() if operator in runtime.operators]
    same_types = [table[types] for table in tables if types in table]
    records = same_types or [record for table in tables for record in table.values()]
    kinds = dict.fromkeys(type(record) for record in records if same_types or vars(record))
    return tuple(kinds) or (Arithmetic,)


def _record(operator: str, types: str, saved: Data, base: Arithmetic | None) -> Arithmetic:
    """Fields that `saved` lacks are those of `base`, or else the defaults."""
    where, values = f"operators.{operator}.{types}", dict(saved)
    expected = _kinds_for(operator, types)
    name = values.pop("kind", type(base).__name__ if base else None)
    kind = KINDS.get(name)
    if kind is None or not issubclass(kind, expected):
        raise DomainError(f"{where}.kind must be {' or '.join(each.__name__ for each in expected)}, not {name!r:.40}")
    for field in values:
        choice(field, f"a field of {where}", [known.name for known in fields(kind)])
    try:
        return kind(**{**vars(base), **values}) if type(base) is kind else kind(**values)
    except DomainError as error:
        raise DomainError(f"{where}.{error}") from None


def _operators(saved: Data, base: Mapping[str, Mapping[str, Arithmetic]]) -> dict[str, dict[str, Arithmetic]]:
    operators = {operator: dict(records) for operator, records in base.items()}
    for operator, records in saved.items():
        table = operators.setdefault(operator, {})
        table.update({types: _record(operator, types, each, table.get(types)) for types, each in records.items()})
    return operators


def _limits(saved: Any, label: str) -> tuple[Limit, ...]:
    return tuple(map(Limit.from_dict, instance(saved, label, list)))


def _origin(data: Data) -> Runtime:
    """The built-in runtime that a snapshot was made from. `Runtime.replace` keeps the summary and the version."""
    alike = [each for each in BUILTIN.values() if bool(each.delegate) == bool(data.get("delegate"))]
    return max(alike, key=lambda each: (each.summary == data["summary"], each.version == data["version"]))


def _delegate(saved: Data, fallback: Runtime, origin: Delegate) -> Delegate:
    declines = _limits(saved["declines"], "declines") if "declines" in saved else origin.declines
    takes = origin.takes
    if "takes" in saved:
        takes = {operator: read_names(types, f"takes.{operator}") for operator, types in saved["takes"].items()}
    return Delegate(fallback, saved["ratios"], saved["max_rank"], takes, declines)


def _unedited_records(saved: Data, origin: Runtime) -> dict[str, dict[str, Arithmetic]]:
    """The origin's records that a snapshot agrees with. They supply the fields that it is too old to hold."""
    return {
        operator: {
            types: record
            for types, record in origin.operators.get(operator, {}).items()
            if types in records and records[types].items() <= record.to_dict().items()
        }
        for operator, records in saved.items()
    }


def _snapshot(data: Data) -> Runtime:
    """One that states no limits has those of its origin."""
    origin, delegate = _origin(data), None
    if origin.delegate:
        delegate = _delegate(data["delegate"], _snapshot(data["delegate"]["fallback"]), origin.delegate)
    refuses = _limits(data["refuses"], "refuses") if "refuses" in data else origin.refuses
    operators = _operators(data["operators"], _unedited_records(data["operators"], origin))
    widths = {field: data[field] for field in WIDTH_FIELDS if field in data}
    return Runtime(data["name"], data["summary"], data["version"], operators, delegate, refuses, **widths)


def _overlaid(base: Runtime, data: Data) -> Runtime:
    """`base`, under whichever parts of a snapshot `data` has."""
    saved, delegate = data.get("operators", {}), base.delegate
    for operator in saved:
        choice(operator, "an operator", sorted({name for each in BUILTIN.values() for name in each.operators}))
    if delegate is not None:
        given = {"ratios": delegate.ratios, "max_rank": delegate.max_rank, **(data.get("delegate") or {})}
        fallback = _overlaid(delegate.fallback, given.get("fallback", {"operators": saved}))
        delegate = _delegate(given, fallback, delegate)
    elif data.get("delegate"):
        raise DomainError(f"the base {base.name} has no delegate")
    return replace(
        base,
        summary=data.get("summary", base.summary),
        version=data.get("version", base.version),
        operators=_operators(saved, base.operators),
        delegate=delegate,
        refuses=_limits(data["refuses"], "refuses") if "refuses" in data else base.refuses,
    )


def _over_base(data: Data) -> Runtime:
    base = BUILTIN[choice(data["base"], "base", BUILTIN)]
    if len(data) == 1:
        return base
    parts = ("base", "summary", "version", "operators", "delegate", "refuses")
    return _overlaid(base.replace(**{key: value for key, value in data.items() if key not in parts}), data)
