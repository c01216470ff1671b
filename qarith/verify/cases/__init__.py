"""Seeded, directed cases for every arithmetic operator, kept to inputs that the runtime defines."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qarith import ops, reference
from qarith._support.arguments import choice, element_type, flag, integer
from qarith.errors import UnsupportedError
from qarith.ops.cases.draw import Draw
from qarith.ops.cases.requantization import multiply_case
from qarith.ops.spec import CODE_TYPES, SPECS
from qarith.verify.cases.hardware import Hardware
from qarith.verify.trial import MULTIPLY, Op, Trial, bound_arguments, require_operator

CASES = {name: spec.cases for name, spec in SPECS.items() if "backend" in spec.signature.parameters}
CASES[MULTIPLY] = multiply_case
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
    return getattr(reference if name == MULTIPLY else ops, choice(name, "the operator", CASES))


def _types(op: Op) -> tuple[str, ...]:
    extra = {"requantize": ("int32",), "requantize_fixed": ("int32",), "lstm": ("float32",)}
    own = SPECS[op.__name__].types if op.__name__ in SPECS else ()
    return tuple(dict.fromkeys((*CODE_TYPES, *own, *extra.get(op.__name__, ()))))


def _drawn(op: Op, draw: Draw, hardware: Hardware) -> Case:
    """An option that names a positional argument fixes that argument."""
    drawn = dict(zip(inspect.signature(op).parameters, CASES[op.__name__](draw), strict=False))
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
    op: Op, seed: int, turn: int, /, *, dtype: Any = "int8", per_channel: bool = True, **options: Any
) -> Case:
    """The case depends on the seed and its turn alone, so that a shorter run is the start of a longer one."""
    require_operator(op)
    hardware = Hardware.of(options.pop("shapes", None), options.pop("widths", None))
    source = options.pop("input_dtype", None) if op is ops.quantize else None
    # Binding now names a wrong or missing option, before a case is made with it.
    positional = [p.name for p in inspect.signature(op).parameters.values() if p.kind != p.KEYWORD_ONLY]
    bound_arguments(op, (), dict.fromkeys(positional) | options)
    rng = np.random.default_rng([integer(seed, "seed", 0), turn])
    kind = element_type(dtype, "dtype", _types(op))
    codes = None if source is None else element_type(source, "input_dtype", _types(op))
    draw = Draw(
        SPECS.get(op.__name__, SPECS["requantize_fixed"]),
        rng,
        turn,
        kind,
        flag(per_channel, "per_channel"),
        hardware.options(options),
        codes,
        hardware.shapes,
    )
    for attempt in range(_ATTEMPTS - 1):
        try:
            return _drawn(op, replace(draw, turn=turn + attempt // 4), hardware)
        except UnsupportedError:
            continue
    return _drawn(op, draw, hardware)


def directed_cases(op: Op, /, seed: int = 0, cases: int | None = None, **options: Any) -> Iterator[Case]:
    usual = 8 if getattr(op, "__name__", "") == "lstm" else 48
    for turn in range(usual if cases is None else integer(cases, "cases", 1, MOST_CASES)):
        yield directed_case(op, seed, turn, **options)
