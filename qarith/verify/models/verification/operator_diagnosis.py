"""Hands the first bad operator to `verify.diagnose`, with the user's own inputs to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.graph.executor import Moment
from qarith.graph.operations import Operation
from qarith.plans.layout import Movement
from qarith.tensor import QTensor
from qarith.verify.diagnosis import report_on
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.slabs import Slabs, is_large, trial_of
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.observation import Observation
from qarith.verify.report import Report
from qarith.verify.trial import Trial

# The diagnosis takes as many invocations at once as have this many output values.
_DIAGNOSED_VALUES = 2**20
Arguments = dict[str, Any]


@dataclass(frozen=True)
class OperatorDiagnosis:
    """`scope` names the invocations that the report covers."""

    position: int
    report: Report
    scope: str


@dataclass(frozen=True, eq=False)
class _Invocation:
    """The operator's output in one invocation, as the user has it."""

    moment: Moment
    got: Array
    fails: bool

    @property
    def is_whole(self) -> bool:
        return self.got.size == self.moment.output.size


class _Joining(NamedTuple):
    """One call that stands for many, whose outputs in `shape` it joins along `axis`."""

    arguments: Arguments
    shape: tuple[int, ...]
    axis: int


def _along(axis: int, pieces: Sequence[Any]) -> Any:
    joined = np.concatenate([np.asarray(piece) for piece in pieces], axis)
    return QTensor(joined, pieces[0].qparams) if isinstance(pieces[0], QTensor) else joined


def _joinings(runner: RuntimeRunner, operations: Sequence[Operation]) -> Iterator[_Joining]:
    first = operations[0]
    time, tensors = first.call.plan.time_axis, first.binding.tensors
    if time is None:
        varying = [
            name for name in first.spec.signals if name in tensors and runner.program.constants[tensors[name]] is None
        ]
        signals = {name: _along(0, [each.arguments[name] for each in operations]) for name in varying}
        yield _Joining(first.arguments | signals, first.call.shape, 0)
        return
    # One long sequence if the state carries over, and else a batch of them. A single step counts as a sequence.
    name, sequences = first.spec.signals[0], [each.call.inputs[0] for each in operations]
    shape, layout = first.call.plan.outputs(*first.call.inputs)[0].shape, {"time_major": time == 0}
    yield _Joining(first.arguments | layout | {name: _along(time, sequences)}, shape, time)
    yield _Joining(first.arguments | layout | {name: _along(1 - time, sequences), "state": None}, shape, 1 - time)


def _trial(operation: Operation, arguments: Arguments) -> Trial:
    return Trial.of(operation.spec.function, **operation.spec.bind(**arguments, runtime=operation.runtime))


def _as_one(runner: RuntimeRunner, invocations: Sequence[_Invocation]) -> Observation | None:
    """Many invocations as one call, if that gives the same values: more data tells more causes apart."""
    operations = [runner.operation_at(each.moment) for each in invocations]
    with suppress(QarithError, ValueError):
        for arguments, shape, axis in _joinings(runner, operations):
            got = _along(axis, [each.got.reshape(shape) for each in invocations])
            ours = _along(axis, [each.moment.output.reshape(shape) for each in invocations])
            trial = _trial(operations[0], arguments)
            if trial.shape == ours.shape and not trial.differ(trial.expected, ours.ravel()).any():
                return Observation(trial, got.ravel(), prefix=True)
    return None


def _in_a_slab(whole: Trial, invocation: _Invocation, position: int) -> OperatorDiagnosis | None:
    """Of a large call, the part around the first wrong value, as far as it gives what it gives within the whole."""
    ours, slabs = invocation.moment.output.ravel(), Slabs.outermost(whole)
    first_wrong = int(np.argmax(invocation.got != ours[: invocation.got.size]))
    stretch = slabs.around(first_wrong)
    start = slabs.offset_of(stretch)
    with suppress(QarithError):
        slab = slabs.cut(stretch)
        got = invocation.got[start : start + slab.expected.size]
        departures = np.flatnonzero(slab.differ(slab.expected[: got.size], ours[start : start + got.size]))
        count = departures[0] if departures.size else got.size
        seen = Observation(slab, got[:count], prefix=True)
        if seen.wrong.size:
            part = f"values {start:,} to {start + count - 1:,} of invocation {invocation.moment.invocation}"
            return OperatorDiagnosis(position, report_on([seen], seen), f"{part}, taken as a call of their own")
    return None


def _invocations(first_bad: FirstBadOperator, position: int, index: int) -> Iterator[_Invocation]:
    user = first_bad.user
    for moment in first_bad.walk():
        if moment.position == position:
            fails = bool(user.apart(index, moment.invocation, moment.output).any())
            yield _Invocation(moment, user.piece(index, moment.invocation, moment.output.size), fails)


def diagnose_operator(first_bad: FirstBadOperator) -> OperatorDiagnosis | None:
    """None if the operator only moves values, or if its output was not dumped or is right."""
    runner, position = first_bad.runner, first_bad.position
    if position is None or (index := runner.outputs_of(position)[0]) not in first_bad.user.arrays:
        return None
    invocations = list(_invocations(first_bad, position, index))
    first = next((each for each in invocations if each.fails), None)
    if first is None:
        return None
    whole_call = trial_of(runner.operation_at(first.moment))
    if isinstance(whole_call.call.plan, Movement):
        return None
    if is_large(whole_call) and (diagnosis := _in_a_slab(whole_call, first, position)):
        return diagnosis
    start, count = first.moment.invocation, max(1, _DIAGNOSED_VALUES // first.moment.output.size)
    taken = [each for each in invocations[0 if start < count else start :][:count] if each.got.size]
    whole = [each for each in taken if each.is_whole]
    if len(whole) > 1 and first.is_whole and (joined := _as_one(runner, whole)):
        taken, report = whole, report_on([joined], joined)
    else:
        operations = (runner.operation_at(each.moment) for each in taken)
        trials = [_trial(operation, operation.arguments) for operation in operations]
        seen = [Observation(trial, each.got, prefix=True) for trial, each in zip(trials, taken, strict=True)]
        report = report_on(seen, seen[taken.index(first)])
    span = f"invocations {taken[0].moment.invocation} to {taken[-1].moment.invocation}"
    return OperatorDiagnosis(position, report, span if len(taken) > 1 else f"invocation {start}")
