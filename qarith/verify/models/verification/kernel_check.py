"""Each operator's kernel against the float64 reference, on the very same inputs.

Where all integer operators agree, so do the two whole runs. A float operator may differ in its last bits, and sharing
the inputs keeps that from turning a code further on.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import QarithError
from qarith.graph.executor import Moment
from qarith.graph.operations import Operation
from qarith.reference.float_bound import is_float_arithmetic, spreads_of
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.slabs import trial_of
from qarith.verify.models.common.tally import Tally, difference
from qarith.verify.models.verification.in_pieces import agrees_in_pieces, is_worth_pieces

# The reference pays for each time step of a sequence, so it takes invocations as one batch, up to this many outputs.
_BATCHED_VALUES = 2**16


def _batch_axes(operation: Operation | None) -> list[int] | None:
    """Of each operand of a plan that runs through a sequence."""
    if operation is None or operation.call.plan.time_axis is None:
        return None
    operands = list(zip(operation.call.plan.operands(), operation.call.inputs, strict=True))
    if not all("batch" in operand.axes for operand, _ in operands):
        return None
    return [array.ndim - len(operand.axes) + operand.axes.index("batch") for operand, array in operands]


def _as_one_batch(operation: Operation, axes: Sequence[int], moments: Sequence[Moment]) -> list[list[Array]]:
    """For each moment, the reference's value of each target. The output and the states have their operands' axes."""
    operands = zip(operation.sources, operation.call.inputs, axes, strict=True)
    inputs = [np.concatenate([m.before[i].reshape(like.shape) for m in moments], axis) for i, like, axis in operands]
    results = operation.call.step("reference")(*inputs)
    pieces = [np.split(array, len(moments), axis) for array, axis in zip(results, axes, strict=True)]
    return [[pieces[target.result][turn] for target in operation.targets] for turn in range(len(moments))]


class KernelCheck:
    """`mismatches` goes by operator and invocation."""

    def __init__(self, reference: RuntimeRunner, invocations: int) -> None:
        self.reference, self.tally = reference, Tally()
        self.mismatches: Array = np.zeros((len(reference.graph.nodes), invocations), np.int64)
        self._waiting: dict[int, list[Moment]] = defaultdict(list)

    def observe(self, moment: Moment) -> None:
        operation = self.reference.operation(moment.position)
        if operation is None or (axes := _batch_axes(operation)) is None:
            self._check_alone(moment)
            return
        # Only the operator's own inputs are kept alive.
        before = [array if index in operation.sources else None for index, array in enumerate(moment.before)]
        waiting = self._waiting[moment.position]
        waiting.append(replace(moment, before=before, results=dict(moment.results)))
        if len(waiting) * moment.output.size >= _BATCHED_VALUES or moment.invocation + 1 == self.mismatches.shape[1]:
            self._check_together(operation, axes, self._waiting.pop(moment.position))

    def _check_alone(self, moment: Moment) -> None:
        operation = self.reference.operation(moment.position)
        is_large = operation is not None and is_worth_pieces(operation.call)
        if is_large and agrees_in_pieces(trial_of(self.reference.operation_at(moment)), moment.output):
            self.tally.total += moment.output.size
            return
        expected = self.reference.apply(moment.position, moment.before)
        self._count(moment, self._differences(moment, list(expected.values())))

    def _check_together(self, operation: Operation, axes: Sequence[int], moments: Sequence[Moment]) -> None:
        """The rows of a batch are not always independent, so only agreement is taken from it."""
        try:
            expected = _as_one_batch(operation, axes, moments)
        except QarithError:
            expected = []
        for turn, moment in enumerate(moments):
            apart = self._differences(moment, expected[turn]) if expected else []
            if apart and not any(values.any() for values in apart):
                self._count(moment, apart)
            else:
                self._check_alone(moment)

    def _differences(self, moment: Moment, expected: Sequence[Array]) -> list[Array]:
        @cache
        def spreads() -> list[Array]:
            operation = self.reference.operation_at(moment)
            plan, inputs = operation.call.plan, tuple(map(np.asarray, operation.call.inputs))
            if not is_float_arithmetic(plan, inputs):
                return [np.zeros(1)] * len(operation.targets)
            by_result = spreads_of(plan, inputs)
            return [by_result[target.result] for target in operation.targets]

        def spread_of(target: int) -> Array:
            return spreads()[target]

        pairs = enumerate(zip(moment.results.values(), expected, strict=True))
        return [difference(got.ravel(), ours.ravel(), partial(spread_of, target)) for target, (got, ours) in pairs]

    def _count(self, moment: Moment, differences: Sequence[Array]) -> None:
        for apart in differences:
            self.tally.add(apart)
            self.mismatches[moment.position, moment.invocation] += np.count_nonzero(apart)

    @property
    def failing_operators(self) -> list[int]:
        return np.flatnonzero(self.mismatches.any(axis=1)).tolist()

    def to_dict(self) -> dict[str, Any]:
        return {**self.tally.to_dict(), "failing_operators": self.failing_operators}
