"""QSYMM16 layer normalization."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.layer_norm import LayerNorm
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, identifier
from qarith.recipes.rescale import by_position, fixed_point_product, over_rows, rescaled, rule_note

_ROOT_OF_HALF = round(2**31 * 0.5**0.5)
_DIVISIONS = {"half_away": "shift_away({}, 10)", "half_up": "shift_up({}, 10)", "floor": "{} >> 10"}


def inverse_root(recipe: Recipe, value: str, prefix: str) -> tuple[str, str]:
    """The multiplier and the shift of 1 / sqrt(value)."""
    pairs = recipe.let(
        f"{prefix}pairs", f"(29 - bit_length({value})) >> 1", "shifts of two bits that take it below 2**29"
    )
    shifted = f"{value} << 2 * {pairs} if {pairs} >= 0 else {value} >> -2 * {pairs}"
    half = recipe.let(f"{prefix}half", f"shift_away(({shifted}) >> 1, 1)")
    root = recipe.let(f"{prefix}root0", "2**28", "Newton's iteration for the inverse root, in Q3.28")
    for turn in range(1, 6):
        cube = f"saturate(high_mul(high_mul({root}, {root}), {root}) << 6, 32)"
        root = recipe.let(
            f"{prefix}root{turn}", f"saturate((high_mul(3 << 27, {root}) - high_mul({half}, {cube})) << 3, 32)"
        )
    multiplier = f"high_mul({root}, {_ROOT_OF_HALF}) << max({pairs} - 11, 0) if {value} > 1 else 2**31 - 1"
    shift = f"min({pairs} - 11, 0) if {value} > 1 else 0"
    return recipe.let(f"{prefix}root_multiplier", multiplier), recipe.let(f"{prefix}root_shift", shift)


def _squares(x: Callable[[str], str], plan: LayerNorm) -> str:
    grouped, width = plan.wrapping_columns, plan.weight.size
    plain = f"sum({x('c')}**2 for c in range({f'{grouped}, ' if grouped else ''}{width}))"
    fours = f"sum(wrap(sum({x('c + j')}**2 for j in range(4)), 32) for c in range(0, {grouped}, 4))"
    return f"{fours} + {plain}" if grouped else plain


def normalized(recipe: Recipe, source: str, plan: LayerNorm, name: str = "") -> str:
    """Of the lines or the operand `source`, under the current indices. A `name` makes it part of a larger plan."""
    indices, width, prefix = recipe.indices, plan.weight.size, f"{identifier(name)}_" if name else ""
    *leading, _ = indices

    def x(channel: str) -> str:
        return f"{source}[{', '.join([*leading, channel])}]"

    def stage(stage: str, expression: str, note: str = "") -> str:
        return recipe.let(prefix + stage, expression, note) if name else recipe.stage(stage, expression, note)

    recipe.over(**{index: indices[index] for index in leading})
    mean = stage("mean", f"divide(1024 * sum({x('c')} for c in range({width})), {width})", "with 10 fraction bits")
    squares = recipe.let(f"{prefix}squares", _squares(x, plan))
    spread = recipe.let(f"{prefix}spread", f"divide({squares} * {2**20 // width} - {mean}**2, 2**20)")
    variance = stage("variance", f"{spread} if {spread} >= 1 else {plan.variance_guard}")
    multiplier, shift = inverse_root(recipe, variance, prefix)
    recipe.over(**indices)
    deviation = recipe.let(f"{prefix}deviation", f"1024 * {x('c')} - {mean}")
    vector, by_deviation = plan.rescale.vector, partial(fixed_point_product, deviation, multiplier, shift)
    value = stage("normalized", by_position(recipe, by_deviation, plan.rescale.rule, vector))
    weight = recipe.constant(f"{prefix}weight", plan.weight, "the gain of each channel")
    bias = recipe.constant(
        f"{prefix}bias", plan.bias.astype(np.int32), "the offset of each channel, at the gain's scale / 1024"
    )
    product = f"{value} * {weight}[c] + {bias}[c]"
    if plan.exact_columns < width:
        product = (
            f"{product} if c < {plan.exact_columns} else wrap({product}, 32)"
            if plan.exact_columns
            else f"wrap({product}, 32)"
        )
    product, ties_up = stage("product", product), vector and replace(vector, rule="half_up")
    divided = by_position(recipe, lambda rounding: _DIVISIONS[rounding].format(product), plan.product_rounding, ties_up)
    acc = stage("acc", f"wrap({divided}, 32)")
    return f"saturate({rescaled(recipe, acc, plan.rescale, identifier(name) or 'output')}, 16)"


@steps_of(LayerNorm)
def _layer_norm(recipe: Recipe, plan: LayerNorm, x: Array) -> None:
    over_rows(recipe, x.shape)
    recipe.operand("x")
    recipe.stage("output", normalized(recipe, "x", plan), rule_note(plan.rescale))
