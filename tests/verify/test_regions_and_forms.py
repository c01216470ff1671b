"""Mistakes in a part of the output or of a sum, and those that only a further form of the arguments shows."""

import numpy as np
import pytest

from qarith import QParams, QTensor, ops, verify
from tests.verify import planted
from tests.verify.test_other_calls import CODES, IMAGE, OTHER, OUTPUT, TFLM, run, told

RNG = np.random.default_rng(21)
X, WEIGHTS = RNG.integers(-128, 128, (60, 30)), RNG.integers(-127, 128, (10, 30))
BIAS = RNG.integers(-4000, 4000, 10)
DENSE = QTensor(X, QParams(2**-4, -11)), QTensor(WEIGHTS, QParams(2**-7)), BIAS, QParams(0.75, 5)
SUMS = (X + 11) @ WEIGHTS.T


@pytest.mark.parametrize(
    ("acc", "words"),
    [
        (SUMS + BIAS[np.arange(60) % 10, None], "bias is indexed by the row, not by the channel"),
        (SUMS + BIAS - 11 * WEIGHTS[:, 28:].sum(axis=1), "zero point, but only after the last whole vector of 4"),
        (SUMS + BIAS + RNG.integers(-9000, 9000, 10), "Each channel's sum is off by a constant of its own"),
        (np.where(SUMS + BIAS < 0, SUMS + 2 * BIAS, SUMS + BIAS), "Only where the accumulator is negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_in_a_fully_connected_layer(acc, words):
    assert words in told(planted.requantize(acc, 2**-11 / 0.75, 5), ops.fully_connected, *DENSE)


def test_codes_that_change_places_without_their_scales():
    row = CODES[0, 0, 0]
    got = run(ops.add, QTensor(CODES, OTHER.qparams), QTensor(row, IMAGE.qparams), OUTPUT)
    assert "codes change places" in told(got, ops.add, QTensor(row, OTHER.qparams), IMAGE, OUTPUT)


def test_a_softmax_whose_filling_counts():
    codes, qparams = RNG.integers(-60, 0, (40, 13)), QParams(0.05, 7)
    got = run(ops.softmax, QTensor(np.pad(codes, [(0, 0), (0, 3)]), qparams))[:, :13]
    assert "with the code 0, which then counts" in told(got, ops.softmax, QTensor(codes, qparams))


def test_strides_are_recovered_from_the_values():
    codes = RNG.integers(-30000, 30000, (20, 30)).astype(np.int16)
    got = codes.ravel()[7 + 23 * np.arange(9)[:, None] + 3 * np.arange(11)]
    report = verify.diagnose(got, ops.slice, QTensor(codes, QParams(1, 0, "int16")), (2, 3), (9, 11))
    assert "from its place 7 on, at the strides [23, 3]" in report.causes[0].explanation


def test_a_long_call_is_worked_through_like_a_short_one():
    acc = RNG.integers(-30000, 30000, 40000)
    got = planted.requantize(np.append(acc[:1], acc[:-1]), 0.004, 5)
    report = verify.diagnose(got, ops.requantize, acc, 0.004, 5)
    assert report.causes[0].ids == ("stale_value",)
    assert "high multiply" in str(report)


def add_that_repeats_b(a, b, output):
    """Right while b is whole or a row."""
    repeated = QTensor(np.resize(b.data, np.broadcast_shapes(a.shape, b.shape)), b.qparams)
    return run(ops.add, a, repeated, output)


def test_a_further_form_that_is_wrong_fails():
    report = verify.check(add_that_repeats_b, ops.add, **TFLM)
    assert not report.ok
    assert "a column on the right" in str(report)
    assert verify.check(add_that_repeats_b, ops.add, per_channel=False, **TFLM).ok


def test_a_further_form_may_be_refused():
    def kernel(x, weights, bias, output):
        if x.shape[-1] != weights.shape[-1]:
            raise NotImplementedError("one group only")
        return run(ops.conv_2d, x, weights, bias, output)

    report = verify.check(kernel, ops.conv_2d, **TFLM)
    assert report.ok
    assert "groups: it raised NotImplementedError: one group only" in str(report)
