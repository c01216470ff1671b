"""Reductions over axes."""

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.plans.reduction import Axes, ExtremePosition, Float32Sum, Reduction, RescaledSum, SumOfCodes
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, centred, literal, multiply_add, plus
from qarith.recipes.rescale import requantize
from qarith.recipes.weighted import loops


def _terms(recipe: Recipe, axes: Axes) -> tuple[str, str]:
    """Sets the output's indices, and gives an element of the input and the loops over the reduced axes."""
    names = [f"{'k' if axis in axes.reduced else 'i'}{axis}" for axis in range(len(axes.shape))]
    lengths = dict(zip(names, axes.shape, strict=True))
    recipe.over(**{name: length for name, length in lengths.items() if name[0] == "i"} or {"i": 1})
    element = f"{recipe.operand('x', axes.shape or (1,))}[{', '.join(names) or 0}]"
    return element, loops({name: length for name, length in lengths.items() if name[0] == "k"} or {"k": 1})


def _acc(recipe: Recipe, plan: SumOfCodes) -> str:
    element, terms = _terms(recipe, plan.axes)
    return recipe.stage("acc", f"wrap(sum({centred(element, plan.subtracted)} {terms}), 32)")


@steps_of(RescaledSum)
def _rescaled_sum(recipe: Recipe, plan: RescaledSum, x: Array) -> None:
    requantize(recipe, _acc(recipe, plan), plan.output)


@steps_of(Float32Sum)
def _float32_sum(recipe: Recipe, plan: Float32Sum, x: Array) -> None:
    acc, gain = f"float32({_acc(recipe, plan)})", repr(plan.gain)
    if plan.ties_to_even:
        zero_points = literal(-np.float32(plan.axes.terms * plan.input_zero_point))
        both = multiply_add(zero_points, gain, str(plan.zero_point), plan.is_fused)
        offset, rounding, still_to_add = recipe.let("offset", both, "both zero points"), "round_even", 0
    else:
        each = f"float32(float32({-plan.input_zero_point} * {gain}) * float32({plan.axes.terms}))"
        offset, rounding, still_to_add = (
            recipe.let("offset", each, "the input's zero point"),
            "round_away",
            plan.zero_point,
        )
    nearest = recipe.let("nearest", f"{rounding}({multiply_add(acc, gain, offset, plan.is_fused)})")
    steps = recipe.stage("rescaled", f"max({nearest}, -2**31) if {nearest} < 2**31 else {plan.above_int32}")
    code = f"wrap({plus(steps, still_to_add)}, 32)" if still_to_add else steps
    recipe.stage("output", "clamp({}, {}, {})".format(code, *type_range(plan.dtype)))


_FOLDS = {
    "sum": "wrap(sum({}), 32)",
    "reduce_prod": "wrap(product({}), 32)",
    "reduce_max": "max({})",
    "reduce_min": "min({})",
}


@steps_of(Reduction)
def _reduction(recipe: Recipe, plan: Reduction, x: Array) -> None:
    if plan.dtype.kind != "f":
        recipe.stage("output", _FOLDS[plan.function].format(" ".join(_terms(recipe, plan.axes))))


@steps_of(ExtremePosition)
def _extreme_position(recipe: Recipe, plan: ExtremePosition, x: Array) -> None:
    element, terms = _terms(recipe, plan.axes)
    extreme = recipe.let("extreme", f"{'max' if plan.of_largest else 'min'}({element} {terms})")
    recipe.stage("output", f"min(k{plan.axes.reduced[0]} {terms} if {element} == {extreme})", "its first position")
