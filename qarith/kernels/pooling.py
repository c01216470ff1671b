"""The pools, a vector of channels at a time."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.words import cast, where
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.lanes import LANES, load, store, zeros
from qarith.kernels.recording import recordable
from qarith.plans.pooling import FloatPool, OverWindows, Pool


class _Settings(NamedTuple):
    size: tuple[int, int]
    stride: tuple[int, int]
    leading: tuple[int, int]
    averages: bool
    low: Word
    high: Word


@body
def _no_codes() -> Word:
    return zeros()


@body
def _no_floats() -> Word:
    return cast(zeros(), np.float64)


@body
def _mean_code(total: Word, cells: int) -> Word:
    """The sum and its half wrap at 32 bits. A float64 quotient of such words truncates to the exact one."""
    half = cells // 2
    return cast(cast(where(total > 0, total + half, total - half), np.float64) / cells, np.int32)


@body
def _mean_float(total: Word, cells: int) -> Word:
    return total / cells


@cache
def _over_windows(nothing: Step, mean: Step) -> Step:
    def pool(settings: _Settings, x: Array, out: Array) -> None:
        """A pixel's last vector spills into the next pixel, before that is written. An average of NaN stays NaN."""
        (_, height, width, channels), (size, stride, leading, averages, low, high) = x.shape, settings
        target = 0
        for image, row, column in np.ndindex(out.shape[:3]):
            top, left = row * stride[0] - leading[0], column * stride[1] - leading[1]
            rows = range(max(top, 0), min(top + size[0], height))
            columns = range(max(left, 0), min(left + size[1], width))
            for channel in range(0, channels, LANES):
                total = nothing() if averages else nothing() + low
                for y in rows:
                    for z in columns:
                        at = ((image * height + y) * width + z) * channels + channel
                        values = load(x, at, LANES) if at + LANES <= x.size else load(x, at, x.size - at)
                        total = total + values if averages else max(values, total)
                pooled = mean(total, len(rows) * len(columns)) if averages else total
                store(out, target + channel, min(LANES, out.size - target - channel), min(high, max(low, pooled)))
            target += channels

    return kernel(pool)


@cpu_kernel(Pool, FloatPool)
def prepare_pool(plan: OverWindows) -> Step:
    window = plan.window
    number: Any = float if isinstance(plan, FloatPool) else int
    pool = _over_windows(_no_floats, _mean_float) if number is float else _over_windows(_no_codes, _mean_code)
    settings = _Settings(window.size, window.stride, window.leading, plan.averages, number(plan.low), number(plan.high))
    loop = FixedTypes(pool, settings)

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, x.dtype)
        loop.call(np.ascontiguousarray(x), out)
        return out

    return recordable(run)
