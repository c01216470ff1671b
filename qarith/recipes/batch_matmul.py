"""BATCH_MATMUL."""

from qarith._support.arguments import Array
from qarith.plans.batch_matmul import BatchMatmul
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, centred
from qarith.recipes.rescale import requantize
from qarith.recipes.weighted import in_accumulator


def _element(recipe: Recipe, name: str, stack: Array, batch: list[str], last_two: str) -> str:
    """A leading axis of length 1 is broadcast."""
    own = zip(batch[len(batch) + 2 - stack.ndim :], stack.shape, strict=False)
    leading = [index if length > 1 else "0" for index, length in own]
    return f"{recipe.operand(name, stack.shape)}[{', '.join([*leading, last_two])}]"


@steps_of(BatchMatmul)
def _batch_matmul(recipe: Recipe, plan: BatchMatmul, a: Array, b: Array) -> None:
    stacks, batch = plan.stacks, [f"n{axis}" for axis in range(len(plan.stacks.batch))]
    recipe.constant("depth", stacks.depth, "the number of products in each sum")
    recipe.over(**dict(zip([*batch, "row", "c"], plan.output_shape, strict=True)))
    left = _element(recipe, "a", a, batch, "k, row" if stacks.transposes_left else "row, k")
    right = _element(recipe, "b", b, batch, "c, k" if stacks.transposes_right else "k, c")
    term = " * ".join(map(centred, (left, right), plan.zero_points))
    total = in_accumulator("0", f"{term} for k in range({stacks.depth})", plan.accumulator, plan.bits)
    requantize(recipe, recipe.stage("acc", total), plan.output)
