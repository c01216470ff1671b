"""Reductions over axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import type_range
from qarith.reference.backend import formula
from qarith.reference.exact import Real, multiply_add, to_float32
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages
from qarith.reference.steps import divide, total

if TYPE_CHECKING:
    from qarith.plans.reduction import Axes, Float32Sum, Reduction, RescaledSum, SumOfCodes


def _terms(axes: Axes, x: Real) -> Real:
    """The output's shape, with a further axis for the values that go into each output."""
    last = range(-len(axes.reduced), 0)
    return np.moveaxis(x, axes.reduced, last).reshape(*axes.output_shape, axes.terms)


@formula("Reduction")
def reduction(stages: Stages, plan: Reduction, x: Real) -> Real:
    return stages.keep("acc", total(stages, "sum", _terms(plan.axes, x))) / plan.axes.terms


def _accumulate(stages: Stages, plan: SumOfCodes, x: Real) -> Real:
    codes = stages.tap("centred input", x - plan.input_zero_point) if plan.is_centred else x
    return stages.wrap(total(stages, "sum", _terms(plan.axes, codes)))


@formula("RescaledSum")
def rescaled_sum(stages: Stages, plan: RescaledSum, x: Real) -> Real:
    """A mean's division is part of the multiplier."""
    return requantize(stages, plan.output, _accumulate(stages, plan, x))


@formula("Float32Sum")
def float32_sum(stages: Stages, plan: Float32Sum, x: Real) -> Real:
    acc = stages.keep("acc", _accumulate(stages, plan, x))
    zero_points = to_float32(plan.axes.terms * plan.input_zero_point)
    offset = multiply_add(-zero_points, plan.gain, plan.zero_point, plan.is_fused)
    steps = multiply_add(to_float32(acc), plan.gain, offset, plan.is_fused)
    rescaled = stages.keep("rescaled", divide(stages, "conversion to an integer", steps, 1, "half_even"))
    return stages.clamp(rescaled, *type_range(plan.dtype))
