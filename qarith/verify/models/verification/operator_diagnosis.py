"""Hands the first bad operator to `verify.diagnose`, with the user's own inputs to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.graph.executor import Moment
from qarith.graph.operations import Operation
from qarith.plans.layout import Movement
from qarith.verify.diagnosis import report_on
from qarith.verify.models.common.moments import tensors_read
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.trials import MOST_VALUES, box_around, box_beyond, is_large, load_of, trial_of, within
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.observation import Observation
from qarith.verify.report import Report
from qarith.verify.trial import Trial, in_place_of

Arguments = dict[str, Any]
# A diagnosis takes some 60 bytes for each term of a sum.
_MOST_TERMS = 2**22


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
    # A flat position.
    first_wrong: int | None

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
    return in_place_of(pieces[0], joined)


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


def _as_one(runner: RuntimeRunner, invocations: Sequence[_Invocation]) -> Observation | None:
    """Many invocations as one call, if that gives the same values: more data tells more causes apart."""
    operations = [runner.operation_at(each.moment) for each in invocations]
    with suppress(QarithError, ValueError):
        for arguments, shape, axis in _joinings(runner, operations):
            got = _along(axis, [each.got.reshape(shape) for each in invocations])
            ours = _along(axis, [each.moment.output.reshape(shape) for each in invocations])
            trial = trial_of(operations[0], arguments)
            if trial.shape == ours.shape and not trial.differ(trial.expected, ours.ravel()).any():
                return Observation(trial, got.ravel(), prefix=True)
    return None


def _in_a_slab(whole: Trial, invocation: _Invocation, position: int) -> OperatorDiagnosis | None:
    """Of a large call, the part around the first wrong value. None if that is still too much: a huge sum or row."""
    box = box_around(whole.call, invocation.first_wrong or 0)
    is_huge_sum = prod(box.shape) == 1 and whole.call.inputs[0].size > _MOST_TERMS * prod(whole.shape)
    if is_huge_sum or prod(box.shape) > MOST_VALUES:
        return None
    positions = box.positions().ravel()
    got = invocation.got[positions[positions < invocation.got.size]]
    seen = Observation(within(whole, box_beyond(whole.call, box)), got, True)
    part = f"values {box} of invocation {invocation.moment.invocation}, taken as a call of their own"
    return OperatorDiagnosis(position, report_on([seen], seen), part)


def _invocations(first_bad: FirstBadOperator, position: int, index: int) -> list[_Invocation]:
    """As many as can be diagnosed at once: from the start if one of those fails, and else from the first that does."""
    user, program, taken = first_bad.user, first_bad.runner.program, list[_Invocation]()
    count, has_failed, read = 0, False, tensors_read(program, position).union(program.graph.variables)
    for moment in (moment for moment in first_bad.walk() if moment.position == position):
        count = count or max(1, MOST_VALUES // max(load_of(first_bad.runner.operation_at(moment).call), 1))
        is_wrong = user.apart(index, moment.invocation, moment.output) != 0
        if not has_failed and moment.invocation >= count:
            taken = []
        before = [array if at in read else program.constants[at] for at, array in enumerate(moment.before)]
        got = user.piece(index, moment.invocation, moment.output.size)
        taken.append(
            _Invocation(replace(moment, before=before), got, int(is_wrong.argmax()) if is_wrong.any() else None)
        )
        has_failed = has_failed or bool(is_wrong.any())
        if has_failed and len(taken) >= count:
            break
    return [each for each in taken if each.got.size]


def diagnose_operator(first_bad: FirstBadOperator) -> OperatorDiagnosis | None:
    """None if the operator only moves values, or if its output was not dumped or is right."""
    runner, position = first_bad.runner, first_bad.position
    if position is None or (index := runner.outputs_of(position)[0]) not in first_bad.user.arrays:
        return None
    taken = _invocations(first_bad, position, index)
    first = next((each for each in taken if each.first_wrong is not None), None)
    if first is None:
        return None
    whole_call = trial_of(runner.operation_at(first.moment))
    if isinstance(whole_call.call.plan, Movement):
        return None
    if is_large(whole_call.call):
        return _in_a_slab(whole_call, first, position)
    whole = [each for each in taken if each.is_whole]
    if len(whole) > 1 and first.is_whole and (joined := _as_one(runner, whole)):
        taken, report = whole, report_on([joined], joined)
    else:
        seen = [Observation(trial_of(runner.operation_at(each.moment)), each.got, prefix=True) for each in taken]
        report = report_on(seen, seen[taken.index(first)])
    span = f"invocations {taken[0].moment.invocation} to {taken[-1].moment.invocation}"
    return OperatorDiagnosis(position, report, span if len(taken) > 1 else f"invocation {first.moment.invocation}")
