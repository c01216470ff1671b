"""Multiplying by a scale under each rule, and the requantizing stage."""

from collections.abc import Callable
from math import prod

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.rescale import Requantize, Rescale, VectorBody
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, literal, plus
from qarith.reference import reduce_multiplier

MULTIPLIER = "the scale is multiplier * 2**(shift - 31)"
SHIFT = "the exponent of the scale: positive is to the left"
SCALE = "the real number that multiplier and shift stand for"
# The last shift of each rule that rounds twice, and of each that rounds once.
_AFTER_HIGH_MUL = {"double": "shift_away", "double_up": "shift_up", "double_floor": "shift_down"}
_AFTER_WIDE_PRODUCT = {"single": "shift_up", "single_away": "shift_away", "reduced": "shift_up"}


def by_position(
    recipe: Recipe, expression: Callable[[str], str], rule: str, vector: VectorBody | None, place: str = ""
) -> str:
    """A vector body has a rule of its own. `place` is the element's within its run, if the indices do not say."""
    if vector is None:
        return expression(rule)
    is_row = vector.run == recipe.indices[recipe.channel]
    place = place or (recipe.channel if is_row else f"{recipe.position} % {vector.run}")
    return f"{expression(vector.rule)} if {place} < {vector.length} else {expression(rule)}"


def fixed_point_product(value: str, multiplier: str, shift: int | str, rule: str) -> str:
    """value * multiplier * 2**(shift - 31) under an integer rule. That of `reduced` is the 16-bit multiplier."""
    if rule == "reduced_31":
        return f"wrap({fixed_point_product(value, multiplier, shift, 'reduced')}, 31)"
    if rule == "single_shifted":
        return f"wrap(shift_up(wrap({value} << max({shift} + 1, 0), 32) * {multiplier}, max(31 - {shift}, 32)), 32)"
    if rule == "double_16":
        return f"in_16_bits({value}, shift_up({multiplier}, 16), {shift})"
    if rule in _AFTER_WIDE_PRODUCT:
        places = 15 if rule == "reduced" else 31
        total = places - shift if isinstance(shift, int) else f"{places} - {shift}"
        return f"wrap({_AFTER_WIDE_PRODUCT[rule]}({value} * {multiplier}, {total}), 32)"
    left, right = (
        (max(shift, 0), max(-shift, 0)) if isinstance(shift, int) else (f"max({shift}, 0)", f"max(-{shift}, 0)")
    )
    high = f"high_mul({f'wrap({value} << {left}, 32)' if left else value}, {multiplier})"
    return f"{_AFTER_HIGH_MUL[rule]}({high}, {right})" if right else high


def rescaled(recipe: Recipe, value: str, rescale: Rescale, name: str, place: str = "") -> str:
    """`value` must be fit to be a factor. `name` begins those of the constants."""

    def under(rule: str) -> str:
        if rule == "float64":
            return f"round_away({value} * {recipe.by_channel(f'{name}_scale', rescale.scale, SCALE)})"
        if rule == "float32":
            scale = recipe.by_channel(f"{name}_scale", rescale.scale, SCALE)
            return f"round_even(float32(float32({value}) * float32({scale})))"
        if rule in ("reduced", "reduced_31"):
            top_half = np.asarray(reduce_multiplier(rescale.multiplier), np.int32)
            multiplier = recipe.by_channel(f"{name}_reduced_multiplier", top_half, "the multiplier rounded to 16 bits")
        else:
            multiplier = recipe.by_channel(f"{name}_multiplier", rescale.multiplier.astype(np.int32), MULTIPLIER)
        shift = recipe.by_channel(f"{name}_shift", rescale.shift.astype(np.int32), SHIFT)
        return fixed_point_product(value, multiplier, int(shift) if rescale.shift.size == 1 else shift, rule)

    return by_position(recipe, under, rescale.rule, rescale.vector, place)


def rule_note(rescale: Rescale) -> str:
    vector = f", and {rescale.vector.rule} in whole vectors of {rescale.vector.lanes}" if rescale.vector else ""
    return f"rule {rescale.rule}{vector}"


def offset_and_clamped(value: str, plan: Requantize) -> str:
    return f"clamp({plus(value, plan.zero_point)}, {literal(plan.low)}, {literal(plan.high)})"


def requantize(recipe: Recipe, acc: str, plan: Requantize) -> None:
    value = recipe.stage("rescaled", rescaled(recipe, acc, plan.rescale, "output"), rule_note(plan.rescale))
    recipe.stage("output", offset_and_clamped(value, plan), "the zero point, and the range of the activation")


def over_rows(recipe: Recipe, shape: tuple[int, ...]) -> None:
    recipe.over(n=prod(shape[:-1]), c=prod(shape[-1:]))


@steps_of(Requantize)
def _requantize(recipe: Recipe, plan: Requantize, acc: Array) -> None:
    over_rows(recipe, acc.shape)
    requantize(recipe, recipe.operand("acc"), plan)
