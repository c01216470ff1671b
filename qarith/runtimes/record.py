"""A runtime: its arithmetic for each operator and type that it accepts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from qarith._support.arguments import choice, instance, integer, real
from qarith._support.domains import RULES
from qarith.errors import DomainError
from qarith.runtimes import arithmetic
from qarith.runtimes.arithmetic import Arithmetic

Value = TypeVar("Value")


class FrozenMap(Mapping[str, Value]):
    """A mapping that can be hashed and pickled."""

    def __init__(self, items: Mapping[str, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Value:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclasses.dataclass(frozen=True)
class Delegate:
    """The runtime's kernels are a delegate's. An operator that it declines runs on `fallback`."""

    fallback: Runtime
    # By operator, the least and the greatest ratio of input to output scale that it takes, in float32.
    ratios: Mapping[str, tuple[float, float]] = dataclasses.field(hash=False)
    max_rank: int

    def __post_init__(self) -> None:
        ratios = {name: (real(low, name), real(high, name)) for name, (low, high) in self.ratios.items()}
        vars(self).update(ratios=FrozenMap(ratios), max_rank=integer(self.max_rank, "max_rank"))

    def to_dict(self) -> dict[str, Any]:
        ratios = {operator: list(bounds) for operator, bounds in self.ratios.items()}
        return {"fallback": self.fallback.to_dict(), "ratios": ratios, "max_rank": self.max_rank}


@dataclasses.dataclass(frozen=True)
class Runtime:
    """Data only. `operators` maps an operator's name in `ops`, then its types, to a record of its arithmetic."""

    name: str
    summary: str
    version: str
    operators: Mapping[str, Mapping[str, Any]] = dataclasses.field(repr=False, hash=False)
    delegate: Delegate | None = dataclasses.field(default=None, repr=False, hash=False)

    def __post_init__(self) -> None:
        for label in ("name", "summary", "version"):
            instance(getattr(self, label), label, str)
        operators = FrozenMap({name: FrozenMap(records) for name, records in self.operators.items()})
        object.__setattr__(self, "operators", operators)

    def replace(self, *, name: str | None = None, rule: str | None = None, **operators: Mapping[str, Any]) -> Runtime:
        """A record of your own. `rule` goes to every stage that can take it. Any other keyword names an operator,
        and gives new values for fields of its records.

        >>> from qarith import runtimes
        >>> mine = runtimes.get("tflm").replace(rule="single", lstm={"activations": "polynomial"})
        >>> mine.name, mine.operators["conv_2d"]["int8"].rule, mine.operators["lstm"]["int8"].activations
        ('tflm (edited)', 'single', 'polynomial')
        """
        edited = {operator: dict(records) for operator, records in self.operators.items()}
        if rule is not None:
            choice(rule, "rule", RULES)
            for records in edited.values():
                records.update({types: record.with_rule(rule) for types, record in records.items()})
        for operator, changes in operators.items():
            _edit(edited[choice(operator, f"an operator of {self.name}", edited)], operator, changes)
        # A built-in name's bits never change, so an edited record does not keep it.
        name = f"{self.name.removesuffix(' (edited)')} (edited)" if name is None else name
        delegate = self.delegate
        if delegate is not None:
            fallback = delegate.fallback.replace(name=name, rule=rule, **operators)
            delegate = dataclasses.replace(delegate, fallback=fallback)
        return Runtime(name, self.summary, self.version, edited, delegate)

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON-ready data, which `from_dict` reads back."""
        operators = {
            operator: {types: {"kind": type(record).__name__, **vars(record)} for types, record in records.items()}
            for operator, records in self.operators.items()
        }
        return {**vars(self), "operators": operators, "delegate": self.delegate.to_dict() if self.delegate else None}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Runtime:
        try:
            operators = {
                operator: {types: _read_record(**fields) for types, fields in records.items()}
                for operator, records in data["operators"].items()
            }
            given = data.get("delegate")
            delegate = Delegate(cls.from_dict(given["fallback"]), given["ratios"], given["max_rank"]) if given else None
            return cls(data["name"], data["summary"], data["version"], operators, delegate)
        except DomainError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise DomainError(f"not a runtime record: {error!r}") from error


def _read_record(kind: str, **fields: Any) -> Arithmetic:
    record_type = getattr(arithmetic, kind)
    if not issubclass(record_type, Arithmetic):
        raise KeyError(kind)
    return record_type(**fields)


def _edit(records: dict[str, Arithmetic], operator: str, changes: Mapping[str, Any]) -> None:
    """Set each field in every record that can take the value; it is an error if none can."""
    if not isinstance(changes, Mapping):
        raise DomainError(f"{operator} must be a dict of fields and their new values")
    for field, value in changes.items():
        choice(field, f"a field of {operator}", sorted({key for record in records.values() for key in vars(record)}))
        holders = [types for types, record in records.items() if field in vars(record)]
        refusals = []
        for types in holders:
            try:
                records[types] = dataclasses.replace(records[types], **{field: value})
            except DomainError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(holders):
            raise refusals[0]
