"""The pools. The rows of a window are folded into one line, which then serves a whole row of the output."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.words import cast, where
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Scratch, Step
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.recording import recordable
from qarith.plans.pooling import FloatPool, OverWindows, Pool


class _Settings(NamedTuple):
    size: tuple[int, int]
    stride: tuple[int, int]
    leading: tuple[int, int]
    # What a fold starts from.
    nothing: Word
    low: Word
    high: Word


@body
def _added(total: Word, values: Word) -> Word:
    return total + values


@body
def _larger(total: Word, values: Word) -> Word:
    """NaN is passed over."""
    return max(values, total)


@body
def _as_it_is(total: Word, cells: int) -> Word:
    return total


@body
def _mean_code(total: Word, cells: int) -> Word:
    """The sum and its half wrap at 32 bits. A float64 quotient of such words truncates to the exact one."""
    half = cells // 2
    return cast(cast(where(total > 0, total + half, total - half), np.float64) / cells, np.int32)


@body
def _mean_float(total: Word, cells: int) -> Word:
    return total / cells


@cache
def _over_windows(fold: Step, finish: Step, sum_type: type) -> Step:
    def pool(settings: _Settings, x: Array, out: Array, line: Array) -> None:
        """A pixel's last vector spills into the next pixel, before that is written. An average of NaN stays NaN."""
        (images, height, width, channels), (size, stride, leading, nothing, low, high) = x.shape, settings
        length, target = width * channels, 0
        for image in range(images):
            for row in range(out.shape[1]):
                top = row * stride[0] - leading[0]
                rows, first = min(top + size[0], height) - max(top, 0), (image * height + max(top, 0)) * length
                # Near the input's end, a vector must not pass it.
                whole = min(length, x.size - first - (rows - 1) * length - LANES + 1)
                at = 0
                while at < length:
                    count = LANES if at < whole else length - at
                    total = fold(nothing, cast(load(x, first + at, count), sum_type))
                    for below in range(1, rows):
                        total = fold(total, load(x, first + below * length + at, count))
                    store(line, at, LANES, total)
                    at += LANES
                for column in range(out.shape[2]):
                    left = column * stride[1] - leading[1]
                    columns, start = min(left + size[1], width) - max(left, 0), max(left, 0) * channels
                    for channel in range(0, channels, LANES):
                        total = load(line, start + channel, LANES)
                        for beside in range(1, columns):
                            total = fold(total, load(line, start + beside * channels + channel, LANES))
                        pooled = min(high, max(low, finish(total, rows * columns)))
                        store(out, target + channel, min(LANES, out.size - target - channel), pooled)
                    target += channels

    return kernel(pool)


@cpu_kernel(Pool, FloatPool)
def prepare_pool(plan: OverWindows) -> Step:
    window, is_float = plan.window, isinstance(plan, FloatPool)
    number: Any = float if is_float else int
    sum_type: type
    if plan.averages:
        fold, nothing = _added, 0.0 if is_float else 0
        finish, sum_type = (_mean_float, np.float64) if is_float else (_mean_code, np.int32)
    else:
        fold, nothing, finish, sum_type = _larger, number(plan.low), _as_it_is, np.float32 if is_float else np.int32
    settings = _Settings(window.size, window.stride, window.leading, nothing, number(plan.low), number(plan.high))
    loop = FixedTypes(_over_windows(fold, finish, sum_type), settings)
    work = Scratch(((window.image[1] * plan.output_shape[3] + LANES,), sum_type))

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, x.dtype)
        loop.call(np.ascontiguousarray(x), out, *work.arrays)
        return out

    return recordable(run)
