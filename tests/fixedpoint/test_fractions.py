"""Both faces against exact fractions, on scalars and on arrays."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests import exact

RULES = ("double", "double_up", "single", "reduced")
PAIRS = {
    "saturating_add": lambda a, b, bits: a + b,
    "saturating_sub": lambda a, b, bits: a - b,
    "saturating_rounding_doubling_high_mul": lambda a, b, bits: exact.up(Fraction(a * b, 2 ** (bits - 1))),
    "saturating_doubling_high_mul": lambda a, b, bits: math.floor(Fraction(a * b, 2 ** (bits - 1))),
}


def words(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) | st.sampled_from(exact.edges(bits).tolist())


def table(formula, *axes):
    return np.frompyfunc(formula, len(axes), 1)(*np.ix_(*(np.array(axis, object) for axis in axes))).tolist()


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("name", PAIRS)
def test_pairs_of_edges(face, name, bits):
    edges = exact.edges(bits)
    got = getattr(face, name)(edges[:, None], edges, bits=bits)
    assert got.dtype == f"int{bits}"
    assert got.tolist() == table(lambda a, b: exact.saturate(PAIRS[name](a, b, bits), bits), edges, edges)


@pytest.mark.parametrize("name", PAIRS)
@given(a=words(32), b=words(32))
@example(a=2**30 + 1, b=2**31 - 1)  # One part in 2**31 below a tie, which a plain float64 product loses.
def test_pairs(face, name, a, b):
    got = getattr(face, name)(a, b)
    assert type(got) is int
    assert got == exact.saturate(PAIRS[name](a, b, 32), 32)


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_saturate(face, bits):
    edges = exact.edges(64)
    assert face.saturate(edges, bits).tolist() == [exact.saturate(x, bits) for x in edges.tolist()]


@pytest.mark.parametrize("bits", [16, 32])
def test_left_shift(face, bits):
    got = face.saturating_left_shift(exact.edges(bits)[:, None], range(bits), bits)
    assert got.tolist() == table(lambda x, k: exact.saturate(x * 2**k, bits), exact.edges(bits), range(bits))


@pytest.mark.parametrize("rounding", exact.ROUNDINGS)
def test_right_shift_and_half_sum(face, rounding):
    x, rounded = np.union1d(exact.edges(32), np.arange(-40, 41)), exact.ROUNDINGS[rounding]
    shifted = face.rounding_divide_by_pot(x[:, None], range(32), rounding)
    assert shifted.tolist() == table(lambda x, k: rounded(Fraction(x, 2**k)), x, range(32))
    others = [-(2**31), -1, 0, 2**31 - 1]
    halves = face.rounding_half_sum(x[:, None], others, rounding)
    assert halves.tolist() == table(lambda a, b: rounded(Fraction(a + b, 2)), x, others)


@given(scale=st.floats(allow_nan=False, allow_infinity=False) | st.floats(2**-34, 4))
@example(scale=1 - 2**-32)
@example(scale=-(1 - 2**-33))
@example(scale=-0.5 - 2**-32)
@example(scale=2**-32 * (1 - 2**-31))
@example(scale=2**-32 * (1 - 2**-32))
def test_quantize_multiplier(face, scale):
    assert face.quantize_multiplier(scale) == exact.decompose(scale)
    assert [part.item() for part in face.quantize_multiplier([scale])] == list(exact.decompose(scale))


@pytest.mark.parametrize("rule", RULES)
@given(data=st.data())
def test_rules(face, rule, data):
    x, multiplier = data.draw(words(48 if rule == "reduced" else 32)), data.draw(st.integers(0, 2**31 - 1))
    shift = data.draw(st.integers(-31, 7 if rule == "reduced" else 30))
    assert face.multiply_by_quantized_multiplier(x, multiplier, shift, rule) == exact.rescale(
        x, multiplier, shift, rule
    )


@pytest.mark.parametrize("rule", RULES)
def test_rules_at_ties_and_rails(face, rule):
    x = np.union1d(exact.edges(48 if rule == "reduced" else 32), np.arange(-13, 14))
    multipliers = [0, 1, 2**30, 2**30 + 1, 3 * 2**29, 2**30 + 2**15, 2**31 - 1]
    shifts = [-31, -30, -16, -2, -1, 0, 1, 7, *([] if rule == "reduced" else [30])]
    got = face.multiply_by_quantized_multiplier(*np.ix_(x, multipliers, shifts), rule=rule)
    assert got.tolist() == table(lambda *operands: exact.rescale(*operands, rule), x, multipliers, shifts)


def test_reduce_multiplier(face):
    multipliers = [0, 2**15 - 1, 2**15, 2**30, 2**31 - 2**15 - 1, 2**31 - 2**15, 2**31 - 1]
    assert face.reduce_multiplier(multipliers).tolist() == [0, 0, 1, 2**14, 32767, 32767, 32767]
