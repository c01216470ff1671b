"""An invocation on the CPU as one compiled call, with every tensor in a place of its own.

Nothing is compiled for the model: the kernels' calls are recorded once, and then made from a table.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.graph.executor import Executor
from qarith.graph.invocation import Outcome, Series, State
from qarith.graph.operations import Operation
from qarith.kernels import tape
from qarith.kernels.buffers import aligned_zeros
from qarith.kernels.gathering import gathering_step
from qarith.kernels.recording import is_recordable, rearranged
from qarith.kernels.tape import Tape, Transfer
from qarith.ops.calls import Step
from qarith.plans.gathering import Gathering
from qarith.plans.layout import Movement


def can_compile(executor: Executor) -> bool:
    """Every shape must be known before the model runs."""
    program = executor.program
    return tape.IS_AVAILABLE and len(program.operations) == len(program.graph.working)


def _as_tuple(results: Any) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)


def _add(recorded: Tape, operation: Operation, step: Step, operands: list[Array]) -> tuple[Array, ...]:
    """The arrays in which the operation's results will lie."""
    plan, results = operation.call.plan, None
    if all(array.size for array in operands):
        if isinstance(plan, Movement) and plan.only_moves:
            results = recorded.record(rearranged, step, *operands)
        elif isinstance(plan, Gathering):
            results = recorded.record(gathering_step(plan), *operands)
        elif is_recordable(step):
            results = recorded.record(step, *operands)
    if results is not None:
        return _as_tuple(results)
    places = tuple(aligned_zeros(*output) for output in plan.outputs(*operands))

    def in_python() -> None:
        for place, result in zip(places, _as_tuple(step(*operands)), strict=True):
            place[...] = result

    recorded.in_python(in_python)
    return places


class Compiled:
    """For one thread. With `is_serial`, no operator spreads its work over others."""

    def __init__(self, executor: Executor, is_serial: bool) -> None:
        program, recorded = executor.program, Tape(is_serial)
        graph = program.graph

        def place_for(index: int) -> Array:
            return aligned_zeros(program.shapes[index], graph.tensors[index].dtype)

        self._inputs = list(map(place_for, graph.inputs))
        self._state = {index: place_for(index) for index in graph.variables}
        # The state changes last of all, so that an error leaves it as it was.
        values = executor.starting_values(self._inputs, {index: place_for(index) for index in graph.variables})
        for index, state in self._state.items():
            recorded.copy(values[index], state)
        for position, operation in program.operations.items():
            if position not in program.folded:
                pairs = zip(operation.sources, operation.call.inputs, strict=True)
                operands = [np.asarray(values[source], order="C").reshape(like.shape) for source, like in pairs]
                results = _add(recorded, operation, executor.step(position), operands)
                for target in operation.targets:
                    values[target.tensor] = results[target.result].reshape(target.shape)
        for index, state in self._state.items():
            recorded.copy(state, np.asarray(values[index], order="C"))
            values[index] = state
        self._values, self._player = tuple(values), recorded.finish()
        self._play, self._numbered_inputs = self._player.play, list(enumerate(self._inputs))

    def __call__(self, inputs: Sequence[Array], state: State) -> Outcome:
        if state is not self._values:
            for index, place in self._state.items():
                place[...] = state[index]
        for at, place in self._numbered_inputs:
            place[...] = inputs[at]
        if refusing := self._play():
            self._player.check(refusing)
        return self._values

    def often(self, series: Series, state: State) -> tuple[list[Array], Outcome]:
        inputs, turns, reset, wanted = series
        starts = [Transfer(place, np.array(state[index], order="C")) for index, place in self._state.items()]
        for transfer in starts:
            transfer.make(0)
        before = [Transfer(place, np.ascontiguousarray(x)) for place, x in zip(self._inputs, inputs, strict=True)]
        results = [np.asarray(self._values[index], order="C") for index in wanted]
        outputs = [np.empty((turns, *result.shape), result.dtype) for result in results]
        self._player.play_often([*before, *starts] if reset else before, list(map(Transfer, outputs, results)), turns)
        return outputs, self._values
