"""Calls a kernel on directed cases."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith._support.wording import abridged
from qarith.errors import DomainError
from qarith.report import Block, Text
from qarith.tensor import QTensor
from qarith.verify.cases import Case, directed_cases
from qarith.verify.cases.forms import further_forms
from qarith.verify.coverage import account
from qarith.verify.diagnosis import report_on, subject
from qarith.verify.impulses import impulses, probed
from qarith.verify.observation import Observation
from qarith.verify.report import Evidence, Report
from qarith.verify.search import Finding, causes_of_most, find_causes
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
    if isinstance(value, QTensor | np.ndarray) and value.shape:
        return f"{type(value).__name__} of {value.dtype} {list(value.shape)}"
    return f"{value!r:.40}"


def _fault_note(kernel: Callable[..., Any], cases: Mapping[str, Case], faults: Mapping[str, _Fault]) -> str:
    name, fault = next(iter(faults.items()))
    args = ", ".join(map(_summary, _kernel_arguments(kernel, cases[name])))
    count = f"{len(faults):,} of {len(cases):,} cases gave no result, and all their values count as wrong"
    return f"{count}.\nIn {name} the kernel {fault}\nIts arguments were: {args}."


def _with_more(report: Report, more: Callable[[], list[Block]]) -> Report:
    """The further evidence, too, is gathered only when someone looks."""

    def gather() -> Evidence:
        evidence = report._gather()
        return replace(evidence, blocks=[*evidence.blocks, *more()])

    return replace(report, _gather=gather)


def _probe(kernel: Callable[..., Any], cases: Mapping[str, Case], seen: Mapping[str, Observation]) -> list[Block]:
    """In the smallest case that is clearly wrong, and where an output has more than its own place to depend on."""
    clear = [name for name, result in seen.items() if np.abs(result.got - result.expected).max(initial=0) > 2]
    name = min(clear, key=lambda name: impulses(cases[name]) or np.inf, default=None)
    if name is None or seen[name].trial.call.plan.locality in ("element", "sequence"):
        return []
    try:
        lines = list(probed(partial(_observe, kernel), cases[name], seen[name]))
    except _Fault:
        return []
    return [Text("\n".join([f"With one value of {name} changed at a time:", *lines]))] if lines else []


def report_on_cases(cases: Mapping[str, Observation], notes: Sequence[str] = ()) -> Report:
    """`notes` tell of further cases, which gave no result."""
    seen = list(cases.values())
    failing = [name for name, result in cases.items() if result.wrong.size or result.wrong_stages]
    if not failing:
        report = report_on(seen, seen[0], notes or [f"They come from {len(seen):,} cases."])
        return report if notes else _with_more(report, partial(account, seen))
    finding, reproduced = find_causes(seen), seen
    if not finding.causes and not finding.says_too_little and sum(bool(result.wrong.size) for result in seen) > 1:
        found, reproduced = causes_of_most(seen)
        finding = Finding(found) if found else finding
    others = [name for name, result in cases.items() if finding.causes and result not in reproduced]
    notes = [
        *notes,
        *([f"Something more is wrong in {abridged(others, 8)}"] if others else []),
        f"{len(failing):,} of {len(seen):,} cases fail. The first is {failing[0]}:",
    ]
    report = report_on(seen, cases[failing[0]], notes, finding)
    # A stage that is given counts like an output.
    stages = sum(values.size for result in seen for values in result.intermediates.values())
    wrong = sum(places.size for result in seen for places in result.wrong_stages.values())
    scope = f" of {len(reproduced):,} cases" if len(notes) > 1 else ""
    return replace(report, total=report.total + stages, mismatches=report.mismatches + wrong, _scope=scope)


def _verdict(
    kernel: Callable[..., Any], cases: Mapping[str, Case], seen: Mapping[str, Observation], faults: Mapping[str, _Fault]
) -> Report:
    notes = [_fault_note(kernel, cases, faults)] if faults else []
    if seen:
        report = report_on_cases(seen, notes)
        if report.mismatches and not report.causes:
            # The kernel is called now, while it is still as it was.
            blocks = _probe(kernel, cases, seen)
            report = _with_more(report, lambda: blocks)
    else:
        report = Report(subject(cases["case 0"].trial), 0, 0, _gather=partial(Evidence, [Text(notes[0])]))
    lost = sum(prod(cases[name].trial.shape) for name in faults)
    failing = [name for name in cases if name in faults or seen[name].wrong.size]
    args = _kernel_arguments(kernel, cases[failing[0]]) if failing else None
    return replace(report, total=report.total + lost, mismatches=report.mismatches + lost, counterexample=args)


def _in_further_forms(
    kernel: Callable[..., Any], forms: Iterable[tuple[str, Case]], cases: dict[str, Case], seen: dict[str, Observation]
) -> list[Block]:
    """Adds the cases that the kernel takes, and tells of the rest."""
    refused = {}
    for form, case in forms:
        name = f"case {len(cases)} ({form})"
        try:
            seen[name], cases[name] = _observe(kernel, case), case
        except _Fault as fault:
            refused[form] = f"  {form}: it {fault}"
    blocks: list[Block] = []
    if refused:
        blocks.append(
            Text("\n".join(["The kernel does not take these forms, so they are not checked:", *refused.values()]))
        )
    return blocks


def check(kernel: Callable[..., Any], op: Op, *, seed: int = 0, cases: int | None = None, **options: Any) -> Report:
    """Call `kernel` with the positional arguments of `op` on directed cases, and diagnose any difference.

    The cases hold ties of both signs, their neighbours, rails, the edges of the shift, zero points and odd lengths.
    A kernel that passes them gets further forms, such as groups and broadcasts, which it may refuse by raising.
    `options` such as `rule` and `runtime` go to `op` alone. `dtype` is the tensors' type, `per_channel=False` keeps to
    one scale and equal shapes, and an option that names a positional argument, such as `layer`, fixes it.
    `shapes={"x": (1, 16)}` and `widths={"x": 12, "acc": 24}` keep the cases to what your hardware has.

    >>> from qarith import ops
    >>> def kernel(acc, scale, zero_point):
    ...     return ops.requantize(acc, scale, zero_point, clamp=(-127, 127), backend="reference")
    >>> check(kernel, ops.requantize).causes[0].ids
    ('narrow_range',)
    """
    if not callable(kernel):
        raise DomainError(f"kernel must be a function, not {type(kernel).__name__}")
    drawn = {f"case {turn}": case for turn, case in enumerate(directed_cases(op, seed, cases, **options))}
    seen, faults = dict[str, Observation](), dict[str, _Fault]()
    for name, case in drawn.items():
        try:
            seen[name] = _observe(kernel, case)
            again = _observe(kernel, case) if len(seen) == 1 else seen[name]
            if case.trial.differ(again.got, seen[name].got).any():
                note = "The kernel gave other values when it was called again with the same arguments."
                worse = again if again.wrong.size else seen[name]
                report = report_on([worse], worse, [note])
                return replace(report, counterexample=_kernel_arguments(kernel, case))
        except _Fault as fault:
            seen.pop(name, None)
            faults[name] = fault
    if cases is not None or faults or any(result.wrong.size for result in seen.values()):
        return _verdict(kernel, drawn, seen, faults)
    blocks = _in_further_forms(kernel, further_forms(op, seed, **options), drawn, seen)
    report = _verdict(kernel, drawn, seen, faults)
    if not report.ok:
        blocks.append(Text("If the kernel need not take this form, state its `shapes`, or pass per_channel=False."))
    return _with_more(report, lambda: blocks)
