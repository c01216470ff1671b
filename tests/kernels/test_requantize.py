import numpy as np
import pytest

from qarith import ops
from tests import exact
from tests.kernels.both import on_both

RULES = ("double", "double_up", "single", "reduced", "float32", "float64")


def by_fractions(acc, multiplier, shift, rule, zero_point, low, high):
    one = np.frompyfunc(lambda x, m, s: min(max(exact.rescale(x, m, s, rule) + zero_point, low), high), 3, 1)
    return one(*(np.array(values, object) for values in (acc, multiplier, shift))).tolist()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("dtype", "clamp"), [("int8", None), ("uint8", (3, 250)), ("int16", None), ("int32", None)])
def test_ties_and_rails(rule, dtype, clamp):
    acc = np.union1d(exact.edges(32), np.arange(-30, 31)).astype(np.int32)
    bounds = clamp or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for multiplier, shift in [(2**30, -1), (3 * 2**29, -2), (2**30, 0), (2**31 - 1, -31), (1518500250, -9), (2**30, 3)]:
        got = on_both(ops.requantize_fixed, acc, multiplier, shift, 5, dtype, rule=rule, clamp=clamp)
        assert got.tolist() == by_fractions(acc, multiplier, shift, rule, 5, *bounds)


@pytest.mark.parametrize("rule", ["reduced", "float64"])
def test_wide_accumulators(rule):
    for multiplier, shift in [(2**31 - 1, -31), (2**30, -20), (1518500250, 7)]:
        got = on_both(ops.requantize_fixed, exact.edges(48), multiplier, shift, -1, "int16", rule=rule)
        assert got.tolist() == by_fractions(exact.edges(48), multiplier, shift, rule, -1, -32768, 32767)


@pytest.mark.parametrize("rule", ["double", "single", "float32"])
@pytest.mark.parametrize("shape", [(1, 2), (700, 3), (9, 16), (300, 17), (2, 3, 33), (0, 5)])
@pytest.mark.parametrize("highest_shift", [-1, 1])
def test_per_channel(rule, shape, highest_shift):
    rng = np.random.default_rng(0)
    acc, multipliers = rng.integers(-300, 300, shape), rng.integers(4, 8, shape[-1]) << 28
    shifts = rng.integers(-3, highest_shift, shape[-1], endpoint=True)
    got = on_both(ops.requantize_fixed, acc, multipliers, shifts, -7, rule=rule)
    assert got.tolist() == by_fractions(acc, multipliers, shifts, rule, -7, -128, 127)


@pytest.mark.parametrize("length", [1, 15, 16, 17, 4095, 4097, 10_001])
def test_nothing_is_written_past_the_output(length):
    acc, buffer = np.arange(length) % 200 - 100, np.full(length + 40, 99, np.int8)
    ops.requantize(4 * acc, 0.25, out=buffer[20:-20])
    assert buffer.tolist() == [99] * 20 + acc.tolist() + [99] * 20
