"""FULLY_CONNECTED: stage a block of rows, multiply, requantize."""

from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Scratch, Step, over_items, rounded_up
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, TILE_ROWS, Affine, centred_weights, pack, stage_and_multiply
from qarith.kernels.requantize import output_constants, requantize_rows
from qarith.kernels.staging import staged_pitch, staged_type
from qarith.kernels.tile import PANEL
from qarith.plans.weighted import FloatFullyConnected, FloatWeighted, FullyConnected

_ROWS_AT_ONCE = 64


def _dense_loop(finish: Step) -> Step:
    """The kernel around `finish(constants, acc, out)`, which takes rows of sums, padded to whole panels, to outputs."""

    def dense(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
        (units, depth, starts, matrix, constants), (staged, acc) = layer, work
        for first in range(start, stop, starts.size):
            rows = min(starts.size, stop - first)
            stage_and_multiply(x, (rows, depth, first * depth, depth), staged, starts, matrix, acc, matrix.bias.size)
            finish(constants, acc, out[first * units : (first + rows) * units])

    return kernel(dense)


def clip_constants(plan: FloatWeighted, units: int, pitch: int) -> tuple[int, int, float, float]:
    return pitch, units, float(plan.low), float(plan.high)


@body
def clip_rows(constants: tuple[int, int, float, float], acc: Array, out: Array) -> None:
    pitch, units, low, high = constants
    for row in range(out.size // units):
        for unit in range(0, units, LANES):
            # On lanes, min and max give their second operand where it is NaN.
            total = max(low, min(high, load(acc, row * pitch + unit, LANES)))
            store(out, row * units + unit, min(LANES, units - unit), total)


_integer_dense, _float_dense = _dense_loop(requantize_rows), _dense_loop(clip_rows)


def _prepare(dense: Step, affine: Affine, constants: Any, shape: Shape, dtype: np.dtype[Any]) -> Step:
    (units, depth), rows, form = affine[0].shape, prod(shape[:-1]), staged_type(dtype, affine[:1])
    matrix, block, pitch = pack(*affine, form), max(min(rows, _ROWS_AT_ONCE), 1), staged_pitch(depth, form)
    bias, nanoseconds = matrix.bias, rows * units * depth * NANOSECONDS_A_PRODUCT
    work = Scratch(((block * pitch,), form), ((block * bias.size,), bias.dtype))
    loop = FixedTypes(dense, (units, depth, np.arange(block) * pitch, matrix, constants))
    return over_items(loop, work, (shape, dtype), rows, nanoseconds, TILE_ROWS)


@cpu_kernel(FullyConnected)
def prepare_fully_connected(plan: FullyConnected) -> Step:
    units = len(plan.product.weights)
    constants = output_constants(plan.output, units, rounded_up(units, PANEL))
    return _prepare(_integer_dense, centred_weights(plan.product), constants, plan.output_shape, plan.output.dtype)


@cpu_kernel(FloatFullyConnected)
def prepare_float_fully_connected(plan: FloatFullyConnected) -> Step:
    units = len(plan.weights)
    constants = clip_constants(plan, units, rounded_up(units, PANEL))
    return _prepare(_float_dense, (plan.weights, plan.bias), constants, plan.output_shape, np.dtype(np.float32))
