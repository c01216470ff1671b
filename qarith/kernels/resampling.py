"""RESIZE_BILINEAR. Each float method is a body that blends the four pixels around an output."""

from functools import cache
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.elementary import nearest_shift
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.float32 import multiply_add
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.recording import recordable
from qarith.plans.resampling import Bilinear, FixedPointBilinear, Float32Bilinear, FloatBilinear

# Top left, top right, bottom left, bottom right.
Corners = tuple[Word, Word, Word, Word]


@body
def _float_blend(corners: Corners, down: Word, across: Word, constants: Any) -> Word:
    top_left, top_right, bottom_left, bottom_right = corners
    top, bottom = top_left * (1 - across) + top_right * across, bottom_left * (1 - across) + bottom_right * across
    return top * (1 - down) + bottom * down


@body
def _float32_blend(corners: Corners, down: Word, across: Word, constants: Any) -> Word:
    (top_left, top_right, bottom_left, bottom_right), (multiplies_weights_first, is_fused) = corners, constants
    bottom, right = np.float32(down), np.float32(across)
    top, left = np.float32(1) - bottom, np.float32(1) - right
    if multiplies_weights_first:
        total = multiply_add(np.float32(top_left), top * left, np.float32(top_right) * (top * right), is_fused)
        total = multiply_add(np.float32(bottom_left), bottom * left, total, is_fused)
        total = multiply_add(np.float32(bottom_right), bottom * right, total, is_fused)
    else:
        total = multiply_add(np.float32(top_left) * top, left, np.float32(bottom_left) * bottom * left, is_fused)
        total = multiply_add(np.float32(top_right) * top, right, total, is_fused)
        total = multiply_add(np.float32(bottom_right) * bottom, right, total, is_fused)
    return np.int32(total + np.float32(0.5))


@cache
def _over_pixels(blend: Step) -> Step:
    def resize(rows: Any, columns: Any, constants: Any, x: Array, out: Array) -> None:
        for image, row in np.ndindex(out.shape[:2]):
            top, bottom, down = x[image, rows.lower[row]], x[image, rows.upper[row]], rows.weight[row]
            for column in range(out.shape[2]):
                left, right, across = columns.lower[column], columns.upper[column], columns.weight[column]
                top_left, top_right, bottom_left, bottom_right = top[left], top[right], bottom[left], bottom[right]
                pixel = out[image, row, column]
                for at in range(pixel.size):
                    corners = top_left[at], top_right[at], bottom_left[at], bottom_right[at]
                    pixel[at] = blend(corners, down, across, constants)

    return kernel(resize)


@kernel
def _resize_fixed_point(rows: Any, columns: Any, bits: int, ties_away: bool, x: Array, out: Array, line: Array) -> None:
    """Nothing is rounded before the end, so two rows are blended into `line` once for all of an output row."""
    (_, height, width, channels), done = x.shape, 0
    length = width * channels
    for image, row in np.ndindex(out.shape[:2]):
        upper, lower = (image * height + rows.lower[row]) * length, (image * height + rows.upper[row]) * length
        for at in range(0, length, LANES):
            count = min(LANES, length - at)
            top, bottom = load(x, upper + at, count), load(x, lower + at, count)
            store(line, at, LANES, (top << bits) + (bottom - top) * rows.weight[row])
        for column in range(out.shape[2]):
            first, second = columns.lower[column] * channels, columns.upper[column] * channels
            # A pixel's last vector spills into the next pixel, before that is written.
            for at in range(0, channels, LANES):
                left, right = load(line, first + at, LANES), load(line, second + at, LANES)
                blended = nearest_shift((left << bits) + (right - left) * columns.weight[column], 2 * bits, ties_away)
                store(out, done + at, min(LANES, out.size - done - at), blended)
            done += channels


def _prepare(plan: Bilinear, blend: Step, *constants: Any) -> Step:
    resize = FixedTypes(_over_pixels(blend), plan.rows, plan.columns, constants)

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, plan.dtype)
        resize.call(np.ascontiguousarray(x), out)
        return out

    return recordable(run)


@cpu_kernel(FloatBilinear)
def prepare_float_bilinear(plan: FloatBilinear) -> Step:
    return _prepare(plan, _float_blend)


@cpu_kernel(FixedPointBilinear)
def prepare_fixed_point_bilinear(plan: FixedPointBilinear) -> Step:
    resize = FixedTypes(_resize_fixed_point, plan.rows, plan.columns, plan.weight_bits, plan.ties_away)
    line_type = np.int32 if 8 * plan.dtype.itemsize + 2 * plan.weight_bits < 31 else np.int64

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, plan.dtype)
        resize.call(np.ascontiguousarray(x), out, np.empty(x.shape[2] * x.shape[3] + LANES, line_type))
        return out

    return recordable(run)


@cpu_kernel(Float32Bilinear)
def prepare_float32_bilinear(plan: Float32Bilinear) -> Step:
    return _prepare(plan, _float32_blend, plan.multiplies_weights_first, plan.is_fused)
