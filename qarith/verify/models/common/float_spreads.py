"""The spread of a model's float tensors, as `qarith.reference.float_bound` defines it."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.graph.executor import Executor
from qarith.graph.program import Program
from qarith.ops.calls import Step, prepare
from qarith.plans.layout import Movement
from qarith.plans.protocol import Plan
from qarith.reference.float_bound import Disturbance, disturbances, is_float_arithmetic, spread


def _disturbed(disturbance: Disturbance, plan: Plan) -> Step:
    exact = prepare(plan, "reference")

    def run(*inputs: Array) -> Any:
        return disturbance.run(plan, *inputs) if is_float_arithmetic(plan, inputs) else exact(*inputs)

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
        executors = (Executor(self._program, partial(_disturbed, disturbance)) for disturbance in disturbances())
        walks = [executor.walk(self._invocations, self._reset) for executor in executors]
        with suppress(UnsupportedError):  # The runtime may leave a later input undefined.
            for moments in zip(*walks, strict=True):
                first = moments[0]
                codes = {index: values for index, values in first.results.items() if values.dtype.kind != "f"}
                for moment in moments:
                    moment.results.update(codes)
                if first.position == self.graph.working[-1]:
                    for index in self._tensors:
                        found[index, first.invocation] = spread([moment.after(index) for moment in moments])
        return found
