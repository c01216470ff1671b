"""QSYMM16 layer normalization, with a warp for each row and several rows in a block.

A row's divisions and inverse square root cost as much as hundreds of its values, so one warp does them for the block.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.launching import THREADS, groups_of, launch
from qarith.cuda.memory import Buffer
from qarith.cuda.requantize import narrowed
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.fixedpoint.words import widen, wrap32
from qarith.kernels.buffers import Step
from qarith.kernels.integer_lstm import saturate16
from qarith.kernels.layer_norm import (
    EXACT_COLUMNS,
    GUARD,
    RULE,
    TERMS,
    TIES_AWAY,
    WRAPPING_COLUMNS,
    mean_and_deviation,
    settings_of,
    terms_at,
    weighted,
)
from qarith.plans.layer_norm import LayerNorm

_WARP = 32
_ROWS = THREADS // _WARP
_PARTIALS = (2, _ROWS, _WARP)
# The six terms that divide by the deviation, then the mean.
_MEAN = 6
_STATISTICS = (_ROWS, _MEAN + 1)


@body
def _partial_sums(row: Buffer, lane: int, lanes: int, wrapping_columns: int) -> tuple[Word, Word]:
    """One lane's share of the row's sum and of its sum of squares, four columns at a time."""
    total = squares = widen(0)
    whole = row.size & -4
    for group in range(4 * lane, whole, 4 * lanes):
        four = widen(0)
        for offset in range(4):
            value = widen(row[np.uint64(group + offset)])
            total, four = total + value, four + value * value
        squares += wrap32(four) if group < wrapping_columns else four
    for at in range(whole + lane, row.size, lanes):
        value = widen(row[at])
        total, squares = total + value, squares + value * value
    return total, squares


@body
def _store_statistics(partials: Any, slot: int, lanes: int, width: int, settings: Any, statistics: Any) -> None:
    total = squares = widen(0)
    for lane in range(lanes):
        total, squares = total + partials[0, slot, lane], squares + partials[1, slot, lane]
    mean, terms = mean_and_deviation(total, squares, width, settings[GUARD], settings[RULE])
    statistics[0], statistics[1], statistics[2], statistics[3], statistics[4], statistics[5] = terms
    statistics[_MEAN] = mean


@body
def _normalized(code: Word, weight: Word, bias: Word, exact: bool, constants: tuple[Word, Terms, Terms, int]) -> Word:
    mean, by_deviation, to_output, ties_away = constants
    centred = wrap32(rescale((widen(code) << 10) - mean, by_deviation))
    return saturate16(wrap32(rescale(weighted(centred, widen(weight), widen(bias), exact, ties_away), to_output)))


@cuda.jit
def _normalize(x: Buffer, out: Buffer, rows: int, weight: Buffer, bias: Buffer, settings: Any) -> None:
    """`out` may be `x` itself."""
    partials = cuda.shared.array(_PARTIALS, np.int64)
    statistics = cuda.shared.array(_STATISTICS, np.int64)
    lane, lanes, slot, slots = cuda.threadIdx.x, cuda.blockDim.x, cuda.threadIdx.y, cuda.blockDim.y
    width, first_row = weight.size, cuda.blockIdx.x * slots
    start, has_row = (first_row + slot) * width, first_row + slot < rows
    if has_row:
        sums = _partial_sums(x[start : start + width], lane, lanes, settings[WRAPPING_COLUMNS])
        partials[0, slot, lane], partials[1, slot, lane] = sums
    cuda.syncthreads()
    thread = slot * lanes + lane
    if thread < min(slots, rows - first_row):
        _store_statistics(partials, thread, lanes, width, settings, statistics[thread])
    cuda.syncthreads()
    if has_row:
        by_deviation, to_output = narrowed(terms_at(statistics[slot], 0)), narrowed(terms_at(settings, TERMS))
        constants = statistics[slot, _MEAN], by_deviation, to_output, settings[TIES_AWAY] & 1
        for column in range(lane, width, lanes):
            at, own = np.uint64(start + column), np.uint64(column)
            out[at] = _normalized(x[at], weight[own], bias[own], column < settings[EXACT_COLUMNS], constants)


def normalizer(plan: LayerNorm) -> Callable[[Buffer, Buffer], None]:
    """A function from flat int16 rows into their outputs."""
    width, settings = plan.weight.size, tuple(settings_of(plan).tolist())
    parameters = memory.send((plan.weight, plan.bias.astype(np.int32)))

    def run(x: Buffer, out: Buffer) -> None:
        rows = x.size // width
        threads = min(_WARP, groups_of(4, width)), min(_ROWS, rows)
        launch(_normalize, groups_of(_ROWS, rows), threads, x, out, rows, *parameters, settings)

    return run


def prepare_layer_norm(plan: LayerNorm) -> Step:
    normalize = normalizer(plan)

    def run(x: DeviceArray) -> DeviceArray:
        out = DeviceArray.empty(x.shape, np.int16)
        normalize(x.buffer, out.buffer)
        return out

    return run
