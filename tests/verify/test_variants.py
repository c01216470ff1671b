"""Other ways in which people write a catalogued mistake."""

from dataclasses import replace

import numpy as np
import pytest

from qarith import QParams, QTensor, ops, verify
from tests.random_layers import codes, random_layer
from tests.verify import planted, planted_recurrent

TFLM = {"runtime": "tflm", "backend": "reference"}


def first_cause(*args, **options):
    return verify.diagnose(*args, **options).causes[0].ids


def test_adding_half_before_a_cast():
    def kernel(acc, scale, zero_point):
        return np.clip((acc * scale + 0.5).astype(np.int64) + zero_point, -128, 127)

    assert verify.check(kernel, ops.requantize, cases=16).causes[0].ids == ("rule:float64", "rounding:nudge_divided")


@pytest.mark.parametrize("bounds", [(None, 127), (-128, None)])
def test_a_clamp_on_one_side(bounds):
    acc = np.arange(-900, 900)
    got = np.clip(planted.rescale(acc, 0.3) + 5, *bounds).astype(np.int8)
    assert first_cause(got, ops.requantize, acc, 0.3, 5, backend="reference") == ("wrap_instead_of_clamp",)


@pytest.mark.parametrize(
    ("before", "code", "ids"),
    [(1, 11, {"zero_point_negated"}), (2, -11, {"padding_side"}), (2, 0, {"padding_side", "padding_raw_zero"})],
)
def test_padding_under_a_stride(before, code, ids):
    """A window of 5 at stride 3 over 9 cells needs one cell of padding on each side."""
    rng = np.random.default_rng(0)
    x, weights = codes(rng, (2, 9, 9, 2), "int8"), codes(rng, (4, 5, 5, 2), "int8").clip(-127)
    padded = np.pad(x.astype(int), [(0, 0), (before, 2), (before, 2), (0, 0)], constant_values=code) + 11
    acc = sum(padded[:, i : i + 9 : 3, j : j + 9 : 3] @ weights[:, i, j].T for i, j in np.ndindex(5, 5))
    args = QTensor(x, QParams(1, -11)), QTensor(weights, QParams(1)), None, QParams(1024)
    got = planted.requantize(acc, 2.0**-10, 0)
    assert set(first_cause(got, ops.conv_2d, *args, padding="same", stride=3, **TFLM)) == ids


def lstm_case():
    layer = random_layer(inputs=5, cells=12)
    return QTensor(codes(np.random.default_rng(0), (8, 12, 5), "int8"), layer.quantization.input), layer


def test_lstm_weights_read_as_keras_holds_them():
    def misread(weights):
        return QTensor(weights.data.reshape(weights.shape[::-1]).T, weights.qparams)

    x, layer = lstm_case()
    gates = {
        name: replace(
            gate, input_weights=misread(gate.input_weights), recurrent_weights=misread(gate.recurrent_weights)
        )
        for name, gate in layer.gates.items()
    }
    got = planted_recurrent.lstm(x, replace(layer, **gates))
    assert first_cause(got, ops.lstm, x, layer, **TFLM) == ("weight_layout",)


@pytest.mark.parametrize("function", ["logistic", "tanh"])
def test_one_activation_in_floats(function):
    x, layer = lstm_case()
    got = planted_recurrent.lstm(x, layer, [f"{function} in floats"])
    causes = verify.diagnose(got, ops.lstm, x, layer, **TFLM).causes
    assert ("activation:float",) in [cause.ids for cause in causes]


@pytest.mark.parametrize(("source", "dtype"), [("int8", "int8"), ("int16", "int8"), ("int8", "int16")])
def test_quantize_between_integers(source, dtype):
    def kernel(x, output, bugs):
        centred, ratio = x.data.astype(int) - x.qparams.zero_point, float(x.qparams.scale) / float(output.scale)
        return planted.requantize(centred, ratio, output.zero_point, bugs, np.iinfo(dtype).min, np.iinfo(dtype).max)

    def check(*bugs):
        return verify.check(lambda x, output: kernel(x, output, bugs), ops.quantize, **options)

    options = {"input_dtype": source, "dtype": dtype, "cases": 12, **TFLM}
    assert check().ok
    assert ("rule:single",) in [cause.ids for cause in check("rule:single").causes]
