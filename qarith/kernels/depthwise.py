"""The sums of a depthwise convolution, in which each unit reads a channel of its own."""

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body
from qarith.kernels.buffers import zero_padded
from qarith.kernels.product import EXACT_STEPS, TILE_ROWS, Matrix, pack
from qarith.kernels.staging import FLOATS
from qarith.kernels.tile import WOVEN, DepthwiseTile, Tiling, make_tiles

_tall_tiles, _small_tiles = (make_tiles(Tiling(rows, 2), DepthwiseTile) for rows in (TILE_ROWS, 1))


def pack_taps(weights: Array, bias: Array, form: np.dtype[np.generic], offsets: Array, order: Array) -> Matrix:
    """Weights [units, taps] for whole tiles, whose units `order` lists. `offsets` has the position of each tap."""
    units, taps = weights.shape
    woven = order if form == FLOATS else order.reshape(-1, len(WOVEN))[:, WOVEN].ravel()
    matrix = pack(weights[woven % units].astype(form), bias[order % units], form)
    return matrix._replace(offsets=zero_padded(offsets, taps + 1, np.int64))


@body
def multiply_depthwise(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """Like `multiply`."""
    (count, depth, _), tall_rows, first = matrix.panels.shape, rows - rows % TILE_ROWS, 0
    while first < depth:
        steps = first, min(first + EXACT_STEPS, depth) if matrix.bias.itemsize == 8 else depth
        _tall_tiles(x, starts, matrix, out, pitch, (0, tall_rows), (0, count), steps)
        _small_tiles(x, starts, matrix, out, pitch, (tall_rows, rows), (0, count), steps)
        first = steps[1]
