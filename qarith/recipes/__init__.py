"""A plan as the steps that give one output value, with its constants filled in: what a port is written from.

Each step is a Python expression on unbounded integers, so the tests can run it against the reference.
"""

from qarith._support.registry import Registry
from qarith.ops.calls import Call
from qarith.recipes.recipe import Recipe

# Each takes an empty recipe, the plan, and the arrays of its operands, of which it reads only shapes and types.
steps_of = Registry(f"{__name__}.recipe")


def recipe_for(call: Call) -> Recipe:
    """It has no steps if the plan works in floats throughout, or only moves values."""
    recipe = Recipe([operand.name for operand in call.plan.operands()])
    if write := steps_of.find(type(call.plan)):
        write(recipe, call.plan, *call.inputs)
    return recipe
