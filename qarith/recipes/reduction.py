"""Reductions over axes."""

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.plans.reduction import Axes, Float32Sum, RescaledSum, SumOfCodes
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, centred, literal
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
    def multiply_add(a: str, c: str) -> str:
        return f"fused({a}, {plan.gain!r}, {c})" if plan.is_fused else f"float32(float32({a} * {plan.gain!r}) + {c})"

    acc, zero_points = _acc(recipe, plan), np.float32(plan.axes.terms * plan.input_zero_point)
    offset = recipe.let("offset", multiply_add(literal(-zero_points), str(plan.zero_point)), "both zero points")
    steps = recipe.stage("rescaled", f"round_even({multiply_add(f'float32({acc})', offset)})")
    recipe.stage("output", "clamp({}, {}, {})".format(steps, *type_range(plan.dtype)))
