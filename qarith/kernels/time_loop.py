"""The compiled loop over time that the integer and the float LSTM share.

The input's product does not wait on the state, so it is taken for a block of steps at once. Each step then takes the
recurrent product and finishes its rows while they are in cache. Working memory does not grow with the steps.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy import ascontiguousarray as contiguous

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.buffers import FixedTypes, PerThread, Step, rounded_up
from qarith.kernels.lanes import LANES, copy
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, TILE_ROWS, Affine, multiply, pack, stage_and_multiply
from qarith.kernels.recording import recordable, spread
from qarith.kernels.staging import stage, staged_pitch, staged_type

INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = range(4)
# A row's index in the batch, and the batch size.
Place = tuple[int, int]
_BLOCK_ROWS = 32
# Each thread reads all the weights, which pays only if it has a whole tile of rows.
_ROWS_WORTH_THREADS = 2 * TILE_ROWS
_STATE, _HIDDEN, _CELL, _GATES, _PLANES = range(5)
# The planes of sums: the input's for a block of steps, and the recurrent or the projection's for this step.
_BY_INPUT, _LATEST = range(2)


def stacked(gates: Iterable[Affine]) -> Affine:
    """One matrix and one bias for all gates."""
    weights, biases = zip(*gates, strict=True)
    return np.concatenate(weights), np.concatenate(biases)


def time_loop(update_cells: Step, finish_projection: Step) -> Step:
    """The kernel around two compiled functions for one row of the batch.

    `update_cells(constants, place, input_sums, recurrent_sums, gates, cell, hidden)` takes one step up to the hidden
    value, and `finish_projection(constants, place, sums, output)` takes the projection's sums to the output. Both may
    read and write a vector past the end of any row.
    """

    def lstm(layer: Any, given: Any, results: Any, start: int, stop: int, work: Any) -> None:
        (x, first_output, first_cell), (y, last_output, last_cell) = given, results
        (time_major, projects, by_input, by_state, projection, starts, constants), (staged, signals, sums) = layer, work
        batch, cells, inputs, outputs = first_cell.shape[0], first_cell.shape[1], x.shape[2], y.shape[2]
        steps, batch_stride, time_stride = (x.shape[0], 1, batch) if time_major else (x.shape[1], x.shape[1], 1)
        state, cell, latest = signals[_STATE], signals[_CELL], sums[_LATEST]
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
                            stage(x, (row * batch_stride + later * time_stride) * inputs, staged, starts[ready], inputs)
                            ready += 1
                    multiply(staged, starts, ready, by_input, sums[_BY_INPUT], sum_pitch)
                stage_and_multiply(state, (rows, outputs, 0, pitch), staged, starts, by_state, latest, sum_pitch)
                for row in range(rows):
                    row_sums = sums[_BY_INPUT, done + row], latest[row]
                    update_cells(constants, (first + row, batch), *row_sums, signals[_GATES], cell[row], hidden[row])
                done += rows
                if projects:
                    stage_and_multiply(hidden, (rows, cells, 0, pitch), staged, starts, projection, latest, sum_pitch)
                for row in range(rows):
                    if projects:
                        finish_projection(constants, (first + row, batch), latest[row], state[row])
                    copy(state, row * pitch, y, ((first + row) * batch_stride + step * time_stride) * outputs, outputs)
            for row in range(rows):
                copy(state, row * pitch, last_output, (first + row) * outputs, outputs)
                copy(cell, row * pitch, last_cell, (first + row) * cells, cells)

    return kernel(lstm)


def prepare_time_loop(
    lstm: Step, products: Sequence[Affine], constants: Any, dtype: np.dtype[Any], time_major: bool
) -> Step:
    """`products` are the input's, the recurrent and any projection's. `dtype` is that of their activations."""
    form = staged_type(dtype, (weights for weights, _ in products))
    matrices, depths = [pack(*product, form) for product in products], [weights.shape[1] for weights, _ in products]
    # Without a projection there are as many outputs as cells, so the last product always reads the cells.
    outputs, cells, spacing = depths[1], depths[-1], staged_pitch(max(depths), form)
    by_input, by_state, projects = matrices[0], matrices[1], len(matrices) == 3
    layer = time_major, projects, by_input, by_state, matrices[-1], np.arange(_BLOCK_ROWS) * spacing, constants
    signals = _PLANES, _BLOCK_ROWS, rounded_up(max(cells, outputs), LANES) + LANES
    sums = 2, _BLOCK_ROWS, max(matrix.bias.size for matrix in matrices) + LANES
    signal_type, sum_type = dtype if dtype.kind == "f" else np.dtype(np.int16), matrices[0].bias.dtype
    work = PerThread(((_BLOCK_ROWS * spacing,), form), (signals, signal_type), (sums, sum_type))
    loop = FixedTypes(lstm, layer)
    nanoseconds_a_row = sum(weights.size for weights, _ in products) * NANOSECONDS_A_PRODUCT + 4 * cells

    def run(x: Array, output: Array, cell: Array) -> tuple[Array, Array, Array]:
        given, (first, second, _), batch = (contiguous(x), contiguous(output), contiguous(cell)), x.shape, len(cell)
        y = np.empty((first, second, outputs), dtype)
        results = y, np.empty((batch, outputs), dtype), np.empty((batch, cells), signal_type)
        if batch < _ROWS_WORTH_THREADS:
            loop.call(given, results, 0, batch, work.arrays)
        else:
            nanoseconds = first * second * nanoseconds_a_row
            spread(lambda *rows: loop.call(given, results, *rows, work.arrays), batch, nanoseconds, TILE_ROWS)
        return results

    return recordable(run)
