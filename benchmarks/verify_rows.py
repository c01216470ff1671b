"""A diagnosis of a million values, and a proof over every int32."""

import numba
import numpy as np

from benchmarks.harness import Row
from qarith import fixedpoint, ops, verify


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


def rows():
    rng = np.random.default_rng(0)
    acc = rng.integers(-30_000, 30_000, 1_000_000).astype(np.int32)
    yield _diagnosis("one mistake", acc, ops.requantize(acc, 0.0051, 5, rule="single"), [("rule:single",)])
    pair = [("rule:single", "zero_point_dropped")]
    yield _diagnosis("two mistakes", acc, ops.requantize(acc, 0.0051, 0, rule="single"), pair)
    yield _diagnosis("no cause", acc, ops.requantize(acc, 0.0051, 5) ^ (rng.random(acc.size) < 0.004), [])

    def prove():
        return verify.exhaustive(_double, _single)

    def finds_the_smallest():
        x = prove().counterexample
        return next(y for y in range(-abs(x), abs(x) + 1) if _double(y) != _single(y)) == x

    work = "exhaustive, two jitted rules on 2^32 inputs"
    yield Row(work, prove, goal=10, confirm=finds_the_smallest)
    yield Row(f"{work}, two threads", prove, {"one thread": prove}, 1.7, threads=2)
