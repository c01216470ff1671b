"""Calls a kernel on directed cases."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith.errors import DomainError
from qarith.report import Text
from qarith.verify.cases import Case, directed_cases
from qarith.verify.diagnosis import report_on, subject
from qarith.verify.observation import Observation
from qarith.verify.report import Evidence, Report
from qarith.verify.trial import Op


class _Fault(Exception):
    """The kernel gave nothing that can be compared."""


def _has_parameter(kernel: Callable[..., Any], position: int) -> bool:
    try:
        parameters = inspect.signature(kernel).parameters.values()
    except ValueError:
        return False
    return sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) > position


def _kernel_arguments(kernel: Callable[..., Any], case: Case) -> tuple[Any, ...]:
    """Copies, since a kernel may work in place. The output's type goes only to one that has a parameter for it."""
    args = tuple(value.copy() if isinstance(value, np.ndarray) else value for value in case.args)
    return args[:-1] if isinstance(args[-1], str) and not _has_parameter(kernel, len(args) - 1) else args


def _observe(kernel: Callable[..., Any], case: Case) -> Observation:
    try:
        got = kernel(*_kernel_arguments(kernel, case))
    except Exception as error:
        raise _Fault(f"raised {type(error).__name__}: {error}") from error
    try:
        return Observation(case.trial, got)
    except DomainError as error:
        raise _Fault(f"returned something else than the operator's output: {error}") from None


def _summary(value: Any) -> str:
    shape = getattr(value, "shape", ())
    return f"{type(value).__name__} of {value.dtype} {list(shape)}" if shape else f"{value!r:.40}"


def _fault_report(kernel: Callable[..., Any], case: Case, turn: int, fault: _Fault) -> Report:
    trial, args = case.trial, _kernel_arguments(kernel, case)
    text = f"In case {turn} the kernel {fault}\nIts arguments were: {', '.join(map(_summary, args))}."
    size = prod(trial.shape)
    return Report(subject(trial), size, size, counterexample=args, _gather=partial(Evidence, [Text(text, "bad")]))


def report_on_cases(cases: Mapping[str, Observation]) -> Report:
    seen, failing = list(cases.values()), [name for name, result in cases.items() if result.wrong.size]
    if not failing:
        return report_on(seen, seen[0], [f"They come from {len(seen):,} cases."])
    return report_on(
        seen, cases[failing[0]], [f"{len(failing):,} of {len(seen):,} cases fail. The first is {failing[0]}:"]
    )


def check(kernel: Callable[..., Any], op: Op, *, seed: int = 0, cases: int | None = None, **options: Any) -> Report:
    """Call `kernel` with the positional arguments of `op` on directed cases, and diagnose any difference.

    The cases hold ties of both signs, their neighbours, rails, the edges of the shift, zero points and odd lengths.
    `options` such as `rule` and `runtime` go to `op` alone. `dtype` is the tensors' type, `per_channel=False` keeps to
    one scale and equal shapes, and an option that names a positional argument, such as `layer`, fixes it.

    >>> from qarith import ops
    >>> def kernel(acc, scale, zero_point):
    ...     return ops.requantize(acc, scale, zero_point, clamp=(-127, 127), backend="reference")
    >>> check(kernel, ops.requantize).causes[0].ids
    ('narrow_range',)
    """
    if not callable(kernel):
        raise DomainError(f"kernel must be a function, not {type(kernel).__name__}")
    drawn, seen = list(directed_cases(op, seed, cases, **options)), []
    for turn, case in enumerate(drawn):
        try:
            seen.append(_observe(kernel, case))
            if turn == 0 and not np.array_equal((again := _observe(kernel, case)).got, seen[0].got, equal_nan=True):
                note = "The kernel gave other values when it was called again with the same arguments."
                return replace(report_on([again], again, [note]), counterexample=_kernel_arguments(kernel, case))
        except _Fault as fault:
            return _fault_report(kernel, case, turn, fault)
    failing = next((case for case, result in zip(drawn, seen, strict=True) if result.wrong.size), None)
    report = report_on_cases({f"case {turn} of seed {seed}": result for turn, result in enumerate(seen)})
    return replace(report, counterexample=failing and _kernel_arguments(kernel, failing))
