"""Writes this folder's model and input, and what the real TensorFlow Lite Micro gives for them.

Needs the tflite-micro package, from qarith's `test` extra.
"""

from pathlib import Path

import numpy as np
from tflite_micro import runtime

from qarith import explore, ops, tflite

HERE = Path(__file__).parent
INPUTS, CELLS, STEPS, FRAMES = 8, 16, 10, 4

rng = np.random.default_rng(0)
gates = [
    ops.Gate(rng.normal(0, 0.4, (CELLS, INPUTS)), rng.normal(0, 0.2, (CELLS, CELLS)), rng.normal(0, 0.3, CELLS))
    for _ in range(4)
]
samples = rng.normal(0, 1, (64, STEPS, INPUTS)).astype(np.float32)
layer = explore.quantize_lstm(ops.LSTM(*gates), samples, runtime="tflm")
tflite.Model.from_lstm(layer, steps=STEPS).save(HERE / "model.tflite")
frames = layer.quantization.input.quantize(samples[:FRAMES, None]).data
np.save(HERE / "input.npy", frames)

interpreter = runtime.Interpreter.from_file(str(HERE / "model.tflite"))
lines = []
for frame in frames:
    interpreter.set_input(frame, 0)
    interpreter.invoke()
    lines += [f"I app: output: {', '.join(map(str, step))}\n" for step in interpreter.get_output(0)[0]]
(HERE / "uart.log").write_text("".join(lines))
