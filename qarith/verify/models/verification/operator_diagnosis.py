"""Hands the first bad operator to `verify.diagnose`, with the user's own inputs to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.ops.calls import Backend
from qarith.tensor import QTensor
from qarith.tflite.arithmetic_calls import OperatorCall
from qarith.verify.diagnosis import report_on
from qarith.verify.models.common.lineup import Moment, Program
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.observation import Observation
from qarith.verify.report import Report
from qarith.verify.trial import Trial

# The diagnosis takes as many invocations at once as have this many output values.
_DIAGNOSED_VALUES = 2**20


@dataclass(frozen=True)
class OperatorDiagnosis:
    """`scope` names the invocations that the report covers."""

    position: int
    report: Report
    scope: str


def diagnose_operator(first_bad: FirstBadOperator) -> OperatorDiagnosis | None:
    """None if the operator's output was not dumped, or is right."""
    program, user, position = first_bad.program, first_bad.user, first_bad.position or 0
    index = program.model.operators[position].outputs[0]
    if index not in user.arrays:
        return None
    cases = []
    for moment in first_bad.walk():
        if moment.position == position:
            ours, invocation = moment.output, moment.invocation
            fails = bool(user.apart(index, invocation, ours).any())
            cases.append(_Case(moment, ours, user.piece(index, invocation, ours.size), fails))
    first = next((case for case in cases if case.fails), None)
    if first is None or program.node_on(position, first.moment.before).public_call is None:
        return None
    start, count = first.moment.invocation, max(1, _DIAGNOSED_VALUES // first.ours.size)
    cases = [case for case in cases[0 if start < count else start :][:count] if case.got.size]
    whole = [case for case in cases if case.got.size == case.ours.size]
    if len(whole) > 1 and first in whole and (joined := _joined(program, whole, first_bad.backend)):
        seen, shown, cases = [_observation(program, first, *joined)], 0, whole
    else:
        calls = _calls(program, cases)
        seen = [_observation(program, case, call, case.got) for call, case in zip(calls, cases, strict=True)]
        shown = cases.index(first)
    span = f"invocations {cases[0].moment.invocation} to {cases[-1].moment.invocation}"
    return OperatorDiagnosis(position, report_on(seen, seen[shown]), span if len(cases) > 1 else f"invocation {start}")


def _observation(program: Program, case: "_Case", call: OperatorCall, got: Array) -> Observation:
    runtime = program.node_on(case.moment.position, case.moment.before).runtime
    return Observation(Trial.of(call.function, *call.args, **call.options, runtime=runtime), got, prefix=True)


@dataclass(frozen=True, eq=False)
class _Case:
    moment: Moment
    ours: Array
    got: Array
    fails: bool


def _calls(program: Program, cases: Sequence[_Case]) -> list[OperatorCall]:
    nodes = (program.node_on(case.moment.position, case.moment.before) for case in cases)
    return [node.public_call for node in nodes if node.public_call]


def _along(axis: int, pieces: Sequence[Any]) -> Any:
    joined = np.concatenate([np.asarray(piece) for piece in pieces], axis)
    return QTensor(joined, pieces[0].qparams) if isinstance(pieces[0], QTensor) else joined


def _joinings(program: Program, cases: Sequence[_Case]) -> Iterator[tuple[OperatorCall, int]]:
    """Ways to make one call of many, each with the axis along which it joins them."""
    calls, moment = _calls(program, cases), cases[0].moment
    first, signals = calls[0], program.node_on(moment.position, moment.before).sources
    if first.function is not ops.lstm:
        varying = [slot for slot, index in enumerate(signals) if program.model.tensors[index].data is None]
        args = [_along(0, [c.args[i] for c in calls]) if i in varying else arg for i, arg in enumerate(first.args)]
        yield OperatorCall(first.function, tuple(args), first.options), 0
        return
    inputs, layer = [call.args[0] for call in calls], first.args[1]
    time_major = first.options["time_major"] or np.ndim(inputs[0]) == 2
    sequences = [np.asarray(x).reshape(-1, *np.shape(x)[-2:]) for x in inputs]
    time, options = int(not time_major), {**first.options, "time_major": time_major}
    yield OperatorCall(ops.lstm, (_along(time, sequences), layer), options), time
    yield OperatorCall(ops.lstm, (_along(1 - time, sequences), layer), {**options, "state": None}), 1 - time


def _joined(program: Program, cases: Sequence[_Case], backend: Backend) -> tuple[OperatorCall, Array] | None:
    """Many invocations as one call, if that gives the same values: more data tells more causes apart."""
    with suppress(QarithError, ValueError):
        for call, axis in _joinings(program, cases):
            shape = (-1, *cases[0].ours.shape[-2:]) if call.function is ops.lstm else cases[0].ours.shape
            result = call.function(*call.args, **call.options, runtime=program.runtime, backend=backend)
            ours = _along(axis, [case.ours.reshape(shape) for case in cases])
            if np.array_equal(np.ravel(getattr(result, "output", result)), ours.ravel()):
                return call, _along(axis, [case.got.reshape(shape) for case in cases]).ravel()
    return None
