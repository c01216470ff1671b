"""The first operator at which the user's tensors leave a runtime's, judged on the user's own inputs to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array
from qarith.errors import QarithError, UnsupportedError
from qarith.ops.calls import Backend
from qarith.tensor import QTensor
from qarith.tflite.arithmetic_calls import OperatorCall
from qarith.verify.diagnosis import report_on
from qarith.verify.models.common.lineup import Moment, Program, Stimulus, operator_label
from qarith.verify.models.common.tally import FLOAT_TOLERANCE, Tally
from qarith.verify.models.verification.user_tensors import UserTensors
from qarith.verify.observation import Observation
from qarith.verify.report import Report
from qarith.verify.trial import Trial

# The diagnosis takes as many invocations at once as have this many output values.
_DIAGNOSED_VALUES = 2**20


@dataclass(eq=False)
class FirstBadOperator:
    """`tallies` goes by operator, for those with a dumped tensor. `near_ties` does too."""

    program: Program
    observed: UserTensors
    tallies: dict[int, Tally] = field(default_factory=dict)
    near_ties: dict[int, int] = field(default_factory=dict)

    @classmethod
    def find(cls, program: Program, stimulus: Stimulus, observed: UserTensors, backend: Backend) -> "FirstBadOperator":
        found = cls(program, observed.through_reshapes(program.model))
        for moment, _ in found._anchored_walk(stimulus, backend, counting=True):
            found._count_near_ties(moment)
        return found

    def _anchored_walk(self, stimulus: Stimulus, backend: Backend, counting: bool) -> Iterator[tuple[Moment, Array]]:
        """Each moment with our output, while every operator reads the user's tensors wherever there are any."""
        with suppress(UnsupportedError):  # The runtime may leave the user's values undefined.
            for moment in self.program.walk(stimulus, backend):
                ours = moment.output
                for index in list(self.observed.written_at(moment)):
                    if counting:
                        apart = self.observed.apart(index, moment.invocation, moment.results[index])
                        self.tallies.setdefault(moment.position, Tally()).add(apart)
                    self.observed.adopt(moment, index)
                yield moment, ours

    def _count_near_ties(self, moment: Moment) -> None:
        model = self.program.model
        source, target = (model.operators[moment.position].input(0), next(iter(moment.results)))
        if source in (*model.inputs, *self.observed.arrays) or moment.output.dtype.kind == "f":
            return
        if moment.before[source].dtype.kind == "f" and (qparams := model.tensors[target].qparams):
            x = np.nan_to_num(moment.before[source].astype(np.float64)).clip(-1e30, 1e30)
            low, high = (qparams.quantize(x + side * FLOAT_TOLERANCE * (1 + np.abs(x))).data for side in (-1, 1))
            self.near_ties[moment.position] = self.near_ties.get(moment.position, 0) + int((low != high).sum())

    @property
    def position(self) -> int | None:
        return min((position for position, tally in self.tallies.items() if tally.mismatches), default=None)

    def distance(self) -> tuple[int, int]:
        """Smaller for the runtime that stays with the user's tensors for longer, and then more closely."""
        position = self.position
        return (0, 0) if position is None else (-position, self.tallies[position].mismatches)

    def suspects(self) -> list[int]:
        """The operators since the last dumped tensors whose arithmetic feeds the first that departs, and that one."""
        operators, found = self.program.model.operators, [self.position or 0]
        unseen = set(operators[found[0]].inputs) - set(self.observed.arrays)
        for position in reversed(range(found[0])):
            if unseen & set(operators[position].outputs):
                unseen |= set(operators[position].inputs) - set(self.observed.arrays)
                is_movement = position < len(self.program.nodes) and self.program.nodes[position].call is None
                found += [] if is_movement else [position]
        return found[::-1]

    def notes(self) -> Iterator[str]:
        """Where to look next, for when no cause is found."""
        model, suspects = self.program.model, self.suspects()
        if len(suspects) > 1:
            tensors = ", ".join(str(model.operators[position].outputs[0]) for position in suspects[:-1])
            yield (
                f"The fault may lie in any of operators {', '.join(map(str, suspects))}. To narrow it down, dump "
                f"some of tensors {tensors}, and give each as --got TENSOR=FILE."
            )
        for position in suspects:
            if count := self.near_ties.get(position):
                yield (
                    f"{count:,} float inputs of {operator_label(model, position)} lie within 1e-5 of a tie, so a "
                    f"correct run may round either way. Dump tensor {model.operators[position].input(0)} to settle it."
                )

    def diagnose(self, stimulus: Stimulus, backend: Backend) -> tuple[Report | None, str]:
        """The report of `verify.diagnose`, or None for a move of data, and the invocations that it covers."""
        position = self.position or 0
        index = self.program.model.operators[position].outputs[0]
        if index not in self.observed.arrays:
            return None, ""
        cases = []
        for moment, ours in self._anchored_walk(stimulus, backend, counting=False):
            if moment.position == position:
                piece = self.observed.piece(index, moment.invocation, ours.size)
                cases.append(
                    _Case(moment, ours, piece, bool(self.observed.apart(index, moment.invocation, ours).any()))
                )
        first = next((case for case in cases if case.fails), None)
        if first is None or self.program.node_on(position, first.moment.before).public_call is None:
            return None, ""
        start, count = first.moment.invocation, max(1, _DIAGNOSED_VALUES // first.ours.size)
        cases = [case for case in cases[0 if start < count else start :][:count] if case.got.size]
        whole = [case for case in cases if case.got.size == case.ours.size]
        if len(whole) > 1 and first in whole and (joined := _joined(self.program, whole, backend)):
            seen, shown, cases = [_observation(self.program, first, *joined)], 0, whole
        else:
            calls = _calls(self.program, cases)
            seen = [_observation(self.program, case, call, case.got) for call, case in zip(calls, cases, strict=True)]
            shown = cases.index(first)
        span = f"invocations {cases[0].moment.invocation} to {cases[-1].moment.invocation}"
        report = report_on(seen, seen[shown])
        return report, span if len(cases) > 1 else f"invocation {start}"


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
