"""Reductions, rows and resizings: both back ends against exact fractions, real functions and each other."""

import math
from fractions import Fraction

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops
from qarith.fixedpoint import logarithm
from qarith.reference import normalization
from tests.random_layers import codes

BACKENDS = ("reference", "cpu")
LITERT = [f"litert_{kind}{cpu}" for kind in ("ref", "opt", "xnnpack") for cpu in ("", "_arm64")]
HALF = Fraction(1, 2)


def on_both(op, *arguments, **options):
    expected, got = (np.asarray(op(*arguments, backend=backend, **options)) for backend in BACKENDS)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, 1e-6, 1e-6)
    else:
        np.testing.assert_array_equal(got, expected)
    return got


def tensor(rng, shape, dtype, scale=0.05):
    return QTensor(codes(rng, shape, dtype), QParams(scale, {"int8": -3, "uint8": 131}.get(dtype, 0), dtype))


def away(value):
    return int(math.copysign(math.floor(abs(value) + HALF), value))


@pytest.mark.parametrize(
    ("op", "runtime", "rounded"),
    [
        (ops.mean, "tflm", lambda steps: away(Fraction(math.floor(2 * steps + HALF), 2))),
        (ops.mean, "litert_xnnpack", lambda steps: round(steps + 7) - 7),
        (ops.sum, "litert_opt", away),
        (ops.sum, "litert_xnnpack_arm64", lambda steps: round(steps + 7) - 7),
    ],
)
def test_a_quarter_of_a_sum_rounds_its_ties_as_the_runtime_does(op, runtime, rounded):
    x = tensor(np.random.default_rng(0), (2, 5, 2, 19), "int8", 0.5)
    output = QParams(0.5 if op is ops.mean else 2, 7)
    sums = (x.data.astype(int) + 3).sum(axis=(0, 2))
    expected = [[rounded(Fraction(int(total), 4)) + 7 for total in row] for row in sums]
    assert {-2, 2} <= set(np.fmod(sums, 4).flat), "there are ties of both signs"
    np.testing.assert_array_equal(on_both(op, x, (2, 0, -2), output, runtime=runtime), np.clip(expected, -128, 127))


def test_the_image_mean_of_litert_opt_rounds_the_zero_point_by_itself():
    x = QTensor(np.full((1, 2, 2, 17), -1), QParams(1, 1))
    # The mean is -2, or one output step. The raw -1 is half a step, and so is the zero point.
    assert on_both(ops.mean, x, (1, 2), QParams(2), runtime="litert_opt").tolist() == [[-1] * 17]
    kept = on_both(ops.mean, x, (1, 2), QParams(2), keep_dims=True, runtime="litert_opt")
    assert kept.ravel().tolist() == [-1] * 16 + [-2]


@pytest.mark.parametrize("runtime", LITERT)
def test_the_back_ends_agree_and_stay_near_the_real_result(runtime):
    rng = np.random.default_rng(1)
    for dtype in ("int8", "uint8", "int16"):
        x = tensor(rng, (2, 3, 5, 19), dtype)
        real, output = x.dequantize(), QParams(0.21, x.qparams.zero_point, dtype)
        for axes in ((1, 2), (3,), (0, 2), ()):
            for op, function in ((ops.mean, np.mean), (ops.sum, np.sum)):
                got = on_both(op, x, axes, output, keep_dims=True, runtime=runtime)
                assert np.abs(got - output.quantize(function(real, axes, keepdims=True)).data.astype(int)).max() <= 1
            np.testing.assert_array_equal(on_both(ops.reduce_max, x, axes, runtime=runtime), x.data.max(axes))
            np.testing.assert_array_equal(on_both(ops.reduce_min, x, axes, runtime=runtime), x.data.min(axes))


def test_a_sum_wraps_at_32_bits():
    x = QTensor(np.full(65540, 32767), QParams(1, 0, "int16"))
    wrapped = 65540 * 32767 - 2**32
    assert on_both(ops.mean, x, 0, runtime="tflm") == round(wrapped / 65540)
    assert ops.trace(ops.mean, x, 0, runtime="tflm").wrapped["acc"] == 1


def test_a_float32_sum_beyond_int32_turns_negative_on_x86_alone():
    x, output = QTensor([100, 100], QParams(2**24)), QParams(1)
    assert on_both(ops.sum, x, 0, output, runtime="litert_opt") == -128
    assert on_both(ops.sum, x, 0, output, runtime="litert_opt_arm64") == 127


def test_plain_numbers():
    shape = np.array([[2, 3, -4], [2**16, 2**15, 3]], np.int32)
    assert on_both(ops.reduce_prod, shape, 1).tolist() == [-24, -(2**31)]
    assert on_both(ops.sum, shape, 0).tolist() == [2**16 + 2, 2**15 + 3, -1]
    x = np.array([[np.nan, -1, -2, -1], [3, np.nan, 3, 1]])
    assert on_both(ops.reduce_max, x, 1).tolist() == [-1, 3]
    assert on_both(ops.arg_max, x, 1).tolist() == [1, 0]
    assert on_both(ops.arg_min, x.T, 0, dtype="int64").tolist() == [2, 3]
    assert on_both(ops.mean, x[:, 2:], (0, 1)) == 0.25


def test_the_logarithm_is_within_four_steps_of_the_real_one():
    borders = np.rint(2.0 ** np.arange(19, 31, 0.5))
    x = np.concatenate([2 ** np.random.default_rng(2).uniform(19, 31, 300), *(borders + step for step in (-1, 0, 1))])
    x = np.floor(x[x >= 2**19])
    assert [logarithm.log(int(value)) for value in x] == normalization.log(x).tolist()
    assert np.abs(normalization.log(x) - np.log(x / 2**19) * 2**26).max() <= 4


@pytest.mark.parametrize("runtime", ["litert_ref", "litert_opt", "litert_opt_arm64"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_rows_stay_near_the_real_result(dtype, runtime):
    x = tensor(np.random.default_rng(3), (30, 13), dtype, 0.13)
    real = x.dequantize()
    logs, units = real - np.log(np.exp(real).sum(-1, keepdims=True)), real / np.hypot.reduce(real, -1, keepdims=True)
    for op, expected, step in ((ops.log_softmax, logs, 1 / 16), (ops.l2_normalization, units, 1 / 128)):
        got = QTensor(on_both(op, x, runtime=runtime), op(x, runtime=runtime).qparams).dequantize()
        assert np.abs(got - np.maximum(expected, -255 / 16)).max() <= 0.76 * step
        np.testing.assert_allclose(on_both(op, real), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fixed_point_log_softmax_refuses_a_sum_that_overflows(backend):
    fits, x = (QTensor(np.zeros(length, int), QParams(0.1)) for length in (4095, 4096))
    assert ops.log_softmax(fits, runtime="tflm", backend=backend).data[0] == 127 - round(16 * math.log(4095))
    with pytest.raises(UnsupportedError, match="add up to 4096"):
        ops.log_softmax(x, runtime="tflm", backend=backend)


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_bilinear(dtype, runtime):
    x = tensor(np.random.default_rng(4), (2, 3, 4, 5), dtype)
    # Between aligned corners, every other output is the mean of four pixels.
    got = on_both(ops.resize_bilinear, x, (5, 7), align_corners=True, runtime=runtime)
    wide = x.data.astype(int)
    means = (wide[:, :-1, :-1] + wide[:, 1:, :-1] + wide[:, :-1, 1:] + wide[:, 1:, 1:]) / 4
    ties_up = "xnnpack" in runtime and dtype != "int16"
    np.testing.assert_array_equal(got[:, ::2, ::2], x.data)
    np.testing.assert_array_equal(got[:, 1::2, 1::2], np.floor(means + 0.5) if ties_up else np.vectorize(away)(means))
    on_both(ops.resize_bilinear, x, (10, 15), half_pixel_centers=True, runtime=runtime)


def test_float_images():
    ramp = np.arange(4.0).reshape(1, 1, 4, 1)
    halves = on_both(ops.resize_bilinear, ramp, (1, 8), half_pixel_centers=True)
    assert halves.ravel().tolist() == [0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3]
    window = {"size": (1, 3), "stride": 1, "padding": "same"}
    assert on_both(ops.average_pool_2d, ramp, **window).ravel().tolist() == [0.5, 1, 2, 2.5]
    assert on_both(ops.max_pool_2d, -ramp, **window, activation="relu_n1_to_1").ravel().tolist() == [0, 0, -1, -1]


def test_the_runtimes_choose_different_pixels_on_a_border():
    x = QTensor(np.arange(14).reshape(1, 1, 14, 1), QParams(1))
    exact = np.arange(46) * 14 // 46
    np.testing.assert_array_equal(ops.resize_nearest_neighbor(x, (1, 46), runtime="litert_opt").data.ravel(), exact)
    in_float32 = ops.resize_nearest_neighbor(x, (1, 46), runtime="tflm").data.ravel()
    assert np.flatnonzero(in_float32 != exact).tolist() == [23]


IMAGE = QTensor(np.zeros((1, 2, 3, 1), int), QParams(1))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ops.mean(IMAGE, 4, runtime="tflm"), DomainError, "axes"),
        (lambda: ops.mean(IMAGE, 1), DomainError, "needs a runtime"),
        (lambda: ops.mean(IMAGE.data, 1), DomainError, "QTensor"),
        (lambda: ops.mean(np.zeros((2, 0)), 1), UnsupportedError, "empty axis"),
        (lambda: ops.sum(IMAGE, 1, QParams(2**-30), runtime="tflm"), UnsupportedError, "overflows"),
        (lambda: ops.reduce_max(IMAGE, 1, QParams(2), runtime="tflm"), UnsupportedError, "quantized as the input"),
        (lambda: ops.reduce_prod(IMAGE, 1, runtime="litert_ref"), UnsupportedError, "REDUCE_PROD on int8"),
        (lambda: ops.arg_max(IMAGE, (1, 2)), DomainError, "one axis"),
        (lambda: ops.arg_max(IMAGE, 1, dtype="int64", runtime="tflm"), UnsupportedError, "must be int32"),
        (lambda: ops.log_softmax(IMAGE, QParams(1), runtime="tflm"), UnsupportedError, "scale 1/16"),
        (lambda: ops.resize_bilinear(IMAGE, 4, runtime="tflm"), DomainError, "height, width"),
        (lambda: ops.resize_bilinear(IMAGE, (2, 1200), runtime="tflm"), UnsupportedError, "beyond the image"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("terms", [1, 16, 21, 300])
def test_the_first_of_equal_extremes_in_a_row(dtype, terms):
    x = tensor(np.random.default_rng(terms), (9, terms), dtype, 0.1)
    assert ops.arg_max(x, -1, runtime="litert_ref").tolist() == x.data.argmax(axis=-1).tolist()
    assert ops.arg_min(x, -1, runtime="litert_ref").tolist() == x.data.argmin(axis=-1).tolist()
