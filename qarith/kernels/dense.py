"""FULLY_CONNECTED: stage a block of rows, multiply, requantize."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Scratch, Step, over_items
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import (
    NANOSECONDS_A_PRODUCT,
    TILE_ROWS,
    centred_weights,
    pack,
    pitch_of,
    stage_and_multiply,
)
from qarith.kernels.requantize import output_constants, requantize_rows
from qarith.kernels.single_rows import prepare_dot_products, prepare_panels
from qarith.kernels.staging import FLOATS, SPLIT_BYTES, staged_pitch, staged_type
from qarith.plans.convolution import Convolution
from qarith.plans.rescale import Requantize
from qarith.plans.weighted import FloatFullyConnected, FloatWeighted, FullyConnected

_ROWS_AT_ONCE = 64
_FEW_UNITS = 4
# At such a depth, the idle units of a panel cost a few rows more time and memory than the tile saves.
_GREAT_DEPTH, _FEW_ROWS = 2**17, 8


@cache
def _dense_loop(finish: Step) -> Step:
    """The kernel around `finish`, which is `requantize_rows` or its like."""

    def dense(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
        (units, depth, pitch, starts, matrix, constants), (staged, acc) = layer, work
        while start < stop:
            rows = min(starts.size, stop - start)
            stage_and_multiply(x, (rows, depth, start * depth, depth), staged, starts, matrix, acc, pitch)
            finish(constants, acc, out, start * units, rows * units)
            start += rows

    return kernel(dense)


@body
def clip_rows(constants: tuple[int, int, float, float], acc: Array, out: Array, first: int, size: int) -> None:
    """A row's last vector spills into the next row, before that is written."""
    (pitch, units, low, high), source, stop = constants, 0, first + size
    while first < stop:
        for unit in range(0, units, LANES):
            # On lanes, min and max give their second operand where it is NaN.
            total = max(low, min(high, load(acc, source + unit, LANES)))
            store(out, first + unit, min(LANES, stop - first - unit), total)
        source, first = source + pitch, first + units


class Filters(NamedTuple):
    """An integer or a float product with weights, apart from its geometry. Weights and bias are those of `multiply`."""

    weights: Array
    bias: Array
    # What pads an image.
    fill: int
    output: Requantize | FloatWeighted

    @classmethod
    def of(cls, plan: FullyConnected | Convolution | FloatWeighted) -> "Filters":
        if isinstance(plan, FloatWeighted):
            return cls(plan.weights, plan.bias, 0, plan)
        return cls(*centred_weights(plan.product), plan.product.input_zero_point, plan.output)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.output.dtype if isinstance(self.output, Requantize) else FLOATS

    @property
    def output_of_words(self) -> Requantize | None:
        """The output stage, if the sums are integers of 32 bits."""
        return self.output if isinstance(self.output, Requantize) and self.bias.itemsize == 4 else None

    @property
    def finish(self) -> Step:
        return requantize_rows if isinstance(self.output, Requantize) else clip_rows

    def constants(self, units: int, pitch: int, pixels: int = 1) -> Any:
        """What `finish` takes, for rows of sums that are `pitch` apart and hold so many pixels."""
        if isinstance(self.output, Requantize):
            return output_constants(self.output, units, pitch, pixels)
        pitch, row = (LANES, LANES) if pitch == pixels * units else (pitch, pixels * units)
        return pitch, row, float(self.output.low), float(self.output.high)


def _prepare_tiles(filters: Filters, form: np.dtype[Any], block: int) -> tuple[FixedTypes, Scratch]:
    units, depth = filters.weights.shape
    matrix, spacing = pack(filters.weights, filters.bias, form), staged_pitch(depth, form)
    pitch = pitch_of(matrix, units)
    layer = units, depth, pitch, np.arange(block) * spacing, matrix, filters.constants(units, pitch)
    work = Scratch(((block * spacing,), form), ((block * pitch + LANES,), matrix.bias.dtype))
    return FixedTypes(_dense_loop(filters.finish), layer), work


def over_rows_of(filters: Filters, loop: FixedTypes, work: Scratch, shape: Shape) -> Step:
    """`shape` is the output's."""
    rows, nanoseconds = prod(shape[:-1]), prod(shape) * filters.weights.shape[1] * NANOSECONDS_A_PRODUCT
    return over_items(loop, work, (shape, filters.dtype), rows, nanoseconds, TILE_ROWS)


def prepare_dense(filters: Filters, shape: Shape) -> Step:
    rows, (units, depth), output = prod(shape[:-1]), filters.weights.shape, filters.output_of_words
    affine, form = (filters.weights, filters.bias), staged_type(filters.dtype, [filters.weights])
    most_units = LANES if depth >= _GREAT_DEPTH and rows <= _FEW_ROWS else _FEW_UNITS
    if output and units <= most_units and depth >= 4 * LANES:
        loop, work = prepare_dot_products(affine, output)
    elif output and rows < TILE_ROWS and form != SPLIT_BYTES and depth:
        loop, work = prepare_panels(affine, output, form)
    else:
        loop, work = _prepare_tiles(filters, form, max(min(rows, _ROWS_AT_ONCE), 1))
    return over_rows_of(filters, loop, work, shape)


@cpu_kernel(FullyConnected, FloatFullyConnected)
def prepare_fully_connected(plan: FullyConnected | FloatFullyConnected) -> Step:
    return prepare_dense(Filters.of(plan), plan.output_shape)
