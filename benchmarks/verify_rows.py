"""A diagnosis of a million values and of a layer, and a proof over every int32."""

import numba
import numpy as np

from benchmarks.harness import Row
from qarith import QParams, QTensor, fixedpoint, ops, verify


@numba.njit
def _double(x):
    return fixedpoint.multiply_by_quantized_multiplier(x, 1583594044, -9, "double")


@numba.njit
def _single(x):
    return fixedpoint.multiply_by_quantized_multiplier(x, 1583594044, -9, "single")


def _diagnosis(work, acc, got, ids):
    def diagnose():
        report = verify.diagnose(got, ops.requantize, acc, 0.0051, 5)
        str(report)
        return report

    return Row(
        f"diagnose 1M requantized values, {work}",
        diagnose,
        goal=3,
        confirm=lambda: [c.ids for c in diagnose().causes[:1]] == ids,
    )


def _layer(work, op, args, options, got, ids):
    def diagnose():
        report = verify.diagnose(got, op, *args, runtime="tflm", **options)
        str(report)
        return report

    return Row(f"diagnose {work}", diagnose, goal=5, confirm=lambda: [c.ids for c in diagnose().causes[:1]] == ids)


def _layers(rng):
    x = QTensor(rng.integers(-128, 128, (1, 28, 28, 32)), QParams(0.05, -11))
    scales = QParams(rng.uniform(0.002, 0.006, 32), axis=0)
    weights, bias = QTensor(rng.integers(-127, 128, (32, 3, 3, 32)), scales), rng.integers(-9000, 9000, 32)
    args, options, work = (x, weights, bias, QParams(0.6, 5)), {"padding": "same"}, "a 3x3 convolution of 28x28x32"

    def with_bias(bias):
        return ops.conv_2d(x, weights, bias, args[3], runtime="tflm", **options).data

    yield _layer(f"{work}, a known mistake", ops.conv_2d, args, options, with_bias(0 * bias), [("bias_dropped",)])
    narrow = with_bias((bias + 2**12) % 2**13 - 2**12)
    yield _layer(f"{work}, a 13-bit bias", ops.conv_2d, args, options, narrow, [("narrow_word",)])
    noisy = with_bias(bias) ^ (rng.random(narrow.shape) < 0.05)
    yield _layer(f"{work}, no cause", ops.conv_2d, args, options, noisy, [])


def rows():
    rng = np.random.default_rng(0)
    acc = rng.integers(-30_000, 30_000, 1_000_000).astype(np.int32)
    yield _diagnosis("one mistake", acc, ops.requantize(acc, 0.0051, 5, rule="single"), [("rule:single",)])
    pair = [("rule:single", "zero_point_dropped")]
    yield _diagnosis("two mistakes", acc, ops.requantize(acc, 0.0051, 0, rule="single"), pair)
    yield _diagnosis("no cause", acc, ops.requantize(acc, 0.0051, 5) ^ (rng.random(acc.size) < 0.004), [])
    yield from _layers(rng)

    def prove():
        return verify.exhaustive(_double, _single)

    def finds_the_smallest():
        x = prove().counterexample
        return next(y for y in range(-abs(x), abs(x) + 1) if _double(y) != _single(y)) == x

    work = "exhaustive, two jitted rules on 2^32 inputs"
    yield Row(work, prove, goal=10, confirm=finds_the_smallest)
    yield Row(f"{work}, two threads", prove, {"one thread": prove}, 1.7, threads=2)
