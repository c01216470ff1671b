"""The executor, for one of several runtimes that run side by side."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.graph.executor import Executor, Moment, Results
from qarith.graph.operations import Operation
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.values import Values
from qarith.ops.calls import Backend, Step
from qarith.plans.layout import Movement
from qarith.runtimes.record import Runtime
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.parts import same_plan

_MOST_ANSWERS = 16


def _moves_alike(a: Operation, b: Operation) -> bool:
    """A movement is a function, so two are told apart by what they were planned from."""
    ours, theirs = ({k: v for k, v in each.arguments.items() if k not in each.spec.signals} for each in (a, b))
    if "runtime" in a.spec.signature.parameters and a.runtime is not None and b.runtime is not None:
        ours["runtime"], theirs["runtime"] = (runtime.operators.get(a.spec.name) for runtime in (a.runtime, b.runtime))
    return same_plan(ours, theirs)


def _alike(a: Operation | None, b: Operation | None) -> bool:
    if a is None or b is None or (a.sources, a.targets) != (b.sources, b.targets):
        return False
    if isinstance(a.call.plan, Movement) and isinstance(b.call.plan, Movement):
        return _moves_alike(a, b)
    return same_plan(a.call.plan, b.call.plan)


def _same_bits(a: Array, b: Array) -> bool:
    return a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes()


class _Answer(NamedTuple):
    operands: list[Array]
    results: Results


class RuntimeRunner(Executor):
    """Where one of `siblings` has the same plan for a node, that one does the work, once for the same operands."""

    def __init__(self, program: Program, backend: Backend, siblings: Sequence["RuntimeRunner"] = ()) -> None:
        super().__init__(program, backend)
        self._workers: dict[int, RuntimeRunner] = {
            position: next(
                (other._workers[position] for other in siblings if _alike(operation, other.operation(position))), self
            )
            for position, operation in program.operations.items()
        }
        # A state can be most of a model, so equal ones are held once.
        starts = (other.program.initial_state for other in siblings)
        program.initial_state = next(filter(partial(same_plan, program.initial_state), starts), program.initial_state)
        # Runners go in step, so only the latest node's answers are kept.
        self._latest, self._answers = -1, list[_Answer]()

    @property
    def graph(self) -> Graph:
        return self.program.graph

    @property
    def runtime(self) -> Runtime:
        assert self.program.runtime is not None
        return self.program.runtime

    def operation(self, position: int) -> Operation | None:
        """None for a node that is planned only as the model runs, or has no work to do."""
        return self.program.operations.get(position)

    def operation_at(self, moment: Moment) -> Operation:
        """Planned on the moment's own values."""
        return self.program.operation_on(moment.position, moment.before)

    def outputs_of(self, position: int) -> tuple[int, ...]:
        """Without the states, and without tensors that are only scratch memory."""
        operation = self.operation(position)
        return self.graph.nodes[position].outputs if operation is None else operation.binding.outputs

    def is_like(self, sibling: "RuntimeRunner") -> bool:
        """Whether the two give the same bits on any input."""
        is_planned = len(self._workers) == len(self.graph.working)
        same_start = self.program.initial_state is sibling.program.initial_state
        return self is sibling or (is_planned and self._workers == sibling._workers and same_start)

    def worker(self, position: int) -> "RuntimeRunner":
        return self._workers.get(position, self)

    def step(self, position: int) -> Step:
        return Executor.step(self.worker(position), position)

    def apply(self, position: int, values: Values) -> Results:
        if position not in self._workers:
            return super().apply(position, values)
        return dict(self._workers[position]._answer(position, values))

    def apply_alone(self, position: int, values: Values) -> Results:
        """It keeps no answer, so threads may call it for different nodes."""
        return super().apply(position, values)

    def _answer(self, position: int, values: Values) -> Results:
        if position != self._latest or len(self._answers) > _MOST_ANSWERS:
            self._latest, self._answers = position, []
        operands = [values[index] for index in self.program.operations[position].sources]
        for answer in self._answers:
            if all(map(_same_bits, operands, answer.operands)):
                return answer.results
        self._answers.append(_Answer(operands, super().apply(position, values)))
        return self._answers[-1].results

    def run(self, stimulus: Stimulus) -> Iterator[Moment]:
        """The last answers are dropped at the end, since they may be large."""
        try:
            yield from self.walk(stimulus, stimulus.reset)
        finally:
            for worker in self._workers.values():
                worker._answers = []

    def ends_invocation(self, moment: Moment) -> bool:
        return moment.position == self.graph.working[-1]
