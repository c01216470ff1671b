"""Our quantized files in the real TFLM and LiteRT."""

import numpy as np
import pytest

from qarith import example, explore, tflite
from tests.explore.helpers import codes_for, every_operator, outputs_as_predicted, samples_for
from tests.live.real import RUNTIMES
from tests.tools import RECORDED, needs_recorded

MNIST = RECORDED / "mnist_lstm_float"
LITERT = RUNTIMES[1:]


@needs_recorded
@pytest.mark.parametrize(("dtype", "runtime"), [*(("int8", runtime) for runtime in RUNTIMES), ("int16", "tflm")])
def test_mnist_reads_its_ten_digits(real, dtype, runtime):
    images = np.load(MNIST.with_suffix(".npz"))["input0"]
    model = explore.quantize_model(MNIST.with_suffix(".tflite"), images, dtype)
    read = [outputs_as_predicted(real, runtime, model, [[x]])[0][0].argmax() for x in codes_for(model, images)]
    assert read == list(range(10))


@pytest.mark.parametrize(
    ("dtype", "runtime", "options"),
    [
        *(("int8", runtime, {}) for runtime in RUNTIMES),
        ("int16", "tflm", {"time_major": True}),
        ("int8", "litert_ref", {"layer_norm": True, "peephole": True, "projection": True, "projection_clip": 0.5}),
    ],
)
def test_every_operator(real, dtype, runtime, options):
    samples = samples_for(source := every_operator(**options), 4)
    model = explore.quantize_model(source, samples, dtype)
    outputs_as_predicted(real, runtime, model, codes_for(model, samples)[:, None])


@pytest.mark.parametrize("runtime", LITERT)
def test_the_example(real, runtime):
    outputs_as_predicted(real, runtime, tflite.load(example.MODEL), np.load(example.INPUTS)["input0"][:, None])
