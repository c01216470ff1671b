from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qarith import DomainError, QTensor, UnsupportedError, example, explore, ops, tflite
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Signature
from tests.explore.helpers import codes_for, counter, every_operator, run_each, samples_for, sqnr
from tests.random_layers import random_layer

MODEL = every_operator()
SAMPLES = samples_for(MODEL)


@pytest.mark.parametrize(
    ("options", "dtype", "runtime"),
    [
        ({}, "int8", "tflm"),
        ({"time_major": True}, "int16", "tflm"),
        ({"time_major": True, "layer_norm": True, "cifg": True}, "int8", "litert_xnnpack"),
    ],
)
def test_every_operator_stays_near_the_float_model_and_its_error_is_reported(options, dtype, runtime):
    model = every_operator(**options)
    samples = samples_for(model)
    quantized = tflite.load(explore.quantize_model(model, samples, dtype).to_bytes())
    pairs = zip(run_each(model, samples, runtime), run_each(quantized, samples, runtime), strict=True)
    scores = [sqnr(*pair) for pair in pairs]
    assert min(scores) > 25
    report = explore.model_errors(model, quantized, samples, runtime=runtime, backend="reference")
    assert [tensor.sqnr_db for tensor in report.tensors[-2:]] == pytest.approx(scores, abs=0.01)
    assert [tensor.operator for tensor in report.tensors] == ["input", *(o.name for o in model.operators)]


def test_an_lstm_of_one_step_is_calibrated_as_a_stream():
    layer, x = counter(20)
    model = tflite.Model.from_lstm(layer)
    assert explore.quantize_model(model, x[0, :, None]).lstm().quantization.cell.scale == 2**-10
    assert explore.quantize_model(model, x[0, :, None], reset=True).lstm().quantization.cell.scale == 2**-14


@pytest.mark.parametrize("time_major", [False, True])
def test_errors_with_the_state_carried_over(time_major):
    model = every_operator(time_major)
    samples = samples_for(model, 3)
    quantized = explore.quantize_model(model, samples, reset=False)
    report = explore.model_errors(model, quantized, samples, runtime="tflm", reset=False, backend="reference")
    wanted = sqnr(*(run_each(each, samples, "tflm", reset=False)[1] for each in (model, quantized)))
    assert report.tensors[-1].sqnr_db == pytest.approx(wanted, abs=0.01)


def test_invocations_may_be_joined_along_the_batch():
    joined = explore.quantize_model(MODEL.to_bytes(), np.concatenate(SAMPLES))
    assert joined.to_bytes() == explore.quantize_model(MODEL, SAMPLES).to_bytes()


def test_several_inputs_and_their_signature():
    builder = GraphBuilder()
    inputs = [builder.signal(name, (1, 2), None) for name in "ab"]
    outputs = [builder.operator("TANH", [x], builder.signal("y", (1, 2), None)) for x in inputs]
    signature = Signature("serve", (("second", inputs[1]),), (("out", outputs[0]),))
    model = tflite.Model.of(replace(builder.graph(inputs[::-1], outputs), signatures=(signature,)))
    quantized = explore.quantize_model(model, [[[0, 255]], [[0, 510]]])
    assert {quantized.tensors[i].name: quantized.tensors[i].qparams.scale for i in quantized.inputs} == {"b": 1, "a": 2}
    assert quantized.tensors[dict(quantized.signatures[0].inputs)["second"]].name == "b"
    with pytest.raises(DomainError, match="as many samples"):
        explore.quantize_model(model, [np.ones((1, 2)), np.ones((3, 2))])


def test_a_projection_to_more_outputs_than_cells():
    model = tflite.Model.from_lstm(layer := random_layer("float32", 7, 6, 9, projection=True), steps=5)
    samples = samples_for(model)
    (got,) = run_each(explore.quantize_model(model, samples), samples, "litert_ref")
    assert sqnr(ops.lstm(samples[:, 0], layer, backend="reference").output, got[:, 0]) > 30


def test_refusals():
    others = [replace(MODEL.operators[-2], name="WHILE"), replace(MODEL.operators[-1], name="IF")]
    with pytest.raises(UnsupportedError, match="cannot quantize WHILE, IF"):
        explore.quantize_model(replace(MODEL, operators=(*MODEL.operators[:-2], *others)), SAMPLES)
    with pytest.raises(UnsupportedError, match="such as a state"):
        explore.quantize_model(replace(MODEL, outputs=(MODEL.operators[0].inputs[19],)), SAMPLES)
    with pytest.raises(UnsupportedError, match=r"tflm refuses.*peephole"):
        explore.quantize_model(every_operator(peephole=True), SAMPLES, runtime="tflm")
    with pytest.raises(DomainError, match="must be float32"):
        explore.quantize_model(example.MODEL, SAMPLES)
    with pytest.raises(DomainError, match="the float one's operators"):
        explore.model_errors(MODEL, example.MODEL, SAMPLES, runtime="litert_ref")


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (SAMPLES[..., :3], r"\[n, 2, 5, 7\]"),
        (SAMPLES[0, :1], r"2 \* n"),
        (SAMPLES[:0], "empty"),
        (SAMPLES + np.inf, "NaN"),
    ],
)
def test_bad_samples(samples, cause):
    with pytest.raises(DomainError, match=cause):
        explore.quantize_model(MODEL, samples)


def accuracy(path, images, labels):
    """All images as one batch, which gives the same values."""
    model = tflite.load(path)
    constant = {tensor.name: tensor for tensor in model.tensors}
    x, layer = codes_for(model, images), model.lstm()
    last = ops.lstm(x, layer, runtime="litert_ref", backend="reference").state.output
    weights, bias = (constant[f"dense/{name}"] for name in ("weights", "bias"))
    if layer.quantization is None:
        return np.mean((last @ weights.data.T + bias.data).argmax(1) == labels)
    parts = QTensor(weights.data, weights.qparams), bias.data, constant["dense/output"].qparams
    scores = ops.fully_connected(last, *parts, runtime="litert_ref", backend="reference")
    return np.mean(ops.softmax(scores, runtime="litert_ref", backend="reference").data.argmax(1) == labels)


def test_the_example_loses_under_one_point_on_held_out_digits():
    held_out = np.load(Path(__file__).with_name("held_out_digits.npz"))
    exact, quantized = (accuracy(path, **held_out) for path in (example.FLOAT_MODEL, example.MODEL))
    assert exact > 0.97
    assert quantized > exact - 0.01


def test_the_example_is_what_the_quantizer_makes_and_reads_its_inputs():
    made, shipped = (
        explore.quantize_model(example.FLOAT_MODEL, np.load(example.SAMPLES)["input0"]),
        tflite.load(example.MODEL),
    )
    assert made.to_bytes() == shipped.to_bytes()
    inputs, qparams = np.load(example.INPUTS), shipped.tensors[shipped.inputs[0]].qparams
    (scores,) = run_each(shipped, QTensor(inputs["input0"], qparams).dequantize(), "litert_ref")
    assert scores.argmax(-1).ravel().tolist() == inputs["labels"].tolist()
