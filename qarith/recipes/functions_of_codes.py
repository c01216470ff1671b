"""The further functions of one code and of two, and arithmetic on plain integers."""

from functools import partial

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.ops.calls import prepare
from qarith.plans.hard_swish import HardSwish
from qarith.plans.newton import Div, InverseRoot
from qarith.plans.plain import Cast, PlainArithmetic
from qarith.plans.sampled import Sampled
from qarith.plans.slopes import Prelu, TwoSlopes
from qarith.recipes import steps_of
from qarith.recipes.elementwise import broadcast_operands, looked_up, only_operand
from qarith.recipes.recipe import Recipe, centred, literal, plus
from qarith.recipes.rescale import by_position, offset_and_clamped, rescaled, rule_note

_ON_INTEGERS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "divide({}, {})",
    "squared_difference": "({} - {}) ** 2",
    "maximum": "max({}, {})",
    "minimum": "min({}, {})",
    "floor_div": "{} // {}",
    "floor_mod": "{} % {}",
    "abs": "abs({})",
    "neg": "-{}",
}
_SHIFTS = {"half_away": "shift_away", "half_up": "shift_up"}


def _sloped(recipe: Recipe, plan: TwoSlopes, x: str, times_alpha: str) -> None:
    x = plus(x, -plan.input_zero_point)
    positive = rescaled(recipe, recipe.stage("positive_part", f"max({x}, 0)"), plan.output.rescale, "output")
    negative = rescaled(recipe, recipe.stage("negative_part", f"min({x}, 0){times_alpha}"), plan.negative, "negative")
    both = recipe.stage("rescaled", f"{positive} {'+' if plan.sign > 0 else '-'} {negative}", rule_note(plan.negative))
    recipe.stage("output", offset_and_clamped(both, plan.output))


@steps_of(TwoSlopes)
def _two_slopes(recipe: Recipe, plan: TwoSlopes, x: Array) -> None:
    _sloped(recipe, plan, only_operand(recipe, x), "")


@steps_of(Prelu)
def _prelu(recipe: Recipe, plan: Prelu, x: Array, alpha: Array) -> None:
    element, slope = broadcast_operands(recipe, plan.output_shape, x=x, alpha=alpha)
    _sloped(recipe, plan, element, f" * {centred(slope, plan.alpha_zero_point)}")


@steps_of(HardSwish)
def _hard_swish(recipe: Recipe, plan: HardSwish, x: Array) -> None:
    fine = recipe.let("fine", f"{centred(only_operand(recipe, x), plan.input.zero_point)} << 7")
    either = partial(by_position, recipe, rule="half_away", vector=plan.vector)
    if plan.gate_shift > 0:
        early = f"saturate({fine} << {plan.gate_shift - 1}, 16)"
        third = f"saturate(2 * shift_up({early} * {plan.gate_multiplier}, 15), 16)"
    else:
        product = f"shift_up({fine} * {plan.gate_multiplier}, 15)"
        third = either(lambda rounding: f"{_SHIFTS[rounding]}({product}, {-plan.gate_shift})")
    gate = recipe.stage("gate", f"({recipe.let('third', third, 'x / 3 in Q0.15')} + 32768) >> 1")
    value = recipe.stage("value", f"shift_up({fine} * {plan.multiplier}, 15)")
    gated = {"half_away": f"divide({gate} * {value}, 32768)", "half_up": f"{gate} * {value} >> 15"}
    steps = recipe.stage("rescaled", either(lambda rounding: f"{_SHIFTS[rounding]}({gated[rounding]}, {-plan.shift})"))
    code = f"wrap({plus(steps, plan.output_zero_point)}, 16)"
    recipe.stage("output", "clamp({}, {}, {})".format(code, *type_range(plan.input.dtype)))


@steps_of(Sampled, InverseRoot)
def _by_table(recipe: Recipe, plan: Sampled | InverseRoot, x: Array) -> None:
    """Where a root is undefined, the table repeats its value at 0."""
    step, least = prepare(plan, "reference"), plan.domain.least_code if plan.domain else None
    looked_up(recipe, x, lambda codes: step(codes if least is None else codes.clip(least)), plan.operands()[0].name)


@steps_of(Div)
def _div(recipe: Recipe, plan: Div, a: Array, b: Array) -> None:
    top, bottom = map(centred, broadcast_operands(recipe, plan.output_shape, a=a, b=b), plan.zero_points)
    numerator, rescale = recipe.let("numerator", f"{top} if {bottom} > 0 else -{top}"), plan.output.rescale
    spare = recipe.let("spare_bits", f"31 - bit_length(max({numerator}, -1 - {numerator}))")
    inverse = recipe.stage("reciprocal", f"inverse(abs({bottom}))")
    acc = recipe.stage("acc", f"high_mul({numerator} << {spare}, {inverse})")
    product = recipe.let("product", f"high_mul({acc}, {literal(rescale.multiplier)})")
    places = recipe.let("places", plus(f"bit_length(abs({bottom})) + {spare}", -1 - int(rescale.shift)))
    oversized = f"({product} >> {places} % 32) + (1 if {product} >= 0 else 0)"
    shifted = f"shift_away({product}, {places} % 32) if {places} % 64 < 32 else {oversized}"
    steps = recipe.stage("rescaled", shifted, "C leaves a shift of 32 places or more undefined")
    code = f"wrap({plus(steps, plan.output.zero_point)}, 32)"
    recipe.stage("output", f"clamp({code}, {plan.output.low}, {plan.output.high})")


@steps_of(PlainArithmetic)
def _plain(recipe: Recipe, plan: PlainArithmetic, *inputs: Array) -> None:
    if plan.dtype.kind == "f":
        return
    elements = broadcast_operands(recipe, plan.outputs(*inputs)[0].shape, **dict(zip(plan.names, inputs, strict=True)))
    value = _ON_INTEGERS[plan.function].format(*elements)
    if plan.function not in ("maximum", "minimum"):
        value = f"wrap({value}, {8 * plan.dtype.itemsize})"
    value = f"max({value}, {int(plan.low)})" if np.isfinite(plan.low) else value
    recipe.stage("output", f"min({value}, {int(plan.high)})" if np.isfinite(plan.high) else value)


@steps_of(Cast)
def _cast(recipe: Recipe, plan: Cast, x: Array) -> None:
    if plan.dtype == np.float16:
        return
    value, bits = only_operand(recipe, x), 8 * plan.dtype.itemsize
    if plan.source.kind == "f" and plan.dtype.kind in "iu":
        whole = "truncate(clamp({}, {}, {}))".format(value, *type_range(plan.dtype))
        recipe.stage("output", f"{whole} if {value} == {value} else {plan.nan or 0}", "NaN differs from itself")
        return
    by_kind = {
        "f": f"float32({value})",
        "b": f"{value} != 0",
        "i": f"wrap({value}, {bits})",
        "u": f"{value} % 2**{bits}",
    }
    recipe.stage("output", by_kind[plan.dtype.kind])
