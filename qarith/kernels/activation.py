"""LOGISTIC and TANH. An integer activation is a table over every code, indexed by the code's unsigned bits."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint import functions, tables
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.rescaling import Terms, rescale, round_half_away
from qarith.fixedpoint.words import clamp, widen
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.conversion import mapped
from qarith.kernels.requantize import terms_of
from qarith.plans.activation import Activation16, FixedPointActivation8, FloatActivation, FloatActivation8

TabulatedActivation = Activation16 | FixedPointActivation8 | FloatActivation8

LOGISTIC, TANH, RELU, RELU6, RELU_N1_TO_1, SIGN_BIT, NONE = range(7)
FUNCTION_CODES = {
    "logistic": LOGISTIC,
    "tanh": TANH,
    "relu": RELU,
    "relu6": RELU6,
    "relu_n1_to_1": RELU_N1_TO_1,
    "sign_bit": SIGN_BIT,
    "none": NONE,
}


@body
def real_activation(x: Word, function: int) -> Word:
    """In float64. NaN stays NaN."""
    value = np.float64(x)
    if function == LOGISTIC:
        return 1 / (1 + math.exp(700.0 if value < -700 else -value))
    if function == TANH:
        return math.tanh(value)
    if function == SIGN_BIT:
        return 1.0 if math.copysign(1.0, value) < 0 else 0.0
    low = -math.inf if function == NONE else -1.0 if function == RELU_N1_TO_1 else 0.0
    high = 6.0 if function == RELU6 else 1.0 if function == RELU_N1_TO_1 else math.inf
    return low if value < low else high if value > high else value


@kernel
def _tabulate_polynomial(table: Array, is_tanh: bool, integer_bits: int) -> None:
    for at, x in enumerate(table):
        table[at] = functions.tanh(x, integer_bits, 16) if is_tanh else functions.logistic(x, integer_bits, 16)


@kernel
def _tabulate_interpolation(table: Array, is_tanh: bool, multiplier: int, places: int) -> None:
    for at, x in enumerate(table):
        if is_tanh:
            table[at] = tables.scaled_table_tanh(x, multiplier, places)
        else:
            table[at] = tables.scaled_table_logistic(x, multiplier, places)


@kernel
def _tabulate_fixed_point(table: Array, is_tanh: bool, zero_point: int, terms: Terms, radius: int) -> None:
    for at, code in enumerate(table):
        x = widen(code) - zero_point
        if abs(x) >= radius:
            table[at] = -128 if x <= -radius else 127
        elif is_tanh:
            table[at] = clamp(nearest_shift(functions.tanh(rescale(x, terms), 4, 32), 24, True), -128, 127)
        else:
            table[at] = min(nearest_shift(functions.logistic(rescale(x, terms), 4, 32), 23, True) - 128, 127)


def _every_code(dtype: Any) -> Array:
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


@lru_cache(maxsize=64)
def table16(plan: Activation16) -> Array:
    table = _every_code(np.int16)
    if plan.function != "identity" and plan.method == "polynomial":
        _tabulate_polynomial(table, plan.function == "tanh", plan.integer_bits)
    elif plan.function != "identity":
        _tabulate_interpolation(table, plan.function == "tanh", plan.multiplier, plan.places)
    return table


def fixed_point_table8(plan: FixedPointActivation8) -> Array:
    table = _every_code(np.int8)
    _tabulate_fixed_point(table, plan.function == "tanh", plan.zero_point, terms_of(plan.rescale), plan.radius)
    return table


@np.errstate(over="ignore", invalid="ignore")
def float_table8(plan: FloatActivation8) -> Array:
    one, output = np.float32(1), plan.output
    arguments = (_every_code(plan.input.dtype).astype(np.float32) - plan.input.zero_point) * plan.input.scale
    if plan.function == "logistic" and not plan.ties_to_even:
        values = one / (one + np.exp(-arguments, dtype=np.float64).astype(np.float32))
    else:
        values = np.array([real_activation(x, FUNCTION_CODES[plan.function]) for x in arguments], np.float32)
    steps = values * (one / output.scale)
    codes = np.rint(steps + output.zero_point) if plan.ties_to_even else round_half_away(steps) + output.zero_point
    return codes.clip(*type_range(output.dtype)).astype(output.dtype)


@kernel
def _look_up(x: Array, out: Array, table: Array) -> None:
    for at in range(x.size):
        out[at] = table[np.uint64(x[at] & (table.size - 1))]


@kernel
def _activate(x: Array, out: Array, function: int) -> None:
    for at in range(x.size):
        out[at] = real_activation(x[at], function)


def table_of(plan: TabulatedActivation) -> Array:
    if isinstance(plan, Activation16):
        return table16(plan)
    return fixed_point_table8(plan) if isinstance(plan, FixedPointActivation8) else float_table8(plan)


@cpu_kernel(Activation16, FixedPointActivation8, FloatActivation8)
def prepare_lookup(plan: TabulatedActivation) -> Step:
    table = table_of(plan)
    return mapped(_look_up, table.dtype, table)


@cpu_kernel(FloatActivation)
def prepare_float_activation(plan: FloatActivation) -> Step:
    return mapped(_activate, np.float32, FUNCTION_CODES[plan.function])
