"""The convolutions: each kind's weights and sums, for the loop of `bands`."""

from functools import cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import body
from qarith.kernels import fused
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.bands import Image, Layer, prepare_bands
from qarith.kernels.buffers import Step, rounded_up, zero_padded
from qarith.kernels.dense import Filters, over_rows_of, prepare_dense
from qarith.kernels.depthwise import multiply_depthwise, pack_taps
from qarith.kernels.fused import BROAD, Fused, overlapping
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.lanes import LANES
from qarith.kernels.product import TILE_ROWS, Affine, Matrix, multiply, pack, pitch_of
from qarith.kernels.recording import rearranged, recordable
from qarith.kernels.requantize import is_usual
from qarith.kernels.single_rows import prepare_whole_depthwise
from qarith.kernels.staging import FLOATS, OFFSET_BYTES, PAIRS, staged_type
from qarith.kernels.target import HAS_VNNI
from qarith.plans.convolution import Convolution, DepthwiseConvolution, FloatConvolution, FloatDepthwiseConvolution
from qarith.plans.rescale import Requantize
from qarith.plans.window import Window

# With fewer units, the panel for the weights' offset costs more than bytes save.
_UNITS_WORTH_OFFSETTING = 2 * PANEL
# A whole row of pixels is taken as one up to so many units.
_LONGEST_ROW = 512
# The sums of a block stay in the first cache.
_BLOCK_SUMS = 2048


class _Passes(NamedTuple):
    """A block of rows of sums, which are `pitch` apart, and then the output stage with its `constants`."""

    matrix: Any
    constants: Any
    units: int
    pitch: int
    block: int


class _Groups(NamedTuple):
    """A `Matrix` for each group, with the panels and the biases stacked, and the size of a group."""

    matrices: Matrix
    channels: int
    units: int


@cache
def _in_two_passes(product: Step, finish: Step) -> Step:
    @body
    def compute(x: Array, starts: Array, rows: int, passes: _Passes, out: Array, first: int, acc: Array) -> None:
        (matrix, constants, units, pitch, block), done = passes, 0
        while done < rows:
            size = min(block, rows - done)
            product(x, starts[done:], size, matrix, acc, pitch)
            finish(constants, acc, out, first + done * units, size * units)
            done += size

    return compute


@body
def _multiply_groups(x: Array, starts: Array, rows: int, groups: _Groups, out: Array, pitch: int) -> None:
    """A group's last panel spills into the next group's sums, before those are written."""
    stacked = groups.matrices
    for group in range(len(stacked.panels)):
        matrix = Matrix(stacked.offsets, stacked.panels[group], stacked.bias[group], stacked.doubles)
        multiply(x[group * groups.channels :], starts, rows, matrix, out[group * groups.units :], pitch)


def _image(filters: Filters, form: np.dtype[Any], window: Window, channels: int, batch: int) -> Image:
    fill = filters.fill
    if form == OFFSET_BYTES:
        fill = (fill - 128 if filters.dtype == np.uint8 else fill) ^ -128
    return Image(batch, channels, window, form, fill)


def _prepare_passes(filters: Filters, image: Image, product: Step, matrix: Any, pitch: int, pixels: int = 1) -> Step:
    (units, depth), block = filters.weights.shape, rounded_up(_BLOCK_SUMS // pitch or 1, 2 * TILE_ROWS)
    passes = _Passes(matrix, filters.constants(units, pitch, pixels), pixels * units, pitch, block)
    layer = Layer(_in_two_passes(product, filters.finish), passes, units, depth, pixels, filters.dtype)
    return prepare_bands(image, layer, lambda rows: ((min(block, rows) * pitch + BROAD,), filters.bias.dtype))


def _prepare_fused(filters: Filters, image: Image, compute: Step, own: Fused, pixels: int) -> Step:
    units, depth = filters.weights.shape
    layer = Layer(compute, own, units, depth, pixels, filters.dtype)
    return prepare_bands(image, layer, lambda rows: ((rounded_up(rows, fused.ROWS) * LANES,), np.int32))


def _fusable_output(filters: Filters, window: Window, pixels: int) -> Requantize | None:
    """The output stage, if it is the usual one of bytes and there are rows enough for a tile."""
    output, rows = filters.output_of_words, prod(window.output) // pixels
    return output if output and output.dtype.itemsize == 1 and is_usual(output) and rows >= fused.ROWS - 1 else None


def _offset_into_bytes(affine: Affine, dtype: np.dtype[Any]) -> Affine:
    """Weights that had a zero point, moved into int8, and then a panel of units whose weights are all that offset."""
    units, depth = affine[0].shape
    offset = -128 - min(int(affine[0].min()), 0)
    weights = np.full((units + PANEL, depth), offset, np.int8)
    weights[:units] = affine[0] + offset
    bias = zero_padded(affine[1], len(weights), np.int64)
    if dtype == np.uint8:  # Its codes are staged as they are, so what `pack` takes off goes back.
        bias += 128 * weights.sum(axis=1, dtype=np.int64)
    return weights, bias.astype(np.int32)


def _side_by_side(filters: Filters, window: Window, pixels: int) -> Affine:
    """The units of so many neighbouring pixels, over one window that covers all of theirs."""
    if pixels == 1:
        return filters.weights, filters.bias
    taps, stride = filters.weights.reshape(len(filters.weights), *window.size, -1), window.stride[1]
    margins = ((0, 0), (0, 0), (0, (pixels - 1) * stride), (0, 0))
    weights = np.concatenate([np.roll(np.pad(taps, margins), pixel * stride, axis=2) for pixel in range(pixels)])
    return weights.reshape(len(weights), -1), np.tile(filters.bias, pixels)


def prepare_ungrouped(filters: Filters, window: Window, channels: int, batch: int) -> Step:
    """Few units leave lanes idle, so neighbouring pixels are taken as one. Not floats: zero times infinity is NaN."""
    units, form, pixels = len(filters.weights), staged_type(filters.dtype, [filters.weights], rows_overlap=True), 1
    if form != FLOATS and window.dilation[1] == 1 and window.stride[1] <= window.size[1] and PANEL % units == 0:
        pixels = gcd(PANEL // units, window.output[1])
    (weights, bias), row = _side_by_side(filters, window, pixels), pixels * units
    # Without dilation, a whole row of the window lies side by side in the image.
    runs = (window.size[0], 1) if window.dilation[1] == 1 else window.size
    image, output = _image(filters, form, window, channels, batch), _fusable_output(filters, window, pixels)
    run_starts = image.grid(runs, window.dilation)
    if output is None or row < LANES or rounded_up(row, PANEL) % LANES:
        matrix = pack(weights, bias, form, run_starts)
        return _prepare_passes(filters, image, multiply, matrix, pitch_of(matrix, row), pixels)
    order = overlapping(row, LANES)
    compute, affine = fused.convolve, (weights[order], bias[order])
    if form == PAIRS and HAS_VNNI and row >= _UNITS_WORTH_OFFSETTING:
        compute, affine = fused.convolve_offset, _offset_into_bytes(affine, filters.dtype)
        image = _image(filters, OFFSET_BYTES, window, channels, batch)
    own = Fused.of(pack(*affine, image.form, run_starts), output, units, order)
    return _prepare_fused(filters, image, compute, own, pixels)


def _prepare_grouped(filters: Filters, window: Window, channels: int, batch: int, groups: int) -> Step:
    form, units = staged_type(filters.dtype, [filters.weights], rows_overlap=True), len(filters.weights)
    image = _image(filters, form, window, channels, batch)
    parts = zip(np.split(filters.weights, groups), np.split(filters.bias, groups), strict=True)
    each = [pack(weights, bias, form, image.grid(window.size, window.dilation)) for weights, bias in parts]
    stacked = each[0]._replace(panels=np.stack([m.panels for m in each]), bias=np.stack([m.bias for m in each]))
    matrix = _Groups(stacked, channels // groups, units // groups)
    return _prepare_passes(filters, image, _multiply_groups, matrix, rounded_up(units, LANES) + LANES)


def _depthwise_pixels(units: int, window: Window) -> int:
    """Few units leave lanes idle. With a stride of 1, neighbouring pixels can be taken as one with more units."""
    width, filling = window.output[1], BROAD // gcd(units, BROAD)
    if window.stride[1] != 1:
        return 1
    if width % filling == 0 and filling * units <= _LONGEST_ROW:
        return filling
    return width if width * units <= _LONGEST_ROW else 1


def _prepare_depthwise(filters: Filters, window: Window, units: int, batch: int) -> Step:
    image = _image(filters, FLOATS if filters.dtype == FLOATS else PAIRS, window, units, batch)
    pixels, taps = _depthwise_pixels(units, window), image.grid(window.size, window.dilation)
    output, row = _fusable_output(filters, window, pixels), pixels * units
    if output is None or row < BROAD:
        matrix = pack_taps(filters.weights, filters.bias, image.form, taps, np.arange(rounded_up(row, BROAD)))
        return _prepare_passes(filters, image, multiply_depthwise, matrix, pitch_of(matrix, row), pixels)
    order = overlapping(row, BROAD)
    own = Fused.of(pack_taps(filters.weights, filters.bias, image.form, taps, order), output, units, order)
    return _prepare_fused(filters, image, fused.convolve_depthwise, own, pixels)


def _as_ungrouped(filters: Filters, channels: int) -> Filters:
    """Depthwise weights, with zeros for the channels that a unit does not read."""
    units, taps = filters.weights.shape
    weights = np.zeros((units, taps, channels), filters.weights.dtype)
    weights[np.arange(units), :, np.arange(units) // (units // channels)] = filters.weights
    return filters._replace(weights=weights.reshape(units, -1))


@cpu_kernel(Convolution, DepthwiseConvolution, FloatConvolution, FloatDepthwiseConvolution)
def prepare_convolution(plan: Convolution | FloatConvolution) -> Step:
    """The depth of the weights tells how many channels a unit reads."""
    filters, window, channels, images = Filters.of(plan), plan.window, plan.input_channels, plan.output_shape[0]
    units, channels_read = len(filters.weights), filters.weights.shape[1] // prod(window.size)
    is_one_window = window.size == window.image == window.padded
    if channels_read == channels:
        if is_one_window:
            return prepare_dense(filters, plan.output_shape)
        return prepare_ungrouped(filters, window, channels, images)
    if channels_read > 1:
        return _prepare_grouped(filters, window, channels, images, plan.groups)
    if channels <= 4 and units > channels and filters.dtype != FLOATS:  # A step multiplies so many channels anyway.
        return prepare_ungrouped(_as_ungrouped(filters, channels), window, channels, images)
    if is_one_window and (output := filters.output_of_words):
        loop, work = prepare_whole_depthwise((filters.weights, filters.bias), output)
        run = over_rows_of(filters, loop, work, plan.output_shape)
    else:
        run = _prepare_depthwise(filters, window, units, images)
    if units == channels:
        return run
    return recordable(lambda x: run(rearranged(lambda array: array.repeat(units // channels, axis=3), x)))
