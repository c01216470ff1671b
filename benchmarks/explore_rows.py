"""The sweep of one tensor, and the blame and the retuning of a model."""

from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from qarith import QParams, explore


def model_rows(path):
    # Blocks of colour: on uniform noise the classifier gives one answer.
    images = np.random.default_rng(0).uniform(0, 255, (100, 4, 4, 3)).repeat(8, axis=1).repeat(8, axis=2)
    yield Row("blame on mlperf_resnet8, 100 samples", lambda: explore.blame(path, images, runtime="tflm"), goal=30)
    yield Row("retune on the same", lambda: explore.retune(path, images, runtime="tflm"), goal=180)


def rows(published_folder):
    if published_folder is not None:
        yield from model_rows(Path(published_folder, "mlperf_resnet8.tflite"))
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
