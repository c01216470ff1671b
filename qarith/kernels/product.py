"""The matrix product that FULLY_CONNECTED, the convolutions and the LSTM share.

Row r reads its activations at x[starts[r] + offsets[step]], a pair of int16 or one float32 a step. A convolution is
thus a table of offsets into the padded image, and nothing is gathered.
"""

from typing import Any

import numpy as np

from qarith._arguments import Array
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.buffers import aligned_zeros, rounded_up, zero_padded
from qarith.kernels.tile import PANEL, make_tile
from qarith.plans.weighted import Product

# offsets [steps], panels [panel, step, PANEL * group], bias [units, padded to whole panels]
Matrix = tuple[Array, Array, Array]

# x needs this many readable elements past its last row: an odd depth reads one more, against a weight of zero.
SLACK = 16
# A rough cost, for deciding whether threads are worth waking.
NANOSECONDS_A_PRODUCT = 0.015

_TILE_ROWS, _TILE_PANELS = 4, 4
_ROWS_IN_CACHE = 32
# 2 * 128 products of 16 by 9 bits still fit an int32, so a 64-bit sum grows by so many steps at a time.
_EXACT_STEPS = 128
_tall_tile, _wide_tile, _small_tile = make_tile(_TILE_ROWS, 1), make_tile(1, _TILE_PANELS), make_tile(1, 1)


def centred_weights(product: Product) -> tuple[Array, Array]:
    """Weights less their zero point, and a bias that takes the input's zero point off raw codes."""
    weights = product.weights.astype(np.int16) - np.int16(product.weight_zero_point)
    bias = product.bias - product.input_zero_point * weights.sum(axis=1, dtype=np.int64)
    fits_int8 = product.weights.dtype == np.int8 and product.weight_zero_point == 0
    return weights.astype(np.int8) if fits_int8 else weights, bias.astype(f"int{product.bits}")


def pack(weights: Array, bias: Array, run_starts: Any = (0,)) -> Matrix:
    """Weights [units, depth], whose depth is equal runs of consecutive activations that begin at `run_starts`."""
    units, runs, group = len(weights), len(run_starts), 1 if weights.dtype.kind == "f" else 2
    run = weights.shape[1] // runs
    padded = np.zeros((rounded_up(units, PANEL), runs, rounded_up(run, group)), weights.dtype)
    padded[:units, :, :run] = weights.reshape(units, runs, run)
    offsets = np.add.outer(np.asarray(run_starts, np.int64), np.arange(0, run, group)).reshape(-1)
    panels = aligned_zeros((len(padded) // PANEL, offsets.size, PANEL * group), weights.dtype)
    panels[...] = padded.reshape(-1, PANEL, offsets.size, group).swapaxes(1, 2).reshape(panels.shape)
    return offsets, panels, zero_padded(bias, len(padded), bias.dtype)


@body
def multiply(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """weights @ x + bias, into rows of `out` that are `pitch` apart."""
    offsets, panels, bias = matrix
    count, steps = len(panels), offsets.size
    tall_rows, wide_panels = rows - rows % _TILE_ROWS, count - count % _TILE_PANELS
    stretch = _EXACT_STEPS if out.itemsize == 8 else steps
    for first in range(0, steps, stretch):
        last = min(first + stretch, steps)
        for block in range(0, tall_rows, _ROWS_IN_CACHE):
            for panel in range(count):
                for row in range(block, min(block + _ROWS_IN_CACHE, tall_rows), _TILE_ROWS):
                    _tall_tile(x, starts, offsets, panels, bias, out, pitch, row, panel, first, last)
        for panel in range(0, wide_panels, _TILE_PANELS):
            for row in range(tall_rows, rows):
                _wide_tile(x, starts, offsets, panels, bias, out, pitch, row, panel, first, last)
        for panel in range(wide_panels, count):
            for row in range(tall_rows, rows):
                _small_tile(x, starts, offsets, panels, bias, out, pitch, row, panel, first, last)


@kernel
def multiply_rows(x: Array, starts: Array, rows: int, offsets: Array, panels: Array, bias: Array, out: Array) -> None:
    """`multiply` into a flat `out`, with the matrix unpacked because Numba dispatches tuples slowly."""
    multiply(x, starts, rows, (offsets, panels, bias), out, bias.size)
