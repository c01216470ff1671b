"""SVDF."""

from qarith._support.arguments import Array
from qarith.plans.svdf import Svdf
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, plus
from qarith.recipes.rescale import requantize, rescaled, rule_note
from qarith.recipes.weighted import accumulated


@steps_of(Svdf)
def _svdf(recipe: Recipe, plan: Svdf, x: Array, state: Array) -> None:
    (batch, filters), (units, span), memory = plan.features.output_shape, plan.time.weights.shape, plan.memory
    recipe.constant("memory", memory, "how many features each filter keeps")
    recipe.constant("rank", filters // units, "how many filters make a unit")
    recipe.over(n=batch, f=filters)
    limits, row = plan.features.output, f"{recipe.operand('x', x.shape)}[n, k]"
    acc = recipe.stage(
        "feature.acc", accumulated(recipe, plan.features.product, row, {"k": x.shape[1]}, bias="feature_bias")
    )
    feature = f"clamp({rescaled(recipe, acc, limits.rescale, 'feature')}, {limits.low}, {limits.high})"
    recipe.stage(
        "feature", f"wrap({plus(feature, plan.time.input_zero_point)}, {plan.state_bits})", rule_note(limits.rescale)
    )
    recipe.over(n=batch, m=filters * memory)
    older = f"{recipe.operand('state', state.shape)}[n, m + 1]"
    recipe.stage("state", f"feature[n, m // {memory}] if m % {memory} == {memory - 1} else {older}", "the next state")
    recipe.over(n=batch, c=units)
    total = accumulated(recipe, plan.time, f"stage_state[n, {span} * c + k]", {"k": span}, "time_", "bias")
    requantize(recipe, recipe.stage("acc", total), plan.output)
