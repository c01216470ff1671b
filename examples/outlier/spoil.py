"""Quantizes the network with one wrong pixel among its calibration images, as a sensor's glitch would give."""

from pathlib import Path

import numpy as np

from qarith import explore

HERE = Path(__file__).parent

images = np.load(HERE / "calibration.npz")["input0"]
images[0, 4, 4] = 80
explore.quantize_model(HERE / "float.tflite", images).save("spoiled.tflite")
