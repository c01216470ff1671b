"""SOFTMAX, as a body for one row for each method."""

import math
from functools import cache
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.elementary import nearest_shift, saturate, saturating_rounding_doubling_high_mul
from qarith.fixedpoint.functions import bit_length, exp_on_negative_values, reciprocal
from qarith.fixedpoint.rescaling import RULE_CODES, Terms, rescale, rescale_terms, round_half_away
from qarith.fixedpoint.words import clamp, rounded_product, widen
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.requantize import terms_of
from qarith.kernels.rows import Method, maximum, prepare_rows
from qarith.plans.softmax import FixedPointSoftmax, Float32Softmax, FloatSoftmax, IntegerSumSoftmax, TableSoftmax


@body
def _fixed_point_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    exponentials, sum_limit, low, high = constants
    top, total = widen(maximum(x, start, stop)), 0
    for at in range(start, stop):
        total += nearest_shift(exponentials[top - x[at]], 12, True)
    if total >= sum_limit:
        return False
    inverse, bits_over_unit = reciprocal(total, 12)
    places = bits_over_unit + 31 - bit_length(high - low)
    for at in range(start, stop):
        share = saturating_rounding_doubling_high_mul(inverse, exponentials[top - x[at]], 32)
        out[at] = min(nearest_shift(share, places, True) + low, high)
    return True


@body
def _float32_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    exponentials, scale, low, high = constants
    top, total = widen(maximum(x, start, stop)), np.float32(0)
    for at in range(start, stop):
        total += exponentials[top - x[at]]
    gain = np.float32(1) / (total * scale)
    for at in range(start, stop):
        steps = rounded_product(exponentials[top - x[at]], gain)
        nearest = np.trunc(steps + np.float32(0.5)) if low == 0 else round_half_away(steps)
        out[at] = min(widen(nearest) + low, high)
    return True


@body
def _integer_sum_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    exponentials, scale, low, high, rule = constants
    top, total = widen(maximum(x, start, stop)), 0
    for at in range(start, stop):
        total += exponentials[top - x[at]]
    # The gain lies between 2**-24 and 2**-7, so 54 fraction bits hold it exactly, in 31 bits or more.
    gain = widen(np.float64(np.float32(1) / (np.float32(total) * scale)) * 2.0**54)
    excess = bit_length(gain >> 31)
    multiplier, shift = gain >> excess, excess + 31 - 54
    terms = rescale_terms(multiplier, shift, rule)
    for at in range(start, stop):
        out[at] = min(rescale(exponentials[top - x[at]], terms) + low, high)
    return True


@body
def _interpolate(table: Array, x: Word) -> Word:
    position = saturate(x, 16) + 32768
    below = table[position >> 7]
    return below + nearest_shift((table[(position >> 7) + 1] - below) * (position & 127), 7, False)


@body
def _table_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    exp_table, reciprocal_table, terms, clamps = constants
    top, total = widen(maximum(x, start, stop)), 0
    for at in range(start, stop):
        out[at] = _interpolate(exp_table, rescale(widen(x[at]) - top, terms) + 32767)
        total += widen(out[at])
    places = bit_length(total) - 1
    inverse = _interpolate(reciprocal_table, nearest_shift(total << 16, places, False) - 65536 - 32768)
    for at in range(start, stop):
        code = nearest_shift(widen(out[at]) * inverse, places, False)
        out[at] = clamp(code, 0, 32767) if clamps else (code + 32768) % 65536 - 32768
    return True


@body
def _float_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    (beta,) = constants
    top, total = np.float64(maximum(x, start, stop)), 0.0
    for at in range(start, stop):
        out[at] = math.exp(beta * (x[at] - top))
        total += np.float64(out[at])
    for at in range(start, stop):
        out[at] = out[at] / total
    return True


@kernel
def _tabulate_exponentials(table: Array, terms: Terms, radius: int) -> None:
    for difference in range(min(radius + 1, table.size)):
        table[difference] = exp_on_negative_values(rescale(-difference, terms), widen(5), widen(32))


@cache
def _interpolation_table(is_exp: bool, arithmetic: str) -> Array:
    number = np.dtype(arithmetic).type
    span = number((10 if is_exp else 1) / 65535) * 65535
    step, unit = span / 512, number(2 / 65535)
    gain = 65536 / (unit * 32767 + unit * 32768)

    def curve(v: Array) -> Array:
        return gain * (np.exp(v, dtype=np.float64).astype(number) if is_exp else 1 / (1 + v))

    knots = np.arange(513, dtype=number) * step - (span if is_exp else 0)
    table = round_half_away(curve(knots))
    midway = round_half_away((curve(knots[1:]) + table[:-1]) / 2)
    table[:-1] -= round_half_away((midway - round_half_away(curve(knots[:-1] + step / 2))) / 2)
    return np.minimum(table, 32767).astype(np.int64)


def _integer_sum_constants(plan: IntegerSumSoftmax, exponentials: Array) -> tuple[Any, ...]:
    table = round_half_away(np.float32(65535) * exponentials).astype(np.int64)
    return table, plan.output.scale, *type_range(plan.output.dtype), RULE_CODES[plan.rule]


def fixed_point_exponentials(plan: FixedPointSoftmax) -> Array:
    """In Q0.31, by how many codes an input lies below its row's maximum."""
    exponentials = np.zeros(256, np.int64)
    _tabulate_exponentials(exponentials, terms_of(plan.rescale), plan.radius)
    return exponentials


def float32_exponentials(exponent_scale: float) -> Array:
    arguments = np.float32(-exponent_scale) * np.arange(256, dtype=np.float32)
    return np.exp(arguments, dtype=np.float64).astype(np.float32)


def method_of(plan: FixedPointSoftmax | Float32Softmax | TableSoftmax | FloatSoftmax) -> Method:
    if isinstance(plan, FixedPointSoftmax):
        constants = fixed_point_exponentials(plan), plan.sum_limit, *type_range(plan.dtype)
        return Method(_fixed_point_row, constants, plan.dtype, plan.refusal)
    if isinstance(plan, Float32Softmax):
        table, output = float32_exponentials(plan.exponent_scale), plan.output
        if isinstance(plan, IntegerSumSoftmax):
            return Method(_integer_sum_row, _integer_sum_constants(plan, table), output.dtype)
        return Method(_float32_row, (table, output.scale, *type_range(output.dtype)), output.dtype)
    if isinstance(plan, TableSoftmax):
        tables = (_interpolation_table(is_exp, plan.table_arithmetic) for is_exp in (True, False))
        return Method(_table_row, (*tables, terms_of(plan.rescale), plan.clamps_output), np.int16)
    return Method(_float_row, (plan.beta,), np.float32)


@cpu_kernel(FixedPointSoftmax, Float32Softmax, IntegerSumSoftmax, TableSoftmax, FloatSoftmax)
def prepare_softmax(plan: Any) -> Step:
    return prepare_rows(method_of(plan))
