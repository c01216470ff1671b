"""QSYMM16 layer normalization, with a warp for each row and several rows in a block.

A row's divisions and inverse square root cost as much as hundreds of its values, so one warp does them for the block.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda, int64

from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray, unchanged
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.launching import THREADS, groups_of, launch
from qarith.cuda.mapping import map_into
from qarith.cuda.memory import Buffer
from qarith.cuda.requantize import clamp32, narrowed
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import rescale
from qarith.fixedpoint.words import widen, wrap32
from qarith.kernels.buffers import Step
from qarith.kernels.layer_norm import Part, mean_and_deviation, parts_of, weighted
from qarith.kernels.requantize import terms_at
from qarith.plans.layer_norm import LayerNorm

_WARP = 32
_ROWS = THREADS // _WARP
# A block's shared words: two partial sums for each thread, then for each row its mean and six terms.
_TOTALS, _SQUARES, _MEANS, _DEVIATIONS = 0, THREADS, 2 * THREADS, 2 * THREADS + _ROWS
_SHARED_BYTES = 8 * (_DEVIATIONS + 6 * _ROWS)


@body
def _partial_sums(row: Buffer, lane: int, wrapping_columns: int) -> tuple[Word, Word]:
    """One lane's share of the row's sum and of its sum of squares, four columns at a time."""
    total = squares = widen(0)
    group = 4 * lane
    while group + 4 <= row.size:  # Numba's `range` with a step costs several instructions a turn.
        four = widen(0)
        for offset in range(4):
            value = widen(row[np.uint64(group + offset)])
            total, four = total + value, four + value * value
        squares += wrap32(four) if group < wrapping_columns else four
        group += 4 * _WARP
    if lane < row.size & 3:
        value = widen(row[(row.size & -4) + lane])
        total, squares = total + value, squares + value * value
    return total, squares


@body
def _store_statistics(shared: Any, slot: int, lanes: int, width: int, part: Part) -> None:
    total = squares = widen(0)
    for at in range(slot * _WARP, slot * _WARP + lanes):
        total, squares = total + shared[_TOTALS + at], squares + shared[_SQUARES + at]
    mean, terms = mean_and_deviation(total, squares, width, part.variance_guard, part.rule)
    shared[_MEANS + slot], at = mean, _DEVIATIONS + 6 * slot
    shared[at], shared[at + 1], shared[at + 2], shared[at + 3], shared[at + 4], shared[at + 5] = terms


@body
def _normalize_columns(arrays: Any, column: int, stop: int, exact: bool, constants: Any) -> int:
    """One lane's columns from `column` up to `stop`. Gives its next column."""
    row, out, weight, bias = arrays
    mean, by_deviation, to_output, ties_away = constants
    while column < stop:
        at = np.uint64(column)
        normalized = wrap32(rescale((widen(row[at]) << 10) - mean, by_deviation))
        acc = weighted(normalized, widen(weight[at]), widen(bias[at]), exact, ties_away)
        out[at] = clamp32(rescale(acc, to_output), -32768, 32767)
        column += _WARP
    return column


@cuda.jit
def _normalize(x: Buffer, out: Buffer, rows: int, weight: Buffer, bias: Buffer, part: Part) -> None:
    """`out` may be `x` itself."""
    # Sized at the launch, since the simulator's threads race to allocate an array of a fixed size.
    shared = cuda.shared.array(0, int64)
    lane, lanes, slot, slots = cuda.threadIdx.x, cuda.blockDim.x, cuda.threadIdx.y, cuda.blockDim.y
    width, first_row = weight.size, cuda.blockIdx.x * slots
    start, has_row = (first_row + slot) * width, first_row + slot < rows
    if has_row:
        sums = _partial_sums(x[start : start + width], lane, part.wrapping_columns)
        shared[_TOTALS + slot * _WARP + lane], shared[_SQUARES + slot * _WARP + lane] = sums
    cuda.syncthreads()
    thread = slot * lanes + lane
    if thread < min(slots, rows - first_row):
        _store_statistics(shared, thread, lanes, width, part)
    cuda.syncthreads()
    if has_row:
        by_deviation, to_output = (
            narrowed(terms_at(shared, _DEVIATIONS + 6 * slot)),
            narrowed(part.to_output),
        )
        constants = shared[_MEANS + slot], by_deviation, to_output, part.ties_away
        arrays = x[start : start + width], out[start : start + width], weight, bias
        exact_columns = min(part.exact_columns, part.stop)
        column = _normalize_columns(arrays, part.start + lane, exact_columns, True, constants)
        _normalize_columns(arrays, column, part.stop, False, constants)


def normalizer(plan: LayerNorm) -> Callable[[Buffer, Buffer], None]:
    """A function from flat int16 rows into their outputs."""
    width = plan.weight.size
    parts = [part for part in parts_of(plan) if part.start < part.stop]
    parameters = memory.send((plan.weight, plan.bias.astype(np.int32)))

    def run(x: Buffer, out: Buffer) -> None:
        rows = x.size // width
        threads = min(_WARP, width), min(_ROWS, rows)
        if len(parts) > 1 and x is out:  # The second launch needs the row as it was.
            x = memory.allocate(out.size, out.dtype)
            map_into(unchanged, out, x, ())
        for part in parts:
            arguments = x, out, rows, *parameters, part
            launch(_normalize, groups_of(_ROWS, rows), threads, *arguments, shared_bytes=_SHARED_BYTES)

    return run


@cuda_kernel(LayerNorm)
def prepare_layer_norm(plan: LayerNorm) -> Step:
    normalize = normalizer(plan)

    def run(x: DeviceArray) -> DeviceArray:
        out = DeviceArray.empty(x.shape, np.int16)
        normalize(x.buffer, out.buffer)
        return out

    return run
