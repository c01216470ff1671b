"""FULLY_CONNECTED: stage a block of rows, multiply, requantize."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Scratch, Step, over_items
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import (
    NANOSECONDS_A_PRODUCT,
    TILE_ROWS,
    Affine,
    centred_weights,
    pack,
    pitch_of,
    stage_and_multiply,
)
from qarith.kernels.requantize import output_constants, requantize_rows
from qarith.kernels.staging import FLOATS, staged_pitch, staged_type
from qarith.plans.convolution import Convolution
from qarith.plans.weighted import FloatFullyConnected, FloatWeighted, FullyConnected

_ROWS_AT_ONCE = 64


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


def clip_constants(plan: FloatWeighted, units: int, pitch: int, pixels: int = 1) -> tuple[int, int, float, float]:
    pitch, units = (LANES, LANES) if pitch == pixels * units else (pitch, pixels * units)
    return pitch, units, float(plan.low), float(plan.high)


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


_integer_dense, _float_dense = _dense_loop(requantize_rows), _dense_loop(clip_rows)


def _prepare(dense: Step, affine: Affine, constants_for: Step, shape: Shape, dtype: np.dtype[Any]) -> Step:
    (units, depth), rows, form = affine[0].shape, prod(shape[:-1]), staged_type(dtype, affine[:1])
    matrix, block, spacing = pack(*affine, form), max(min(rows, _ROWS_AT_ONCE), 1), staged_pitch(depth, form)
    pitch, nanoseconds = pitch_of(matrix, units), rows * units * depth * NANOSECONDS_A_PRODUCT
    work = Scratch(((block * spacing,), form), ((block * pitch + LANES,), matrix.bias.dtype))
    loop = FixedTypes(dense, (units, depth, pitch, np.arange(block) * spacing, matrix, constants_for(units, pitch)))
    return over_items(loop, work, (shape, dtype), rows, nanoseconds, TILE_ROWS)


@cpu_kernel(FullyConnected)
def prepare_fully_connected(plan: FullyConnected | Convolution) -> Step:
    affine, output = centred_weights(plan.product), plan.output
    return _prepare(_integer_dense, affine, partial(output_constants, output), plan.output_shape, output.dtype)


@cpu_kernel(FloatFullyConnected)
def prepare_float_fully_connected(plan: FloatFullyConnected) -> Step:
    return _prepare(_float_dense, (plan.weights, plan.bias), partial(clip_constants, plan), plan.output_shape, FLOATS)
