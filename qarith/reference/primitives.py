"""The float64 twin of each function in `qarith.fixedpoint`, with the same signature, domain and results."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support import domains
from qarith._support.arguments import choice
from qarith._support.domains import Operands
from qarith.reference import exact, formulas
from qarith.reference.exact import Real
from qarith.reference.requantize import multiply
from qarith.reference.stages import Stages


def _apply(formula: Any, operands: Operands, *options: Any) -> Any:
    values = formula(*map(exact.real, operands.arrays), *options)
    if isinstance(values, tuple):
        return tuple(operands.result(np.broadcast_to(value, operands.shape)) for value in values)
    return operands.result(values)


def _rounded(value: Real, rounding: str) -> Real:
    return exact.ROUNDINGS[choice(rounding, "rounding", domains.ROUNDINGS)](value)


def saturate(x: ArrayLike, bits: int) -> Any:
    """x, clamped to `bits`."""
    return _apply(exact.saturate, domains.saturation(x, bits), bits)


def saturating_add(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """a + b, clamped to `bits`."""
    return _apply(lambda a, b: exact.saturate(a + b, bits), domains.word_pair(a, b, bits))


def saturating_sub(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """a - b, clamped to `bits`."""
    return _apply(lambda a, b: exact.saturate(a - b, bits), domains.word_pair(a, b, bits))


def saturating_left_shift(x: ArrayLike, exponent: ArrayLike, bits: int = 32) -> Any:
    """x * 2**exponent, clamped to `bits`."""
    return _apply(lambda x, k: exact.saturate(x * exact.power_of_two(k), bits), domains.word_shift(x, exponent, bits))


def saturating_rounding_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """a * b / 2**(bits - 1) with ties up, clamped to `bits`."""
    return _apply(exact.high_mul, domains.word_pair(a, b, bits), bits)


def saturating_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """floor(a * b / 2**(bits - 1)), clamped to `bits`."""

    def formula(a: Real, b: Real) -> Real:
        whole, rest = exact.product_parts(a, b, bits - 1)
        return exact.saturate(whole + np.floor(rest), bits)

    return _apply(formula, domains.word_pair(a, b, bits))


def rounding_divide_by_pot(x: ArrayLike, exponent: ArrayLike, rounding: str = "half_away") -> Any:
    """x / 2**exponent, rounded."""
    return _apply(lambda x, k: _rounded(x / exact.power_of_two(k), rounding), domains.word_shift(x, exponent))


def rounding_half_sum(a: ArrayLike, b: ArrayLike, rounding: str = "half_away") -> Any:
    """(a + b) / 2, rounded."""
    return _apply(lambda a, b: _rounded((a + b) / 2, rounding), domains.word_pair(a, b))


def quantize_multiplier(scale: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, shift), worth multiplier * 2**(shift - 31)."""
    return _apply(formulas.decompose, domains.finite_scale(scale))


def reduce_multiplier(multiplier: ArrayLike) -> Any:
    """The multiplier in 16 bits."""
    return _apply(formulas.reduce_multiplier, domains.reduction(multiplier))


def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, rule: str = "double"
) -> Any:
    """x * multiplier * 2**(shift - 31) under `rule`."""
    return _apply(lambda x, m, s: multiply(Stages(), x, m, s, rule), domains.rescaling(x, multiplier, shift, rule))


def inverse_sqrt_multiplier(x: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, shift) for 1 / sqrt(x)."""
    return _apply(formulas.inverse_sqrt, domains.inverse_sqrt(x))


def reciprocal(x: ArrayLike, integer_bits: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, bits_over_unit) for 1 / x."""
    return _apply(formulas.reciprocal, domains.reciprocal(x, integer_bits))


def exp_on_negative_values(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's exp."""
    return _apply(formulas.exp, domains.fixed_point(x, integer_bits, bits, positive=False), bits)


def tanh(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's tanh."""
    return _apply(formulas.tanh, domains.fixed_point(x, integer_bits, bits), bits)


def logistic(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's logistic."""
    return _apply(formulas.logistic, domains.fixed_point(x, integer_bits, bits), bits)


def table_tanh(x: ArrayLike, scale: ArrayLike) -> Any:
    """TFLite's int16 tanh."""
    return _apply(
        lambda x, s: formulas.table_tanh(formulas.table_position(x, s, (-12, -11))), domains.table_lookup(x, scale)
    )


def table_logistic(x: ArrayLike, scale: ArrayLike) -> Any:
    """TFLite's int16 logistic."""
    return _apply(
        lambda x, s: formulas.table_logistic(formulas.table_position(x, s, (-12,))), domains.table_lookup(x, scale)
    )
