"""Arithmetic on plain numbers, and CAST."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import type_range
from qarith.reference.backend import formula
from qarith.reference.exact import Real, real, wrap
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.plain import Cast, PlainArithmetic

_OF_REALS: dict[str, Callable[..., Real]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "squared_difference": lambda a, b: (a - b) ** 2,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor_div": lambda a, b: np.floor(a / b),
    "floor_mod": np.mod,
    "prelu": lambda x, alpha: np.where(x < 0, x * alpha, x),
    "abs": np.abs,
    "neg": np.negative,
}


def _low_bits(values: Real, dtype: np.dtype[Any]) -> Real:
    """Those that an integer type keeps. No value here is too large for int64."""
    bits = 8 * dtype.itemsize
    if bits == 64:
        return values
    return wrap(values, bits) if dtype.kind == "i" else np.mod(values, 2.0**bits)


def _product_in_32_bits(stages: Stages, a: Real, b: Real) -> Real:
    """The product can need 63 bits, so b's two halves multiply a apart."""
    b_high = np.floor(b / 65536)
    product = wrap(65536 * wrap(a * b_high, 16) + a * (b - 65536 * b_high))
    stages.note("wrapped", product != a * b)
    return product


def _of_integers(stages: Stages, plan: PlainArithmetic, *operands: Real) -> Real:
    if plan.function == "mul" and plan.dtype == np.int32:
        return _product_in_32_bits(stages, *operands)
    if plan.function == "squared_difference":
        difference = operands[0] - operands[1]
        return _product_in_32_bits(stages, difference, difference)
    # Only DIV gives a fraction, which it drops.
    whole = np.trunc(_OF_REALS[plan.function](*operands))
    kept = _low_bits(whole, plan.dtype)
    stages.note("wrapped", kept != whole)
    return kept


@formula("PlainArithmetic")
@np.errstate(divide="ignore")
def plain_arithmetic(stages: Stages, plan: PlainArithmetic, *operands: Real) -> Real:
    plan.refuse_undefined(*operands)
    values = _OF_REALS[plan.function](*operands) if plan.dtype.kind == "f" else _of_integers(stages, plan, *operands)
    return stages.clamp(values, plan.low, plan.high) if np.isfinite(plan.low) else values


@formula("Cast")
def cast(stages: Stages, plan: Cast, x: Real) -> Real:
    plan.refuse_undefined(x)
    if plan.dtype.kind == "b":
        return real(x != 0)
    if plan.dtype.kind == "f":
        return x
    if plan.source.kind == "f":
        return stages.clamp(np.where(np.isnan(x), plan.nan or 0, np.trunc(x)), *type_range(plan.dtype))
    return _low_bits(x, plan.dtype)
