"""Executes a program: whole invocations at full speed, or a node at a time for those who watch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape, choice
from qarith._support.device import cuda_arrays
from qarith.graph.operations import Operation, plan_node
from qarith.graph.program import Program
from qarith.graph.structure import ABSENT
from qarith.graph.values import Known, Values
from qarith.limits import check_total_size
from qarith.ops.calls import BACKENDS, Backend, Step, prepare

# Computes a node's targets, in the list of every tensor's value.
Instruction = Callable[[Values], None]
Results = dict[int, Array]


def _direct(step: Step, sources: tuple[int, ...], targets: tuple[int, ...]) -> Instruction | None:
    """On a small model, passing arrays on costs as much as a kernel, so the usual forms are written out."""
    source, target = sources[0], targets[0]

    def one_to_one(values: Values) -> None:
        values[target] = step(values[source])

    def two_to_one(values: Values) -> None:
        values[target] = step(values[source], values[sources[1]])

    def three_to_three(values: Values) -> None:
        results = step(values[source], values[sources[1]], values[sources[2]])
        values[target], values[targets[1]], values[targets[2]] = results

    return {(1, 1): one_to_one, (2, 1): two_to_one, (3, 3): three_to_three}.get((len(sources), len(targets)))


def _instruction(step: Step, operation: Operation, shapes: Sequence[Shape], assigns: bool) -> Instruction:
    """`shapes` are those of the sources. With `assigns`, the output is a variable."""
    call, sources, targets = operation.call, operation.sources, operation.targets
    operand_shapes = [array.shape for array in call.inputs]

    def any_form(values: Values) -> None:
        results = step(*(values[source].reshape(shape) for source, shape in zip(sources, operand_shapes, strict=True)))
        for target in targets:
            result = (results[target.result] if isinstance(results, tuple) else results).reshape(target.shape)
            # A state outlasts the invocation, so it must not be a view of the caller's input.
            values[target.tensor] = result.copy() if assigns else result

    result_shapes = [result.shape for result in call.plan.outputs(*call.inputs)]
    if assigns or list(shapes) != operand_shapes or [target.shape for target in targets] != result_shapes:
        return any_form
    return _direct(step, sources, tuple(target.tensor for target in targets)) or any_form


class _Prepared(NamedTuple):
    operation: Operation
    step: Step
    instruction: Instruction
    # For a node that is planned as the model runs: the shapes and the values for which this plan holds.
    shapes: Mapping[int, Shape] = {}
    consulted: Mapping[int, Array] = {}

    def holds_for(self, values: Values) -> bool:
        same_shapes = all(values[index].shape == shape for index, shape in self.shapes.items())
        return same_shapes and all(np.array_equal(values[index], array) for index, array in self.consulted.items())


@dataclass(frozen=True, eq=False)
class Moment:
    """One node in one invocation: every tensor before it, and what it writes, its outputs first."""

    invocation: int
    position: int
    before: Values
    results: Results

    @property
    def output(self) -> Array:
        return next(iter(self.results.values()))

    def after(self, index: int) -> Array:
        return self.results[index] if index in self.results else self.before[index]


class Executor:
    """A program on one back end. Each node is prepared when it first runs."""

    def __init__(self, program: Program, backend: Backend) -> None:
        self.program = program
        self.backend = backend if callable(backend) else choice(backend, "backend", BACKENDS)
        self._prepared: dict[int, _Prepared] = {}
        self._invocation: list[Instruction] | None = None

    def starting_values(self, inputs: Iterable[Array], state: Mapping[int, Array]) -> Values:
        values = self.program.constants.copy()
        for index, array in (*state.items(), *zip(self.program.graph.inputs, inputs, strict=True)):
            values[index] = array
        return values

    def instructions(self) -> list[Instruction]:
        """Those of one invocation. Each reads and writes a list of values that `starting_values` began."""
        if self._invocation is None:
            positions = [position for position in self.program.graph.working if position not in self.program.folded]
            self._invocation = list(map(self._instruction, positions))
        return self._invocation

    def step(self, position: int) -> Step:
        """That of a node that was planned before the run."""
        return self._prepared_for(position, []).step

    def apply(self, position: int, values: Values) -> Results:
        """What one node writes, given the tensors before it."""
        prepared, after = self._prepared_for(position, values), values.copy()
        prepared.instruction(after)
        return {target.tensor: after[target.tensor] for target in prepared.operation.targets}

    def walk(self, invocations: Iterable[Iterable[Array]], reset: bool) -> Iterator[Moment]:
        """Every working node of every invocation. The caller may replace results, and later nodes then see those."""
        graph, state = self.program.graph, self.program.initial_state
        for invocation, inputs in enumerate(invocations):
            values = self.starting_values(inputs, state)
            for position in graph.working:
                moment = Moment(invocation, position, values, self.apply(position, values))
                yield moment
                values = values.copy()
                for index, array in moment.results.items():
                    values[index] = array
            if not reset:
                state = {index: values[index] for index in graph.variables}

    def _instruction(self, position: int) -> Instruction:
        if position in self.program.operations:
            return self._prepared_for(position, []).instruction
        return lambda values: self._prepared_for(position, values).instruction(values)

    def _prepared_for(self, position: int, values: Values) -> _Prepared:
        if position not in self._prepared or not self._prepared[position].holds_for(values):
            operation = self.program.operations.get(position)
            self._prepared[position] = (
                self._planned_now(position, values) if operation is None else self._planned(operation)
            )
        return self._prepared[position]

    def _planned(self, operation: Operation) -> _Prepared:
        program = self.program
        shapes = [program.shapes.get(index, program.graph.tensors[index].shape) for index in operation.sources]
        return _Prepared(operation, *self._step_and_instruction(operation, shapes))

    def _planned_now(self, position: int, values: Values) -> _Prepared:
        graph, on_host = self.program.graph, values.copy()
        read = [index for index in graph.nodes[position].inputs if index != ABSENT and values[index] is not None]
        for index in (*read, *graph.variables):
            on_host[index] = np.asarray(values[index])
        known = Known(on_host, is_resized=self.program.is_resized)
        operation = plan_node(graph, position, known, self.program.runtime)
        held = sum(array.size for array in values if array is not None)
        check_total_size(held + sum(prod(target.shape) for target in operation.targets))
        step, instruction = self._step_and_instruction(operation, [values[index].shape for index in operation.sources])
        computed = [index for index in known.consulted if self.program.constants[index] is None]
        shapes = {index: values[index].shape for index in read}
        return _Prepared(operation, step, instruction, shapes, {index: on_host[index].copy() for index in computed})

    def _step_and_instruction(self, operation: Operation, shapes: Sequence[Shape]) -> tuple[Step, Instruction]:
        step = prepare(operation.call.plan, self.backend)
        if self.backend == "cuda":
            step = cuda_arrays().uploading(step)
        assigns = self.program.graph.tensors[operation.targets[0].tensor].variable
        return step, _instruction(step, operation, shapes, assigns)
