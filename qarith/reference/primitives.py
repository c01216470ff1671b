"""The float64 twin of each function in `qarith.fixedpoint`, with the same signature, domain and results."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support import domains
from qarith._support.arguments import signed_range
from qarith._support.domains import IntegerRule, Operands, Rounding
from qarith.reference import exact, formulas
from qarith.reference.exact import Real
from qarith.reference.requantize import multiply
from qarith.reference.stages import Stages


def _apply(formula: Any, operands: Operands, *options: Any) -> Any:
    values = formula(*map(exact.real, operands.arrays), *options)
    if isinstance(values, tuple):
        return tuple(operands.result(np.broadcast_to(value, operands.shape)) for value in values)
    return operands.result(values)


def saturate(x: ArrayLike, bits: int) -> Any:
    """x, clamped to `bits`. In integers, since x can pass the 53 bits of a float64."""
    operands = domains.narrowing(bits).check(x)
    return operands.result(np.clip(operands.arrays[0].astype(np.int64), *signed_range(int(bits))))


def wrap(x: ArrayLike, bits: int) -> Any:
    """The value of `bits` bits that equals x modulo 2**bits. In integers, like `saturate`."""
    operands = domains.narrowing(bits).check(x)
    half_period = 2 ** (int(bits) - 1)
    half_periods, rest = np.divmod(operands.arrays[0].astype(np.int64), half_period)
    return operands.result(np.where(half_periods % 2 == 0, rest, rest - half_period))


def saturating_add(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """a + b, clamped to `bits`."""
    operands = domains.word_pair(bits).check(a, b)
    return _apply(lambda a, b: exact.saturate(a + b, bits), operands)


def saturating_sub(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """a - b, clamped to `bits`."""
    operands = domains.word_pair(bits).check(a, b)
    return _apply(lambda a, b: exact.saturate(a - b, bits), operands)


def saturating_left_shift(x: ArrayLike, exponent: ArrayLike, bits: int = 32) -> Any:
    """x * 2**exponent, clamped to `bits`."""
    operands = domains.left_shift(bits).check(x, exponent)
    return _apply(lambda x, k: exact.saturate(x * exact.power_of_two(k), bits), operands)


def saturating_rounding_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """a * b / 2**(bits - 1) with ties up, clamped to `bits`."""
    return _apply(exact.high_mul, domains.word_pair(bits).check(a, b), bits)


def saturating_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """floor(a * b / 2**(bits - 1)), clamped to `bits`."""

    def formula(a: Real, b: Real) -> Real:
        whole, rest = exact.product_parts(a, b, bits - 1)
        return exact.saturate(whole + np.floor(rest), bits)

    return _apply(formula, domains.word_pair(bits).check(a, b))


def rounding_divide_by_pot(x: ArrayLike, exponent: ArrayLike, rounding: Rounding = "half_away") -> Any:
    """x / 2**exponent, rounded."""
    return _apply(
        lambda x, k: exact.ROUNDINGS[rounding](x / exact.power_of_two(k)),
        domains.right_shift(rounding).check(x, exponent),
    )


def rounding_half_sum(a: ArrayLike, b: ArrayLike, rounding: Rounding = "half_away") -> Any:
    """(a + b) / 2, rounded."""
    operands = domains.half_sum(rounding).check(a, b)
    return _apply(lambda a, b: exact.ROUNDINGS[rounding]((a + b) / 2), operands)


def quantize_multiplier(scale: ArrayLike, bits: int = 32) -> tuple[Any, Any]:
    """(multiplier, shift), worth multiplier * 2**(shift - (bits - 1))."""
    return _apply(formulas.decompose, domains.decomposition(bits).check(scale), bits)


def reduce_multiplier(multiplier: ArrayLike) -> Any:
    """The multiplier in 16 bits."""
    return _apply(formulas.reduce_multiplier, domains.REDUCTION.check(multiplier))


def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, rule: IntegerRule = "double"
) -> Any:
    """x * multiplier * 2**(shift - 31) under `rule`."""
    operands = domains.rescaling(rule).check(x, multiplier, shift)
    return _apply(lambda x, m, s: multiply(Stages(), x, m, s, rule), operands)


def inverse_sqrt_multiplier(x: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, shift) for 1 / sqrt(x)."""
    return _apply(formulas.inverse_sqrt, domains.INVERSE_SQRT.check(x))


def reciprocal(x: ArrayLike, integer_bits: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, bits_over_unit) for 1 / x."""
    return _apply(formulas.reciprocal, domains.RECIPROCAL.check(x, integer_bits))


def exp_on_negative_values(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's exp."""
    return _apply(formulas.exp, domains.negative_fixed_point(bits).check(x, integer_bits), bits)


def tanh(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's tanh."""
    return _apply(formulas.tanh, domains.fixed_point(bits).check(x, integer_bits), bits)


def logistic(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's logistic."""
    return _apply(formulas.logistic, domains.fixed_point(bits).check(x, integer_bits), bits)


def table_tanh(x: ArrayLike, scale: ArrayLike) -> Any:
    """TFLite's int16 tanh."""
    return _apply(
        lambda x, s: formulas.table_tanh(formulas.table_position(x, s, (-12, -11))),
        domains.TABLE_LOOKUP.check(x, scale),
    )


def table_logistic(x: ArrayLike, scale: ArrayLike) -> Any:
    """TFLite's int16 logistic."""
    return _apply(
        lambda x, s: formulas.table_logistic(formulas.table_position(x, s, (-12,))),
        domains.TABLE_LOOKUP.check(x, scale),
    )
