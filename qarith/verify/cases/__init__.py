"""Seeded, directed cases for every arithmetic operator, kept to inputs that the runtime defines."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from qarith._support.arguments import choice, element_type, flag, integer
from qarith.errors import UnsupportedError
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.spec import SPECS, OperatorSpec
from qarith.verify.cases.hardware import Arguments, Hardware
from qarith.verify.cases.searching import searched
from qarith.verify.primitives import PRIMITIVES, spec_for
from qarith.verify.trial import Op, Trial, bound

# Every operator and primitive, by name. Where one of each has a name, as tanh does, it means the operator.
CASES = {**PRIMITIVES, **SPECS}
MOST_CASES = 10_000
_USUAL, _USUAL_SEQUENCES = 48, 8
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


def _positional(spec: OperatorSpec, values: Positional) -> Arguments:
    return dict(zip(spec.signature.parameters, values, strict=False))


def _fitted(draw: Draw, hardware: Hardware, drawn: Arguments) -> Case:
    """An option that names a positional argument fixes that argument."""
    op = draw.spec.function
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


def _draw(
    op: Op, seed: int, turn: int, /, *, dtype: Any = None, per_channel: bool = True, **options: Any
) -> tuple[Draw, Hardware]:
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
    return draw, hardware


def directed_case(op: Op, seed: int, turn: int, /, **options: Any) -> Case:
    """The case depends on the seed and its turn alone, so that a shorter run is the start of a longer one."""
    first, hardware = _draw(op, seed, turn, **options)
    for attempt in range(_ATTEMPTS - 1):
        draw = replace(first, turn=turn + attempt // 4)
        with suppress(UnsupportedError):
            return _fitted(draw, hardware, _positional(draw.spec, draw.spec.cases(draw)))
    return _fitted(first, hardware, _positional(first.spec, first.spec.cases(first)))


def _searched(usual: list[Case], seed: int, options: Arguments) -> Iterator[Case]:
    (draw, hardware), first = _draw(usual[0].op, seed, 0, **options), usual[0]
    found: dict[Trial, Case] = {}

    def fit(arguments: Arguments) -> Trial:
        case = _fitted(draw, hardware, arguments)
        found[case.trial] = case
        return case.trial

    drawn = [_positional(first.trial.spec, case.args) for case in usual]
    return map(found.__getitem__, searched([case.trial for case in usual], drawn, fit, seed))


def directed_cases(op: Op, /, seed: int = 0, cases: int | None = None, **options: Any) -> Iterator[Case]:
    """The usual number of drawn cases, then those that a search finds, and then more drawn ones if `cases` asks."""
    count = None if cases is None else integer(cases, "cases", 1, MOST_CASES)

    def in_order() -> Iterator[Case]:
        usual = [directed_case(op, seed, 0, **options)]
        yield usual[0]
        for turn in range(1, _USUAL if usual[0].trial.call.plan.time_axis is None else _USUAL_SEQUENCES):
            usual.append(directed_case(op, seed, turn, **options))
            yield usual[-1]
        yield from _searched(usual, seed, options)
        yield from (directed_case(op, seed, turn, **options) for turn in range(len(usual), count or 0))

    return islice(in_order(), count)
