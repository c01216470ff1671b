"""An argument of the wrong kind is refused by name, never taken for true or for absent."""

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, dumps, explore, ops, runtimes, tflite, verify
from tests.random_layers import random_layer

Q, LAYER = QParams(0.1), random_layer("float32", inputs=2)
X, SAMPLES = QTensor([[1, 2]], Q), np.ones((1, 1, 2))
TFLM = {"runtime": "tflm", "backend": "reference"}
CALLS = {
    "symmetric": lambda wrong: QParams.from_range(-1, 1, symmetric=wrong),
    "offset": lambda wrong: ops.strided_slice(X, [0], [1], [1], offset=wrong),
    "keep_num_dims": lambda wrong: ops.fully_connected(X, X, None, Q, keep_num_dims=wrong, **TFLM),
    "time_major": lambda wrong: ops.lstm(SAMPLES, LAYER, time_major=wrong, **TFLM),
    "softmax": lambda wrong: tflite.Model.from_lstm(LAYER, softmax=wrong),
    "QParams": lambda wrong: ops.tanh(X, wrong, **TFLM),
    "runtime": lambda wrong: explore.quantize_lstm(LAYER, SAMPLES, runtime=wrong),
    "record": runtimes.Runtime.from_dict,
    "gate_scales": lambda wrong: ops.LSTMQuantization(Q, Q, QParams(1, 0, "int16"), gate_scales=[wrong, [1], 2]),
    "prefix": lambda wrong: verify.diagnose([1], ops.requantize, [2], 0.5, prefix=wrong),
    "as_written": lambda wrong: dumps.read("y.csv", "int8", as_written=wrong),
}


@pytest.mark.parametrize("wrong", ["no", np.array([1, 2])], ids=["text", "array"])
@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_kind_is_named(name, wrong):
    with pytest.raises(DomainError, match=name):
        CALLS[name](wrong)


@pytest.mark.parametrize("op", [ops.add, ops.sub, ops.squared_difference, ops.mul, ops.div])
def test_wide_codes_are_refused(op):
    wide = QTensor([1, 2], QParams(0.5, 0, "int32"))
    with pytest.raises(UnsupportedError, match="plain integers"):
        op(wide, wide, wide.qparams, **TFLM)


def test_a_null_character_in_a_path():
    with pytest.raises(DomainError, match="null character"):
        tflite.load("model\0.tflite")
