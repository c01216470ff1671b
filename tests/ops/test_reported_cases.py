"""Small cases from public bug reports, with the values that the real runtimes give."""

import numpy as np
import pytest

from qarith import QParams, QTensor, UnsupportedError, ops
from tests.random_layers import RUNTIMES

HALF = QParams(0.5)
DOUBLE, DOUBLE_UP = [1, 0, 1, -1, 2, -2, 3, -3], [1, 0, 1, 0, 2, -1, 3, -2]
TIES_AWAY, TIES_EVEN = [0, 0, 1, -1, 2, -2, 3, -3], [0, 0, 0, 0, 2, -2, 2, -2]


@pytest.fixture(params=["cpu", "reference"])
def results(request):
    def by_runtime(op, *args, **options):
        return [op(*args, **options, runtime=name, backend=request.param).data.ravel().tolist() for name in RUNTIMES]

    return by_runtime


def through_bias(acc, output, x=HALF, weights=HALF):
    return QTensor([[0]], x), QTensor([[1]] * len(acc), weights), acc, output


def test_the_probe_that_tells_five_rules_apart(results):
    acc = np.array([1, -1, 2, -2, 6, -6, 10, -10])
    assert results(ops.fully_connected, *through_bias(acc, QParams(1))) == [DOUBLE, TIES_AWAY, DOUBLE_UP, TIES_EVEN]
    image, one = QTensor(acc.reshape(1, 1, 8, 1), HALF), QTensor([[[[1]]]], HALF)
    assert results(ops.conv_2d, image, one, [0], QParams(1)) == [DOUBLE, DOUBLE, DOUBLE_UP, TIES_EVEN]
    pixel, ones = QTensor(acc.reshape(1, 1, 1, 8), HALF), QTensor(np.ones((1, 1, 1, 8), int), HALF)
    assert results(ops.depthwise_conv_2d, pixel, ones, [0] * 8, QParams(1)) == [DOUBLE, DOUBLE, DOUBLE_UP, TIES_EVEN]
    products = results(ops.mul, QTensor(acc, HALF), QTensor([1] * 8, HALF), QParams(1))
    assert products == [DOUBLE, DOUBLE, DOUBLE, TIES_EVEN]


def test_a_multiplier_of_one_half(results):
    up, away, even = [1, 0, 2, -1, 3, -2], [1, -1, 2, -2, 3, -3], [0, 0, 2, -2, 2, -2]
    args = through_bias([1, -1, 3, -3, 5, -5], QParams(1), x=QParams(1))
    assert results(ops.fully_connected, *args) == [up, away, up, even]


def test_zero_points_padding_and_clamps(results):
    x, weights = QTensor([[10, 20]], QParams(0.5, -128)), QTensor([[3, -1]], HALF)
    assert results(ops.fully_connected, x, weights, [0], QParams(1)) == [[67], [67], [67], [66]]
    image, taps = QTensor([[[[-9], [-8], [-6]]]], QParams(1, -10)), QTensor([[[[1], [2], [3]]]], QParams(1))
    assert results(ops.conv_2d, image, taps, [0], QParams(1), padding="same") == [[8, 17, 10]] * 4
    assert results(ops.fully_connected, *through_bias([400, -800, -40], QParams(1, 50))) == [[127, -128, 40]] * 4
    relu = through_bias([-40, 40, 4000], QParams(1, -20))
    assert results(ops.fully_connected, *relu, activation="relu") == [[-20, -10, 127]] * 4
    relu6 = through_bias([-40, 40, 4000], QParams(1 / 16, -20), QParams(1 / 4), QParams(1 / 16))
    assert results(ops.fully_connected, *relu6, activation="relu6") == [[-20, -10, 76]] * 4


def test_float_ties(results):
    away, even = [1, 2, 3, -1, -2, -3] * 8, [0, 2, 2, 0, -2, -2] * 8
    assert results(ops.quantize, [0.5, 1.5, 2.5, -0.5, -1.5, -2.5] * 8, QParams(1)) == [away, away, even, even]
    for count, in_vectors in ((6, 0), (9, 8), (17, 16)):
        mixed = [2] * in_vectors + [3] * (count - in_vectors)
        assert results(ops.quantize, [2.5] * count, QParams(1))[2:] == [mixed, [2] * count]


def test_slices():
    v, x = [10, 20, 30, 40], np.arange(12).reshape(2, 2, 3)
    assert ops.strided_slice(v, [-1], [0], [1], shrink_axis_mask=1).tolist() == 40
    assert ops.strided_slice(v, [3], [-1], [-1]).tolist() == []
    assert ops.strided_slice(v, [0], [0], [-1], begin_mask=1, end_mask=1).tolist() == v[::-1]
    assert ops.strided_slice(v, [1], [2], [1], offset=True).tolist() == [20, 30]
    masks = {"ellipsis_mask": 1, "begin_mask": 2, "end_mask": 4}
    assert ops.strided_slice(x, [0, 0, 2], [0, 1, 0], [1, 1, 1], **masks).tolist() == [[[2]], [[8]]]
    assert ops.strided_slice(x, [0, 1], [0, 2], [1, 1], ellipsis_mask=1, shrink_axis_mask=2).tolist() == [
        [1, 4],
        [7, 10],
    ]
    assert ops.strided_slice(v, [0, 1], [0, 3], [1, 1], new_axis_mask=1).tolist() == [[20, 30]]
    with pytest.raises(UnsupportedError, match="stale memory"):
        ops.strided_slice(v, [2], [3], [-1], shrink_axis_mask=1)


def test_odd_padding_goes_after_the_image(results):
    image, taps = QTensor([[[[1], [2], [3]]]], QParams(1)), QTensor([[[[1], [10]]]], QParams(1))
    assert results(ops.conv_2d, image, taps, [0], QParams(1), padding="same") == [[21, 32, 3]] * 4
