"""DIV and RSQRT in fixed point."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, bit_length, power_of_two, real
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages
from qarith.reference.steps import divide, high_multiply

if TYPE_CHECKING:
    from qarith.plans.newton import Div, InverseRoot


@formula("InverseRoot")
def inverse_root(stages: Stages, plan: InverseRoot, x: Real) -> Real:
    plan.domain.check(x)
    centred = stages.tap("centred input", x - plan.input_zero_point)
    multiplier, shift = formulas.inverse_sqrt(np.maximum(centred, 1))
    root = divide(stages, "root's shift", multiplier, power_of_two(31 - shift - plan.fraction_bits), "half_up")
    return np.where(centred > 0, requantize(stages, plan.output, root), plan.output.high)


def _shift_by_any_count(stages: Stages, x: Real, places: Real) -> Real:
    """A rounding shift, which C defines for 0 to 31 places. x86-64 and AArch64 take the count modulo 32.

    The mask that rounds is made in 64 bits. From 32 to 63 places it is all ones, and adds 1 to all but a negative x.
    """
    stages.note("wrapped", (places < 0) | (places > 31))
    step = power_of_two(places % 32)
    misrounded = np.floor(x / step) + np.where(x < 0, 0, 1)
    return np.where(places % 64 < 32, divide(stages, "last shift", x, step, "half_away"), misrounded)


@formula("Div")
def div(stages: Stages, plan: Div, a: Real, b: Real) -> Real:
    plan.refuse_undefined(a, b)
    a, b = np.broadcast_arrays(a, b)
    divisor = stages.tap("b.centred input", b - plan.zero_points[1])
    numerator = stages.tap("a.centred input", a - plan.zero_points[0]) * np.sign(divisor)
    inverse, bits_over_unit = formulas.reciprocal(np.maximum(np.abs(divisor), 1), 31)
    spare_bits = 31 - bit_length(np.where(numerator < 0, numerator + 1, numerator))
    filled = numerator * power_of_two(spare_bits)
    quotient = high_multiply(stages, "product with the reciprocal", filled, stages.keep("reciprocal", inverse), 32)
    rescale = plan.output.rescale
    product = high_multiply(stages, "high multiply", stages.keep("acc", quotient), real(rescale.multiplier), 32)
    rescaled = _shift_by_any_count(stages, product, bits_over_unit + spare_bits - rescale.shift)
    # A shift of 32 places leaves a value so large that adding the zero point can wrap.
    codes = stages.wrap(stages.keep("rescaled", rescaled) + plan.output.zero_point)
    return stages.clamp(codes, plan.output.low, plan.output.high)
