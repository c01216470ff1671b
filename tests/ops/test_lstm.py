from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops
from tests.random_layers import random_input, random_layer

PLAIN, FULL = random_layer(), random_layer(outputs=11, peephole=True, projection=True, layer_norm=True)


def with_cell_scale(scale):
    return replace(PLAIN, quantization=replace(PLAIN.quantization, cell=QParams(scale, 0, "int16")))


def test_state_continues_a_sequence_and_layouts_agree():
    x = random_input(PLAIN, 3, 6)
    whole, first = (ops.lstm(part, PLAIN, runtime="tflm") for part in (x, x[:, :5]))
    assert_array_equal(ops.lstm(x[:, 5], PLAIN, runtime="tflm", state=first.state).output.data, whole.output.data[:, 5])
    by_time = ops.lstm(x.swapaxes(0, 1), PLAIN, runtime="tflm", time_major=True)
    assert_array_equal(by_time.output.data.swapaxes(0, 1), whole.output.data)


def test_the_trace_has_each_stage_in_order_and_in_the_outputs_layout():
    x = random_input(FULL, 2, 3)
    result = ops.lstm(x, FULL, runtime="litert_ref", trace=True)
    parts = ["input_acc", "input", "recurrent_acc", "recurrent", "peephole", "layer_norm", "activation"]
    assert list(result.trace)[7:14] == [f"forget_gate.{part}" for part in parts]
    assert list(result.trace)[-11:] == [
        "cell",
        *(f"output_gate.{p}" for p in parts),
        "hidden",
        "projection_acc",
        "output",
    ]
    assert_array_equal(result.trace["output"], result.output.data)
    assert_array_equal(result.trace["cell"][:, -1], result.state.cell.data)
    weights, zero_point = FULL.cell_gate.input_weights.data.astype(int), FULL.quantization.input.zero_point
    assert_array_equal(result.trace["cell_gate.input_acc"], (x.astype(int) - zero_point) @ weights.T)
    assert ops.lstm(x[:, 0], FULL, runtime="litert_ref", trace=True).trace["cell"].shape == (2, 19)


def test_the_trace_counts_saturation():
    layer = random_layer(gain=20)
    trace = ops.lstm(random_input(layer, 2, 5), layer, runtime="tflm", trace=True).trace
    assert trace.saturated["forget_gate.input"] == np.isin(trace["forget_gate.input"], (-32768, 32767)).sum() > 0
    assert not any(trace.wrapped.values())


@pytest.mark.parametrize(
    ("layer", "runtime", "message"),
    [
        (FULL, "tflm", "peephole, projection, layer norm; runtimes that would do: litert_ref"),
        (random_layer("int16"), "litert_opt", "would do: tflm"),
        (PLAIN, "acl", "would do: tflm"),
        (with_cell_scale(2**-8), "litert_ref", "cell scale.*tflm"),
        (with_cell_scale(2**-16), "litert_ref", "cell scale.*tflm"),
        (with_cell_scale(0.0003), "litert_ref", "cell scale.*tflm"),
        (random_layer(outputs=20, projection=True, peephole=True), "litert_ref", "overruns"),
        (random_layer("float32", outputs=20, projection=True), "litert_ref", "overruns"),
        (random_layer("float32", activation="none"), "litert_ref", "stale"),
    ],
)
def test_what_a_runtime_refuses(layer, runtime, message):
    with pytest.raises(UnsupportedError, match=message):
        ops.lstm(random_input(layer, 1, 2), layer, runtime=runtime)


def test_hybrid_weights_are_refused():
    with pytest.raises(UnsupportedError, match="hybrid"):
        replace(PLAIN, quantization=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runtime": None}, "needs a runtime"),
        ({"runtime": "litert"}, "litert_xnnpack.*litert_opt.*litert_ref"),
        ({"backend": "gpu"}, "backend"),
        ({"x": np.zeros((1, 2, 7))}, "integers"),
        ({"x": np.zeros((1, 2, 8), int)}, "size 7"),
        ({"x": np.zeros((1, 0, 7), int)}, "no time steps"),
        ({"x": QTensor(np.zeros((1, 7), int), QParams(1))}, "quantized as"),
        ({"state": ops.LSTMState(np.zeros((2, 19), int), np.zeros((2, 19), int))}, r"state.output must have shape \(1"),
    ],
)
def test_bad_calls(change, message):
    with pytest.raises(DomainError, match=message):
        ops.lstm(**{"x": random_input(PLAIN, 1, 2), "layer": PLAIN, "runtime": "tflm", **change})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell_gate": replace(PLAIN.cell_gate, bias=[1, 2])}, "cell_gate.bias must have shape"),
        ({"cell_gate": replace(PLAIN.cell_gate, bias=np.zeros(19))}, "integers"),
        ({"output_gate": replace(PLAIN.output_gate, peephole=FULL.output_gate.peephole)}, "peepholes"),
        ({"forget_gate": None}, "must be a Gate"),
        ({"cell_clip": -1}, "negative"),
    ],
)
def test_bad_layers(change, message):
    with pytest.raises(DomainError, match=message):
        replace(PLAIN, **change)


def test_before_a_projection_the_hidden_zero_point_has_the_opposite_sign():
    trace = ops.lstm(random_input(FULL, 2, 3), FULL, runtime="litert_ref", trace=True).trace
    zero_point, projection = FULL.quantization.hidden.zero_point, FULL.projection
    assert zero_point != 0
    assert_array_equal(
        trace["projection_acc"], (trace["hidden"] + zero_point) @ projection.weights.data.T + projection.bias
    )


def test_the_basic_kernel_multiplies_in_16_bits():
    layer = random_layer("uint8")
    trace = ops.lstm(random_input(layer, 3), layer, runtime="litert_ref", trace=True).trace
    update = (trace["input_gate.activation"] * trace["cell_gate.activation"] + 2**14) >> 15
    assert_array_equal(trace["cell"], np.sign(update) * ((abs(update) + 8) >> 4))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_basic_kernels_cell_saturates_at_both_rails(backend):
    """With every gate wide open, the cell moves by 1 at each step, and holds 16 at most."""
    layer, signs = random_layer("uint8", 2, 4), np.array([1, -1, 1, -1])
    wide_open = np.full(4, 2**24, np.int32)
    gates = {name: replace(gate, bias=wide_open) for name, gate in layer.gates.items()}
    layer = replace(layer, **gates | {"cell_gate": replace(layer.cell_gate, bias=np.int32(wide_open * signs))})
    cell = ops.lstm(random_input(layer, 1, 20), layer, runtime="litert_ref", backend=backend).state.cell
    assert cell.data.tolist() == [[32767, -32768] * 2]
