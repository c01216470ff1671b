"""Both faces against exact fractions, on scalars and on arrays."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from qarith import fixedpoint, reference
from qarith.fixedpoint.rescaling import quantize_multipliers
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


@pytest.mark.parametrize(("bits", "dtype"), [(2, "i1"), (9, "i2"), (16, "i2"), (18, "i4"), (27, "i4"), (32, "i4")])
@pytest.mark.parametrize("name", PAIRS)
def test_pairs_of_edges(face, name, bits, dtype):
    edges = exact.edges(bits)
    got = getattr(face, name)(edges[:, None], edges, bits=bits)
    assert got.dtype == dtype
    assert got.tolist() == table(lambda a, b: exact.saturate(PAIRS[name](a, b, bits), bits), edges, edges)


@pytest.mark.parametrize("name", PAIRS)
@given(a=words(32), b=words(32), bits=st.just(32) | st.integers(2, 32))
@example(a=2**30 + 1, b=2**31 - 1, bits=32)  # One part in 2**31 below a tie, which a plain float64 product loses.
@example(a=2**27 + 1, b=2**28 - 1, bits=29)
def test_pairs(face, name, a, b, bits):
    a, b = exact.wrap(a, bits), exact.wrap(b, bits)
    got = getattr(face, name)(a, b, bits)
    assert type(got) is int
    assert got == exact.saturate(PAIRS[name](a, b, bits), bits)


@pytest.mark.parametrize("name", ["saturate", "wrap"])
def test_narrowing_to_every_width(face, name):
    edges, narrow = exact.edges(64), getattr(face, name)
    for bits in range(2, 64):
        wanted = [getattr(exact, name)(x, bits) for x in edges.tolist()]
        assert narrow(edges, bits).tolist() == wanted
        assert [narrow(x, bits) for x in edges.tolist()[::7]] == wanted[::7]
    assert [narrow([0], bits).itemsize for bits in (8, 9, 32, 33)] == [1, 2, 4, 8]


@pytest.mark.parametrize("name", ["exp_on_negative_values", "tanh", "logistic"])
def test_curves_at_every_width(name):
    ideal = {"exp_on_negative_values": np.exp, "tanh": np.tanh, "logistic": lambda v: (1 + np.tanh(v / 2)) / 2}[name]
    for bits in range(4, 33):
        one = 2 ** (bits - 1)
        x = np.linspace(-one, 0 if ideal is np.exp else one - 1, 257).astype(np.int64)[:, None]
        integer_bits = np.arange(min(bits - 4, 6 if bits <= 16 else 12) + 1)
        got = getattr(fixedpoint, name)(x, integer_bits, bits)
        assert got.tolist() == getattr(reference, name)(x, integer_bits, bits).tolist()
        # The roundings cost some steps at any width, and the series is good to about 2**-22.
        assert np.abs(got - one * ideal(x * 2.0**integer_bits / one)).max() <= 16 + one / 2**22


@pytest.mark.parametrize("bits", [2, 16, 18, 32])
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


def test_a_multiplier_of_every_width_at_its_ties(face):
    for bits in range(2, 33):
        half_step = 2.0**-bits
        fractions = [0.5 + half_step, 0.5 + half_step * 0.99999, 1 - half_step, 1 - half_step * 1.00001, 0.7]
        scales = np.outer(fractions, [1, -1, 2**-31, 2**-32, 2**20]).ravel().tolist()
        wanted = [exact.decompose(scale, bits) for scale in scales]
        assert [face.quantize_multiplier(scale, bits) for scale in scales] == wanted
        assert list(zip(*face.quantize_multiplier(scales, bits), strict=True)) == wanted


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


@pytest.mark.parametrize("bits", [2, 18, 32])
def test_the_multipliers_of_a_plan(bits):
    fractions = [0, 0.5 + 2.0**-bits, 0.5 + 0.99999 * 2.0**-bits, 1 - 2.0**-bits, 1 - 1.00001 * 2.0**-bits, 0.7]
    scales = np.outer(fractions, [1, 2**-31, 2**-32, 2**20]).ravel()
    wanted = [exact.decompose(scale, bits) for scale in scales.tolist()]
    assert list(zip(*quantize_multipliers(scales, bits), strict=True)) == wanted
