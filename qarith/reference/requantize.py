"""From an accumulator to output codes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, power_of_two, real, to_float32, up
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import divide, high_multiply, shift_product

if TYPE_CHECKING:
    from qarith.plans.rescale import Requantize, Rescale, VectorBody


_SHIFT_ROUNDINGS = {"double": "half_away", "double_up": "half_up", "double_floor": "floor"}


def by_position(stages: Stages, formula: Callable[[str], Real], rule: str, vector: VectorBody | None) -> Real:
    """`formula(rule)`, except in a vector body, which has its own rule."""
    values = formula(rule)
    if vector is None:
        return values
    return np.where(vector.holds(stages.positions(np.shape(values))), formula(vector.rule), values)


def _in_16_bits(stages: Stages, x: Real, multiplier: Real, shift: Real) -> Real:
    """The shift comes first, into int16, and then a multiplier of 15 fraction bits. Both round with ties up."""
    short = up(multiplier / 2**16)
    carries = short == 2**15
    short, shift = np.where(carries, 2**14, short), np.where(carries, shift + 1, shift)
    narrowed = stages.saturate(divide(stages, "first shift", x, power_of_two(-shift), "half_up"), 16)
    return divide(stages, "last shift", narrowed * short, 2.0**15, "half_up")


def multiply(stages: Stages, x: Real, multiplier: Real, shift: Real, rule: str) -> Real:
    """x * multiplier * 2**(shift - 31) under an integer rule."""
    if rule in _SHIFT_ROUNDINGS:
        shifted = stages.wrap(x * power_of_two(np.maximum(shift, 0)))
        high = stages.tap("high multiply", high_multiply(stages, "high multiply", shifted, multiplier, 32))
        return divide(stages, "last shift", high, power_of_two(np.maximum(-shift, 0)), _SHIFT_ROUNDINGS[rule])
    if rule in ("reduced", "reduced_31"):
        result = shift_product(stages, "last shift", x, formulas.reduce_multiplier(multiplier), 15 - shift, "half_up")
        # The second form narrows to 32 bits while it still holds one fraction bit.
        return result if rule == "reduced" else stages.wrap(2 * result) / 2
    if rule == "single_shifted":
        # It always shifts right by a place or more, and makes up for that with a left shift in 32 bits.
        left = np.maximum(shift + 1, 0)
        x, shift = stages.wrap(x * power_of_two(left)), shift - left
    if rule == "double_16":
        return _in_16_bits(stages, x, multiplier, shift)
    rounding = "half_away" if rule == "single_away" else "half_up"
    return shift_product(stages, "last shift", x, multiplier, 31 - shift, rounding)


@replaceable
def rescale(stages: Stages, acc: Real, plan: Rescale) -> Real:
    def under(rule: str) -> Real:
        if rule == "float64":
            return divide(stages, "conversion to an integer", acc * plan.scale, 1, "half_away")
        if rule == "float32":
            product = to_float32(to_float32(acc) * to_float32(plan.scale))
            return divide(stages, "conversion to an integer", product, 1, "half_even")
        return multiply(stages, acc, real(plan.multiplier), real(plan.shift), rule)

    return by_position(stages, under, plan.rule, plan.vector)


@replaceable
def offset_and_clamp(stages: Stages, rescaled: Real, plan: Requantize) -> Real:
    return stages.clamp(rescaled + plan.zero_point, plan.low, plan.high)


@formula("Requantize")
def requantize(stages: Stages, plan: Requantize, acc: Real) -> Real:
    rescaled = stages.keep("rescaled", rescale(stages, stages.keep("acc", acc), plan.rescale))
    return offset_and_clamp(stages, rescaled, plan)
