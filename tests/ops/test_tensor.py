import pickle

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor


def test_quantize_sends_ties_away_and_saturates():
    real = [0.5, -0.5, 2.5, 0.49999999999999994, np.inf, -1e300]
    assert QParams(1, 3).quantize(real).data.tolist() == [4, 2, 6, 3, 127, -128]
    assert QParams(1, 0, "int64").quantize([1e30, -1e30]).data.tolist() == [2**63 - 1, -(2**63)]


def test_per_axis():
    qparams = QParams([1, 0.5], [0, 10], axis=0)
    assert qparams.quantize([[1, 2], [1, 2]]).data.tolist() == [[1, 2], [12, 14]]
    assert QTensor([[1, 2], [12, 14]], qparams).dequantize().tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("arguments", "scale", "zero_point"),
    [
        ((-1, 1, "uint8"), 2 / 255, 128),
        ((-1, 1), 2 / 255, 0),
        ((-1, 509, "uint8"), 2, 1),
        ((12, 123), 123 / 255, -128),
        ((-5, -1), 5 / 255, 127),
        ((-2, 1, "int16", True), 2 / 32767, 0),
        ((0, 0), 1, 0),
    ],
)
def test_from_range(arguments, scale, zero_point):
    qparams = QParams.from_range(*arguments)
    assert (qparams.scale, qparams.zero_point) == (np.float32(scale), zero_point)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: QParams(0), "positive"),
        (lambda: QParams(1e-60), "positive"),
        (lambda: QParams(np.nan), "finite"),
        (lambda: QParams(1e60), "finite"),
        (lambda: QParams(1, 128), "zero point"),
        (lambda: QParams(1, 0.5), "integers"),
        (lambda: QParams(1, 0, "float32"), "dtype"),
        (lambda: QParams([1, 2]), "axis"),
        (lambda: QParams.from_range(1, 0), "upside down"),
        (lambda: QParams(1).quantize([np.nan]), "NaN"),
        (lambda: QTensor([1.5], QParams(1)), "integers"),
        (lambda: QTensor([200], QParams(1)), "holds 200"),
        (lambda: QTensor([1, 2, 3], QParams([1, 2], axis=0)), "do not fit"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(DomainError, match=message):
        make()


def test_a_tensor_is_immutable_even_after_pickling():
    source = np.array([1, 2], np.int8)
    tensor = QTensor(source, QParams(0.1, 3))
    source[0] = 9
    for each in (tensor, pickle.loads(pickle.dumps(tensor))):
        assert (np.asarray(each).tolist(), each.qparams) == ([1, 2], QParams(0.1, 3))
        with pytest.raises(ValueError, match="read-only"):
            each.data[0] = 5


def test_codes_have_no_arithmetic():
    tensor = QTensor([100], QParams(1))
    for other in (tensor, np.array([1])):
        with pytest.raises(TypeError):
            other + tensor
