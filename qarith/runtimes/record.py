"""A runtime: its arithmetic for each operator and type, and the limits of what it accepts."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, get_args

from qarith._support.arguments import choice, instance, integer, real
from qarith._support.domains import RULES
from qarith.errors import DomainError
from qarith.runtimes.arithmetic import Arithmetic
from qarith.runtimes.frozen import FrozenMap
from qarith.runtimes.limits import ANY, Limit, LimitIndex, Outside

Overflow = Literal["wrap", "saturate", "saturate_each"]
WIDTH_FIELDS = ("accumulator_bits", "accumulator_overflow", "multiplier_bits")


@dataclasses.dataclass(frozen=True)
class Delegate:
    """The runtime's kernels are a delegate's. An operator that it declines runs on `fallback`."""

    fallback: Runtime
    # By operator, the least and the greatest ratio of input to output scale that it takes, in float32.
    ratios: Mapping[str, tuple[float, float]] = dataclasses.field(hash=False)
    max_rank: int
    # By operator, the types that it has kernels for. The runtime's other records stand for the fallback's kernels.
    takes: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict, hash=False)
    declines: tuple[Limit, ...] = dataclasses.field(default=(), hash=False)

    def __post_init__(self) -> None:
        ratios = {name: (real(low, name), real(high, name)) for name, (low, high) in self.ratios.items()}
        takes = {operator: tuple(types) for operator, types in self.takes.items()}
        vars(self).update(ratios=FrozenMap(ratios), max_rank=integer(self.max_rank, "max_rank"), takes=FrozenMap(takes))

    @cached_property
    def limits(self) -> LimitIndex:
        """All that it declines."""
        rank = Limit((ANY,), (ANY,), {"rank": Outside(0, self.max_rank)}, "a tensor has too many axes")
        ratios = (
            Limit((operator,), (ANY,), {"ratio": Outside(*bounds)}, "the ratio of the scales is out of its range")
            for operator, bounds in self.ratios.items()
        )
        return LimitIndex((rank, *ratios, *self.declines))

    def to_dict(self) -> dict[str, Any]:
        return {
            "fallback": self.fallback.to_dict(),
            "ratios": {operator: list(bounds) for operator, bounds in self.ratios.items()},
            "max_rank": self.max_rank,
            "takes": {operator: list(types) for operator, types in self.takes.items()},
            "declines": [limit.to_dict() for limit in self.declines],
        }


@dataclasses.dataclass(frozen=True)
class Runtime:
    """A runtime's arithmetic, as data. Wherever a runtime's name is taken, so is a record.

    name, summary: what reports call it, and one line about it.
    version: what it was measured on.
    operators: by an operator's name in `ops`, and then by its types, a record of its arithmetic.
    refuses: the calls among those that the runtime rejects, fails on or gets wrong.
    accumulator_bits: the width of every sum of products, or None for the runtime's own.
    accumulator_overflow: what a sum beyond that width does: wrap, saturate or saturate_each.
    multiplier_bits: the significant bits of every multiplier, with the sign.
    """

    name: str
    summary: str
    version: str
    operators: Mapping[str, Mapping[str, Any]] = dataclasses.field(repr=False, hash=False)
    delegate: Delegate | None = dataclasses.field(default=None, repr=False, hash=False)
    refuses: tuple[Limit, ...] = dataclasses.field(default=(), repr=False, hash=False)
    accumulator_bits: int | None = dataclasses.field(default=None, repr=False)
    accumulator_overflow: Overflow = dataclasses.field(default="wrap", repr=False)
    multiplier_bits: int = dataclasses.field(default=32, repr=False)

    def __post_init__(self) -> None:
        for label in ("name", "summary", "version"):
            instance(getattr(self, label), label, str)
        if self.accumulator_bits is not None:
            vars(self).update(accumulator_bits=integer(self.accumulator_bits, "accumulator_bits", 2, 63))
        choice(self.accumulator_overflow, "accumulator_overflow", get_args(Overflow))
        vars(self).update(multiplier_bits=integer(self.multiplier_bits, "multiplier_bits", 2, 32))
        operators = FrozenMap({name: FrozenMap(records) for name, records in self.operators.items()})
        object.__setattr__(self, "operators", operators)

    @cached_property
    def limits(self) -> LimitIndex:
        return LimitIndex(self.refuses)

    @cached_property
    def undelegated(self) -> Runtime:
        """What runs an operator that the delegate, if there is one, declines. It keeps this runtime's name."""
        return dataclasses.replace(self.delegate.fallback, name=self.name) if self.delegate else self

    def replace(
        self,
        *,
        name: str | None = None,
        rule: str | None = None,
        accumulator_bits: int | None = None,
        accumulator_overflow: Overflow | None = None,
        multiplier_bits: int | None = None,
        **operators: Mapping[str, Any],
    ) -> Runtime:
        """A record of your own. `rule` goes to every stage that can take it, and the widths to every sum of products
        and every multiplier. Any other keyword names an operator, and gives new values for fields of its records.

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
            choice(operator, f"a word width or an operator of {self.name}", [*WIDTH_FIELDS, *edited])
            _edit(edited[operator], operator, changes)
        # A built-in name's bits never change, so an edited record does not keep it.
        name = f"{self.name.removesuffix(' (edited)')} (edited)" if name is None else name
        given = zip(WIDTH_FIELDS, (accumulator_bits, accumulator_overflow, multiplier_bits), strict=True)
        widths: dict[str, Any] = {field: value for field, value in given if value is not None}
        delegate = self.delegate
        if delegate is not None:
            shared: dict[str, Any] = {
                key: value for key, value in operators.items() if key in delegate.fallback.operators
            }
            fallback = delegate.fallback.replace(name=name, rule=rule, **widths, **shared)
            delegate = dataclasses.replace(delegate, fallback=fallback)
        return dataclasses.replace(self, name=name, operators=edited, delegate=delegate, **widths)

    def to_dict(self) -> dict[str, Any]:
        """The record as JSON-ready data, which `from_dict` reads back."""
        operators = {
            operator: {types: record.to_dict() for types, record in records.items()}
            for operator, records in self.operators.items()
        }
        return {
            "name": self.name,
            "summary": self.summary,
            "version": self.version,
            "operators": operators,
            "delegate": self.delegate.to_dict() if self.delegate else None,
            "refuses": [limit.to_dict() for limit in self.refuses],
            **{field: vars(self)[field] for field in WIDTH_FIELDS},
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Runtime:
        """Reads what `to_dict` gives, or the name of a built-in runtime as "base" with the arguments of `replace`.

        >>> Runtime.from_dict({"base": "tflm", "name": "my DSP", "rule": "single"}).operators["add"]["int8"].rule
        'single'
        """
        from qarith.runtimes.saved import read_runtime  # It needs the built-in runtimes, which need this class.

        return read_runtime(data)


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
