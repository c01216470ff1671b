"""Runs a program's invocations in the quickest way that its back end has."""

import threading
from collections.abc import Sequence
from importlib import import_module
from math import prod

import numpy as np

from qarith._support.arguments import Array
from qarith._support.threads import get_num_threads, in_shares, is_brief
from qarith.graph.executor import Executor
from qarith.graph.invocation import Invocation, Outcome, State, Stepwise

# A rough cost, for deciding whether threads are worth waking.
_NANOSECONDS_A_VALUE = 1.0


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

    def invoke_often(
        self, inputs: Sequence[Array], state: State, turns: int, reset: bool
    ) -> tuple[list[Array], Outcome]:
        """As `Invocation.often`. Turns that do not depend on each other are spread over threads."""
        program = self._executor.program
        nanoseconds = turns * sum(map(prod, program.shapes.values())) * _NANOSECONDS_A_VALUE
        is_independent = reset or not program.graph.variables
        is_worth_threads = turns > 1 and get_num_threads() > 1 and not is_brief(nanoseconds)
        if not is_independent or not is_worth_threads or self._invocation(is_serial=True) is self._stepwise:
            return self._invocation(is_serial=False).often(inputs, state, turns, reset)

        def share(start: int, stop: int) -> tuple[list[Array], Outcome]:
            part = [array[start:stop] for array in inputs]
            return self._invocation(is_serial=True).often(part, state, stop - start, reset)

        shares = in_shares(share, turns, nanoseconds)
        # No share begins after the last, so its thread's arrays still hold the last turn.
        return [np.concatenate(parts) for parts in zip(*(outputs for outputs, _ in shares), strict=True)], shares[-1][1]
