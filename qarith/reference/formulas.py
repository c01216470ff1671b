"""The primitives that take more than a line, as real-valued formulas with named roundings."""

import numpy as np

from qarith.reference.exact import (
    Real,
    away,
    bit_length,
    high_mul,
    power_of_two,
    saturate,
    to_float32,
    up,
)


def decompose(scale: Real) -> tuple[Real, Real]:
    fraction, exponent = np.frexp(scale)
    multiplier = away(fraction * 2.0**31)
    carried = multiplier == 2.0**31
    multiplier, shift = np.where(carried, 2.0**30, multiplier), exponent + carried
    return np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)


def reduce_multiplier(multiplier: Real) -> Real:
    return np.minimum(up(multiplier / 65536), 32767)


def inverse_sqrt(x: Real) -> tuple[Real, Real]:
    bit_pairs = np.floor((29 - bit_length(x)) / 2)
    half = away(np.floor(x * power_of_two(2 * bit_pairs) / 2) / 2)
    root = 2.0**28
    for _ in range(5):
        cube = saturate(64 * high_mul(high_mul(root, root), root), 32)
        root = saturate(8 * (high_mul(1.5 * 2**28, root) - high_mul(half, cube)), 32)
    multiplier = high_mul(root, _constant(np.sqrt(0.5), 32)) * power_of_two(np.maximum(bit_pairs - 11, 0))
    return np.where(x <= 1, 2.0**31 - 1, multiplier), np.where(x <= 1, 0, np.minimum(bit_pairs - 11, 0))


def _constant(value: Real, bits: int) -> Real:
    """A fraction, rounded first to 32 bits and then to `bits`."""
    return away(away(value * 2.0**31) / 2.0 ** (32 - bits))


def _two_over_one_plus(x: Real, bits: int) -> Real:
    """Newton's iteration for 1 / d with d = (1 + x) / 2, from the line 48/17 - 32/17 d. Two integer bits."""
    d = away((x + 2.0 ** (bits - 1) - 1) / 2)
    estimate = _constant(48 / 17 / 4, bits) + high_mul(d, _constant(-32 / 17 / 4, bits), bits)
    for _ in range(3):
        residual = 2.0 ** (bits - 3) - high_mul(d, estimate, bits)
        estimate = estimate + saturate(4 * high_mul(estimate, residual, bits), bits)
    return estimate


def reciprocal(x: Real, integer_bits: Real) -> tuple[Real, Real]:
    headroom = 32 - bit_length(x)
    return saturate(2 * _two_over_one_plus(x * power_of_two(headroom) - 2.0**31, 32), 32), integer_bits - headroom


def exp(x: Real, integer_bits: Real, bits: int) -> Real:
    """exp(v) = exp(-1/8) * exp(t) * exp(-quarters / 4), where |t| <= 1/8."""
    one = 2.0 ** (bits - 1)
    value = x * power_of_two(integer_bits) / one
    quarters = -np.floor(4 * value) - 1
    t = (value + quarters / 4 + 1 / 8) * one
    t2 = high_mul(t, t, bits)
    t3, t4 = high_mul(t2, t, bits), high_mul(t2, t2, bits)
    series = t + away((high_mul(away(t4 / 4) + t3, _constant(1 / 3, bits), bits) + t2) / 2)
    centre = _constant(np.exp(-1 / 8), bits)
    result = saturate(centre + high_mul(centre, series, bits), bits)
    for weight in 2.0 ** np.arange(7):
        decayed = high_mul(result, _constant(np.exp(-weight / 4), bits), bits)
        result = np.where(np.floor(quarters / weight) % 2 == 1, decayed, result)
    return np.where(value == 0, one - 1, np.where(value < -32, 0, result))


def tanh(x: Real, integer_bits: Real, bits: int) -> Real:
    decay = exp(-np.abs(x), integer_bits + 1, bits)
    return np.sign(x) * saturate(4 * (_two_over_one_plus(decay, bits) - 2.0 ** (bits - 3)), bits)


def logistic(x: Real, integer_bits: Real, bits: int) -> Real:
    upper = saturate(2 * _two_over_one_plus(exp(-np.abs(x), integer_bits, bits), bits), bits)
    return np.where(x == 0, 2.0 ** (bits - 2), np.where(x > 0, upper, 2.0 ** (bits - 1) - 1 - upper))


def table_position(x: Real, scale: Real, exact_exponents: tuple[int, ...]) -> Real:
    """x * scale in units of 1 / 12288, through a multiplier of 15 bits."""
    scale = to_float32(scale)
    doubled = 12288 * scale[..., None] * 2.0 ** np.arange(31)
    places = (doubled <= 16383.5).sum(axis=-1)
    gain = np.floor(12288 * scale * power_of_two(places)) / power_of_two(places)
    for exponent in exact_exponents:
        gain = np.where(np.abs(np.log2(scale) - exponent) < 0.001, 12288 * 2.0**exponent, gain)
    return up(x * gain)


def _interpolated_logistic(index: Real) -> Real:
    """65536 / (1 + exp(-index / 24)), by straight lines between the 256 entries of the table."""
    curve = 65536 / (1 + np.exp(-np.arange(513) / 48))
    table = up((3 * curve[:-1:2] + 2 * curve[1::2] - curve[2::2]) / 4)
    table[255] = 65535
    return np.interp(index, np.arange(256), table)


def table_tanh(position: Real) -> Real:
    return np.sign(position) * (up(_interpolated_logistic(np.abs(position) / 256)) - 32768)


def table_logistic(position: Real) -> Real:
    upper = np.minimum(up(_interpolated_logistic(np.abs(position) / 512) / 2), 32767)
    return np.where(position >= 0, upper, 32768 - upper)
