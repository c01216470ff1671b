"""LOGISTIC, TANH and the float activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, real, up
from qarith.reference.requantize import rescale
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import approximate, divide

if TYPE_CHECKING:
    from qarith.plans.activation import Activation16, FixedPointActivation8, FloatActivation

# The weight of the cube in GELU's approximation by tanh.
GELU_CUBIC = 0.044715
erfc = np.vectorize(math.erfc, otypes=[np.float64])
REAL_FUNCTIONS: dict[str, Callable[[Real], Real]] = {
    "logistic": lambda v: 1 / (1 + np.exp(-np.maximum(v, -700))),
    "tanh": np.tanh,
    "relu": lambda v: np.maximum(v, 0),
    "relu6": lambda v: np.clip(v, 0, 6),
    "relu_n1_to_1": lambda v: np.clip(v, -1, 1),
    "relu_0_to_1": lambda v: np.clip(v, 0, 1),
    "hard_swish": lambda v: v * np.clip(v + 3, 0, 6) / 6,
    "elu": lambda v: np.where(v < 0, np.expm1(v), v),
    "gelu": lambda v: v / 2 * erfc(-v / math.sqrt(2)),
    "gelu_by_tanh": lambda v: v / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (v + GELU_CUBIC * v**3))),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda v: 1 / np.sqrt(v),
    "square": np.square,
    "abs": np.abs,
    "neg": np.negative,
    "sign_bit": lambda v: real(np.signbit(v)),
    "none": lambda v: v,
}
# What one unit of a position in the interpolated table stands for.
TABLE_UNIT = 1 / formulas.TABLE_STEPS_IN_ONE
_POLYNOMIALS = {"logistic": formulas.logistic, "tanh": formulas.tanh}
_TABLES = {"logistic": formulas.table_logistic, "tanh": formulas.table_tanh}


def polynomial(x: Real, function: str, integer_bits: int, bits: int) -> Real:
    return _POLYNOMIALS[function](x, integer_bits, bits)


def interpolated_table(x: Real, function: str, gain: float) -> Real:
    """`gain` takes x to the table's units."""
    return _TABLES[function](up(x * gain))


@formula("Activation16")
@replaceable
def activation16(stages: Stages, plan: Activation16, x: Real) -> Real:
    if plan.function == "identity":
        return x
    x = stages.tap(f"argument of {plan.function}", x)
    if plan.method == "polynomial":
        scales = 2.0 ** (plan.integer_bits - 15), 2.0**-15
        return approximate(stages, plan.function, x, scales, polynomial, plan.function, plan.integer_bits, 16)
    gain = plan.multiplier / 2.0**plan.places
    return approximate(stages, plan.function, x, (gain * TABLE_UNIT, 2.0**-15), interpolated_table, plan.function, gain)


@formula("FixedPointActivation8")
def fixed_point_activation8(stages: Stages, plan: FixedPointActivation8, x: Real) -> Real:
    """From Q4.27 to Q0.31, and then to 8 bits."""
    centred = stages.tap("centred input", x - plan.zero_point)
    inside = np.abs(centred) < plan.radius
    argument = stages.keep("input", rescale(stages, np.where(inside, centred, 0), plan.rescale))
    fraction = approximate(stages, plan.function, argument, (2.0**-27, 2.0**-31), polynomial, plan.function, 4, 32)
    step, zero_point = (2.0**23, -128) if plan.function == "logistic" else (2.0**24, 0)
    codes = divide(stages, "last shift", stages.tap("fraction", fraction), step, "half_away") + zero_point
    codes = np.clip(stages.tap("unclamped output", codes), -128, 127)
    return np.where(inside, codes, np.where(centred <= -plan.radius, -128, 127))


@formula("FloatActivation")
@np.errstate(divide="ignore")
def float_activation(stages: Stages, plan: FloatActivation, x: Real) -> Real:
    return np.where(x < 0, plan.alpha * x, x) if plan.function == "leaky_relu" else REAL_FUNCTIONS[plan.function](x)
