"""SOFTMAX by each of its methods."""

from math import prod

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.ops.calls import Call
from qarith.plans.softmax import FixedPointSoftmax, Float32Softmax, IntegerSumSoftmax, TableSoftmax
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, literal, plus
from qarith.recipes.rescale import fixed_point_product, over_rows, rescaled, rule_note
from qarith.reference.softmax import interpolation_table

_EXP_TABLE = "the exponential for each distance below the row's largest code"
# Newton's iteration for 1 / d starts from the line 48/17 - 32/17 d, here in Q2.29.
_INTERCEPT, _SLOPE = round(48 / 17 * 2**29), round(-32 / 17 * 2**29)


def over_each_row(recipe: Recipe, x: Array) -> str:
    """Gives the loop along a row."""
    recipe.over(n=prod(x.shape[:-1]))
    return f"for c in range({x.shape[-1]})"


def _distance(recipe: Recipe, x: Array) -> str:
    """How far each code is below the largest of its row."""
    row = over_each_row(recipe, x)
    largest = recipe.let("largest", f"max(x[n, c] {row})")
    over_rows(recipe, x.shape)
    return f"{largest} - {recipe.operand('x')}"


def reciprocal(recipe: Recipe, value: str) -> tuple[str, str]:
    """The Q0.31 mantissa of 1 / value, and the leading zeros of the 32-bit value."""
    headroom = recipe.let("headroom", f"32 - bit_length({value})")
    d = recipe.let("d", f"({value} << {headroom}) >> 1", "the value in [1/2, 1), in Q0.31")
    estimate = recipe.let(
        "estimate0", f"{_INTERCEPT} + high_mul({d}, {_SLOPE})", "Newton's iteration for 1 / d, in Q2.29"
    )
    for turn in (1, 2, 3):
        correction = f"high_mul({estimate}, 2**29 - high_mul({d}, {estimate}))"
        estimate = recipe.let(f"estimate{turn}", f"{estimate} + saturate({correction} << 2, 32)")
    return recipe.let("inverse", f"saturate({estimate} << 1, 32)"), headroom


def summed_exponentials(recipe: Recipe, plan: FixedPointSoftmax, x: Array) -> tuple[str, str]:
    """Each exponential, and the sum of its row."""
    lowest, highest = type_range(x.dtype)
    exponentials = Call(plan, (np.arange(highest, lowest - 1, -1).astype(x.dtype),)).trace()["exp"]
    table = recipe.constant("exp_table", exponentials.astype(np.int32), f"{_EXP_TABLE}, in Q0.31")
    exp = recipe.stage("exp", f"{table}[{_distance(recipe, x)}]")
    row = over_each_row(recipe, x)
    return exp, recipe.let("total", f"sum(shift_away({exp}, 12) {row})", "in Q12.19")


@steps_of(FixedPointSoftmax)
def _fixed_point(recipe: Recipe, plan: FixedPointSoftmax, x: Array) -> None:
    exp, total = summed_exponentials(recipe, plan, x)
    inverse, headroom = reciprocal(recipe, total)
    over_rows(recipe, x.shape)
    low, high = type_range(plan.dtype)
    share = recipe.let("share", f"shift_away(high_mul({inverse}, {exp}), {43 - 8 * plan.dtype.itemsize} - {headroom})")
    recipe.stage("output", f"clamp({plus(share, low)}, {low}, {high})")


def _exponentials(exponent_scale: float) -> Array:
    """In float32, for each distance between two bytes."""
    exponents = (np.arange(256) * -exponent_scale).astype(np.float32)
    return np.exp(exponents.astype(np.float64)).astype(np.float32)


def summed_in_float32(recipe: Recipe, exponent_scale: float, x: Array) -> tuple[str, str]:
    """Each exponential, and the sum of its row."""
    table = recipe.constant("exp_table", _exponentials(exponent_scale), _EXP_TABLE)
    exp = recipe.let("exp", f"{table}[{_distance(recipe, x)}]")
    recipe.let("running", f"float32(running[n, c - 1] + {exp}) if c else {exp}", "the sum rounds after every term")
    over_each_row(recipe, x)
    return exp, f"running[n, {x.shape[-1] - 1}]"


@steps_of(Float32Softmax)
def _float32(recipe: Recipe, plan: Float32Softmax, x: Array) -> None:
    exp, total = summed_in_float32(recipe, plan.exponent_scale, x)
    inverse = recipe.let("inverse", f"float32(1 / float32({total} * {literal(plan.output.scale)}))")
    over_rows(recipe, x.shape)
    steps = recipe.let("steps", f"float32({exp} * {inverse})")
    nearest = f"truncate(float32({steps} + 0.5))" if plan.output.dtype == np.uint8 else f"round_away({steps})"
    recipe.stage(
        "output", "clamp({}, {}, {})".format(plus(nearest, plan.output.zero_point), *type_range(plan.output.dtype))
    )


@steps_of(IntegerSumSoftmax)
def _integer_sum(recipe: Recipe, plan: IntegerSumSoftmax, x: Array) -> None:
    entries = np.floor((_exponentials(plan.exponent_scale) * np.float32(65535)).astype(np.float64) + 0.5)
    table = recipe.constant("exp_table", entries.astype(np.uint16), f"{_EXP_TABLE}, times 65535")
    exp = recipe.let("exp", f"{table}[{_distance(recipe, x)}]")
    total = recipe.let("total", f"sum({exp} {over_each_row(recipe, x)})")
    gain = recipe.let("gain", f"float32(1 / float32(float32({total}) * {literal(plan.output.scale)}))")
    shift = recipe.let("shift", f"bit_length(truncate({gain} * 2**64)) - 64", "the gain's exponent")
    multiplier = recipe.let("multiplier", f"truncate({gain} * 2**(31 - {shift}))")
    over_rows(recipe, x.shape)
    steps = recipe.let("steps", fixed_point_product(exp, multiplier, shift, plan.rule))
    recipe.stage(
        "output", "clamp({}, {}, {})".format(plus(steps, plan.output.zero_point), *type_range(plan.output.dtype))
    )


def interpolated(recipe: Recipe, table: str, value: str) -> str:
    """An int16 value through a table of 513 entries, with straight lines between them."""
    index = recipe.let(f"{table.removesuffix('table')}index", f"256 + ({value} >> 7)")
    return f"{table}[{index}] + shift_up(({table}[{index} + 1] - {table}[{index}]) * ({value} % 128), 7)"


@steps_of(TableSoftmax)
def _by_tables(recipe: Recipe, plan: TableSoftmax, x: Array) -> None:
    for function, meaning in (("exp", "exp from -10 to 0"), ("reciprocal", "1 / (1 + v) from 0 to 1")):
        entries = interpolation_table(function, plan.table_arithmetic).astype(np.int16)
        recipe.constant(f"{function}_table", entries, f"{meaning}, in Q0.15")
    difference = f"-({_distance(recipe, x)})"
    argument = recipe.stage("input", rescaled(recipe, difference, plan.rescale, "input"), rule_note(plan.rescale))
    exp = recipe.stage(
        "exp", interpolated(recipe, "exp_table", recipe.let("code", f"saturate({argument} + 32767, 16)"))
    )
    total = recipe.let("total", f"sum({exp} {over_each_row(recipe, x)})")
    places = recipe.let("places", f"bit_length({total}) - 1")
    mantissa = recipe.let("mantissa", f"saturate(shift_up({total} << 16, {places}) - 98304, 16)")
    inverse = recipe.let("inverse", interpolated(recipe, "reciprocal_table", mantissa))
    over_rows(recipe, x.shape)
    code = f"shift_up({exp} * {inverse}, {places})"
    recipe.stage("output", f"clamp({code}, 0, 32767)" if plan.clamps_output else f"wrap({code}, 16)")
