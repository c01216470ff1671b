"""The compiled loop over time that the integer and the float LSTM share.

The input's product does not wait on the state, so it is taken for a block of steps at once. Each step then takes the
recurrent product and finishes its rows while they are in cache. Working memory does not grow with the steps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qarith._arguments import Array
from qarith._threads import in_shares
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.buffers import FixedTypes, PerThread, Step, aligned_zeros, plain, rounded_up
from qarith.kernels.lanes import LANES, copy
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, SLACK, Matrix, multiply, pack

INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = range(4)
# A row's index in the batch, and the batch size.
Place = tuple[int, int]
_BLOCK_ROWS = 32
# Each thread reads all the weights, which pays only if it has a whole tile of rows.
_ROWS_WORTH_THREADS = 8
_STAGED_INPUT, _STATE, _HIDDEN, _CELL, _GATES, _PLANES = range(6)


def pack_gates(gates: Sequence[tuple[Array, Array]]) -> Matrix:
    """One matrix for the weights and biases of all gates."""
    return pack(*map(np.concatenate, zip(*gates, strict=True)))


def time_loop(update_cells: Step, finish_projection: Step) -> Step:
    """The kernel around two compiled functions for one row of the batch.

    `update_cells(constants, place, input_sums, recurrent_sums, gates, cell, hidden)` takes one step up to the hidden
    value, and `finish_projection(constants, sums, output)` takes the projection's sums to the output. Both may read
    and write a vector past the end of any row.
    """

    def lstm(given: Any, results: Any, start: int, stop: int, layer: Any, work: Any) -> None:
        (x, first_output, first_cell), (y, last_output, last_cell) = given, results
        (time_major, projects, matrices, starts, constants), (signals, sums) = layer, work
        batch, cells, inputs, outputs = first_cell.shape[0], first_cell.shape[1], x.shape[2], y.shape[2]
        steps, batch_stride, time_stride = (x.shape[0], 1, batch) if time_major else (x.shape[1], x.shape[1], 1)
        staged, state, cell = signals[_STAGED_INPUT], signals[_STATE], signals[_CELL]
        hidden, pitch, sum_pitch = signals[_HIDDEN if projects else _STATE], signals.shape[2], sums.shape[2]
        for first in range(start, stop, _BLOCK_ROWS):
            rows, done, ready = min(_BLOCK_ROWS, stop - first), 0, 0
            for row in range(rows):
                copy(first_output, (first + row) * outputs, state, row * pitch, outputs)
                copy(first_cell, (first + row) * cells, cell, row * pitch, cells)
            for step in range(steps):
                if done == ready:
                    done = ready = 0
                    for later in range(step, min(step + _BLOCK_ROWS // rows, steps)):
                        for row in range(first, first + rows):
                            copy(x, (row * batch_stride + later * time_stride) * inputs, staged, ready * pitch, inputs)
                            ready += 1
                    multiply(staged, starts, ready, matrices[0], sums[0], sum_pitch)
                multiply(state, starts, rows, matrices[1], sums[1], sum_pitch)
                for row in range(rows):
                    row_sums = sums[0, done + row], sums[1, row]
                    update_cells(constants, (first + row, batch), *row_sums, signals[_GATES], cell[row], hidden[row])
                done += rows
                if projects:
                    multiply(hidden, starts, rows, matrices[2], sums[1], sum_pitch)
                for row in range(rows):
                    if projects:
                        finish_projection(constants, sums[1, row], state[row])
                    copy(state, row * pitch, y, ((first + row) * batch_stride + step * time_stride) * outputs, outputs)
            for row in range(rows):
                copy(state, row * pitch, last_output, (first + row) * outputs, outputs)
                copy(cell, row * pitch, last_cell, (first + row) * cells, cells)

    return kernel(lstm)


def prepare_time_loop(
    lstm: Step, matrices: Sequence[Matrix], constants: Any, widths: tuple[int, int, int], time_major: bool
) -> Step:
    """`matrices` are the input's, the recurrent and any projection's; `widths` are inputs, cells and outputs."""
    pitch, sum_type = rounded_up(max(widths), LANES) + SLACK, matrices[0][2].dtype
    layer = time_major, len(matrices) == 3, (*matrices, matrices[1])[:3], np.arange(_BLOCK_ROWS) * pitch, constants
    signals = (_PLANES, _BLOCK_ROWS, pitch), np.float32 if sum_type == np.float32 else np.int16
    sums = (2, _BLOCK_ROWS, max(bias.size for _, _, bias in matrices) + SLACK), sum_type
    work, loop = PerThread(lambda: (aligned_zeros(*signals), aligned_zeros(*sums))), FixedTypes(lstm)
    nanoseconds_a_row = sum(panels.size for _, panels, _ in matrices) * NANOSECONDS_A_PRODUCT + 4 * widths[1]

    def run(x: Array, output: Array, cell: Array) -> tuple[Array, Array, Array]:
        given, (first, second, _), batch = (x, output, cell), x.shape, len(cell)
        if not (x.flags.carray and output.flags.carray and cell.flags.carray):
            given = plain(x), plain(output), plain(cell)
        y = np.empty((first, second, widths[2]), x.dtype)
        results = y, np.empty(output.shape, x.dtype), np.empty(cell.shape, cell.dtype)
        if batch < _ROWS_WORTH_THREADS:
            loop.call(given, results, 0, batch, layer, work.arrays)
        else:
            nanoseconds = first * second * nanoseconds_a_row
            in_shares(lambda *rows: loop.call(given, results, *rows, layer, work.arrays), batch, nanoseconds)
        return results

    return run
