"""Both back ends execute one plan, so its constants are held to exact fractions."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from qarith import QParams, QTensor, ops
from tests.exact import decompose, float32
from tests.random_layers import random_input, random_layer


def pair(stage):
    return stage["multiplier"], stage["shift"]


def fraction(scale):
    return Fraction(float(scale))


@pytest.mark.parametrize(("runtime", "multiplier"), [("tflm", 1145324601), ("litert_xnnpack", 1145324672)])
def test_how_the_scale_is_formed(runtime, multiplier):
    x = QTensor([[1]], QParams(0.1))
    stage = ops.constants(ops.fully_connected, x, x, [0], QParams(0.3, -3), activation="relu6", runtime=runtime)[
        "output"
    ]
    assert (*pair(stage), stage["low"], stage["high"]) == (multiplier, -4, -3, 17)


def test_a_fused_bound_sends_ties_away():
    x = QTensor([[1]], QParams(1))
    stage = ops.constants(ops.mul, x, x, QParams(2, 5), activation="relu_n1_to_1", runtime="tflm")["output"]
    assert (stage["low"], stage["high"]) == (4, 6)


@pytest.mark.parametrize(("dtype", "left_shift"), [("int8", 20), ("int16", 15)])
def test_add(dtype, left_shift):
    a, b, output = (QParams(scale, 0, dtype) for scale in (0.1, 0.03, 0.07))
    stages = ops.constants(ops.add, QTensor([1], a), QTensor([1], b), output, runtime="tflm")
    common = 2 * fraction(a.scale)
    want = Fraction(1, 2), fraction(b.scale) / common, common / 2**left_shift / fraction(output.scale)
    assert [pair(stages[name]) for name in ("a", "b", "output")] == [decompose(float(scale)) for scale in want]


@pytest.mark.parametrize("seed", range(5))
def test_litert_lstm_works_in_float32(seed):
    options = {"peephole": True, "projection": True, "layer_norm": True, "cell_clip": 0.83, "projection_clip": 0.5}
    layer = random_layer(**options, seed=seed)
    signals, gate = layer.quantization, layer.forget_gate
    stages = ops.constants(ops.lstm, random_input(layer, 1), layer, runtime="litert_ref")

    def ratio(a, b, divisor):
        return decompose(float(float32(float32(fraction(a) * fraction(b)) / fraction(divisor))))

    gate_scale, state, hidden = signals.gate_scales[1], signals.output.scale, signals.hidden.scale
    assert pair(stages["forget_gate.input"]) == ratio(gate.input_weights.qparams.scale, signals.input.scale, gate_scale)
    assert pair(stages["forget_gate.recurrent"]) == ratio(gate.recurrent_weights.qparams.scale, state, gate_scale)
    assert pair(stages["forget_gate.peephole"]) == ratio(2**-12, gate.peephole.qparams.scale, gate_scale)
    assert pair(stages["forget_gate.layer_norm"]) == decompose(4096 * float(gate.layer_norm.qparams.scale))
    assert pair(stages["hidden"]) == ratio(2**-30, 1, hidden)
    assert pair(stages["output"]) == ratio(layer.projection.weights.qparams.scale, hidden, state)
    assert stages["hidden"]["zero_point"] == -signals.hidden.zero_point
    assert (stages["cell"]["high"], stages["output"]["low"]) == (3399, -int(0.5 / state))


def test_tflm_lstm_works_in_float64():
    layer = random_layer()
    stages = ops.constants(ops.lstm, random_input(layer, 1), layer, runtime="tflm")
    scale = 4096 * fraction(layer.cell_gate.input_weights.qparams.scale) * fraction(layer.quantization.input.scale)
    assert pair(stages["cell_gate.input"]) == decompose(float(scale))
    assert pair(stages["hidden"]) == decompose(float(Fraction(2**-30) / fraction(layer.quantization.output.scale)))


@pytest.mark.parametrize(("runtime", "bounds"), [("tflm", (0, 0)), ("litert_ref", (-32768, 32767))])
def test_a_cell_clip_below_one_step(runtime, bounds):
    layer = replace(random_layer(), cell_clip=2**-13)
    stage = ops.constants(ops.lstm, np.zeros((1, 7), int), layer, runtime=runtime)["cell"]
    assert (stage["low"], stage["high"]) == bounds


@pytest.mark.parametrize(("scale", "guard"), [(1e-4, 1), (0.001, 10), (0.5, 5000)])
def test_the_default_variance_guard(scale, guard):
    weight = QTensor([1], QParams(scale, 0, "int16"))
    assert ops.constants(ops.qlstm_layer_norm, [0], weight, [0], runtime="tflm")["output"]["variance_guard"] == guard


def test_only_tflite_flushes_a_tiny_layer_norm_scale():
    def stage(scale, runtime):
        weight = QTensor([1], QParams(scale, 0, "int16"))
        return pair(ops.constants(ops.qlstm_layer_norm, [0], weight, [0], runtime=runtime)["output"])

    assert [stage(2**-32, "tflm"), stage(2**-33, "tflm"), stage(2**-33, "acl")] == [(2**30, -19), (0, 0), (2**30, -20)]


def test_xnnpack_adds_with_weights_of_21_bits():
    a, b = QTensor([1], QParams(1.5)), QTensor([1], QParams(0.1))
    stages = ops.constants(ops.add, a, b, QParams(1), runtime="litert_xnnpack")
    assert [stages[name]["scale"] for name in ("a", "b", "output")] == [3 * 2**19, 104858, 2**-20]


def test_softmax_ignores_what_is_31_below_the_maximum():
    assert ops.constants(ops.softmax, QTensor([1], QParams(0.1)), runtime="tflm")["input"]["radius"] == 31 * 2**3


@pytest.mark.parametrize(
    ("op", "scale", "method"),
    [
        (ops.tanh, 2**-11, "polynomial"),
        (ops.logistic, 2**-11, "table"),
        (ops.logistic, 1.0005 * 2**-12, "polynomial"),
        (ops.logistic, 1.001 * 2**-12, "table"),
    ],
)
def test_where_litert_opt_leaves_the_table(op, scale, method):
    x = QTensor([1], QParams(scale, 0, "int16"))
    assert ops.constants(op, x, runtime="litert_opt")["output"]["method"] == method


def test_the_cell_products_of_litert_send_ties_away():
    stages = ops.constants(ops.lstm, np.zeros((1, 7), int), random_layer(), runtime="litert_ref")
    products = [(stages[name]["rule"], stages[name]["scale"]) for name in ("cell.forget", "cell.update")]
    assert products == [("single_away", 2**-15), ("single_away", 2**-18)]


@pytest.mark.parametrize(("runtime", "rounded"), [("tflm", float), ("tflm_cmsis_nn", lambda x: float32(fraction(x)))])
def test_the_root_of_rsqrts_scale_is_as_wide_as_its_product(runtime, rounded):
    x, output = QTensor([1], QParams(0.02)), QParams(0.013)
    step = rounded(float(rounded(float(x.qparams.scale) ** 0.5)) * float(output.scale))
    assert pair(ops.constants(ops.rsqrt, x, output, runtime=runtime)["output"]) == decompose(2**-20 / float(step))
