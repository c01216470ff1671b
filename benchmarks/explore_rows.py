"""The sweep of one tensor."""

import numpy as np

from benchmarks.harness import Row
from qarith import QParams, explore


def rows():
    values = np.random.default_rng(0).standard_t(4, 1_000_000).astype(np.float32)
    scales, zero_points = np.geomspace(0.005, 0.5, 256), np.arange(-128, 128)

    def sweep():
        return explore.sweep(values, "int8", scales, zero_points)

    def agrees_with_quantizing():
        result = sweep()
        error = QParams(scales[100], zero_points[50]).quantize(values).dequantize() - values
        return np.isclose((result.rounding_mse + result.clipping_mse)[100, 50], np.mean(error**2), rtol=1e-9, atol=0)

    work = "sweep, 256 by 256 grid, 1M values"
    yield Row(work, sweep, goal=3, confirm=agrees_with_quantizing)
    yield Row(f"{work}, two threads", sweep, {"one thread": sweep}, 1.7, agrees_with_quantizing, threads=2)
