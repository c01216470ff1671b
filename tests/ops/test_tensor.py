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


def test_a_tensor_shares_no_memory_that_can_be_written():
    unpickled = pickle.loads(pickle.dumps(np.zeros((64, 64), np.int8), 4))
    tensor = QTensor(np.broadcast_to(unpickled, unpickled.shape), QParams(1.0))
    unpickled[0, 0] = 7
    assert tensor.data[0, 0] == 0


def test_codes_have_no_arithmetic():
    tensor = QTensor([100], QParams(1))
    for other in (tensor, np.array([1])):
        with pytest.raises(TypeError):
            other + tensor


@pytest.mark.parametrize(
    ("notation", "exponent", "dtype", "written"),
    [
        ("Q3.12", -12, "int16", "Q3.12"),
        (" q7 ", -7, "int8", "Q0.7"),
        ("Q1.15", -15, "int16", "Q0.15"),
        ("Q0.8", -8, "int16", "Q7.8"),
        ("Q5.12", -12, "int32", "Q19.12"),
        ("Q-2.9", -9, "int8", "Q-2.9"),
        ("Q9.-2", 2, "int8", "Q9.-2"),
        ("UQ4.4", -4, "uint8", "UQ4.4"),
    ],
)
def test_q_formats(notation, exponent, dtype, written):
    qparams = QParams(2.0**exponent, 0, dtype)
    assert (QParams.from_q_format(notation), qparams.q_format) == (qparams, written)


def test_what_has_no_q_format():
    assert {q.q_format for q in (QParams(0.3), QParams(0.5, 1), QParams([0.5, 0.5], axis=0))} == {None}
    for arguments in (["3.12"], ["Q3."], [15], ["Q40.40"], ["UQ8.8"], ["Q3.12", "int8"], ["Q3.4", "uint8"]):
        with pytest.raises(DomainError):
            QParams.from_q_format(*arguments)
