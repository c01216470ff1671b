"""Seeded, directed cases for every arithmetic operator, kept to inputs that the runtime defines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qarith._support.arguments import choice, element_type, flag, integer
from qarith.errors import UnsupportedError
from qarith.ops.cases.draw import Draw
from qarith.ops.spec import SPECS
from qarith.verify.cases.hardware import Hardware
from qarith.verify.primitives import PRIMITIVES, spec_for
from qarith.verify.trial import Op, Trial, bound

# Every operator and primitive, by name.
CASES = {**PRIMITIVES, **SPECS}
MOST_CASES = 10_000
_ATTEMPTS = 20


@dataclass(frozen=True, eq=False)
class Case:
    """`op(*args, **options)`."""

    op: Op
    args: tuple[Any, ...]
    options: dict[str, Any]

    @cached_property
    def trial(self) -> Trial:
        return Trial.of(self.op, *self.args, **self.options)


def operator_named(name: str) -> Op:
    return CASES[choice(name, "the operator", CASES)].function


def _drawn(draw: Draw, hardware: Hardware) -> Case:
    """An option that names a positional argument fixes that argument."""
    op = draw.spec.function
    drawn = dict(zip(draw.spec.signature.parameters, draw.spec.cases(draw), strict=False))
    fixed = {name: value for name, value in draw.options.items() if name in drawn}
    options = {name: value for name, value in draw.options.items() if name not in drawn}
    arguments = hardware.fitted(drawn, draw.turn) | fixed
    case = Case(op, tuple(arguments.values()), options)
    hardware.check(arguments, case.trial.trace)
    while stage := hardware.too_wide(arguments, case.trial.trace):
        arguments = hardware.smaller(arguments, fixed, stage)
        case = Case(op, tuple(arguments.values()), options)
    if any(case.trial.trace.wrapped.values()):
        raise UnsupportedError(f"with these options, every case of {op.__name__} overflows 32 bits")
    return case


def directed_case(
    op: Op, seed: int, turn: int, /, *, dtype: Any = None, per_channel: bool = True, **options: Any
) -> Case:
    """The case depends on the seed and its turn alone, so that a shorter run is the start of a longer one."""
    spec = spec_for(op)
    hardware = Hardware.of(options.pop("shapes", None), options.pop("widths", None))
    source = options.pop("input_dtype", None)
    # Binding now names a wrong or missing option, before a case is made with it.
    positional = [p.name for p in spec.signature.parameters.values() if p.kind != p.KEYWORD_ONLY]
    bound(spec, **dict.fromkeys(positional) | options)
    rng = np.random.default_rng([integer(seed, "seed", 0), turn])
    kind = element_type(
        ("int8" if "int8" in spec.types else spec.types[0]) if dtype is None else dtype, "dtype", spec.types
    )
    codes = None if source is None else element_type(source, "input_dtype", spec.types)
    draw = Draw(
        spec, rng, turn, kind, flag(per_channel, "per_channel"), hardware.options(options), codes, hardware.shapes
    )
    for attempt in range(_ATTEMPTS - 1):
        try:
            return _drawn(replace(draw, turn=turn + attempt // 4), hardware)
        except UnsupportedError:
            continue
    return _drawn(draw, hardware)


def directed_cases(op: Op, /, seed: int = 0, cases: int | None = None, **options: Any) -> Iterator[Case]:
    count = None if cases is None else integer(cases, "cases", 1, MOST_CASES)
    yield (first := directed_case(op, seed, 0, **options))
    usual = 48 if first.trial.call.plan.time_axis is None else 8
    for turn in range(1, count or usual):
        yield directed_case(op, seed, turn, **options)
