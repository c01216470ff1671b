"""Arrays as users hold them give the right result or a clear error, and are never changed."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops, tflite
from tests.random_layers import codes, random_input, random_layer


class ForeignTensor:
    """What NumPy sees of another framework's CPU tensor."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": lambda array: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape),
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "foreign": ForeignTensor,
}
RNG, LAYER, FLOAT_LAYER = np.random.default_rng(0), random_layer(), random_layer("float32")
GAIN, WEIGHTS = (
    QTensor(codes(RNG, 19, "int16"), QParams(2**-15, 0, "int16")),
    QTensor(codes(RNG, (5, 7), "int8"), QParams(1)),
)
CALLS = {
    "requantize": (RNG.integers(-999, 999, (3, 19), np.int32), lambda x: ops.requantize(x, 0.1)),
    "layer norm": (codes(RNG, (3, 19), "int16"), lambda x: ops.qlstm_layer_norm(x, GAIN, [0] * 19, runtime="acl")),
    "lstm": (random_input(LAYER, 3, 4), lambda x: ops.lstm(x, LAYER, runtime="tflm").output),
    "float lstm": (random_input(FLOAT_LAYER, 3, 4), lambda x: ops.lstm(x, FLOAT_LAYER).output),
    "quantize": (random_input(FLOAT_LAYER, 3), lambda x: ops.quantize(x, QParams(0.02), runtime="litert_opt")),
    "fully connected": (
        random_input(LAYER, 3),
        lambda x: ops.fully_connected(QTensor(x, QParams(1)), WEIGHTS, None, QParams(300), runtime="tflm"),
    ),
    "interpreter": (
        random_input(LAYER, 3, 4),
        lambda x: tflite.Interpreter(tflite.Model.from_lstm(LAYER, 3, 4), "tflm").run(x)[0],
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_every_form_gives_the_same(name, form):
    array, call = CALLS[name]
    given = FORMS[form](array.copy())
    assert_array_equal(np.asarray(call(given)), np.asarray(call(array.copy())), strict=True)
    assert_array_equal(np.asarray(given), array)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 7)])
def test_no_axes_and_no_elements(shape, backend):
    x, options = QTensor(np.full(shape, 8), QParams(0.5)), {"runtime": "litert_opt", "backend": backend}
    assert_array_equal(ops.requantize(x.data, 0.5, backend=backend), np.full(shape, 4, np.int8), strict=True)
    assert_array_equal(ops.add(x, x, QParams(1), **options).data, np.full(shape, 8, np.int8), strict=True)
    assert_array_equal(ops.quantize(x, QParams(1), **options).data, np.full(shape, 4, np.int8), strict=True)
    assert_array_equal(ops.dequantize(x, **options), np.full(shape, 4, np.float32), strict=True)
    assert_array_equal(ops.tanh(x, **options).data, np.full(shape, 127, np.int8), strict=True)
    empty = QTensor(np.zeros((0, 7), int), QParams(1))
    assert ops.fully_connected(empty, WEIGHTS, None, QParams(1), **options).shape == (0, 5)
    assert ops.softmax(empty, **options).shape == (0, 7)


def test_out_may_be_strided_or_overlap_the_input():
    out, acc = np.zeros(80, np.int8), np.arange(41, dtype=np.int32) * 2
    assert ops.requantize(acc[:40], 0.5, out=out[::2]).base is out
    assert out[::2].tolist() == list(range(40))
    assert ops.requantize(acc[:-1], 0.5, dtype="int32", out=acc[1:]).tolist() == list(range(40))


def test_editing_an_array_leaves_nothing_stale():
    x, bias, scales = QTensor(np.zeros((1, 7), int), QParams(1)), np.zeros(5, np.int32), np.array([0.5, 0.25])
    for value in (3, 9):
        bias[:], scales[:] = value, value
        assert (ops.fully_connected(x, WEIGHTS, bias, QParams(1), runtime="tflm").data == value).all()
        assert ops.requantize([1, 2], scales).tolist() == [value, 2 * value]
    weights = np.ones((1, 1), np.float32)
    layer = ops.LSTM(*[ops.Gate(weights, weights, [0])] * 4)
    before = ops.lstm([[1]], layer).output
    weights[:] = 0
    assert before == ops.lstm([[1]], layer).output == pytest.approx(ops.lstm([[1]], layer, backend="reference").output)


X = QTensor(np.zeros((1, 7), int), QParams(1))
IMAGE = QTensor(np.zeros((1, 3, 3, 4), int), QParams(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.requantize([1.0], 0.5), "integers"),
        (lambda: ops.requantize([2**31], 0.5), "acc must lie"),
        (lambda: ops.requantize([1], 0), "positive"),
        (lambda: ops.requantize([1], np.inf), "finite"),
        (lambda: ops.requantize([1], 2.0**30), "too large"),
        (lambda: ops.requantize([1, 2, 3], [0.5, 0.5]), "each channel"),
        (lambda: ops.requantize([1], 0.5, 128), "zero_point"),
        (lambda: ops.requantize([1], 0.5, clamp=(5, 4)), "low <= high"),
        (lambda: ops.requantize([1], 0.5, rule="nearest"), "rule"),
        (lambda: ops.requantize([1], 0.5, out=np.zeros(2, np.int8)), "out must be"),
        (lambda: ops.fully_connected(X, WEIGHTS, [1], QParams(1), runtime="tflm"), "bias must have shape"),
        (lambda: ops.fully_connected(IMAGE, WEIGHTS, None, QParams(1), runtime="tflm"), "rows of 7"),
        (lambda: ops.fully_connected(X.data, WEIGHTS, None, QParams(1), runtime="tflm"), "QTensor"),
        (lambda: ops.conv_2d(IMAGE, IMAGE, None, QParams(1), dilation=2, runtime="tflm"), "does not fit"),
        (lambda: ops.conv_2d(IMAGE, IMAGE, None, QParams(1), stride=0, runtime="tflm"), "stride"),
        (lambda: ops.add(X, IMAGE, QParams(1), runtime="tflm"), "broadcast"),
        (lambda: ops.qlstm_layer_norm([1, 2], GAIN, [0] * 19, runtime="tflm"), "as long as a row"),
        (lambda: ops.reshape(X, [-1, -1]), "one -1"),
        (lambda: ops.reshape(X, [2, -1]), "cannot reshape"),
        (lambda: ops.strided_slice(X, [0], [1], [0]), "stride of 0"),
        (lambda: ops.constants(np.reshape, X, [7]), "an operator of qarith.ops"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DomainError, match=message):
        call()


def test_a_refusal_names_the_runtimes_that_would_do():
    x = QTensor([1], QParams(1, 0, "uint8"))
    with pytest.raises(UnsupportedError, match=r"tflm .* MUL on uint8.* litert_ref, litert_opt, litert_xnnpack"):
        ops.mul(x, x, x.qparams, runtime="tflm")
