"""The spread of a model's float tensors, as `qarith.reference.float_bound` defines it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.graph.executor import Executor, Results
from qarith.graph.program import Program
from qarith.ops.calls import Step, prepare
from qarith.ops.formulas import in_slabs
from qarith.plans.layout import Movement
from qarith.plans.protocol import Plan
from qarith.reference.float_bound import Disturbance, disturbances, is_float_arithmetic, spreads


def _disturbed(disturbance: Disturbance, plan: Plan) -> Step:
    exact = prepare(plan, "reference")

    def run(*inputs: Array) -> Any:
        if is_float_arithmetic(plan, inputs):
            return in_slabs(disturbance.run, plan, *inputs, in_order=True)
        return exact(*inputs)

    return run


def _computes_floats(program: Program) -> bool:
    calls = [operation.call for operation in program.operations.values()]
    arithmetic = (is_float_arithmetic(call.plan, call.inputs) for call in calls if not isinstance(call.plan, Movement))
    return len(calls) < len(program.graph.working) or any(arithmetic)


class FloatSpreads:
    """Of `tensors`, as each invocation leaves them. Nothing is run until one is asked for.

    Codes are taken as certain: a spread does not pass through them.
    """

    def __init__(
        self, program: Program, invocations: Iterable[Iterable[Array]], reset: bool, tensors: Collection[int]
    ) -> None:
        self.graph, self._program, self._invocations, self._reset = program.graph, program, invocations, reset
        self._tensors = [index for index in tensors if program.graph.tensors[index].dtype == np.float32]

    def of(self, index: int, invocation: int) -> Array:
        """Flat, or one zero for a tensor that no float arithmetic touches."""
        return self._spreads.get((index, invocation), np.zeros(1))

    @cached_property
    def _spreads(self) -> dict[tuple[int, int], Array]:
        found: dict[tuple[int, int], Array] = {}
        if not _computes_floats(self._program):
            return found
        executors = [Executor(self._program, partial(_disturbed, disturbance)) for disturbance in disturbances()]
        states = [dict(self._program.initial_state) for _ in executors]
        with suppress(UnsupportedError):  # The runtime may leave a later input undefined.
            for invocation, inputs in enumerate(self._invocations):
                runs = map(partial(self._run, list(inputs), {}), executors, states)
                found |= {(i, invocation): spread for i, spread in zip(self._tensors, spreads(runs), strict=True)}
        return found

    def _run(
        self, inputs: list[Array], codes: dict[int, Results], executor: Executor, state: Results
    ) -> tuple[Array, ...]:
        """One invocation. The first run leaves each node's `codes` for the others."""
        values = executor.starting_values(inputs, state)
        for position in self.graph.working:
            results = executor.apply(position, values)
            results |= codes.setdefault(position, {i: array for i, array in results.items() if array.dtype.kind != "f"})
            for index, array in results.items():
                values[index] = array
        if not self._reset:
            state.update({index: values[index] for index in state})
        return tuple(values[index] for index in self._tensors)
