"""Draws the README's picture, and those of docs/exploring.md from the same samples as its text."""

from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from qarith import QParams, QTensor, example, explore, ops, tflite

FOLDER = Path(__file__).parents[1] / "docs" / "pictures"


def save(figure, name):
    drawing = BytesIO()
    figure.savefig(drawing, format="png", dpi=90)
    # A palette makes the file a third of the size.
    Image.open(drawing).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(FOLDER / name, optimize=True)


def runtimes_side_by_side():
    """A dense layer that multiplies by a quarter. Codes that differ from TFLM's stand out."""
    inputs = np.arange(-10, 11)
    x, weights = QTensor(inputs[:, None], QParams(0.5)), QTensor([[1]], QParams(0.5))
    codes = {
        runtime: ops.fully_connected(x, weights, [0], QParams(1), runtime=runtime).data.ravel()
        for runtime in ("tflm", "litert_ref", "litert_opt", "litert_xnnpack")
    }
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    figure.suptitle("One int8 layer that multiplies by 1/4, on four runtimes")
    for axes, (runtime, output) in zip(figure.subplots(1, len(codes), sharey=True), codes.items(), strict=True):
        differs = output != codes["tflm"]
        axes.plot(inputs, inputs / 4, color="silver", label="exact")
        axes.plot(inputs[~differs], output[~differs], "o", markersize=4, label="output code")
        axes.plot(inputs[differs], output[differs], "D", markersize=6, label="differs from tflm")
        axes.set(title=runtime, xlabel="input code")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main():
    images = np.load(example.SAMPLES)["input0"]
    samples = images + np.random.default_rng(0).normal(0, 0.05, images.shape)
    samples[7, 3, 4] = 40
    layer = tflite.load(example.FLOAT_MODEL).lstm()
    FOLDER.mkdir(exist_ok=True)
    save(runtimes_side_by_side(), "runtimes.png")
    save(explore.compare_methods(samples).plot(), "tensor.png")
    save(explore.sweep_lstm(layer, samples, "input_range", runtime="litert_ref").plot(), "input_range.png")


if __name__ == "__main__":
    main()
