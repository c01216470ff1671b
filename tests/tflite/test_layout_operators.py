"""The public functions behind PAD, CONCATENATION, TRANSPOSE, SQUEEZE and EXPAND_DIMS."""

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops

X = QTensor([[[1, 2, 3]], [[4, 5, 6]]], QParams(0.5, -3))


@pytest.mark.parametrize(
    ("result", "wanted"),
    [
        (ops.transpose(X, [-1, 1, 0]), [[[1, 4]], [[2, 5]], [[3, 6]]]),
        (ops.squeeze(X), [[1, 2, 3], [4, 5, 6]]),
        (ops.expand_dims(X, -4), [X.data.tolist()]),
        (ops.pad(X, [(0, 0), (0, 0), (1, 0)]), [[[-3, 1, 2, 3]], [[-3, 4, 5, 6]]]),
        (ops.pad(X, [(0, 1), (0, 0), (0, 0)], 9), [[[1, 2, 3]], [[4, 5, 6]], [[9, 9, 9]]]),
        (ops.concatenation([X, X], axis=-2), [[[1, 2, 3]] * 2, [[4, 5, 6]] * 2]),
    ],
)
def test_codes_move_and_keep_their_quantization(result, wanted):
    assert (result.data.tolist(), result.qparams) == (wanted, X.qparams)


def test_plain_arrays_stay_plain():
    assert ops.pad(np.float16([1]), [(1, 1)], 0.5).tolist() == [0.5, 1, 0.5]
    assert ops.pad([True], [(0, 1)]).tolist() == [True, False]
    assert ops.concatenation([[1], [2, 3]]).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("function", "args", "cause"),
    [
        (ops.transpose, (X, [0, 0, 1]), "each of the 3 axes once"),
        (ops.transpose, (X, [0, 1, 3]), "must lie in"),
        (ops.squeeze, (X, [0]), "only axes of size 1"),
        (ops.expand_dims, (X, [0, 1]), "one integer"),
        (ops.pad, (X, [(1, 1)]), "each of 3 axes"),
        (ops.pad, (X, [(0, 0)] * 3, 128), "holds 128"),
        (ops.pad, (X, [(0, 10**4)] * 3), "over the limit"),
        (ops.concatenation, ([],), "not empty"),
        (ops.concatenation, ([X, X.data],), "all quantized or all plain"),
        (ops.concatenation, ([X, ops.squeeze(X)],), "may differ along axis 0 only"),
        (ops.concatenation, ([X, X], QParams(1)), "needs a runtime"),
    ],
)
def test_bad_arguments_are_named(function, args, cause):
    with pytest.raises(DomainError, match=cause):
        function(*args)


def test_no_runtime_rescales_int8_as_it_joins():
    with pytest.raises(UnsupportedError, match="unequal quantization; none"):
        ops.concatenation([X], QParams(1), runtime="litert_opt")
