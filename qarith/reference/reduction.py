"""Reductions over axes."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import signed_range, type_range
from qarith.reference.backend import formula
from qarith.reference.exact import Real, multiply_add, real, to_float32
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import divide, largest, of_whole_rows, total

if TYPE_CHECKING:
    from qarith.plans.reduction import Axes, ExtremePosition, Float32Sum, Reduction, RescaledSum, SumOfCodes


def _terms(axes: Axes, x: Real) -> Real:
    """The output's shape, with a further axis for the values at hand that go into each output."""
    last = range(-len(axes.reduced), 0)
    return np.moveaxis(x, axes.reduced, last).reshape(*axes.output_shape, prod(x.shape[axis] for axis in axes.reduced))


def _ranked(terms: Real, largest_first: bool) -> Real:
    """Values whose maximum is the wanted extreme, and is never a NaN."""
    return np.where(np.isnan(terms), -np.inf, terms if largest_first else -terms)


@formula("Reduction")
def reduction(stages: Stages, plan: Reduction, x: Real) -> Real:
    terms = _terms(plan.axes, x)
    if plan.function == "reduce_max":
        return largest(stages, "maximum", _ranked(terms, True))
    if plan.function == "reduce_min":
        return -largest(stages, "minimum", _ranked(terms, False))
    if plan.dtype.kind != "f":
        # These can pass the 53 bits of float64, and int32 wraps as the runtimes do.
        join = np.add if plan.function == "sum" else np.multiply
        at_hand = join.reduce(terms.astype(np.int32), -1, np.int32)
        return stages.fold(partial(join, at_hand), np.int32(join.identity), real)
    if plan.function == "reduce_prod":
        return stages.fold(partial(np.multiply, terms.prod(axis=-1)), 1)
    acc = stages.keep("acc", total(stages, "sum", terms))
    return acc / plan.axes.terms if plan.function == "mean" else acc


@replaceable
def first_place(stages: Stages, is_chosen: Real) -> Real:
    return real(of_whole_rows(stages, partial(np.argmax, axis=-1), is_chosen))


@formula("ExtremePosition")
def extreme_position(stages: Stages, plan: ExtremePosition, x: Real) -> Real:
    ranked = _ranked(_terms(plan.axes, x), plan.of_largest)
    return first_place(
        stages, ranked == largest(stages, "maximum" if plan.of_largest else "minimum", ranked)[..., None]
    )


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
    if plan.ties_to_even:
        offset = multiply_add(
            -to_float32(plan.axes.terms * plan.input_zero_point), plan.gain, plan.zero_point, plan.is_fused
        )
        rounding, still_to_add = "half_even", 0
    else:
        offset = to_float32(to_float32(-plan.input_zero_point * plan.gain) * to_float32(plan.axes.terms))
        rounding, still_to_add = "half_away", plan.zero_point
    steps = multiply_add(to_float32(acc), plan.gain, offset, plan.is_fused)
    nearest = divide(stages, "conversion to an integer", steps, 1, rounding)
    lowest, highest = signed_range(32)
    rescaled = stages.keep("rescaled", np.where(nearest > highest, plan.above_int32, np.maximum(nearest, lowest)))
    return stages.clamp(stages.wrap(rescaled + still_to_add), *type_range(plan.dtype))
