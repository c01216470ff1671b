"""The tables of LOGISTIC and TANH in fixed point, and every function of one float."""

import math
from functools import lru_cache

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint import functions, tables
from qarith.fixedpoint.compiler import Word, body, kernel, routine
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.fixedpoint.words import cast, clamp, widen
from qarith.kernels import sigmoids
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, mapped
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.lookup import every_code, prepare_lookup, table_of
from qarith.kernels.requantize import terms_of
from qarith.plans.activation import Activation16, FixedPointActivation8, FloatActivation

LOGISTIC, TANH, RELU, RELU6, RELU_N1_TO_1, SIGN_BIT, NONE = range(7)
RELU_0_TO_1, LEAKY_RELU, HARD_SWISH, ELU, GELU, GELU_BY_TANH, EXP, LOG, SQRT, RSQRT, SQUARE, ABS, NEG = range(7, 20)
FUNCTION_CODES = {
    "logistic": LOGISTIC,
    "tanh": TANH,
    "relu": RELU,
    "relu6": RELU6,
    "relu_n1_to_1": RELU_N1_TO_1,
    "sign_bit": SIGN_BIT,
    "none": NONE,
    "relu_0_to_1": RELU_0_TO_1,
    "leaky_relu": LEAKY_RELU,
    "hard_swish": HARD_SWISH,
    "elu": ELU,
    "gelu": GELU,
    "gelu_by_tanh": GELU_BY_TANH,
    "exp": EXP,
    "log": LOG,
    "sqrt": SQRT,
    "rsqrt": RSQRT,
    "square": SQUARE,
    "abs": ABS,
    "neg": NEG,
}


@body
def real_activation(x: Word, function: int) -> Word:
    """The functions that an LSTM may have, in float64. NaN stays NaN."""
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


@body
def _of_positive(value: Word, function: int) -> Word:
    """Python's own functions raise an error outside their domain, where compiled ones give these."""
    if value < 0:
        return math.nan
    if function == SQRT:
        return math.sqrt(value)
    if function == LOG:
        return -math.inf if value == 0 else math.log(value)
    return math.copysign(math.inf, value) if value == 0 else 1 / math.sqrt(value)


@body
def real_function(x: Word, function: int, alpha: float) -> Word:
    """Any of the functions, in float64."""
    value = np.float64(x)
    if function <= NONE:
        return real_activation(value, function)
    if function == SQUARE:
        return value * value
    if function == ABS:
        return abs(value)
    if function == NEG:
        return -value
    if function == RELU_0_TO_1:
        return 0.0 if value < 0 else 1.0 if value > 1 else value
    if function == LEAKY_RELU:
        return alpha * value if value < 0 else value
    if function == HARD_SWISH:
        return value * real_activation(value + 3, RELU6) / 6
    if function == ELU:
        return math.expm1(value) if value < 0 else value
    if function == GELU:
        return value / 2 * math.erfc(-value / math.sqrt(2.0))
    if function == GELU_BY_TANH:
        return value / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (value + 0.044715 * value * value * value)))
    if function == EXP:
        return math.inf if value > 700 else math.exp(value)
    return _of_positive(value, function)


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


@table_of.register(Activation16)
@lru_cache(maxsize=64)
def table16(plan: Activation16) -> Array:
    table = every_code(np.int16)
    if plan.function != "identity" and plan.method == "polynomial":
        _tabulate_polynomial(table, plan.function == "tanh", plan.integer_bits)
    elif plan.function != "identity":
        _tabulate_interpolation(table, plan.function == "tanh", plan.multiplier, plan.places)
    return table


@table_of.register
def _table8(plan: FixedPointActivation8) -> Array:
    table = every_code(np.int8)
    _tabulate_fixed_point(table, plan.function == "tanh", plan.zero_point, terms_of(plan.rescale), plan.radius)
    return table


cpu_kernel(Activation16, FixedPointActivation8)(prepare_lookup)


@routine
def activate_row(x: Array, out: Array, count: int, function: int) -> None:
    """`real_activation` of so many float32 values."""
    if function in (LOGISTIC, TANH):
        for at in range(0, count, LANES):
            size = min(LANES, count - at)
            values = cast(load(x, at, size), np.float64)
            store(out, at, size, sigmoids.tanh(values) if function == TANH else sigmoids.logistic(values))
    else:
        for at in range(count):
            out[at] = real_activation(x[at], function)


@kernel
def _activate(x: Array, out: Array, function: int, alpha: float) -> None:
    if function <= NONE:
        activate_row(x, out, x.size, function)
    else:
        for at in range(x.size):
            out[at] = real_function(x[at], function, alpha)


@cpu_kernel(FloatActivation)
def prepare_float_activation(plan: FloatActivation) -> Step:
    return mapped(_activate, np.float32, FUNCTION_CODES[plan.function], plan.alpha)
