"""One call of an operator, held as data that a mistake can edit."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from qarith._support import domains
from qarith._support.arguments import Array, Shape, signed_range, type_range
from qarith.errors import DomainError
from qarith.ops.calls import Call
from qarith.ops.spec import spec_of
from qarith.plans.conversion import Quantize
from qarith.plans.rescale import Requantize, Rescale, VectorBody
from qarith.reference.exact import Real, real, to_float32
from qarith.reference.float_bound import disagree, is_float_arithmetic, spreads_of
from qarith.reference.requantize import by_position
from qarith.reference.stages import Stages, Trace
from qarith.verify.scaling import Scaling

Op = Callable[..., Any]
Value = TypeVar("Value")
MULTIPLY = "multiply_by_quantized_multiplier"


def same_plan(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if is_dataclass(a):
        return all(same_plan(getattr(a, part.name), getattr(b, part.name)) for part in fields(a))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same_plan(a[key], b[key]) for key in a)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same_plan, a, b))
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(a == b)


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray):
        return old is new or np.array_equal(old, new)
    return old is new or (isinstance(old, int | str) and old == new)


def changed(value: Value, **values: Any) -> Value:
    """A copy with other fields, and without the constructor's checks. The very same object if none differs."""
    if all(_is_same(getattr(value, name), new) for name, new in values.items()):
        return value
    copy = object.__new__(type(value))
    vars(copy).update(vars(value), **values)
    return copy


def edited(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` made to every `kind` of thing within it. What is not touched keeps its identity."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, tuple):
        parts: dict[Any, Any] = dict(enumerate(value))
    elif isinstance(value, dict) or is_dataclass(value):
        parts = value if isinstance(value, dict) else vars(value)
    else:
        return value
    new: dict[Any, Any] = {key: item for key, old in parts.items() if (item := edited(old, kind, change)) is not old}
    if not new:
        return value
    if isinstance(value, tuple):
        return tuple((parts | new).values())
    return parts | new if isinstance(value, dict) else changed(value, **new)


@dataclass(frozen=True, eq=False)
class Trial:
    """`call` is what the operator does, and the fields after it are what the kernel is supposed to have done.

    `replacements` are those of `Stages`. `dumped` changes the values on their way out, and `axes` their layout.
    """

    op: Op
    arguments: Mapping[str, Any]
    call: Call
    shape: Shape
    plan: Any
    inputs: tuple[Array, ...]
    replacements: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    dumped: Callable[[Real], Real] | None = None
    axes: tuple[int, ...] | None = None

    @classmethod
    def of(cls, op: Op, *args: Any, **options: Any) -> "Trial":
        arguments = bound_arguments(op, args, options)
        call = _multiplication(**arguments) if is_multiply(op) else spec_of(op).call(**arguments)
        # The report is written later, when the caller's arrays may have changed.
        call = replace(call, inputs=tuple(np.array(values) for values in call.inputs))
        plan, inputs, shape = call.plan, call.inputs, call.shape
        if isinstance(plan, Quantize):
            plan, inputs = _as_requantize(plan, real(inputs[0]))
        return cls(op, arguments, call, shape, edited(plan, Rescale, lambda part: Scaling(**vars(part))), inputs)

    @cached_property
    def trace(self) -> Trace:
        """The reference's stages."""
        return self.call.trace()

    def called_with(self, **arguments: Any) -> "Trial":
        return Trial.of(self.op, **{**self.arguments, **arguments})

    @property
    def output_stage(self) -> Requantize | None:
        stage = getattr(self.plan, "output", self.plan)
        return stage if isinstance(stage, Requantize) else None

    @property
    def is_recurrent(self) -> bool:
        return hasattr(self.plan, "time_major")

    def differ(self, a: Real, b: Real) -> Array:
        """Where two results differ. Only an operator from floats to floats has a tolerance."""
        if self.call.dtype.kind != "f":
            return a != b
        a, b = np.broadcast_arrays(to_float32(a), to_float32(b))
        if not is_float_arithmetic(self.call.plan, self.call.inputs):
            return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))
        # A part of the output, or a stage, takes the widest spread.
        return disagree(a, b, lambda: self._spread if a.shape == self._spread.shape else self._spread.max())

    @cached_property
    def _spread(self) -> Array:
        return spreads_of(self.call.plan, tuple(map(np.asarray, self.call.inputs)))[0]


def is_multiply(op: Op) -> bool:
    return getattr(op, "__name__", "") == MULTIPLY and op.__module__.startswith("qarith.")


def require_operator(op: Op) -> None:
    is_ours = inspect.isfunction(op) and op.__module__.startswith("qarith.ops.")
    if not (is_ours and "backend" in inspect.signature(op).parameters) and not is_multiply(op):
        name = getattr(op, "__name__", op)
        raise DomainError(f"op must be an arithmetic operator of qarith.ops, or {MULTIPLY}, not {name!r:.60}")


def bound_arguments(op: Op, args: tuple[Any, ...], options: Mapping[str, Any]) -> dict[str, Any]:
    require_operator(op)
    try:
        arguments = inspect.signature(op).bind(*args, **options).arguments
    except TypeError as error:
        raise DomainError(f"{op.__name__}: {error}") from None
    return {name: value for name, value in arguments.items() if name not in ("out", "backend", "trace")}


def _multiplication(x: Any, multiplier: Any, shift: Any, rule: str = "double") -> Call:
    operands, int32 = domains.rescaling(rule).check(x, multiplier, shift), np.dtype(np.int32)
    plan = Requantize(Rescale.fixed(rule, operands.arrays[1], operands.arrays[2]), 0, *signed_range(32), int32)
    return Call(plan, (np.broadcast_to(operands.arrays[0], operands.shape),))


def _as_requantize(plan: Quantize, x: Real) -> tuple[Requantize, tuple[Array]]:
    """QUANTIZE as the rounding, offset and clamp of x / scale, so that it shares the output stage's mistakes."""
    scale, rules = float(plan.output.scale), {"reciprocal": "float32"}

    def steps_by(method: str) -> Real:
        with np.errstate(over="ignore", invalid="ignore"):
            steps = x * to_float32(1 / scale) if method == "reciprocal" else x / scale
        return steps if method == "divide_float64" else to_float32(steps)

    vector = VectorBody(rules[plan.vector.rule], plan.vector.lanes, plan.vector.run) if plan.vector else None
    rescale = Rescale.by(rules.get(plan.method, "float64"), 1, vector)
    output = Requantize(rescale, plan.output.zero_point, *type_range(plan.output.dtype), plan.output.dtype)
    return output, (by_position(Stages(), steps_by, plan.method, plan.vector),)
