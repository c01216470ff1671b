"""The convolutions: pad an image as int16, then multiply and requantize a block of pixels at a time."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, PerThread, Step, over_items, rounded_up, zero_padded
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, ROWS_IN_CACHE, Matrix, centred_weights, multiply, pack
from qarith.kernels.requantize import output_constants, requantize_rows
from qarith.kernels.staging import OFFSET_BYTES, PAIRS, stage, staged_type
from qarith.plans.weighted import Convolution, DepthwiseConvolution

# The sums of a block stay in the first cache.
_BLOCK_SUMS = 2048


class _Taps(NamedTuple):
    """A depthwise convolution's weights, as [tap, unit]."""

    offsets: Array
    weights: Array
    bias: Array


@body
def _pad_image(images: Array, index: int, padded: Array, placement: Any) -> None:
    """One flat image of `rows` rows into a buffer whose rows are `row_length` long, from position `corner`."""
    (rows, length, row_length, corner, fill), end = placement, 0
    for row in range(rows):
        start = corner + row * row_length
        padded[end:start] = fill
        stage(images, (index * rows + row) * length, padded, start, length)
        end = start + length
    padded[end:] = fill


@body
def _multiply_depthwise(x: Array, starts: Array, rows: int, taps: _Taps, out: Array, pitch: int) -> None:
    """Like `multiply`, with an activation of its own for each unit."""
    offsets, weights, bias = taps
    for row in range(rows):
        for unit in range(0, pitch, LANES):
            total = load(bias, unit, LANES)
            for tap in range(offsets.size):
                term = load(x, starts[row] + offsets[tap] + unit, LANES) * load(weights, tap * pitch + unit, LANES)
                total = total + term
            store(out, row * pitch + unit, LANES, total)


def _image_loop(product: Step) -> Step:
    """The kernel around `multiply` or its like."""

    def convolve(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
        (units, placement, starts, matrix, constants), (padded, acc) = layer, work
        pitch, pixels = matrix.bias.size, starts.size
        block = acc.size // pitch
        for image in range(start, stop):
            _pad_image(x, image, padded, placement)
            for first in range(0, pixels, block):
                rows, done = min(block, pixels - first), image * pixels + first
                product(padded, starts[first:], rows, matrix, acc, pitch)
                requantize_rows(constants, acc, out[done * units : (done + rows) * units])

    return kernel(convolve)


_convolve, _convolve_depthwise = _image_loop(multiply), _image_loop(_multiply_depthwise)


def _grid(counts: tuple[int, int], spacing: tuple[int, int], row_length: int, channels: int) -> Array:
    """Flat positions of a grid of pixels in the padded image."""
    rows, columns = np.arange(counts[0]) * spacing[0], np.arange(counts[1]) * spacing[1]
    return np.add.outer(rows * row_length, columns * channels).reshape(-1)


def _prepare(convolve: Step, plan: Convolution, channels: int, matrix: Matrix | _Taps, form: np.dtype[Any]) -> Step:
    window, shape, dtype, bias = plan.window, plan.output_shape, plan.output.dtype, matrix.bias
    row_length, images, units = window.padded[1] * channels, shape[0], shape[3]
    corner = window.leading[0] * row_length + window.leading[1] * channels
    fill = plan.product.input_zero_point ^ -128 if form == OFFSET_BYTES else plan.product.input_zero_point
    placement = window.image[0], window.image[1] * channels, row_length, corner, fill
    starts = _grid(window.output, window.stride, row_length, channels)
    loop = FixedTypes(convolve, (units, placement, starts, matrix, output_constants(plan.output, units, bias.size)))
    block = min(rounded_up(_BLOCK_SUMS // bias.size or 1, ROWS_IN_CACHE), starts.size)
    # A last vector, or an odd run's last pair, reads past the image against weights of zero.
    work = PerThread(((window.padded[0] * row_length + LANES,), form), ((block * bias.size,), bias.dtype))
    nanoseconds = prod(shape) * plan.product.weights.shape[1] * NANOSECONDS_A_PRODUCT
    return over_items(loop, work, (shape, dtype), images, nanoseconds)


@cpu_kernel(Convolution)
def prepare_convolution(plan: Convolution) -> Step:
    window, channels = plan.window, plan.input_channels
    # Without dilation, a whole row of the window lies side by side in the image.
    runs = (window.size[0], 1) if window.dilation[1] == 1 else window.size
    run_starts = _grid(runs, window.dilation, window.padded[1] * channels, channels)
    weights, bias = centred_weights(plan.product)
    form = staged_type(plan.output.dtype, [weights], rows_overlap=True)
    return _prepare(_convolve, plan, channels, pack(weights, bias, form, run_starts), form)


@cpu_kernel(DepthwiseConvolution)
def prepare_depthwise_convolution(plan: DepthwiseConvolution) -> Step:
    if plan.input_channels == 1:
        return prepare_convolution(plan)
    window, units = plan.window, plan.output_shape[3]
    weights, bias = centred_weights(plan.product)
    width = rounded_up(units, LANES)
    by_tap = np.array([zero_padded(tap, width, np.int16) for tap in weights.T])
    offsets = _grid(window.size, window.dilation, window.padded[1] * units, units)
    run = _prepare(
        _convolve_depthwise, plan, units, _Taps(offsets, by_tap, zero_padded(bias, width, bias.dtype)), PAIRS
    )
    repeats = units // plan.input_channels
    return run if repeats == 1 else lambda x: run(x.repeat(repeats, axis=3))
