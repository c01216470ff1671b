"""The pools."""

from functools import cache
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.words import clamp, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, launch, plain
from qarith.kernels.recording import recordable
from qarith.plans.pooling import FloatPool, OverWindows, Pool


@body
def _code(total: Word, cells: int, low: Word, high: Word) -> Word:
    nudged = wrap32(total + cells // 2 if wrap32(total) > 0 else total - cells // 2)
    return clamp(-(-nudged // cells) if nudged < 0 else nudged // cells, low, high)


@body
def _float(total: Word, cells: int, low: Word, high: Word) -> Word:
    """NaN stays NaN."""
    value = total / cells
    return low if value < low else high if value > high else value


@cache
def _over_windows(finish: Step) -> Step:
    def pool(x: Array, out: Array, totals: Array, geometry: Any, averages: bool, low: Word, high: Word) -> None:
        size, stride, leading = geometry
        for image, row, column in np.ndindex(out.shape[:3]):
            top, left = row * stride[0] - leading[0], column * stride[1] - leading[1]
            rows = range(max(top, 0), min(top + size[0], x.shape[1]))
            columns = range(max(left, 0), min(left + size[1], x.shape[2]))
            totals[:] = 0 if averages else low
            for y in rows:
                for z in columns:
                    pixel = x[image, y, z]
                    for channel in range(totals.size):
                        total, value = totals[channel], pixel[channel]
                        totals[channel] = total + value if averages else value if value > total else total
            cells = len(rows) * len(columns) if averages else 1
            for channel, total in enumerate(totals):
                out[image, row, column, channel] = finish(total, cells, low, high)

    return kernel(pool)


@cpu_kernel(Pool, FloatPool)
def prepare_pool(plan: OverWindows) -> Step:
    finish, total_type = (_float, np.float64) if isinstance(plan, FloatPool) else (_code, np.int64)
    pool, geometry = _over_windows(finish), (plan.window.size, plan.window.stride, plan.window.leading)

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, x.dtype)
        launch(pool, plain(x), out, np.empty(x.shape[3], total_type), geometry, plan.averages, plan.low, plan.high)
        return out

    return recordable(run)
