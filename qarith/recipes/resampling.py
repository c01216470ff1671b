"""RESIZE_BILINEAR."""

from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.resampling import Bilinear, FixedPointBilinear, Float32Bilinear, Taps
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, multiply_add


class _Side(NamedTuple):
    """One of the two inputs around an output along an axis."""

    place: str
    weight: str


class _Corner(NamedTuple):
    value: str
    vertical: str
    horizontal: str


def _sides(recipe: Recipe, taps: Taps, index: str, one: Any) -> list[_Side]:
    """`one` is the sum of the two weights, in their type."""
    weight, sides = taps.weight.astype(one.dtype), []
    for side, places, weights in (("lower", taps.lower, one - weight), ("upper", taps.upper, weight)):
        place = recipe.constant(f"{side}_{index}", places.astype(np.int32), f"the {side} input of each output {index}")
        share = recipe.constant(f"{side}_{index}_weight", weights, f"its weight, out of {one}")
        sides.append(_Side(f"{place}[{index}]", f"{share}[{index}]"))
    return sides


def _corners(recipe: Recipe, plan: Bilinear, x: Array, one: Any) -> list[_Corner]:
    """Top left, top right, bottom left, bottom right."""
    image = recipe.operand("x", x.shape)
    rows, columns = _sides(recipe, plan.rows, "row", one), _sides(recipe, plan.columns, "col", one)
    recipe.over(**dict(zip(("n", "row", "col", "c"), plan.output_shape, strict=True)))
    return [
        _Corner(f"{image}[n, {row.place}, {column.place}, c]", row.weight, column.weight)
        for row in rows
        for column in columns
    ]


@steps_of(FixedPointBilinear)
def _fixed_point(recipe: Recipe, plan: FixedPointBilinear, x: Array) -> None:
    corners = _corners(recipe, plan, x, np.int32(2**plan.weight_bits))
    terms = [recipe.let(f"corner{at}", " * ".join(corner)) for at, corner in enumerate(corners)]
    acc = recipe.stage("acc", " + ".join(terms), "of the codes as they are")
    recipe.stage("output", f"{'shift_away' if plan.ties_away else 'shift_up'}({acc}, {2 * plan.weight_bits})")


@steps_of(Float32Bilinear)
def _float32(recipe: Recipe, plan: Float32Bilinear, x: Array) -> None:
    corners, blend = _corners(recipe, plan, x, np.float32(1)), "0"
    for turn, at in enumerate(plan.order):
        value, vertical, horizontal = corners[at]
        if plan.multiplies_weights_first:
            factors = value, f"float32({vertical} * {horizontal})"
        else:
            factors = f"float32({value} * {vertical})", horizontal
        blend = recipe.let(f"blend{turn}", multiply_add(*factors, blend, plan.is_fused))
    recipe.stage("output", f"truncate(float32({blend} + 0.5))")
