"""Whole invocations of a program: by its instructions in Python, or as one compiled call."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError
from qarith.graph.executor import Executor

# Every tensor's value after an invocation. It may be given again by the next, so it is never edited.
Outcome = Sequence[Any]
State = Mapping[int, Array] | Outcome


class Invocation(Protocol):
    def __call__(self, inputs: Sequence[Array], state: State) -> Outcome:
        """Every tensor's value afterwards. The arrays may be overwritten by the next invocation."""

    def often(self, inputs: Sequence[Array], state: State, turns: int, reset: bool) -> tuple[list[Array], Outcome]:
        """For inputs with a leading axis of turns: the outputs likewise, and the last turn's values.

        With `reset`, every turn starts from `state`.
        """


class Stepwise:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._graph = executor, executor.program.graph

    def __call__(self, inputs: Sequence[Array], state: State) -> Outcome:
        values = self._executor.starting_values(inputs, {index: state[index] for index in self._graph.variables})
        for instruction in self._executor.instructions():
            instruction(values)
        return values

    def often(self, inputs: Sequence[Array], state: State, turns: int, reset: bool) -> tuple[list[Array], Outcome]:
        outputs: list[list[Any]] = [[] for _ in self._graph.outputs]
        for turn in range(turns):
            values = self([array[turn, ...] for array in inputs], state)
            for arrays, index in zip(outputs, self._graph.outputs, strict=True):
                arrays.append(np.array(values[index]))
                if arrays[-1].shape != arrays[0].shape:
                    raise DomainError(f"{self._graph.label(index)} changes its shape: run one invocation at a time")
            if not reset:
                state = values
        return list(map(np.stack, outputs)), values
