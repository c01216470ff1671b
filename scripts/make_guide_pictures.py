"""Draws the pictures of docs/exploring.md, from the same samples as its text."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from qarith import example, explore, tflite

FOLDER = Path(__file__).parents[1] / "docs" / "pictures"


def save(result, name):
    drawing = BytesIO()
    result.plot().savefig(drawing, format="png", dpi=90)
    # A palette makes the file a third of the size.
    Image.open(drawing).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(FOLDER / name, optimize=True)


def main():
    images = np.load(example.SAMPLES)["input0"]
    samples = images + np.random.default_rng(0).normal(0, 0.05, images.shape)
    samples[7, 3, 4] = 40
    layer = tflite.load(example.FLOAT_MODEL).lstm()
    FOLDER.mkdir(exist_ok=True)
    save(explore.compare_methods(samples), "tensor.png")
    save(explore.sweep_lstm(layer, samples, "input_range", runtime="litert_ref"), "input_range.png")


if __name__ == "__main__":
    main()
