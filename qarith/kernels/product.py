"""The matrix product that FULLY_CONNECTED, the convolutions and the LSTM share.

Row r reads its activations at x[starts[r] + offsets[step]], 32 bits of them a step. A convolution is thus a
table of offsets into the padded image, and nothing is gathered.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body, compiled_form, routine
from qarith.kernels.buffers import aligned_zeros, rounded_up, zero_padded
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.staging import OFFSET_BYTES, SPLIT_BYTES, stage, staged_positions
from qarith.kernels.tile import WIDE_PANELS, Tiling, make_tiles
from qarith.plans.weighted import Product

# weights [units, depth], bias [units]
Affine = tuple[Array, Array]
# A rough cost, for deciding whether threads are worth waking.
NANOSECONDS_A_PRODUCT = 0.015

# Eight registers hold a tall tile's sums.
TILE_ROWS, _TALL_PANELS = 4, 2
ROWS_IN_CACHE = 32
# 2 * 128 products of 16 by 9 bits still fit an int32, so a 64-bit sum grows by so many steps at a time.
EXACT_STEPS = 128
# Examining weights takes four times their memory.
_WEIGHTS_AT_ONCE = 2**20
_tall_tiles, _thin_tiles = make_tiles(Tiling(TILE_ROWS, _TALL_PANELS)), make_tiles(Tiling(TILE_ROWS, 1))
_wide_tiles, _middle_tiles, _small_tiles = (make_tiles(Tiling(1, count)) for count in (WIDE_PANELS, 3, 1))
_double_tiles = make_tiles(Tiling(1, WIDE_PANELS, span=2))


class Matrix(NamedTuple):
    """Packed weights. The panels are [panel, step, PANEL * group], and the bias is padded to whole panels.

    For split bytes they are [wide tile, step, WIDE_PANELS * PANEL * group].
    """

    offsets: Array
    panels: Array
    bias: Array
    # For each wide tile of split bytes, whether its weights are small enough for the double tile.
    doubles: Array


def centred_weights(product: Product) -> Affine:
    """Weights less their zero point, and a bias that takes the input's zero point off raw codes."""
    weights, sum_type = product.weights, np.dtype(np.int32 if product.bits == 32 else np.int64)
    if weights.dtype != np.int8 or product.weight_zero_point:
        weights = np.subtract(weights, product.weight_zero_point, dtype=np.int16)
    bias = product.bias - product.input_zero_point * weights.sum(axis=1, dtype=sum_type).astype(np.int64)
    return weights, bias.astype(sum_type)


def _fit_double_steps(tiles: Array) -> Array:
    """For each wide tile of int8, whether two steps of split bytes, four products, always add up within int16.

    That spares one instruction in eight. Weights quantized from a bell curve fit in most tiles.
    """
    count, steps, _ = tiles.shape
    if count > 1 and tiles.size > _WEIGHTS_AT_ONCE:
        return np.concatenate([_fit_double_steps(half) for half in np.array_split(tiles, 2)])
    # Of w and ~w, one is -reach and the other reach - 1. Each is multiplied by at most 128.
    below_reach = np.maximum(tiles, ~tiles).view(np.uint8).reshape(count, steps // 2, 2, -1)
    of_both_steps = (below_reach[:, :, 0] + below_reach[:, :, 1]).view("<u2")
    of_four = (of_both_steps >> 8) + (of_both_steps & 0xFF)
    return of_four.max(axis=(1, 2)) + 4 <= 2**15 // 128


def pack(weights: Array, bias: Array, form: np.dtype[Any], run_starts: Any = (0,), multiple: int = PANEL) -> Matrix:
    """Weights [units, depth], whose depth is equal runs of consecutive activations that begin at `run_starts`.

    The units are padded to a `multiple`.
    """
    units, runs, group, is_split = len(weights), len(run_starts), 4 // form.itemsize, form == SPLIT_BYTES
    run = weights.shape[1] // runs
    padded_run = rounded_up(run, 2 * group if is_split else group)
    width, padded_units = WIDE_PANELS * PANEL if is_split else PANEL, rounded_up(units, multiple)
    padded = np.zeros((rounded_up(padded_units, width), runs, padded_run), weights.dtype)
    padded[:units, :, :run] = weights.reshape(units, runs, run)
    positions = staged_positions(np.arange(0, padded_run, group), form)
    offsets = np.add.outer(np.asarray(run_starts, np.int64), positions).reshape(-1)
    panels = aligned_zeros((len(padded) // width, offsets.size, width * group), weights.dtype)
    word = f"u{group * weights.itemsize}"  # NumPy moves one word sooner than its parts.
    panels.view(word)[...] = padded.view(word).reshape(-1, width, offsets.size).swapaxes(1, 2)
    if form == OFFSET_BYTES:
        bias = bias - 128 * weights.sum(axis=1, dtype=bias.dtype)
    doubles = _fit_double_steps(panels)[: padded_units // width] if is_split else np.zeros(0, bool)
    return Matrix(offsets, panels, zero_padded(bias, padded_units, bias.dtype), doubles)


def pitch_of(matrix: Matrix, units: int) -> int:
    """How far apart rows of sums lie. Those of one panel leave no gap: each covers what the last one spilled."""
    return units if units < PANEL and matrix.bias.itemsize == 4 else matrix.bias.size


@routine
def _multiply_in_tiles(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """Rows that share a tile share the loading of its weights."""
    (count, depth, _), tall_rows, first = matrix.panels.shape, rows - rows % TILE_ROWS, 0
    while first < depth:
        steps = first, min(first + EXACT_STEPS, depth) if matrix.bias.itemsize == 8 else depth
        for row in range(0, tall_rows, ROWS_IN_CACHE):
            block = row, min(row + ROWS_IN_CACHE, tall_rows)
            done = _tall_tiles(x, starts, matrix, out, pitch, block, (0, count), steps)
            _thin_tiles(x, starts, matrix, out, pitch, block, (done, count), steps)
        done = _wide_tiles(x, starts, matrix, out, pitch, (tall_rows, rows), (0, count), steps)
        done = _middle_tiles(x, starts, matrix, out, pitch, (tall_rows, rows), (done, count), steps)
        _small_tiles(x, starts, matrix, out, pitch, (tall_rows, rows), (done, count), steps)
        first = steps[1]


@routine
def _multiply_split(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """Split bytes run faster row by row. Their sums start from the row's correction."""
    count, depth, done = matrix.bias.size // PANEL, matrix.offsets.size, 0
    for is_double in matrix.doubles:
        if is_double:
            done = _double_tiles(x, starts, matrix, out, pitch, (0, rows), (done, done + WIDE_PANELS), (0, depth))
        else:
            done = _wide_tiles(x, starts, matrix, out, pitch, (0, rows), (done, done + WIDE_PANELS), (0, depth))
    done = _middle_tiles(x, starts, matrix, out, pitch, (0, rows), (done, count), (0, depth))
    _small_tiles(x, starts, matrix, out, pitch, (0, rows), (done, count), (0, depth))


def multiply(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """weights @ x + bias, into rows of `out` that are `pitch` apart."""
    raise NotImplementedError("for compiled callers only")


@compiled_form(multiply)
def _choose_product(x: Any, starts: Any, rows: Any, matrix: Any, out: Any, pitch: Any) -> Callable[..., None]:
    chosen = _multiply_split if x.dtype == types.uint8 else _multiply_in_tiles
    return lambda x, starts, rows, matrix, out, pitch: chosen(x, starts, rows, matrix, out, pitch)


@body
def stage_and_multiply(
    source: Array, layout: Any, staged: Array, starts: Array, matrix: Matrix, out: Array, pitch: int
) -> None:
    """`multiply` on `rows` rows of `source`, which are `depth` long and `spacing` apart from flat position `first`."""
    rows, depth, first, spacing = layout
    for row in range(rows):
        stage(source, first + row * spacing, staged, starts[row], depth)
    multiply(staged, starts, rows, matrix, out, pitch)
