"""Mistakes in the further operators, and those that make a kernel do another call."""

import numpy as np
import pytest

from qarith import QParams, QTensor, ops, verify
from tests.random_layers import random_input, random_layer
from tests.verify import planted, planted_recurrent

RNG = np.random.default_rng(15)
TFLM = {"runtime": "tflm"}
CODES = RNG.integers(-128, 128, (2, 6, 7, 8))
IMAGE, OTHER = QTensor(CODES, QParams(0.05, -11)), QTensor(CODES[::-1, ::-1], QParams(0.03, 7))
OUTPUT = QParams(0.08, 3)
MARGINS = [(0, 0), (1, 2), (2, 1), (0, 0)]
EVERY_CODE = QTensor(np.arange(-128, 128), QParams(0.04, 5))


def run(op, *args, **options):
    return op(*args, backend="reference", **TFLM, **options).data


def told(got, op, *args, **options):
    report = verify.diagnose(got, op, *args, **TFLM | options)
    return "\n".join(f"{cause}: {cause.explanation}" for cause in report.causes)


def test_another_operator():
    assert "computes add, not sub" in told(run(ops.add, IMAGE, OTHER, OUTPUT), ops.sub, IMAGE, OTHER, OUTPUT)


def test_operands_in_the_other_order():
    assert "other order" in told(run(ops.sub, OTHER, IMAGE, OUTPUT), ops.sub, IMAGE, OTHER, OUTPUT)


def test_margins_on_the_wrong_side():
    got = np.pad(CODES, np.flip(MARGINS, 1), constant_values=-11)
    assert "paddings acts as [[0, 0], [2, 1], [1, 2], [0, 0]]" in told(got, ops.pad, IMAGE, MARGINS)


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "padding_raw_zero"), ({"constant_values": 37}, "acts as 37, not -11"), ({"mode": "edge"}, "nearest cell")],
)
def test_other_padding(options, words):
    assert words in told(np.pad(CODES, MARGINS, **options), ops.pad, IMAGE, MARGINS)


def test_a_position_that_is_rounded():
    rows, columns = (
        np.minimum((2 * np.arange(new) * old + new) // (2 * new), old - 1) for old, new in ((6, 11), (7, 9))
    )
    got = CODES[:, rows][:, :, columns]
    assert "index * step, rounded" in told(got, ops.resize_nearest_neighbor, IMAGE, (11, 9))


def test_the_last_of_equal_maxima():
    x = RNG.integers(0, 4, (60, 9))
    got = 8 - x[:, ::-1].argmax(axis=1)
    assert "the last is taken" in told(got, ops.arg_max, QTensor(x, OUTPUT), 1)


def test_a_mean_that_divides_first():
    got = planted.requantize(planted.divide((CODES + 11).sum(axis=1), 6), float(IMAGE.qparams.scale) / 2**-5, 3)
    assert "divided by its count before it is rescaled" in told(got, ops.mean, IMAGE, 1, QParams(2**-5, 3))


def test_a_softmax_down_the_columns():
    x = QTensor(CODES.reshape(-1, 24), IMAGE.qparams)
    got = run(ops.softmax, QTensor(x.data.T, x.qparams)).T
    assert "works along the axis row" in told(got, ops.softmax, x)


def test_a_pool_with_channels_first():
    windows = CODES.reshape(2, 8, 6, 7)[..., :6].reshape(2, 8, 3, 2, 3, 2)
    assert "channels first" in told(windows.max(axis=(3, 5)).ravel(), ops.max_pool_2d, IMAGE, size=2)


def test_a_table_that_ends_early():
    got = run(ops.tanh, QTensor(EVERY_CODE.data.clip(-37, 37), EVERY_CODE.qparams))
    assert "does not go below -37 and above 37" in told(got, ops.tanh, EVERY_CODE)


def test_a_coarse_table_of_any_function():
    codes, right = np.arange(-128, 128), run(ops.hard_swish, EVERY_CODE, OUTPUT)
    got = np.interp(codes, np.arange(-128, 129, 16), np.append(right[::16], right[-1])) // 1
    assert "an entry every 16 codes" in told(got, ops.hard_swish, EVERY_CODE, OUTPUT)


def test_a_result_that_comes_six_places_late():
    got = np.append([0] * 6, run(ops.add, IMAGE, OTHER, OUTPUT).ravel()[:-6])
    assert "comes 6 places late" in told(got, ops.add, IMAGE, OTHER, OUTPUT)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x, layer: planted_recurrent.lstm(x[:, ::-1], layer)[:, ::-1], "run backwards"),
        (lambda x, layer: planted_recurrent.lstm(x, layer) % 256, "sign_extension_lost"),
    ],
)
def test_a_whole_sequence(kernel, words):
    layer = random_layer(inputs=4, cells=6)
    x = random_input(layer, 3, 4)
    assert words in told(kernel(np.asarray(x).astype(int), layer), ops.lstm, x, layer)


def test_the_places_of_a_slice_are_recovered():
    args = IMAGE, (0, 1, 1, 0), (2, 6, 7, 8), (1, 2, 2, 1)
    assert "row from 0, 4, 5 instead of 1, 3, 5" in told(CODES[:, [0, 4, 5], 1::2], ops.strided_slice, *args)


def test_a_sign_that_is_tested_on_the_raw_code():
    codes, zero_point = EVERY_CODE.data.astype(int), 40
    centred, x = codes - zero_point, QTensor(codes, QParams(2**-4, zero_point))
    got = planted.requantize(np.where(codes < 0, centred, 4 * centred), 2**-4, 3)
    assert "whose sign is tested" in told(got, ops.leaky_relu, x, QParams(2**-2, 3), alpha=0.25)


def test_a_stuck_bit():
    assert "bit 2 stuck at 1" in told(run(ops.tanh, EVERY_CODE) | 4, ops.tanh, EVERY_CODE)


def test_check_reaches_a_long_sum_of_a_mean():
    def kernel(x, axes, output):
        total = (x.data.astype(int) - x.qparams.zero_point).sum(axis=axes)
        right = run(ops.mean, x, axes, output)
        return np.where(np.abs(total) < 2**15, right, output.zero_point)

    assert not verify.check(kernel, ops.mean, **TFLM).ok


def test_an_offset_on_the_negative_side():
    got = run(ops.tanh, EVERY_CODE) + 3 * (EVERY_CODE.data < 5)
    assert "3 too high, but only where the input is negative" in told(got, ops.tanh, EVERY_CODE)
