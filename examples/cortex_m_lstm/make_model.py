"""Writes this folder's streaming model and its input."""

from pathlib import Path

import numpy as np

from qarith import explore, ops, tflite

HERE = Path(__file__).parent
INPUTS, CELLS, FRAMES = 8, 16, 20

rng = np.random.default_rng(0)
gates = [
    ops.Gate(rng.normal(0, 0.4, (CELLS, INPUTS)), rng.normal(0, 0.2, (CELLS, CELLS)), rng.normal(0, 0.3, CELLS))
    for _ in range(4)
]
streams = rng.normal(0, 1, (64, FRAMES, INPUTS)).astype(np.float32)
layer = explore.quantize_lstm(ops.LSTM(*gates), streams, runtime="tflm")
tflite.Model.from_lstm(layer, steps=1).save(HERE / "model.tflite")
np.save(HERE / "frames.npy", layer.quantization.input.quantize(streams[0, :, None, None]).data)
