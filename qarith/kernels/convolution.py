"""The convolutions: each kind's weights and sums, for the loop of `bands`."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.bands import Image, Sums, prepare_bands
from qarith.kernels.buffers import Step, rounded_up, zero_padded
from qarith.kernels.dense import clip_constants, clip_rows
from qarith.kernels.depthwise import multiply_depthwise, pack_taps, pixels_as_one
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.product import Affine, Matrix, centred_weights, multiply, pack, pitch_of
from qarith.kernels.recording import rearranged, recordable
from qarith.kernels.requantize import output_constants, requantize_rows
from qarith.kernels.staging import FLOATS, OFFSET_BYTES, PAIRS, staged_type
from qarith.kernels.target import HAS_VNNI
from qarith.plans.convolution import Convolution, DepthwiseConvolution, FloatConvolution, FloatDepthwiseConvolution
from qarith.plans.window import Window

# With fewer units, the panel for the weights' offset costs more than bytes save.
_UNITS_WORTH_OFFSETTING = 2 * PANEL


class Filters(NamedTuple):
    """An integer or a float convolution, apart from its geometry. The weights and the bias are those of `multiply`."""

    weights: Array
    bias: Array
    # What pads the image, and the type in which it is staged.
    fill: int
    form: np.dtype[Any]
    # The output stage, its constants for so many units, such a pitch and so many pixels as one, and its type.
    finish: Step
    constants: Callable[[int, int, int], Any]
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


@body
def _multiply_groups(x: Array, starts: Array, rows: int, groups: _Groups, out: Array, pitch: int) -> None:
    """A group's last panel spills into the next group's sums, before those are written."""
    stacked = groups.matrices
    for group in range(len(stacked.panels)):
        matrix = Matrix(stacked.offsets, stacked.panels[group], stacked.bias[group], stacked.doubles)
        multiply(x[group * groups.channels :], starts, rows, matrix, out[group * groups.units :], pitch)


@body
def _multiply_offset(x: Array, starts: Array, rows: int, matrix: Matrix, out: Array, pitch: int) -> None:
    """Each unit of the last panel holds what the weights' offset has added to every other unit."""
    multiply(x, starts, rows, matrix, out, pitch)
    for row in range(rows):
        last = (row + 1) * pitch - PANEL
        excess = load(out, last, LANES)
        for at in range(row * pitch, last, LANES):
            store(out, at, LANES, load(out, at, LANES) - excess)


def _image(filters: Filters, window: Window, channels: int, batch: int) -> Image:
    fill = filters.fill
    if filters.form == OFFSET_BYTES:
        fill = (fill - 128 if filters.dtype == np.uint8 else fill) ^ -128
    return Image(batch, channels, window, filters.form, fill)


def _prepare(filters: Filters, image: Image, product: Step, matrix: Any, pitch: int, pixels: int = 1) -> Step:
    units, depth = filters.weights.shape
    sums = Sums(product, matrix, units, depth, pitch, filters.bias.dtype, pixels)
    return prepare_bands(image, sums, filters.finish, filters.constants(units, pitch, pixels), filters.dtype)


def _offset_into_bytes(filters: Filters) -> Affine:
    """Weights that had a zero point, moved into int8, and then a panel of units whose weights are all that offset."""
    units, depth = filters.weights.shape
    offset = -128 - min(int(filters.weights.min()), 0)
    weights = np.full((rounded_up(units, PANEL) + PANEL, depth), offset, np.int8)
    weights[:units] = filters.weights + offset
    bias = zero_padded(filters.bias, len(weights), np.int64)
    if filters.dtype == np.uint8:  # Its codes are staged as they are, so what `pack` takes off goes back.
        bias += 128 * weights.sum(axis=1, dtype=np.int64)
    return weights, bias.astype(np.int32)


def prepare_ungrouped(filters: Filters, window: Window, channels: int, batch: int) -> Step:
    product, affine = multiply, (filters.weights, filters.bias)
    has_bytes = HAS_VNNI and filters.dtype.itemsize == 1
    if filters.form == PAIRS and has_bytes and len(filters.weights) >= _UNITS_WORTH_OFFSETTING:
        product, affine, filters = _multiply_offset, _offset_into_bytes(filters), filters._replace(form=OFFSET_BYTES)
    image = _image(filters, window, channels, batch)
    # Without dilation, a whole row of the window lies side by side in the image.
    runs = (window.size[0], 1) if window.dilation[1] == 1 else window.size
    matrix = pack(*affine, filters.form, image.grid(runs, window.dilation))
    return _prepare(filters, image, product, matrix, pitch_of(matrix, len(filters.weights)))


def _prepare_grouped(filters: Filters, window: Window, channels: int, batch: int, groups: int) -> Step:
    image, units = _image(filters, window, channels, batch), len(filters.weights)
    parts = zip(np.split(filters.weights, groups), np.split(filters.bias, groups), strict=True)
    each = [pack(weights, bias, filters.form, image.grid(window.size, window.dilation)) for weights, bias in parts]
    stacked = each[0]._replace(panels=np.stack([m.panels for m in each]), bias=np.stack([m.bias for m in each]))
    matrix = _Groups(stacked, channels // groups, units // groups)
    return _prepare(filters, image, _multiply_groups, matrix, rounded_up(units, LANES) + LANES)


def _prepare_depthwise(filters: Filters, window: Window, channels: int, batch: int) -> Step:
    filters = filters if filters.form == FLOATS else filters._replace(form=PAIRS)
    units = len(filters.weights)
    image, repeats = _image(filters, window, units, batch), units // channels
    pixels = pixels_as_one(units, window)
    matrix = pack_taps(filters.weights, filters.bias, filters.form, image.grid(window.size, window.dilation), pixels)
    run = _prepare(filters, image, multiply_depthwise, matrix, pitch_of(matrix, pixels * units), pixels)
    if repeats == 1:
        return run
    return recordable(lambda x: run(rearranged(lambda array: array.repeat(repeats, axis=3), x)))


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
