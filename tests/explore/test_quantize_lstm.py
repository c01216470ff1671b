from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from qarith import DomainError, UnsupportedError, explore, ops
from tests.explore.helpers import counter, lstm_output, sqnr
from tests.random_layers import OPTIONS, random_input, random_layer

PLAIN = random_layer("float32", 16, 32)
X = random_input(PLAIN, 8, 12)


def with_gates(layer, **changes):
    return replace(layer, **{name: replace(gate, **changes) for name, gate in layer.gates.items()})


@pytest.mark.parametrize("flags", list(product([False, True], repeat=4)))
def test_int8_reaches_30_db_in_every_option_set(flags):
    layer = random_layer("float32", 16, 32, **dict(zip(OPTIONS, flags, strict=True)))
    assert sqnr(lstm_output(layer, X), lstm_output(explore.quantize_lstm(layer, X), X, "litert_ref")) > 30


def test_one_int8_layer_suits_both_runtimes_and_16x8_is_finer():
    ideal, narrow = lstm_output(PLAIN, X), explore.quantize_lstm(PLAIN, X)
    wide = explore.quantize_lstm(PLAIN, X, "int16")
    scores = [sqnr(ideal, lstm_output(*case)) for case in ((narrow, X, "tflm"), (wide, X, "tflm"))]
    assert 30 < scores[0] < scores[1] - 2
    assert (wide.quantization.input.zero_point, wide.quantization.output.zero_point) == (0, 0)


def test_a_lopsided_hidden_value_survives_the_sign_that_litert_gives_its_zero_point():
    layer = random_layer("float32", 16, 32, 8, projection=True)
    layer = replace(layer, cell_gate=replace(layer.cell_gate, bias=np.full(32, 3.0)))
    assert sqnr(lstm_output(layer, X), lstm_output(explore.quantize_lstm(layer, X), X, "litert_ref")) > 30


@pytest.mark.parametrize("clip", [0.1, 0.3, 0.7, 1.1])
def test_a_projection_clip_lands_on_its_real_value(clip):
    layer = random_layer("float32", 16, 32, 8, projection=True, projection_clip=clip, cell_clip=0.8)
    quantized = explore.quantize_lstm(layer, X)
    ideal, got = lstm_output(layer, X), lstm_output(quantized, X, "litert_ref")
    constants = ops.constants(ops.lstm, np.zeros((1, 16), "i1"), quantized, runtime="litert_ref")["output"]
    assert (constants["low"], constants["high"]) == (-127, 127)
    assert sqnr(ideal, got) > 30


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("gain", [0, 1e-9])
def test_a_bias_survives_beside_weights_of_almost_nothing(dtype, gain):
    layer = with_gates(PLAIN, input_weights=PLAIN.cell_gate.input_weights * gain)
    assert sqnr(lstm_output(layer, X), lstm_output(explore.quantize_lstm(layer, X, dtype), X, "tflm")) > 35


def test_a_bias_survives_beside_small_layer_norm_weights():
    layer = with_gates(random_layer("float32", 16, 32, layer_norm=True), layer_norm=np.full(32, 1e-4))
    assert sqnr(lstm_output(layer, X), lstm_output(explore.quantize_lstm(layer, X), X, "litert_ref")) > 35


@pytest.mark.parametrize("value", [0.0, 0.5])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_constant_samples(value, layer_norm):
    layer, x = random_layer("float32", layer_norm=layer_norm), np.full((1, 4, 7), value)
    assert sqnr(lstm_output(layer, x), lstm_output(explore.quantize_lstm(layer, x), x, "litert_ref")) > 30


def test_the_cell_scale_follows_the_cell_as_far_as_the_runtimes_go():
    assert explore.quantize_lstm(*counter(10)).quantization.cell.scale == 2**-11
    assert explore.quantize_lstm(*counter(100), runtime="tflm").quantization.cell.scale == 2**-7
    assert explore.quantize_lstm(replace(PLAIN, cell_clip=0.01), X).quantization.cell.scale == 2**-15
    with pytest.warns(UserWarning, match="saturates at 64"):
        assert explore.quantize_lstm(*counter(100)).quantization.cell.scale == 2**-9


def test_losses_that_no_scale_can_mend_are_named():
    with pytest.warns(UserWarning, match="saturate at 8"):
        explore.quantize_lstm(random_layer("float32", 16, 32, gain=12), X)
    with pytest.warns(UserWarning, match="only 8 of every 32"):
        explore.quantize_lstm(random_layer("float32", 16, 32, 8, projection=True, peephole=True), X)


@pytest.mark.parametrize(
    ("layer", "options", "cause"),
    [
        (random_layer("float32", 16, cifg=True), {"runtime": "tflm"}, "CIFG.*litert_ref"),
        (PLAIN, {"runtime": "litert_opt", "dtype": "int16"}, "would do: tflm"),
        (replace(PLAIN, activation="relu"), {}, "only tanh"),
    ],
)
def test_refusals(layer, options, cause):
    with pytest.raises(UnsupportedError, match=cause):
        explore.quantize_lstm(layer, X, **options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PLAIN, X[0]), r"\[batch, time, 16\]"),
        ((PLAIN, X[..., :3]), r"\[batch, time, 16\]"),
        ((PLAIN, X[:0]), "empty"),
        ((PLAIN, X * np.nan), "NaN"),
        ((PLAIN, X, "uint8"), "int8, int16"),
        ((PLAIN, X, "int8", "tflite"), "three kernel sets"),
        ((random_layer("int8", 16), X), "already quantized"),
        ((None, X), "must be a LSTM"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(DomainError, match=cause):
        explore.quantize_lstm(*arguments)
