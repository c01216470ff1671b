"""The loop over time that the integer and the float LSTM share. Each stage of a step is one launch over the batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.launching import for_each
from qarith.cuda.memory import Buffer
from qarith.cuda.product import Matrix
from qarith.fixedpoint.compiler import body
from qarith.kernels.buffers import Step
from qarith.kernels.time_loop import OUTPUT_GATE


class GateStage(NamedTuple):
    """What the gate kernel takes as `own`, and what then normalizes its values in place, if anything."""

    constants: Any
    normalize: Callable[[Buffer], None] | None


@body
def sum_position(cells: int, first_gate: int, gate: int, at: int) -> int:
    """Where a gate's sum lies for the cell at flat position `at`. A row of sums holds each gate that is present."""
    return (at // cells * (OUTPUT_GATE + 1 - first_gate) + gate - first_gate) * cells + at % cells


@dataclass(frozen=True)
class Stages:
    """Four kernels for `for_each`, with a thread for each value that they write, and the layer norms.

    gate        (constants, own, gate, batch, input_sums, recurrent_sums, cell, values): a gate before its activation
    cell        (constants, input_gate, forget_gate, cell_gate, cell)
    hidden      (constants, output_gate, cell, target, first, pitch): into rows `pitch` apart from `first`
    projection  (constants, sums, target, first, pitch)
    """

    gate: Any
    cell: Any
    hidden: Any
    projection: Any
    constants: Any
    # Those that are present.
    gates: Mapping[int, GateStage]


def prepare_time_loop(stages: Stages, matrices: Sequence[Matrix], time_major: bool) -> Step:
    """`matrices` are the input's, the recurrent and any projection's."""
    by_input, by_state, projection = matrices[0], matrices[1], matrices[2] if len(matrices) == 3 else None
    inputs, outputs, constants = by_input.depth, by_state.depth, stages.constants

    def run(x: DeviceArray, output: DeviceArray, first_cell: DeviceArray) -> tuple[DeviceArray, ...]:
        steps, batch = x.shape[:2] if time_major else x.shape[1::-1]
        time_stride, batch_stride = (batch, 1) if time_major else (1, steps)
        y, last_cell = DeviceArray.empty((*x.shape[:2], outputs), x.dtype), first_cell.copy()
        cell, size = last_cell.buffer, last_cell.size
        *gates, hidden = (memory.allocate(size, cell.dtype) for _ in range(5))
        input_sums, state_sums, *projected = (matrix.allocate_sums(batch) for matrix in matrices)
        state, place = output.buffer, (0, outputs)
        for step in range(steps):
            by_input.multiply(x.buffer, input_sums, (step * time_stride * inputs, batch_stride * inputs))
            by_state.multiply(state, state_sums, place)
            for gate, (own, normalize) in stages.gates.items():
                if gate == OUTPUT_GATE:  # Its peephole sees the new cell.
                    for_each(stages.cell, size, (constants, *gates[:OUTPUT_GATE], cell))
                for_each(stages.gate, size, (constants, own, gate, batch, input_sums, state_sums, cell, gates[gate]))
                if normalize:
                    normalize(gates[gate])
            state, place = y.buffer, (step * time_stride * outputs, batch_stride * outputs)
            target = (hidden, 0, projection.depth) if projection else (state, *place)
            for_each(stages.hidden, size, (constants, gates[OUTPUT_GATE], cell, *target))
            if projection:
                projection.multiply(hidden, projected[0])
                for_each(stages.projection, batch * outputs, (constants, projected[0], state, *place))
        return y, y[-1] if time_major else y[:, -1], last_cell

    return run
