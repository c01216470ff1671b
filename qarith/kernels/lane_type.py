"""A Numba type for sixteen numbers side by side, so that the scalar bodies of `fixedpoint` also run on vectors.

LLVM's own vectorizer widens a 32-bit rescaling to 64-bit lanes, at under half this speed, and gives up on rows as
short as a convolution's channels. The IR here is portable. Operators keep the lanes' width and wrap, a scalar
operand takes the lanes' type, and a comparison gives 0 or 1, for `words.where`.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from qarith.fixedpoint import words

LANES = 16
I32, I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, element: types.Number) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), LANES))


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    declared = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), operands)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def splat(builder: Any, scalar: Any, count: int = LANES) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, count), None), scalar, I32(0))
    return shuffle(builder, vector, vector, [0] * count)


def convert(context: Any, builder: Any, value: Any, source: types.Type, element: types.Number) -> Any:
    """Lanes of `element`, from a scalar or from lanes of any type."""
    if not isinstance(source, Lanes):
        return splat(builder, context.cast(builder, value, source, element))
    old, target = source.element, context.get_value_type(Lanes(element))
    if value.type == target:
        return value
    grows = element.bitwidth > old.bitwidth
    if isinstance(old, types.Float):
        to_float = builder.fpext if grows else builder.fptrunc
        return (to_float if isinstance(element, types.Float) else builder.fptosi)(value, target)
    if isinstance(element, types.Float):
        return builder.sitofp(value, target)
    return ((builder.sext if old.signed else builder.zext) if grows else builder.trunc)(value, target)


def _define(function: Any, arity: int, result: Callable[..., Lanes], lower: Callable[..., Any]) -> None:
    """Teach Numba `function` for calls with lanes among the first two operands."""

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, operands: tuple[types.Type, ...], keywords: Any) -> Any:
            applies = len(operands) == arity and any(isinstance(operand, Lanes) for operand in operands)
            return result(*operands)(*operands) if applies else None

    templates.infer_global(function, types.Function(Typing))
    scalar = (types.Number, types.Boolean, types.NumberClass)
    rest = [types.Any] * max(arity - 2, 0)
    pairs = [(Lanes, Lanes), *((Lanes, kind) for kind in scalar), *((kind, Lanes) for kind in scalar)]
    for leading in [(Lanes,)] if arity == 1 else pairs:
        lower_builtin(function, *leading, *rest)(lower)


def _widest(*operands: types.Type) -> Lanes:
    return max((operand for operand in operands if isinstance(operand, Lanes)), key=lambda o: o.element.bitwidth)


def _lower_operator(instruction: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    element = signature.return_type.element
    a, b = (convert(context, builder, *operand, element) for operand in zip(values, signature.args, strict=True))
    is_float = isinstance(element, types.Float)
    compare = builder.fcmp_ordered if is_float else builder.icmp_signed
    if instruction in ("<", ">", "!="):
        holds = (builder.fcmp_unordered if is_float and instruction == "!=" else compare)(instruction, a, b)
        return (builder.uitofp if is_float else builder.zext)(holds, a.type)
    if instruction in ("min", "max"):
        return builder.select(compare("<" if instruction == "min" else ">", a, b), a, b)
    return getattr(builder, f"f{instruction}" if is_float else instruction)(a, b)


def _lower_where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    element = signature.return_type.element
    condition, *choices = (convert(context, builder, *o, element) for o in zip(values, signature.args, strict=True))
    compare = builder.fcmp_ordered if isinstance(element, types.Float) else builder.icmp_signed
    return builder.select(compare("!=", condition, ir.Constant(condition.type, None)), *choices)


def _lower_cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return convert(context, builder, values[0], signature.args[0], signature.return_type.element)


def _lower_rounding(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    bits = signature.return_type.element.bitwidth
    return call_llvm(builder, f"llvm.{name}.v{LANES}f{bits}", values[0].type, values[0])


def _lower_nudged_product(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """x86 multiplies the even 32-bit lanes into 64 bits where they lie, so even and odd lanes go separately."""
    elements = (types.int32, types.int32, types.int64, types.int64, types.int64, types.int32)
    a, b, *wide, high_places = (
        convert(context, builder, *o) for o in zip(values, signature.args, elements, strict=True)
    )
    pairs = ir.VectorType(I64, LANES // 2)
    word_bits = ir.Constant(pairs, [32] * pairs.count)

    def half(parity: int) -> Any:
        def extended(narrow: Any) -> Any:
            moved = shuffle(builder, narrow, narrow, [lane | 1 for lane in range(LANES)]) if parity else narrow
            return builder.ashr(builder.shl(builder.bitcast(moved, pairs), word_bits), word_bits)

        nudge, negative_nudge, low_places = (shuffle(builder, v, v, range(parity, LANES, 2)) for v in wide)
        product = builder.mul(extended(a), extended(b))
        chosen = builder.select(builder.icmp_signed("<", product, ir.Constant(pairs, None)), negative_nudge, nudge)
        return builder.bitcast(builder.lshr(builder.add(product, chosen), low_places), a.type)

    woven = shuffle(builder, half(0), half(1), [lane + lane % 2 * (LANES - 1) for lane in range(LANES)])
    return builder.ashr(woven, high_places)


_OPERATORS: dict[Any, str] = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",  # Of floats only.
    operator.and_: "and_",
    operator.xor: "xor",
    operator.lshift: "shl",
    operator.rshift: "ashr",
    operator.lt: "<",
    operator.gt: ">",
    operator.ne: "!=",
    min: "min",
    max: "max",
}
for _function, _instruction in _OPERATORS.items():
    _define(_function, 2, _widest, partial(_lower_operator, _instruction))
_define(np.rint, 1, _widest, partial(_lower_rounding, "rint"))
_define(np.trunc, 1, _widest, partial(_lower_rounding, "trunc"))
_define(words.where, 3, _widest, _lower_where)
_define(words.cast, 2, lambda x, number_type: Lanes(number_type.instance_type), _lower_cast)
_define(words.widen, 1, lambda x: Lanes(types.int64), _lower_cast)
_define(words.wrap32, 1, lambda x: Lanes(types.int32), _lower_cast)
_define(words.nudged_product, 6, lambda *operands: Lanes(types.int32), _lower_nudged_product)
