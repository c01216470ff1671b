"""The ways in which runtimes differ, as small records. A quirk is a field with a name.

Each family of operators has its own record classes in `qarith.runtimes.measured`.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args

from qarith._support.arguments import instance, integer
from qarith.errors import DomainError

IntegerRule = Literal["double", "double_up", "single", "reduced"]
Rule = Literal[IntegerRule, "float32", "float64"]
# How a * b / c is formed from float32 scales: in float64, with the product rounded to float32, or all in float32.
ScaleArithmetic = Literal["float64", "float32_product", "float32"]
Treatment = Literal["ignored", "honoured", "refused"]


@dataclass(frozen=True)
class Arithmetic:
    """What one runtime does for one operator and type. A bare one says only that the runtime accepts the pair."""

    def __init_subclass__(cls) -> None:
        if KINDS.setdefault(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"{cls.__name__} is already the name of a kind of record")

    def __post_init__(self) -> None:
        for field in fields(self):
            value, options = getattr(self, field.name), get_args(field.type)
            if options and not (isinstance(value, str | None) and value in options):
                raise DomainError(f"{field.name} must be one of {', '.join(map(str, options))}, not {value!r:.40}")
            if field.type is bool:
                instance(value, field.name, bool)
            if field.type is int:
                integer(value, field.name, 1 if field.name.endswith("lanes") else 0, 2**31 - 1)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **vars(self)}

    def with_rule(self, rule: str) -> Self:
        """This record with `rule` at every stage that can take it, and so with no separate vector body."""
        changes: dict[str, Any] = {}
        for field in fields(self):
            options = get_args(field.type)
            if field.name.endswith("rule") and rule in options:
                changes[field.name] = None if None in options else rule
        return replace(self, **changes)


# A saved record names its class as its "kind".
KINDS: dict[str, type[Arithmetic]] = {"Arithmetic": Arithmetic}
ACCEPTED = Arithmetic()


@dataclass(frozen=True)
class Rescaling(Arithmetic):
    """From a 32-bit accumulator to the output. With `vector_rule`, `rule` serves only what is left after the last
    whole vector of `lanes` values."""

    rule: Rule = "double"
    vector_rule: Literal[IntegerRule, None] = None
    lanes: int = 1
    scale_arithmetic: ScaleArithmetic = "float64"
