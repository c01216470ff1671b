"""The sums of a depthwise convolution, in which each unit reads a channel of its own."""

from math import gcd

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body
from qarith.kernels.buffers import rounded_up, zero_padded
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.lanes import LANES
from qarith.kernels.product import EXACT_STEPS, Matrix, pack
from qarith.kernels.staging import FLOATS
from qarith.kernels.tile import WOVEN, DepthwiseTile, Tiling, make_tiles
from qarith.plans.window import Window

_TILE_ROWS = 4
# A whole row of pixels is taken as one up to so many units.
_LONGEST_ROW = 512
_tall_tiles, _small_tiles = (make_tiles(Tiling(rows, LANES // PANEL), DepthwiseTile) for rows in (_TILE_ROWS, 1))


def pixels_as_one(units: int, window: Window) -> int:
    """Few units leave lanes idle. With a stride of 1, neighbouring pixels can be taken as one with more units."""
    width, filling = window.output[1], LANES // gcd(units, LANES)
    if window.stride[1] != 1 or units > 3 * LANES:
        return 1
    if width % filling == 0:
        return filling
    return width if width * units <= _LONGEST_ROW else 1


def pack_taps(weights: Array, bias: Array, form: np.dtype[np.generic], offsets: Array, pixels: int) -> Matrix:
    """Weights [units, taps], for so many pixels as one. `offsets` has the position of each tap."""
    units, taps = weights.shape
    lanes = np.arange(rounded_up(pixels * units, LANES))
    ordered = lanes if form == FLOATS else lanes.reshape(-1, LANES)[:, WOVEN].ravel()
    matrix = pack(weights[ordered % units].astype(form), bias[lanes % units], form)
    return matrix._replace(offsets=zero_padded(offsets, taps + 1, np.int64))


@body
def multiply_depthwise(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """Like `multiply`."""
    (count, depth, _), tall_rows, first = matrix.panels.shape, rows - rows % _TILE_ROWS, 0
    while first < depth:
        steps = first, min(first + EXACT_STEPS, depth) if matrix.bias.itemsize == 8 else depth
        _tall_tiles(x, starts, matrix, out, pitch, (0, tall_rows), (0, count), steps)
        _small_tiles(x, starts, matrix, out, pitch, (tall_rows, rows), (0, count), steps)
        first = steps[1]
