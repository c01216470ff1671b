"""Runs a program's invocations in the quickest way that its back end has."""

import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from math import prod

import numpy as np

from qarith._support.arguments import Array
from qarith._support.threads import get_num_threads, in_shares, is_brief
from qarith.graph.executor import Executor
from qarith.graph.invocation import Invocation, Outcome, Series, State, Stepwise

# A rough cost, for deciding whether threads are worth waking.
_NANOSECONDS_A_VALUE = 1.0
_NANOSECONDS_A_PIECE, _TURNS_WORTH_RECORDING = 10**8, 16
# Laying out a model as one compiled call takes about as long as Python spends between kernels in so many invocations.
TURNS_WORTH_ONE_CALL = 200


class Runner(threading.local):
    """Each thread has its own arrays. The first invocation goes step by step, which is ready sooner."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._stepwise = executor, Stepwise(executor)
        self._quickest: dict[bool, Invocation] = {}
        self.invoke = self._first

    def _first(self, inputs: Sequence[Array], state: State) -> Outcome:
        values = self._stepwise(inputs, state)
        self.invoke = self._second
        return values

    def _second(self, inputs: Sequence[Array], state: State) -> Outcome:
        self.invoke = self._invocation(is_serial=False).__call__
        return self.invoke(inputs, state)

    def _invocation(self, is_serial: bool) -> Invocation:
        if self._executor.backend != "cpu":
            return self._stepwise
        if is_serial not in self._quickest:
            compiled = import_module("qarith.graph.compiled")  # It loads Numba.
            is_able = compiled.can_compile(self._executor)
            self._quickest[is_serial] = compiled.Compiled(self._executor, is_serial) if is_able else self._stepwise
        return self._quickest[is_serial]

    def invoke_often(self, series: Series, state: State) -> tuple[list[Array], Outcome]:
        """As `Invocation.often`. Turns that do not depend on each other are spread over threads."""
        nanoseconds = series.turns * self._nanoseconds_a_turn()
        is_independent = series.reset or not self._executor.program.graph.variables
        is_worth_threads = series.turns > 1 and get_num_threads() > 1 and not is_brief(nanoseconds)
        if not is_independent or not is_worth_threads or self._invocation(is_serial=True) is self._stepwise:
            return self._invocation(is_serial=False).often(series, state)

        def share(start: int, stop: int) -> tuple[list[Array], Outcome]:
            return self._invocation(is_serial=True).often(series.part(start, stop), state)

        shares = in_shares(share, series.turns, nanoseconds)
        # No share begins after the last, so its thread's arrays still hold the last turn.
        return [np.concatenate(parts) for parts in zip(*(outputs for outputs, _ in shares), strict=True)], shares[-1][1]

    def run_through(self, series: Series, progress: Callable[[int, int], None] | None = None) -> dict[int, Array]:
        """The wanted tensors of a data set, from the initial state. It goes in pieces, for progress and Ctrl-C."""
        state: State = self._executor.program.initial_state
        if series.turns < _TURNS_WORTH_RECORDING:
            return dict(zip(series.wanted, self._stepwise.often(series, state)[0], strict=True))
        size, results = max(int(_NANOSECONDS_A_PIECE / self._nanoseconds_a_turn()), 4 * get_num_threads()), {}
        for start in range(0, series.turns, size):
            arrays, values = self.invoke_often(series.part(start, start + size), state)
            for index, array in zip(series.wanted, arrays, strict=True):
                if index not in results:
                    results[index] = np.empty((series.turns, *array.shape[1:]), array.dtype)
                results[index][start : start + size] = array
            if not series.reset:
                state = values
            if progress is not None:
                progress(min(start + size, series.turns), series.turns)
        return results

    def _nanoseconds_a_turn(self) -> float:
        return max(sum(map(prod, self._executor.program.shapes.values())), 1) * _NANOSECONDS_A_VALUE
