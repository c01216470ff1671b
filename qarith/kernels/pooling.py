"""The pools."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.fixedpoint.words import clamp, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, plain
from qarith.plans.pooling import Pool


@kernel
def _pool(x: Array, out: Array, totals: Array, geometry: Any, averages: bool, low: int, high: int) -> None:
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
                    total = totals[channel]
                    totals[channel] = total + pixel[channel] if averages else max(total, pixel[channel])
        cells = len(rows) * len(columns) if averages else 1
        for channel, total in enumerate(totals):
            nudged = wrap32(total + cells // 2 if wrap32(total) > 0 else total - cells // 2)
            out[image, row, column, channel] = clamp(-(-nudged // cells) if nudged < 0 else nudged // cells, low, high)


@cpu_kernel(Pool)
def prepare_pool(plan: Pool) -> Step:
    geometry = plan.window.size, plan.window.stride, plan.window.leading

    def run(x: Array) -> Array:
        out = np.empty(plan.output_shape, x.dtype)
        _pool(plain(x), out, np.empty(x.shape[3], np.int64), geometry, plan.averages, plan.low, plan.high)
        return out

    return run
