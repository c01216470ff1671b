"""What a runtime refuses and what a delegate declines, as data. Planners and file forms state the traits of a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from qarith._support.arguments import instance, real
from qarith.errors import DomainError, UnsupportedError
from qarith.runtimes.frozen import FrozenMap

ANY = "*"
Traits = Mapping[str, Any]


@dataclass(frozen=True)
class Outside:
    """The condition that a number, or one of a tuple of numbers, is below `low` or above `high`."""

    low: float
    high: float


Condition = bool | int | str | Outside


def _holds(condition: Condition, stated: Any) -> bool:
    if stated is None:
        return False
    if not isinstance(condition, Outside):
        return bool(stated == condition)
    numbers = stated if isinstance(stated, tuple) else (stated,)
    return not all(condition.low <= number <= condition.high for number in numbers)


def _read_condition(trait: str, saved: Any) -> Condition:
    if isinstance(saved, bool | int | str):
        return saved
    low, high = saved["outside"]
    return Outside(real(low, trait), real(high, trait))


def read_names(saved: Any, label: str) -> tuple[str, ...]:
    return tuple(instance(name, f"each of {label}", str) for name in instance(saved, label, list))


@dataclass(frozen=True)
class Limit:
    """The calls of these operators and types whose traits meet every condition in `when`.

    `advice` says what to change. It marks a fault that the runtime does not report, and makes the limit a hazard.
    """

    operators: tuple[str, ...]
    types: tuple[str, ...]
    when: Mapping[str, Condition]
    reason: str
    advice: str = ""

    def __post_init__(self) -> None:
        instance(self.reason, "a limit's reason", str)
        instance(self.advice, "a limit's advice", str)
        if not self.when:
            raise DomainError("a limit needs a condition in when")
        object.__setattr__(self, "when", FrozenMap(self.when))

    def covers(self, operator: str, types: str) -> bool:
        return not {operator, ANY}.isdisjoint(self.operators) and not {types, ANY}.isdisjoint(self.types)

    def true_traits(self) -> set[str]:
        return {trait for trait, condition in self.when.items() if condition is True}

    def is_met(self, traits: Traits) -> bool:
        return all(_holds(condition, traits.get(trait)) for trait, condition in self.when.items())

    def to_dict(self) -> dict[str, Any]:
        when = {
            trait: {"outside": [condition.low, condition.high]} if isinstance(condition, Outside) else condition
            for trait, condition in self.when.items()
        }
        return {**vars(self), "operators": list(self.operators), "types": list(self.types), "when": when}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        operators, types = (read_names(data[key], f"a limit's {key}") for key in ("operators", "types"))
        when = {trait: _read_condition(trait, saved) for trait, saved in data["when"].items()}
        return cls(operators, types, when, data["reason"], data.get("advice", ""))


class LimitIndex:
    """Limits, sorted by operator and types as they are asked for: every call of an operator consults them."""

    def __init__(self, limits: Sequence[Limit]) -> None:
        self._limits = limits
        self._candidates: dict[tuple[str, str, tuple[str, ...]], list[Limit]] = {}

    def first_met(self, operator: str, types: str, traits: Traits) -> Limit | None:
        # Nearly every limit asks for a trait that is rarely true, and so is ruled out once for all calls alike.
        possible = tuple([trait for trait, stated in traits.items() if stated is not False])
        candidates = self._candidates.get((operator, types, possible))
        if candidates is None:
            covering = (limit for limit in self._limits if limit.covers(operator, types))
            candidates = [limit for limit in covering if limit.true_traits().issubset(possible)]
            self._candidates[operator, types, possible] = candidates
        for limit in candidates:
            if limit.is_met(traits):
                return limit
        return None


class Refusal(UnsupportedError):
    """A call meets one of the runtime's limits."""

    def __init__(self, message: str, limit: Limit | None = None) -> None:
        super().__init__(message)
        self.limit = limit
