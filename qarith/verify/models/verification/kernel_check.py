"""Each operator's kernel against the float64 reference, on the very same inputs.

Where all integer operators agree, so do the two whole runs. A float operator may differ in its last bits, and sharing
the inputs keeps that from turning a code further on.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.layers import LSTM
from qarith.ops.calls import Call, prepare
from qarith.verify.models.common.lineup import Moment, Program
from qarith.verify.models.common.tally import Tally, difference

# The reference pays for each time step of an LSTM, so it takes invocations as one batch, up to this many outputs.
_BATCHED_VALUES = 2**16


class KernelCheck:
    """`mismatches` goes by operator and invocation."""

    def __init__(self, program: Program, invocations: int) -> None:
        self.program, self.tally = program, Tally()
        self.mismatches: Array = np.zeros((len(program.model.operators), invocations), np.int64)
        self._waiting: dict[int, list[tuple[Moment, list[Array]]]] = defaultdict(list)

    def observe(self, moment: Moment) -> None:
        results = list(moment.results.values())
        call = self._lstm_with_independent_rows(moment.position)
        if call is None:
            self._count(moment, results, self.program.apply(moment.position, moment.before, "reference").values())
            return
        waiting = self._waiting[moment.position]
        # Only the operator's own inputs are kept alive.
        sources = [moment.before[index] for index in self.program.nodes[moment.position].sources]
        waiting.append((Moment(moment.invocation, moment.position, sources, {}), results))
        if len(waiting) * moment.output.size >= _BATCHED_VALUES or moment.invocation + 1 == self.mismatches.shape[1]:
            self._check_batch(call, self._waiting.pop(moment.position))

    def _lstm_with_independent_rows(self, position: int) -> Call | None:
        """A time-major peephole runs across the rows of a batch."""
        node = self.program.nodes[position] if position < len(self.program.nodes) else None
        if node is None or node.call is None or node.public_call is None:
            return None
        layer, time_major = node.public_call.args[-1], getattr(node.call.plan, "time_major", False)
        is_independent = isinstance(layer, LSTM) and (not time_major or layer.forget_gate.peephole is None)
        return node.call if is_independent else None

    def _check_batch(self, call: Call, batch: list[tuple[Moment, list[Array]]]) -> None:
        axes = int(getattr(call.plan, "time_major", False)), 0, 0
        inputs = (
            np.concatenate([moment.before[slot].reshape(like.shape) for moment, _ in batch], axes[slot])
            for slot, like in enumerate(call.inputs)
        )
        joined = prepare(call.plan, "reference")(*inputs)
        pieces = (np.split(array, len(batch), axis) for array, axis in zip(joined, axes, strict=True))
        for (moment, results), y, output, cell in zip(batch, *pieces, strict=True):
            # The basic kernel gives its cell twice.
            self._count(moment, results, (y, output, cell, cell)[: len(results)])

    def _count(self, moment: Moment, results: Iterable[Array], references: Iterable[Array]) -> None:
        for result, expected in zip(results, references, strict=True):
            apart = difference(result.ravel(), expected.ravel())
            self.tally.add(apart)
            self.mismatches[moment.position, moment.invocation] += np.count_nonzero(apart)

    @property
    def failing_operators(self) -> list[int]:
        return np.flatnonzero(self.mismatches.any(axis=1)).tolist()

    def to_dict(self) -> dict[str, Any]:
        return {**self.tally.to_dict(), "failing_operators": self.failing_operators}
