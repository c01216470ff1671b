"""The convolutions: pad an image, as int16 or float32, then multiply and finish a block of pixels at a time."""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, PerThread, Step, over_items, rounded_up, zero_padded
from qarith.kernels.dense import clip_constants, clip_rows
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, ROWS_IN_CACHE, Matrix, centred_weights, multiply, pack
from qarith.kernels.recording import rearranged, recordable
from qarith.kernels.requantize import output_constants, requantize_rows
from qarith.kernels.staging import FLOATS, OFFSET_BYTES, PAIRS, stage, staged_type
from qarith.kernels.tile import narrow_product
from qarith.plans.convolution import Convolution, DepthwiseConvolution, FloatConvolution, FloatDepthwiseConvolution
from qarith.plans.window import Window

# The sums of a block stay in the first cache.
_BLOCK_SUMS = 2048


class Filters(NamedTuple):
    """An integer or a float convolution, apart from its geometry. The weights and the bias are those of `multiply`."""

    weights: Array
    bias: Array
    # What pads the image, and the type in which it is staged.
    fill: int
    form: np.dtype[Any]
    # The output stage, its constants for so many units and such a pitch, and its type.
    finish: Step
    constants: Callable[[int, int], Any]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, plan: Convolution | FloatConvolution) -> "Filters":
        if isinstance(plan, FloatConvolution):
            return cls(plan.weights, plan.bias, 0, FLOATS, clip_rows, partial(clip_constants, plan), FLOATS)
        (weights, bias), dtype = centred_weights(plan.product), plan.output.dtype
        form, constants = staged_type(dtype, [weights], rows_overlap=True), partial(output_constants, plan.output)
        return cls(weights, bias, plan.product.input_zero_point, form, requantize_rows, constants, dtype)


class _Groups(NamedTuple):
    """A `Matrix` for each group, with the panels and the biases stacked, and the size of a group."""

    matrices: Matrix
    channels: int
    units: int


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
        if end < start:
            padded[end:start] = fill
        stage(images, (index * rows + row) * length, padded, start, length)
        end = start + length
    padded[end:] = fill


@body
def _multiply_depthwise(x: Array, starts: Array, rows: int, taps: _Taps, out: Array, pitch: int) -> None:
    """Like `multiply`, with an activation of its own for each unit.

    Four pixels share each load of weights, and none waits for its last sum. Past the last pixel, that one repeats.
    """
    (offsets, weights, bias), last = taps, rows - 1
    for first in range(0, rows, 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        at_a, at_b, at_c, at_d = starts[first], starts[second], starts[third], starts[fourth]
        for unit in range(0, pitch, LANES):
            a = b = c = d = load(bias, unit, LANES)
            for tap in range(offsets.size):
                offset, weight = offsets[tap] + unit, load(weights, tap * pitch + unit, LANES)
                a = a + narrow_product(load(x, at_a + offset, LANES), weight)
                b = b + narrow_product(load(x, at_b + offset, LANES), weight)
                c = c + narrow_product(load(x, at_c + offset, LANES), weight)
                d = d + narrow_product(load(x, at_d + offset, LANES), weight)
            store(out, first * pitch + unit, LANES, a)
            store(out, second * pitch + unit, LANES, b)
            store(out, third * pitch + unit, LANES, c)
            store(out, fourth * pitch + unit, LANES, d)


@body
def _multiply_groups(x: Array, starts: Array, rows: int, groups: _Groups, out: Array, pitch: int) -> None:
    """A group's last panel spills into the next group's sums, before those are written."""
    stacked = groups.matrices
    for group in range(len(stacked.panels)):
        matrix = Matrix(stacked.offsets, stacked.panels[group], stacked.bias[group], stacked.doubles)
        multiply(x[group * groups.channels :], starts, rows, matrix, out[group * groups.units :], pitch)


@cache
def _image_loop(product: Step, finish: Step) -> Step:
    """The kernel around `multiply` or its like, and `requantize_rows` or its like."""

    def convolve(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
        (units, pitch, placement, starts, matrix, constants), (padded, acc) = layer, work
        block, pixels = acc.size // pitch, starts.size
        for image in range(start, stop):
            _pad_image(x, image, padded, placement)
            for first in range(0, pixels, block):
                rows, done = min(block, pixels - first), image * pixels + first
                product(padded, starts[first:], rows, matrix, acc, pitch)
                finish(constants, acc, out[done * units : (done + rows) * units])

    return kernel(convolve)


def _grid(counts: tuple[int, int], spacing: tuple[int, int], row_length: int, channels: int) -> Array:
    """Flat positions of a grid of pixels in the padded image."""
    rows, columns = np.arange(counts[0]) * spacing[0], np.arange(counts[1]) * spacing[1]
    return np.add.outer(rows * row_length, columns * channels).reshape(-1)


def _prepare(
    filters: Filters, window: Window, channels: int, images: int, product: Step, matrix: Any, pitch: int
) -> Step:
    """`product` takes `matrix`, and writes rows of sums that are `pitch` apart."""
    row_length, (units, depth) = window.padded[1] * channels, filters.weights.shape
    corner = window.leading[0] * row_length + window.leading[1] * channels
    fill = filters.fill ^ -128 if filters.form == OFFSET_BYTES else filters.fill
    rows, length = window.image[0], window.image[1] * channels
    if length == row_length:  # With no padding between them, the rows are one.
        rows, length = 1, rows * length
    placement = rows, length, row_length, corner, fill
    starts, shape = _grid(window.output, window.stride, row_length, channels), (images, *window.output, units)
    layer = units, pitch, placement, starts, matrix, filters.constants(units, pitch)
    block = min(rounded_up(_BLOCK_SUMS // pitch or 1, ROWS_IN_CACHE), starts.size)
    # A last vector, or an odd run's last pair, reads past the image against weights of zero.
    work = PerThread(((window.padded[0] * row_length + LANES,), filters.form), ((block * pitch,), filters.bias.dtype))
    loop = FixedTypes(_image_loop(product, filters.finish), layer)
    return over_items(loop, work, (shape, filters.dtype), images, prod(shape) * depth * NANOSECONDS_A_PRODUCT)


def prepare_ungrouped(filters: Filters, window: Window, channels: int, images: int) -> Step:
    # Without dilation, a whole row of the window lies side by side in the image.
    runs = (window.size[0], 1) if window.dilation[1] == 1 else window.size
    run_starts = _grid(runs, window.dilation, window.padded[1] * channels, channels)
    matrix = pack(filters.weights, filters.bias, filters.form, run_starts)
    return _prepare(filters, window, channels, images, multiply, matrix, matrix.bias.size)


def _prepare_grouped(filters: Filters, window: Window, channels: int, images: int, groups: int) -> Step:
    run_starts, units = _grid(window.size, window.dilation, window.padded[1] * channels, channels), len(filters.weights)
    parts = zip(np.split(filters.weights, groups), np.split(filters.bias, groups), strict=True)
    each = [pack(weights, bias, filters.form, run_starts) for weights, bias in parts]
    stacked = each[0]._replace(panels=np.stack([m.panels for m in each]), bias=np.stack([m.bias for m in each]))
    matrix = _Groups(stacked, channels // groups, units // groups)
    return _prepare(filters, window, channels, images, _multiply_groups, matrix, rounded_up(units, LANES) + LANES)


def _prepare_depthwise(filters: Filters, window: Window, channels: int, images: int) -> Step:
    filters = filters if filters.form == FLOATS else filters._replace(form=PAIRS)
    units = len(filters.weights)
    width, repeats = rounded_up(units, LANES), units // channels
    by_tap = np.array([zero_padded(tap, width, filters.form) for tap in filters.weights.T])
    offsets = _grid(window.size, window.dilation, window.padded[1] * units, units)
    taps = _Taps(offsets, by_tap, zero_padded(filters.bias, width, filters.bias.dtype))
    run = _prepare(filters, window, units, images, _multiply_depthwise, taps, width)
    return (
        run if repeats == 1 else recordable(lambda x: run(rearranged(lambda array: array.repeat(repeats, axis=3), x)))
    )


@cpu_kernel(Convolution, DepthwiseConvolution, FloatConvolution, FloatDepthwiseConvolution)
def prepare_convolution(plan: Convolution | FloatConvolution) -> Step:
    """The depth of the weights tells how many channels a unit reads."""
    filters, window, channels, images = Filters.of(plan), plan.window, plan.input_channels, plan.output_shape[0]
    channels_read = filters.weights.shape[1] // prod(window.size)
    if channels_read == channels:
        return prepare_ungrouped(filters, window, channels, images)
    if channels_read == 1:
        return _prepare_depthwise(filters, window, channels, images)
    return _prepare_grouped(filters, window, channels, images, plan.groups)
