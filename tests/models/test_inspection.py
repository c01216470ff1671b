from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from qarith import QParams, QTensor, example, ops, tflite
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.lstm_reading import GATE_SLOTS
from qarith.tflite.lstm_writing import add_lstm
from qarith.verify.models.inspection import inspect_model
from tests.live.random_models import KINDS, random_case
from tests.models.samples import dense_chain, lstm_model
from tests.random_layers import RUNTIMES, random_layer

LITERT, TFLM = list(RUNTIMES[1:]), ["tflm"]


def hazards(model):
    result = inspect_model(model)
    assert all(hazard.advice in str(result) for hazard in result.hazards)
    found = {}
    for hazard in result.hazards:
        found.setdefault(hazard.id, set()).update(hazard.runtimes)
    return {id: [name for name in RUNTIMES if name in names] for id, names in found.items() if names & set(RUNTIMES)}


def dense(bias, output_scale):
    """Its accumulator reaches exactly bias + 127 * 127 + 100 * 128, on the input [127, -128]."""
    builder, weights = GraphBuilder(), QTensor([[127, -100]], QParams(1.0))
    x, biases = builder.signal("x", (1, 2), QParams(1.0)), scaled_bias(np.array([bias], np.int32), 1.0)
    operands = x, builder.constant("w", weights), builder.constant("b", biases)
    y = builder.operator("FULLY_CONNECTED", operands, builder.signal("y", (1, 1), QParams(output_scale)))
    worst = QTensor([[127, -128]], QParams(1.0))
    trace = ops.trace(ops.fully_connected, worst, weights, biases, QParams(output_scale), runtime="tflm")
    return tflite.Model.of(builder.graph([x], [y])), any(trace.wrapped.values())


@pytest.mark.parametrize(
    ("reach", "output_scale", "expected"),
    [
        (2**31 - 1, 2.0**24, {}),
        (2**31, 2.0**24, {"accumulator_overflow": list(RUNTIMES)}),
        (2**20 - 1, 2.0**-10, {}),
        (2**20, 2.0**-10, {"left_shift_wrap": ["tflm", "litert_opt"]}),
    ],
)
def test_overflow_is_warned_of_just_where_the_worst_input_wraps(reach, output_scale, expected):
    model, wraps = dense(reach - 127 * 127 - 100 * 128, output_scale)
    assert (hazards(model), wraps) == (expected, bool(expected))


def with_signals(layer, **signals):
    return tflite.Model.from_lstm(replace(layer, quantization=replace(layer.quantization, **signals)))


def centred(outputs=None, hidden_zero_point=0, **options):
    layer = random_layer(cells=16, outputs=outputs, projection=True, **options)
    return with_signals(layer, hidden=QParams(1 / 127, hidden_zero_point), output=QParams(1 / 127, 9))


def with_weight_zero_point(layer):
    weights = layer.cell_gate.recurrent_weights
    gate = replace(layer.cell_gate, recurrent_weights=QTensor(weights.data, QParams(weights.qparams.scale, 4)))
    return tflite.Model.from_lstm(replace(layer, cell_gate=gate))


def with_bias_scale(layer, gain):
    gate = layer.cell_gate
    bias = scaled_bias(np.asarray(gate.bias), gain * layer.quantization.input.scale * gate.input_weights.qparams.scale)
    model = tflite.Model.from_lstm(layer)
    index = model.operators[0].inputs[GATE_SLOTS["cell_gate"][2]]
    return with_tensor(model, index, qparams=bias.qparams)


def with_tensor(model, index, **fields):
    return replace(model, tensors=tuple(replace(t, **fields) if i == index else t for i, t in enumerate(model.tensors)))


def with_twelve_intermediates(layer):
    model = tflite.Model.from_lstm(layer)
    (lstm,) = model.operators
    return replace(model, operators=(replace(lstm, intermediates=lstm.intermediates[-1:] * 12),))


PLAIN = random_layer(cells=16)
LSTM_HAZARDS = [
    ("layer_norm_width", LITERT, lambda: lstm_model(cells=100, layer_norm=True)),
    ("cell_scale", LITERT, lambda: lstm_model(cell_exponent=-8)),
    ("cell_scale", LITERT, lambda: lstm_model(cell_exponent=-16)),
    ("cell_scale", list(RUNTIMES), lambda: lstm_model(cell_exponent=-11.5)),
    ("cell_clip", list(RUNTIMES), lambda: lstm_model(cell_clip=1e-5)),
    ("peephole_width", LITERT, lambda: centred(8, peephole=True)),
    ("buffer_overrun", LITERT, lambda: centred(20, peephole=True)),
    ("buffer_overrun", LITERT, lambda: lstm_model(dtype="float32", outputs=20, projection=True)),
    ("hidden_zero_point", LITERT, lambda: centred(hidden_zero_point=30)),
    ("projection_clip", LITERT, lambda: centred(projection_clip=0.5)),
    ("hidden_quantization", LITERT, lambda: with_signals(PLAIN, hidden=QParams(0.02))),
    ("output_quantization", list(RUNTIMES), lambda: with_signals(PLAIN, output_tensor=QParams(0.02))),
    ("activation_option", list(RUNTIMES), lambda: lstm_model(activation="relu")),
    ("activation_option", TFLM, lambda: lstm_model(dtype="float32", activation="relu")),
    ("zero_point_ignored", LITERT, lambda: with_weight_zero_point(PLAIN)),
    ("bias_scale", list(RUNTIMES), lambda: with_bias_scale(PLAIN, 2)),
    ("output_gate_constants", LITERT, lambda: with_twelve_intermediates(PLAIN)),
    ("recurrent_saturation", TFLM, lambda: lstm_model(gain=8)),
    ("initial_state", TFLM, lambda: with_signals(random_layer("int16"), output=QParams(2**-15, 7, "int16"))),
]


@pytest.mark.parametrize(("id", "concerned", "make"), LSTM_HAZARDS, ids=[row[0] for row in LSTM_HAZARDS])
def test_each_lstm_defect_is_the_only_warning(id, concerned, make):
    assert hazards(make()) == {id: concerned}


@pytest.mark.parametrize(("zero_point", "is_warned"), [(128, False), (120, True)])
def test_the_basic_kernel_warns_of_another_quantization(zero_point, is_warned):
    builder = GraphBuilder()
    x = builder.signal("x", (1, 7), QParams(2**-7, 128, "uint8"))
    model = tflite.Model.of(builder.graph([x], [add_lstm(builder, random_layer("uint8"), x)]))
    found = hazards(with_tensor(model, x, qparams=QParams(2**-7, zero_point, "uint8")))
    assert found.get("basic_quantization") == (LITERT if is_warned else None)


def test_healthy_models_raise_no_alarm():
    lstms = [lstm_model(dtype=dtype, cells=19, cell_clip=10) for dtype in ("int8", "int16", "float32")]
    variants = lstm_model(cifg=True, peephole=True, layer_norm=True), centred(8)
    for model in (*lstms, *variants, with_bias_scale(PLAIN, 1), dense_chain(), example.MODEL):
        assert hazards(model) == {}


def test_constants_are_given_around_an_operator_that_we_lack():
    model = dense_chain()
    operators = replace(model.operators[0], name="WHILE"), *model.operators[1:]
    result = inspect_model(replace(model, operators=operators)).to_dict()
    assert all("WHILE" in verdict["reason"] for verdict in result["runtimes"].values())
    assert result["operators"][0]["constants"] == {}
    stage = result["operators"][1]["constants"]["tflm"]["output"]
    exact = Fraction(float(np.float32(0.031))) / 128 / Fraction(float(np.float32(0.11)))
    assert (stage["multiplier"], stage["shift"]) == (round(exact * 2**39), -8)


def test_every_kind_of_model_can_be_inspected():
    for kind in KINDS:
        if kind.endswith(("int8", "float32", "any")):
            model = random_case(kind, 0).model
            text = str(inspect_model(model, runtime="litert_ref"))
            assert model.operators[-1].name in text, kind
