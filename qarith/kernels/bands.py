"""The loop of every convolution. A band of an image's rows is padded and staged, so that it stays in the cache, and
is then multiplied and finished."""

from collections.abc import Callable
from functools import cache
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import body, kernel
from qarith.kernels.buffers import FixedTypes, Scratch, Step, over_items, rounded_up
from qarith.kernels.lanes import LANES, store, zeros
from qarith.kernels.product import NANOSECONDS_A_PRODUCT, ROWS_IN_CACHE, TILE_ROWS
from qarith.kernels.staging import stage
from qarith.plans.window import Window

# A band stays in the first cache.
_BAND_BYTES = 8192


class Image(NamedTuple):
    """A batch of images as a window meets them. `fill` pads them, in the staged `form`."""

    batch: int
    channels: int
    window: Window
    form: np.dtype[Any]
    fill: int

    @property
    def row_length(self) -> int:
        return self.window.padded[1] * self.channels

    def grid(self, counts: tuple[int, int], spacing: tuple[int, int]) -> Array:
        """Flat positions of a grid of pixels in the padded image."""
        down, across = spacing[0] * self.row_length, spacing[1] * self.channels
        return (np.arange(0, counts[0] * down, down)[:, None] + np.arange(0, counts[1] * across, across)).ravel()


class Layer(NamedTuple):
    """`compute(padded, starts, rows, constants, out, first, work)` writes outputs from flat position `first`."""

    compute: Step
    constants: Any
    units: int
    depth: int
    # A row is for so many pixels side by side.
    pixels: int
    dtype: np.dtype[Any]


class _Bands(NamedTuple):
    """Lengths along a row count values, not pixels."""

    height: int
    length: int
    padded_length: int
    top_margin: int
    left_margin: int
    fill: int
    stride: int
    # How many rows one window spans.
    extent: int
    output_height: int
    output_width: int
    output_rows_in_band: int
    bands_in_image: int


@body
def _fill(padded: Array, start: int, stop: int, value: int) -> None:
    """It may spill past `stop`."""
    for at in range(start, stop, LANES):
        store(padded, at, LANES, zeros() + value)


@body
def _stage_band(x: Array, image: int, top: int, rows: int, bands: _Bands, padded: Array) -> None:
    """So many rows from row `top`, which may lie above the image."""
    row, stop, filled = max(top, 0), min(top + rows, bands.height), 0
    # With no padding between them, the rows are one.
    together = stop - row if bands.length == bands.padded_length else 1
    while row < stop:
        start, length = (row - top) * bands.padded_length + bands.left_margin, together * bands.length
        _fill(padded, filled, start, bands.fill)
        stage(x, (image * bands.height + row) * bands.length, padded, start, length)
        row, filled = row + together, start + length
    _fill(padded, filled, rows * bands.padded_length, bands.fill)


@cache
def _band_loop(compute: Step) -> Step:
    def convolve(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
        (units, bands, starts, constants), (own_work, padded) = layer, work
        for item in range(start, stop):
            image, first_row = item // bands.bands_in_image, item % bands.bands_in_image * bands.output_rows_in_band
            rows = min(bands.output_rows_in_band, bands.output_height - first_row)
            top, rows_read = first_row * bands.stride - bands.top_margin, (rows - 1) * bands.stride + bands.extent
            _stage_band(x, image, top, rows_read, bands, padded)
            pixels, done = rows * bands.output_width, (image * bands.output_height + first_row) * bands.output_width
            compute(padded, starts, pixels, constants, out, done * units, own_work)

    return kernel(convolve)


def _bands_of(image: Image, pixels_as_one: int) -> _Bands:
    """A band holds whole tiles of pixels, and is tall enough that the rows which it shares with the next are few."""
    window, channels = image.window, image.channels
    stride, extent = window.stride[0], (window.size[0] - 1) * window.dilation[0] + 1
    output_height, output_width = window.output[0], window.output[1] // pixels_as_one
    rows_that_fit = _BAND_BYTES // max(stride * image.row_length * image.form.itemsize, 1)
    wanted = max(rows_that_fit, 4 * (extent - stride) // stride, ROWS_IN_CACHE // max(output_width, 1), 1)
    rows = max(min(rounded_up(wanted, TILE_ROWS // gcd(TILE_ROWS, output_width)), output_height), 1)
    return _Bands(
        height=window.image[0],
        length=window.image[1] * channels,
        padded_length=image.row_length,
        top_margin=window.leading[0],
        left_margin=window.leading[1] * channels,
        fill=image.fill,
        stride=stride,
        extent=extent,
        output_height=output_height,
        output_width=output_width,
        output_rows_in_band=rows,
        bands_in_image=-(-output_height // rows),
    )


def prepare_bands(image: Image, layer: Layer, work_for: Callable[[int], tuple[Shape, DTypeLike]]) -> Step:
    """`work_for` gives the working memory that `compute` needs for so many rows."""
    bands, (down, across) = _bands_of(image, layer.pixels), image.window.stride
    rows, units = bands.output_rows_in_band, layer.pixels * layer.units
    starts = image.grid((rows, bands.output_width), (down, across * layer.pixels))
    # A last tile, or an odd run's last pair, reads past the band, for sums that are dropped or against weights of zero.
    band_size = ((rows - 1) * bands.stride + bands.extent) * image.row_length + 2 * LANES
    work, items = Scratch(work_for(starts.size), ((band_size,), image.form)), image.batch * bands.bands_in_image
    loop = FixedTypes(_band_loop(layer.compute), (units, bands, starts, layer.constants))
    nanoseconds = items * starts.size * units * layer.depth * NANOSECONDS_A_PRODUCT
    return over_items(loop, work, ((image.batch, *image.window.output, layer.units), layer.dtype), items, nanoseconds)
