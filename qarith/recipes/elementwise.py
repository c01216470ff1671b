"""Functions of one code and of two, and conversions."""

from collections.abc import Callable

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith.fixedpoint.tables import LOGISTIC_TABLE
from qarith.ops.calls import prepare
from qarith.plans.activation import Activation16, FixedPointActivation8
from qarith.plans.binary import Add, Mul
from qarith.plans.conversion import Convert, Dequantize, Quantize
from qarith.plans.protocol import Plan
from qarith.recipes import steps_of
from qarith.recipes.recipe import Recipe, centred, literal, plus
from qarith.recipes.rescale import by_position, requantize, rescaled, rule_note


def broadcast_operands(recipe: Recipe, shape: Shape, **operands: Array) -> list[str]:
    """Sets the indices of the output, and gives the element of each operand."""
    if all(array.size == np.prod(shape) for array in operands.values()):
        recipe.over(i=int(np.prod(shape)))
        return [recipe.operand(name) for name in operands]
    recipe.over(**{f"i{axis}": length for axis, length in enumerate(shape)})
    elements = []
    for name, array in operands.items():
        full = (1,) * (len(shape) - array.ndim) + array.shape
        indices = (f"i{axis}" if length > 1 else "0" for axis, length in enumerate(full))
        elements.append(f"{recipe.operand(name, full)}[{', '.join(indices)}]")
    return elements


def only_operand(recipe: Recipe, x: Array, name: str = "x") -> str:
    recipe.over(i=x.size)
    return recipe.operand(name)


@steps_of(Add)
def _add(recipe: Recipe, plan: Add, a: Array, b: Array) -> None:
    terms, elements = [], broadcast_operands(recipe, plan.output_shape, a=a, b=b)
    for name, element, zero_point, rescale in zip("ab", elements, plan.zero_points, plan.rescales, strict=True):
        value = centred(element, zero_point)
        value = f"({value} << {plan.left_shift})" if plan.left_shift else value
        terms.append(recipe.stage(name, rescaled(recipe, value, rescale, name), rule_note(rescale)))
    acc = {"add": "{} + {}", "sub": "{} - {}", "squared_difference": "({} - {}) ** 2"}[plan.combination].format(*terms)
    requantize(recipe, recipe.stage("acc", acc), plan.output)


@steps_of(Mul)
def _mul(recipe: Recipe, plan: Mul, a: Array, b: Array) -> None:
    factors = map(centred, broadcast_operands(recipe, plan.output_shape, a=a, b=b), plan.zero_points)
    requantize(recipe, recipe.stage("acc", " * ".join(factors)), plan.output)


@steps_of(Convert)
def _convert(recipe: Recipe, plan: Convert, x: Array) -> None:
    value = plus(only_operand(recipe, x), -plan.input_zero_point)
    requantize(recipe, recipe.stage("acc", f"wrap({value}, 32)" if x.itemsize == 4 else value), plan.output)


@steps_of(Quantize)
def _quantize(recipe: Recipe, plan: Quantize, x: Array) -> None:
    value, scale = only_operand(recipe, x), literal(plan.output.scale)
    methods = {
        "reciprocal": f"round_even(float32({value} * float32(1 / {scale})))",
        "divide_float32": f"round_away(float32({value} / {scale}))",
        "divide_float64": f"round_away({value} / {scale})",
    }
    steps = recipe.let("steps", by_position(recipe, methods.__getitem__, plan.method, plan.vector))
    code = plus(steps, plan.output.zero_point)
    if not plan.saturates:
        in_32_bits = (
            f"saturate({steps}, 32)" if plan.conversion_saturates else f"({steps} if abs({steps}) < 2**31 else -2**31)"
        )
        code = f"wrap({plus(in_32_bits, plan.output.zero_point)}, 32)"
    recipe.stage("output", "clamp({}, {}, {})".format(code, *type_range(plan.output.dtype)))


@steps_of(Dequantize)
def _dequantize(recipe: Recipe, plan: Dequantize, x: Array) -> None:
    code, scale, zero_point = only_operand(recipe, x), literal(plan.input.scale), plan.input.zero_point

    def by(method: str) -> str:
        offset = literal(np.float32(-zero_point * float(plan.input.scale)))
        if method == "fused":
            return f"fused({code}, {scale}, {offset})"
        if method == "distributed":
            return f"float32(float32({code} * {scale}) + {offset})"
        return f"float32({centred(code, zero_point)} * {scale})"

    recipe.stage("output", by_position(recipe, by, plan.method, plan.vector))


def looked_up(recipe: Recipe, x: Array, function: Callable[[Array], Array], name: str = "x") -> None:
    """Any function of one code, as the table of all its results."""
    lowest, highest = type_range(x.dtype)
    results = function(np.arange(lowest, highest + 1).astype(x.dtype))
    table = recipe.constant("output_table", results, f"the output for each code of the input, from {lowest} up")
    recipe.stage("output", f"{table}[{plus(only_operand(recipe, x, name), -lowest)}]")


@steps_of(FixedPointActivation8)
def _by_table(recipe: Recipe, plan: Plan, x: Array) -> None:
    looked_up(recipe, x, prepare(plan, "reference"))


def activated(recipe: Recipe, value: str, plan: Activation16, name: str) -> str:
    """The Q0.15 result of an int16 value. `name` begins those of the lines that lead to it."""
    if plan.function == "identity":
        return value
    if plan.method == "polynomial":
        return f"{plan.function}({value}, {plan.integer_bits}, 16)"
    table = recipe.constant(
        "logistic_table", LOGISTIC_TABLE.astype(np.uint16), "65536 * logistic(index / 24), adjusted"
    )
    bits, scaled = 8 if plan.function == "tanh" else 9, f"{value} * {plan.multiplier}"
    scaled = f"shift_up({scaled}, {plan.places})" if plan.places else scaled
    position = recipe.let(f"{name}position", scaled, "in units of 1 / 12288")
    index = recipe.let(f"{name}index", f"abs({position}) >> {bits}")
    line = f"({table}[{index}] << {bits}) + abs({position}) % {2**bits} * ({table}[{index} + 1] - {table}[{index}])"
    curve = recipe.let(f"{name}curve", f"{line} if {index} < 255 else 65535 << {bits}", "between two entries")
    if plan.function == "tanh":
        size = recipe.let(f"{name}size", f"shift_up({curve}, 8) - 32768")
        return f"{size} if {position} >= 0 else -{size}"
    upper = recipe.let(f"{name}upper", f"min(shift_up({curve}, 10), 32767)")
    return f"{upper} if {position} >= 0 else 32768 - {upper}"


@steps_of(Activation16)
def _activation16(recipe: Recipe, plan: Activation16, x: Array) -> None:
    recipe.stage("output", activated(recipe, only_operand(recipe, x), plan, ""))
