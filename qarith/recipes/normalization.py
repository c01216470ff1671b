"""LOG_SOFTMAX and L2_NORMALIZATION."""

import math

from qarith._support.arguments import Array, type_range
from qarith.plans.normalization import FixedPointLogSoftmax, Float32LogSoftmax, L2Normalization
from qarith.recipes import steps_of
from qarith.recipes.layer_norm import inverse_root
from qarith.recipes.recipe import Recipe, centred, multiply_add, plus
from qarith.recipes.rescale import fixed_point_product, over_rows, rescaled, rule_note
from qarith.recipes.softmax import over_each_row, reciprocal, summed_exponentials, summed_in_float32


def _fraction(value: float) -> int:
    return round(value * 2**31)


def _log(recipe: Recipe, value: str) -> str:
    """From Q12.19 to Q5.26. `reference.normalization.log` derives it."""
    c, root_half = 2**-0.25, _fraction(0.5**0.5)
    length = recipe.let("length", f"bit_length({value})")
    mantissa = recipe.let("mantissa", f"{value} << 31 - {length}")
    is_high = recipe.let("is_high", f"bit_length(high_mul({value}, {root_half})) == {length}")
    raised = f"saturate(high_mul({mantissa}, {root_half}) << 1, 32)"
    r = recipe.let("r", f"{mantissa} if {is_high} else {raised}", "from sqrt(1/2) to 1, in Q0.31")
    k = recipe.let("k", f"4 * ({length} - 20) + (3 if {is_high} else 1) << 23", "the octaves, in Q6.25")
    gap = recipe.let("gap", f"2 * ({r} - {_fraction(c)})", "ln(r / 2**-0.25) is a ratio of two cubics in this")
    square = recipe.let("square", f"high_mul({gap}, {gap})")
    cube = f"high_mul(high_mul({gap}, {square}), {_fraction(11 / 240 / c)})"
    numerator = recipe.let("numerator", f"high_mul({gap}, {r}) + {cube}")
    factor = recipe.let("factor", f"{_fraction(2 * c - 1 / c)} + {gap} + high_mul({square}, {_fraction(1 / 20 / c)})")
    rest = f"high_mul(shift_up({r} + {_fraction(c)}, 1), {factor}) + high_mul({gap}, {_fraction(1 / 4 / c)})"
    inverse, _ = reciprocal(recipe, recipe.let("denominator", f"2**31 + {rest}"))
    terms = f"high_mul({k}, {_fraction(math.log(2))}) + high_mul(shift_away({numerator}, 6), {inverse})"
    return recipe.let("logarithm", f"saturate({terms} << 1, 32)", "in Q5.26")


@steps_of(FixedPointLogSoftmax)
def _fixed_point_log_softmax(recipe: Recipe, plan: FixedPointLogSoftmax, x: Array) -> None:
    _, total = summed_exponentials(recipe, plan, x)
    logarithm, (low, high) = _log(recipe, total), type_range(plan.dtype)
    over_rows(recipe, x.shape)
    difference = recipe.let("difference", f"{recipe.operand('x')} - largest[n]")
    is_counted = f"{difference} >= {-plan.radius}"
    argument = f"{rescaled(recipe, difference, plan.rescale, 'input')} if {is_counted} else 0"
    acc = recipe.stage("acc", f"{recipe.stage('input', argument, rule_note(plan.rescale))} - {logarithm}")
    recipe.stage("output", f"clamp(shift_away({acc}, 22) + {high}, {low}, {high}) if {is_counted} else {low}")


@steps_of(Float32LogSoftmax)
def _float32_log_softmax(recipe: Recipe, plan: Float32LogSoftmax, x: Array) -> None:
    (_, total), (low, high) = summed_in_float32(recipe, plan.input_scale, x), type_range(plan.dtype)
    logarithm = recipe.let("logarithm", f"float32(ln({total}))")
    offset = recipe.let("offset", multiply_add(repr(plan.input_scale), "largest[n]", logarithm, plan.is_fused))
    over_rows(recipe, x.shape)
    steps = multiply_add(repr(16 * plan.input_scale), recipe.operand("x"), f"-16 * {offset}", plan.is_fused)
    recipe.stage("output", f"clamp(round_even({steps}) + {high}, {low}, {high})")


@steps_of(L2Normalization)
def _l2_normalization(recipe: Recipe, plan: L2Normalization, x: Array) -> None:
    code = centred("x[n, c]", plan.input_zero_point)
    squares = recipe.stage("squares", f"wrap(sum({code}**2 {over_each_row(recipe, x)}), 32)")
    multiplier, root_shift = inverse_root(recipe, squares, "")
    shift = recipe.let("shift", plus(root_shift, 7 - plan.code_shift), "the output has 2**7 steps to the unit")
    if plan.rule == "reduced":
        multiplier = recipe.let("reduced_multiplier", f"min(shift_up({multiplier}, 16), 32767)")
    over_rows(recipe, x.shape)
    recipe.operand("x")
    value = f"({code} << {plan.code_shift})" if plan.code_shift else code
    steps = recipe.stage("rescaled", fixed_point_product(value, multiplier, shift, plan.rule), f"rule {plan.rule}")
    recipe.stage("output", "clamp({}, {}, {})".format(plus(steps, plan.zero_point), *type_range(plan.dtype)))
