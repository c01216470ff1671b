"""The usual integer convolution, whose sums go from a tile's registers straight to the output's codes.

The output stage and the writing of memory then overlap the next tile's products. A tile never passes the end: there
the last row repeats, and the last units overlap those before them.
"""

from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body
from qarith.kernels.buffers import Step, rounded_up
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.lanes import LANES, prefetch, store
from qarith.kernels.narrowing import store_codes
from qarith.kernels.product import ROWS_IN_CACHE, Matrix
from qarith.kernels.requantize import Limits, limits_of, load_scaling, rescaled_down, table_for
from qarith.kernels.tile import DepthwiseTile, Tile, Tiling, make_sums
from qarith.plans.rescale import Requantize

ROWS = 4
# The units of two panels: one vector, or with VNNI two.
BROAD = 2 * PANEL


class Fused(NamedTuple):
    """The units of the matrix and of the table are in the order of `overlapping`."""

    matrix: Matrix
    table: Array
    limits: Limits
    units: int

    @classmethod
    def of(cls, matrix: Matrix, output: Requantize, channels: int, order: Array) -> "Fused":
        return cls(matrix, table_for(output.rescale, channels, order), limits_of(output), int(order[-1]) + 1)


def overlapping(units: int, width: int) -> Array:
    """The units in whole groups of `width`, of which the last ends with the last unit."""
    order = np.arange(rounded_up(units, width))
    order[-width:] -= order.size - units
    return order


@body
def _rows_from(row: int, last: int) -> tuple[int, int, int, int]:
    return row, min(row + 1, last), min(row + 2, last), min(row + 3, last)


@body
def _finish(sums: Any, scaling: Any, layer: Fused, out: Array, first: int, rows: tuple[int, int, int, int]) -> None:
    (a, b, c, d), units = sums, layer.units
    four = rescaled_down(a, scaling), rescaled_down(b, scaling), rescaled_down(c, scaling), rescaled_down(d, scaling)
    places = first + rows[0] * units, first + rows[1] * units, first + rows[2] * units, first + rows[3] * units
    store_codes(out, places, four, layer.limits)


def _down_the_rows(kind: type[Tile], width: int, group: int) -> Step:
    """What finishes a block of rows for `width` units from `unit`. The units overlap in groups of `group`."""
    sums_of = make_sums(Tiling(ROWS, width // PANEL), kind)

    @body
    def down(x: Array, starts: Array, block: Any, unit: int, layer: Fused, out: Array, first: int, begun: Any) -> None:
        (row, stop), second = block, unit + width - LANES
        column = min(unit, layer.units - group)
        second_column = min(second, layer.units - LANES)
        scaling, second_scaling = load_scaling(layer.table, unit), load_scaling(layer.table, second)
        # Between them, the tiles of a block ask for every line that the next block will write.
        ahead = first + stop * layer.units + unit * (stop - row)
        while row < stop:
            rows = _rows_from(row, stop - 1)
            for line in range(0, ROWS * width, 64):
                prefetch(out, ahead + line)
            sums = sums_of(x, starts, layer.matrix, rows, unit // PANEL, column, begun)
            _finish(sums[0], scaling, layer, out, first + column, rows)
            if width > LANES:
                _finish(sums[-1], second_scaling, layer, out, first + second_column, rows)
            row, ahead = row + ROWS, ahead + ROWS * width

    return down


_broad, _thin = _down_the_rows(Tile, BROAD, LANES), _down_the_rows(Tile, LANES, LANES)
_depthwise, _one_vector = _down_the_rows(DepthwiseTile, BROAD, BROAD), make_sums(Tiling(ROWS, LANES // PANEL), Tile)


@body
def _convolve(x: Array, starts: Array, rows: int, layer: Fused, out: Array, first: int, begun: Any) -> None:
    for row in range(0, rows, ROWS_IN_CACHE):
        block, unit = (row, min(row + ROWS_IN_CACHE, rows)), 0
        while unit + BROAD - LANES < layer.units:
            _broad(x, starts, block, unit, layer, out, first, begun)
            unit += BROAD
        if BROAD > LANES and unit < layer.units:
            _thin(x, starts, block, unit, layer, out, first, begun)


@body
def convolve(x: Array, starts: Array, rows: int, layer: Fused, out: Array, first: int, work: Array) -> None:
    _convolve(x, starts, rows, layer, out, first, None)


@body
def convolve_offset(x: Array, starts: Array, rows: int, layer: Fused, out: Array, first: int, work: Array) -> None:
    """Each unit of one more panel holds what an offset of the weights adds to every other unit. VNNI only."""
    last_panel = len(layer.matrix.panels) - 1
    for row in range(0, rows, ROWS):
        (excess,) = _one_vector(x, starts, layer.matrix, _rows_from(row, rows - 1), last_panel, 0, None)
        for at, sums in enumerate(excess):
            store(work, (row + at) * LANES, LANES, 0 - sums)
    _convolve(x, starts, rows, layer, out, first, work)


@body
def convolve_depthwise(x: Array, starts: Array, rows: int, layer: Fused, out: Array, first: int, work: Array) -> None:
    for row in range(0, rows, 2 * ROWS):
        for unit in range(0, layer.units, BROAD):
            _depthwise(x, starts, (row, min(row + 2 * ROWS, rows)), unit, layer, out, first, None)
