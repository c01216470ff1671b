"""The compiled loop over time that the integer and the float LSTM share.

The input's product does not wait on the state, so it is taken for a block of steps at once. Each step then takes the
recurrent product and finishes its rows while they are in cache. Working memory does not grow with the steps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qarith._arguments import Array
from qarith._threads import in_shares
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.buffers import Step, flat, rounded_up
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, SLACK, Matrix, multiply, pack

INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = range(4)
# A row's index in the batch, and the batch size.
Place = tuple[int, int]
_BLOCK_ROWS = 32
_STAGED_INPUT, _STATE, _HIDDEN, _CELL, _GATES, _PLANES = range(6)


def pack_gates(gates: Sequence[tuple[Array, Array]]) -> Matrix:
    """One matrix for the weights and biases of all gates, with each gate padded to whole vectors."""
    margin = -len(gates[0][0]) % LANES
    weights = np.concatenate([np.pad(weights, ((0, margin), (0, 0))) for weights, _ in gates])
    return pack(weights, np.concatenate([np.pad(bias, (0, margin)) for _, bias in gates]))


@body
def _copy(source: Array, source_at: int, target: Array, target_at: int, size: int) -> None:
    for at in range(0, size, LANES):
        count = min(LANES, size - at)
        store(target, target_at + at, count, load(source, source_at + at, count))


def time_loop(update_cells: Step, finish_projection: Step) -> Step:
    """The kernel around two compiled functions for one row of the batch.

    `update_cells(constants, place, input_sums, recurrent_sums, gates, cell, hidden)` takes one step up to the hidden
    value, and `finish_projection(constants, sums, output)` takes the projection's sums to the output.
    """

    def lstm(
        tensors: Any, sizes: Any, matrices: Any, constants: Any, starts: Array, signals: Array, sums: Array
    ) -> None:
        x, y, last_output, last_cell = tensors
        start, stop, batch, steps, batch_stride, time_stride, inputs, cells, outputs, projects = sizes
        staged, state, cell = signals[_STAGED_INPUT], signals[_STATE], signals[_CELL]
        hidden, pitch = signals[_HIDDEN if projects else _STATE], signals.shape[2]
        input_sums, step_sums = sums[0], sums[1]
        for first in range(start, stop, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, stop - first)
            for row in range(rows):
                _copy(last_output, (first + row) * outputs, state, row * pitch, outputs)
                _copy(last_cell, (first + row) * cells, cell, row * pitch, cells)
            block_steps = _BLOCK_ROWS // rows
            for step in range(steps):
                ahead = step % block_steps
                if ahead == 0:
                    block_rows = rows * min(block_steps, steps - step)
                    for row in range(block_rows):
                        position = (first + row % rows) * batch_stride + (step + row // rows) * time_stride
                        _copy(x, position * inputs, staged, row * pitch, inputs)
                    multiply(staged, starts, block_rows, matrices[0], input_sums, False)
                multiply(state, starts, rows, matrices[1], step_sums, step % 2 == 1)
                for row in range(rows):
                    sums_of_row = input_sums[ahead * rows + row], step_sums[row]
                    update_cells(constants, (first + row, batch), *sums_of_row, signals[_GATES], cell[row], hidden[row])
                if projects:
                    multiply(hidden, starts, rows, matrices[2], step_sums, False)
                for row in range(rows):
                    if projects:
                        finish_projection(constants, step_sums[row], state[row])
                    _copy(state, row * pitch, y, ((first + row) * batch_stride + step * time_stride) * outputs, outputs)
            for row in range(rows):
                _copy(state, row * pitch, last_output, (first + row) * outputs, outputs)
                _copy(cell, row * pitch, last_cell, (first + row) * cells, cells)

    return kernel(lstm)


def prepare_time_loop(
    lstm: Step, matrices: Sequence[Matrix], constants: Any, widths: tuple[int, int, int], time_major: bool
) -> Step:
    """`matrices` are the input's, the recurrent and any projection's; `widths` are inputs, cells and outputs."""
    projects = len(matrices) == 3
    all_matrices = (*matrices, matrices[1])[:3]
    pitch = rounded_up(max(widths), LANES) + SLACK
    starts, sum_type = np.arange(_BLOCK_ROWS) * pitch, matrices[0][2].dtype
    sum_pitch = max(bias.size for _, _, bias in matrices) + SLACK
    signal_type = np.float32 if sum_type == np.float32 else np.int16
    nanoseconds_a_row = sum(panels.size for _, panels, _ in matrices) * NANOSECONDS_A_PRODUCT + 4 * widths[1]

    def run(x: Array, output: Array, cell: Array) -> tuple[Array, Array, Array]:
        first, second, _ = x.shape
        batch, steps, strides = (second, first, (1, second)) if time_major else (first, second, (second, 1))
        y, output, cell = np.empty((first, second, widths[2]), x.dtype), output.copy(), cell.copy()
        tensors = flat(x), y.ravel(), output.ravel(), cell.ravel()

        def share(start: int, stop: int) -> None:
            rows = min(_BLOCK_ROWS, (stop - start) * steps)
            signals = np.zeros((_PLANES, max(rows, 4), pitch), signal_type)
            sizes = start, stop, batch, steps, *strides, *widths, int(projects)
            lstm(tensors, sizes, all_matrices, constants, starts, signals, np.empty((2, rows, sum_pitch), sum_type))

        # Each thread reads all the weights, which pays only if it has a whole tile of rows.
        in_shares(share, batch, batch * steps * nanoseconds_a_row if batch >= 8 else 0)
        return y, output, cell

    return run
