"""FULLY_CONNECTED and the convolutions: stage the activations as int16, multiply, requantize."""

from functools import partial
from math import prod

import numpy as np

from qarith._arguments import Array
from qarith._threads import in_shares, is_brief
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.buffers import FixedTypes, PerThread, Step, flat, plain, rounded_up, zero_padded
from qarith.kernels.lanes import LANES, copy, load, store
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, SLACK, Matrix, centred_weights, multiply, multiply_rows, pack
from qarith.kernels.requantize import output_stage
from qarith.plans.weighted import Convolution, DepthwiseConvolution, FloatFullyConnected, FullyConnected

_ROWS_AT_ONCE = 64


@kernel
def _stage_and_multiply(x: Array, staged: Array, depth: int, starts: Array, matrix: Matrix, acc: Array) -> None:
    copy(x, 0, staged, 0, x.size)
    multiply(staged, starts, x.size // depth, matrix, acc, matrix[2].size)


def _dense(matrix: Matrix, depth: int, finish: Step, shape: tuple[int, ...], dtype: np.dtype) -> Step:
    """`finish(acc, out)` takes flat rows of padded sums to flat rows of outputs."""
    rows, units, bias = prod(shape[:-1]), shape[-1], matrix[2]
    block = max(min(rows, _ROWS_AT_ONCE), 1)
    starts, nanoseconds = np.arange(block) * depth, rows * units * depth * NANOSECONDS_A_PRODUCT
    staged_type = np.float32 if dtype == np.float32 else np.int16
    work = PerThread(lambda: (np.zeros(block * depth + SLACK, staged_type), np.empty(block * bias.size, bias.dtype)))

    def run_block(x: Array, out: Array) -> None:
        staged, acc = work.arrays
        staging.call(x, staged, depth, starts, matrix, acc)
        finish(acc, out)

    def run_rows(x: Array, out: Array, start: int, stop: int) -> None:
        for first in range(start, stop, block):
            last = min(first + block, stop)
            run_block(x[first * depth : last * depth], out[first * units : last * units])

    staging = FixedTypes(_stage_and_multiply)
    is_one_block = rows == block and is_brief(nanoseconds)

    def run(x: Array) -> Array:
        out = np.empty(shape, dtype)
        if is_one_block:
            run_block(flat(x), out.ravel())
        else:
            in_shares(partial(run_rows, flat(x), out.ravel()), rows, nanoseconds)
        return out

    return run


def prepare_fully_connected(plan: FullyConnected) -> Step:
    units, depth = plan.product.weights.shape
    matrix = pack(*centred_weights(plan.product))
    finish = output_stage(plan.output, units, matrix[2].size)
    return _dense(matrix, depth, finish, plan.output_shape, plan.output.dtype)


def prepare_float_fully_connected(plan: FloatFullyConnected) -> Step:
    units, depth = plan.weights.shape
    matrix = pack(plan.weights, plan.bias)

    def finish(acc: Array, out: Array) -> None:
        acc.reshape(-1, matrix[2].size)[: out.size // units, :units].clip(
            plan.low, plan.high, out=out.reshape(-1, units)
        )

    return _dense(matrix, depth, finish, plan.output_shape, np.dtype(np.float32))


@kernel
def _pad_image(images: Array, index: int, padded: Array, row_length: int, corner: int, fill: int) -> None:
    """One image into a flat buffer whose rows are `row_length` long, from position `corner`."""
    rows, length, end = images.shape[1], images.shape[2] * images.shape[3], 0
    for row in range(rows):
        start = corner + row * row_length
        padded[end:start] = fill
        copy(images, (index * rows + row) * length, padded, start, length)
        end = start + length
    padded[end:] = fill


@kernel
def _multiply_depthwise(
    x: Array, starts: Array, rows: int, offsets: Array, weights: Array, bias: Array, out: Array
) -> None:
    """Like `multiply_rows`, with weights [tap, unit] and an activation of its own for each unit."""
    for row in range(rows):
        for unit in range(0, bias.size, LANES):
            total = load(bias, unit, LANES)
            for tap in range(offsets.size):
                term = load(x, starts[row] + offsets[tap] + unit, LANES) * load(weights, tap * bias.size + unit, LANES)
                total = total + term
            store(out, row * bias.size + unit, LANES, total)


def _grid(counts: tuple[int, int], spacing: tuple[int, int], row_length: int, channels: int) -> Array:
    """Flat positions of a grid of pixels in the padded image."""
    rows, columns = np.arange(counts[0]) * spacing[0], np.arange(counts[1]) * spacing[1]
    return np.add.outer(rows * row_length, columns * channels).reshape(-1)


def _windowed(plan: Convolution, channels: int, matrix: Matrix, product: Step) -> Step:
    window, units, bias = plan.window, plan.output_shape[3], matrix[2]
    row_length = window.padded[1] * channels
    size, corner = window.padded[0] * row_length + SLACK, window.leading[0] * row_length + window.leading[1] * channels
    starts = _grid(window.output, window.stride, row_length, channels)
    finish, fill = output_stage(plan.output, units, bias.size), plan.product.input_zero_point
    nanoseconds = prod(plan.output_shape) * plan.product.weights.shape[1] * NANOSECONDS_A_PRODUCT

    def run_images(x: Array, out: Array, start: int, stop: int) -> None:
        padded, acc = np.empty(size, np.int16), np.empty(starts.size * bias.size, bias.dtype)
        for index in range(start, stop):
            _pad_image(x, index, padded, row_length, corner, fill)
            product(padded, starts, starts.size, *matrix, acc)
            finish(acc, out[index].ravel())

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, plan.output.dtype)
        in_shares(partial(run_images, plain(x), out), len(x), nanoseconds)
        return out

    return run


def prepare_convolution(plan: Convolution) -> Step:
    window, channels = plan.window, plan.input_channels
    # Without dilation, a whole row of the window lies side by side in the image.
    runs = (window.size[0], 1) if window.dilation[1] == 1 else window.size
    matrix = pack(*centred_weights(plan.product), _grid(runs, window.dilation, window.padded[1] * channels, channels))
    return _windowed(plan, channels, matrix, multiply_rows)


def prepare_depthwise_convolution(plan: DepthwiseConvolution) -> Step:
    if plan.input_channels == 1:
        return prepare_convolution(plan)
    window, units = plan.window, plan.output_shape[3]
    weights, bias = centred_weights(plan.product)
    width = rounded_up(units, LANES)
    by_tap = np.array([zero_padded(tap, width, np.int16) for tap in weights.T])
    offsets = _grid(window.size, window.dilation, window.padded[1] * units, units)
    run = _windowed(plan, units, (offsets, by_tap, zero_padded(bias, width, bias.dtype)), _multiply_depthwise)
    repeats = units // plan.input_channels
    return run if repeats == 1 else lambda x: run(x.repeat(repeats, axis=3))
