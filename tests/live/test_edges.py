"""Odd models that a runtime runs in a defined way, and that we must therefore run too."""

import numpy as np
import pytest

from qarith import QParams, QTensor
from tests.live.random_models import KINDS
from tests.live.real import RUNTIMES, difference, predict
from tests.live.sketch import Sketch
from tests.tflite.models import one_operator


class Insisting(Sketch):
    """Takes every chance of one oddity, and no other."""

    def __init__(self, seed, oddity):
        super().__init__(np.random.default_rng(seed))
        self.oddity = oddity

    def odd(self, name):
        self.oddities += [name] * (name == self.oddity)
        return name == self.oddity


@pytest.mark.parametrize(
    ("kind", "oddity", "runtime"),
    [
        ("FULLY_CONNECTED-int8", "weight zero point", "litert_xnnpack"),
        ("FULLY_CONNECTED-int8", "weight zero point", "tflm"),
        ("FULLY_CONNECTED-int16", "no bias", "litert_opt"),
        ("FULLY_CONNECTED-int16", "no bias", "tflm"),
        ("CONV_2D-int8", "weight zero point", "tflm"),
        ("CONV_2D-int8", "fed weights", "litert_xnnpack"),
        ("CONV_2D-int16", "no bias", "tflm"),
        ("DEPTHWISE_CONV_2D-int8", "weight zero point", "litert_opt"),
        ("DEPTHWISE_CONV_2D-int8", "wrong depth multiplier", "litert_ref"),
        ("DEPTHWISE_CONV_2D-int8", "any quantized dimension", "tflm"),
        ("MAX_POOL_2D-int16", "unequal quantization", "litert_xnnpack"),
        ("QUANTIZE-int8", "extreme scale", "litert_xnnpack"),
        ("QUANTIZE-float32", "values beyond int32", "litert_opt"),
        ("QUANTIZE-float32", "values beyond int32", "litert_xnnpack"),
        ("LOGISTIC-int8", "unusual output", "litert_xnnpack"),
        ("TANH-int8", "unusual output", "tflm"),
        ("TANH-uint8", "unusual output", "litert_ref"),
        ("STRIDED_SLICE-int8", "ellipsis", "litert_ref"),
        ("STRIDED_SLICE-int8", "any bounds", "tflm"),
        ("PAD-int8", "int64 indices", "litert_xnnpack"),
        ("CONCATENATION-uint8", "unequal quantization", "litert_xnnpack"),
        ("CONCATENATION-int16", "unequal quantization", "tflm"),
        ("EXPAND_DIMS-int8", "int64 indices", "litert_ref"),
        ("LSTM-int16", "no intermediates", "tflm"),
        ("LSTM-int8-0000", "any cell scale", "tflm"),
    ],
)
def test_we_run_what_the_runtime_runs(real, kind, oddity, runtime):
    if runtime not in RUNTIMES:
        pytest.skip("measured on x86-64 only")
    compared = 0
    for seed in range(6):
        s = Insisting(seed, oddity)
        model, invocations = KINDS[kind](s)
        (their_verdict, theirs), (verdict, ours) = (
            real.run(runtime, model, invocations),
            predict(runtime, model, invocations, "reference"),
        )
        assert (verdict == "ran") == (their_verdict == "ran"), f"seed {seed}: {ours!s:.200} {theirs!s:.200}"
        if verdict == "ran":
            assert difference(model, ours, theirs) is None, f"seed {seed}"
            compared += bool(s.oddities)
    assert compared


def test_the_comparison_tells_runtimes_apart(real):
    x = np.int8([[1], [-2], [2]])
    model = one_operator("FULLY_CONNECTED", x.shape, [QTensor([[1]], QParams(0.25))], x.shape, keep_num_dims=False)
    theirs = real.run("litert_ref", model, [[x]])[1]
    assert difference(model, predict("litert_ref", model, [[x]], "reference")[1], theirs) is None
    assert "1 of 3 values differ" in difference(model, predict("tflm", model, [[x]], "reference")[1], theirs)
