"""Whole invocations of a program: by its instructions in Python, or as one compiled call."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import DomainError
from qarith.graph.executor import Executor

# Every tensor's value after an invocation. It may be given again by the next, so it is never edited.
Outcome = Sequence[Any]
State = Mapping[int, Array] | Outcome


class Series(NamedTuple):
    """Invocations, whose inputs have a leading axis of turns. With `reset`, all start from one state."""

    inputs: Sequence[Array]
    turns: int
    reset: bool
    # The tensors to give, likewise, as each turn leaves them.
    wanted: Sequence[int]

    def part(self, start: int, stop: int) -> "Series":
        return self._replace(inputs=[array[start:stop] for array in self.inputs], turns=min(stop, self.turns) - start)


class Invocation(Protocol):
    def __call__(self, inputs: Sequence[Array], state: State) -> Outcome:
        """Every tensor's value afterwards. The arrays may be overwritten by the next invocation."""

    def often(self, series: Series, state: State) -> tuple[list[Array], Outcome]:
        """The wanted tensors, and the last turn's values."""


class Stepwise:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._graph = executor, executor.program.graph

    def __call__(self, inputs: Sequence[Array], state: State) -> Outcome:
        values = self._executor.starting_values(inputs, {index: state[index] for index in self._graph.variables})
        for instruction in self._executor.instructions():
            instruction(values)
        return values

    def often(self, series: Series, state: State) -> tuple[list[Array], Outcome]:
        outputs: list[list[Any]] = [[] for _ in series.wanted]
        for turn in range(series.turns):
            values = self([array[turn, ...] for array in series.inputs], state)
            for arrays, index in zip(outputs, series.wanted, strict=True):
                arrays.append(np.array(values[index]))
                if arrays[-1].shape != arrays[0].shape:
                    raise DomainError(f"{self._graph.label(index)} changes its shape: run one invocation at a time")
            if not series.reset:
                state = values
        return list(map(np.stack, outputs)), values
