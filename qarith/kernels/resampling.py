"""RESIZE_BILINEAR. Each method is a body that blends the four pixels around an output."""

from functools import cache
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.words import widen
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.float32 import multiply_add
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
def _fixed_point_blend(corners: Corners, down: Word, across: Word, constants: Any) -> Word:
    (top_left, top_right, bottom_left, bottom_right), (bits, ties_away) = corners, constants
    top = (widen(top_left) << bits) + (widen(top_right) - widen(top_left)) * across
    bottom = (widen(bottom_left) << bits) + (widen(bottom_right) - widen(bottom_left)) * across
    return nearest_shift((top << bits) + (bottom - top) * down, 2 * bits, ties_away)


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
    return _prepare(plan, _fixed_point_blend, plan.weight_bits, plan.ties_away)


@cpu_kernel(Float32Bilinear)
def prepare_float32_bilinear(plan: Float32Bilinear) -> Step:
    return _prepare(plan, _float32_blend, plan.multiplies_weights_first, plan.is_fused)
