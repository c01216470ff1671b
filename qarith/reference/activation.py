"""LOGISTIC, TANH and the float activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import type_range
from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, real, to_float32, up
from qarith.reference.requantize import rescale
from qarith.reference.stages import Stages, replaceable

if TYPE_CHECKING:
    from qarith.plans.activation import Activation16, FixedPointActivation8, FloatActivation, FloatActivation8

REAL_FUNCTIONS: dict[str, Callable[[Real], Real]] = {
    "logistic": lambda v: 1 / (1 + np.exp(-np.maximum(v, -700))),
    "tanh": np.tanh,
    "relu": lambda v: np.maximum(v, 0),
    "relu6": lambda v: np.clip(v, 0, 6),
    "relu_n1_to_1": lambda v: np.clip(v, -1, 1),
    "sign_bit": lambda v: real(np.signbit(v)),
    "none": lambda v: v,
}
_POLYNOMIALS = {"logistic": formulas.logistic, "tanh": formulas.tanh}
_TABLES = {"logistic": formulas.table_logistic, "tanh": formulas.table_tanh}


@formula("Activation16")
@replaceable
def activation16(stages: Stages, plan: Activation16, x: Real) -> Real:
    if plan.function == "identity":
        return x
    if plan.method == "polynomial":
        return _POLYNOMIALS[plan.function](x, plan.integer_bits, 16)
    return _TABLES[plan.function](up(x * plan.multiplier / 2.0**plan.places))


@formula("FixedPointActivation8")
def fixed_point_activation8(stages: Stages, plan: FixedPointActivation8, x: Real) -> Real:
    centred = x - plan.zero_point
    inside = np.abs(centred) < plan.radius
    argument = stages.keep("input", rescale(stages, centred * inside, plan.rescale))
    fraction = _POLYNOMIALS[plan.function](argument, 4, 32) / 2.0**31
    codes = away(256 * fraction) - 128 if plan.function == "logistic" else away(128 * fraction)
    return np.where(inside, np.clip(codes, -128, 127), np.where(centred <= -plan.radius, -128, 127))


@formula("FloatActivation8")
def float_activation8(stages: Stages, plan: FloatActivation8, x: Real) -> Real:
    argument = to_float32((x - plan.input.zero_point) * float(plan.input.scale))
    if plan.function == "logistic" and not plan.ties_to_even:
        value = to_float32(1 / to_float32(1 + to_float32(np.exp(-np.maximum(argument, -700)))))
    else:
        value = to_float32(REAL_FUNCTIONS[plan.function](argument))
    steps = to_float32(value * to_float32(1 / float(plan.output.scale)))
    zero_point = plan.output.zero_point
    codes = np.rint(to_float32(steps + zero_point)) if plan.ties_to_even else away(steps) + zero_point
    return stages.clamp(codes, *type_range(plan.output.dtype))


@formula("FloatActivation")
def float_activation(stages: Stages, plan: FloatActivation, x: Real) -> Real:
    return REAL_FUNCTIONS[plan.function](x)
