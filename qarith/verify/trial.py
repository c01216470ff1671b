"""One call of an operator, with what it should give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith.errors import DomainError
from qarith.ops.calls import Call
from qarith.ops.formulas import in_slabs, unrounded
from qarith.ops.spec import OperatorSpec
from qarith.plans.protocol import IMAGE_AXES, TensorType
from qarith.reference.exact import Real, real, to_float32
from qarith.reference.float_bound import disagree, is_float_arithmetic, spreads_of
from qarith.reference.stages import Trace
from qarith.tensor import QTensor
from qarith.verify.primitives import PRIMITIVES, spec_for

Op = Callable[..., Any]
# They choose how a call runs, and not what it gives.
_HOW_IT_RUNS = ("out", "backend", "trace")
_MOST_TRACED_AT_ONCE = 2**20


def bound(spec: OperatorSpec, /, *args: Any, **options: Any) -> dict[str, Any]:
    """The arguments by name. Data movement is the same on every runtime, but a rule or a primitive has none."""
    if "runtime" in options and ("rule" in spec.signature.parameters or spec in PRIMITIVES.values()):
        raise DomainError(f"{spec.name} takes no runtime")
    return spec.bind(*args, **options)


def in_place_of(argument: Any, codes: Array) -> Any:
    """Other values for an argument, with its scale and zero point if it has them."""
    return QTensor(codes, argument.qparams) if isinstance(argument, QTensor) else codes


def whole(call: Call[Any]) -> Call[Any]:
    return call


@dataclass(frozen=True, eq=False)
class Trial:
    spec: OperatorSpec
    arguments: Mapping[str, Any]
    call: Call[Any]
    # For each step of the formula, by name and count, the stage that it leads to. The first replay fills this.
    stage_of: dict[tuple[str, int], str] = field(default_factory=dict)
    origin: "Trial | None" = None
    # Takes a call of the arguments to the part of it that is tried.
    part: Callable[[Call[Any]], Call[Any]] = whole
    # Of a part that has become a call on its own operands: the same part, with the whole call's arguments.
    cut_from: "Trial | None" = None

    @classmethod
    def of(cls, op: Op, *args: Any, **options: Any) -> "Trial":
        spec = spec_for(op)
        arguments = {name: value for name, value in bound(spec, *args, **options).items() if name not in _HOW_IT_RUNS}
        call = spec.plan(**arguments)
        # The report is written later, when the caller's arrays may have changed.
        return cls(spec, arguments, replace(call, inputs=tuple(map(np.array, call.inputs))))

    def called_with(self, arguments: Mapping[str, Any]) -> "Trial":
        arguments = {**self.arguments, **arguments}
        return Trial(self.spec, arguments, self.part(self.spec.plan(**arguments)), origin=self, part=self.part)

    @property
    def first(self) -> "Trial":
        """The user's own call, from which this one was made."""
        return self if self.origin is None else self.origin.first

    @property
    def is_part(self) -> bool:
        return self.part is not whole

    @property
    def op(self) -> Op:
        return self.spec.function

    @cached_property
    def trace(self) -> Trace:
        """The reference's stages."""
        return self.call.trace()

    @cached_property
    def inputs(self) -> tuple[Real, ...]:
        """A search plans hundreds of variants, so each shares the operands that it has not changed."""
        if self.origin is None or len(self.origin.inputs) != len(self.call.inputs):
            return tuple(map(real, self.call.inputs))
        pairs = zip(self.origin.inputs, self.call.inputs, strict=True)
        return tuple(known if np.array_equal(known, given) else real(given) for known, given in pairs)

    @cached_property
    def outputs(self) -> tuple[TensorType, ...]:
        """Without the new states."""
        states = sum(operand.role == "state" for operand in self.call.plan.operands())
        return self.call.outputs[: len(self.call.outputs) - states]

    @cached_property
    def shape(self) -> Shape:
        """Several outputs count as one, end to end."""
        return self.outputs[0].shape if len(self.outputs) == 1 else (sum(prod(part.shape) for part in self.outputs),)

    @cached_property
    def expected(self) -> Real:
        """Flat. A large call that passes then needs no trace."""
        if len(self.call.outputs) == 1 and prod(self.shape) > _MOST_TRACED_AT_ONCE:
            return in_slabs(unrounded, self.call.plan, *self.call.inputs, dtype=np.float64).ravel()
        names = ["output", *(f"output{number}" for number in range(1, len(self.outputs)))]
        return np.concatenate([self.trace[name] for name in names], axis=None, dtype=np.float64)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.outputs[0].dtype

    @cached_property
    def rails(self) -> tuple[float, float]:
        """The ends of the output's clamp."""
        if stage := self.call.plan.output_stage:
            return stage.low, stage.high
        return type_range(self.dtype) if self.dtype.kind in "iu" else (-np.inf, np.inf)

    def is_at_a_rail(self, values: Real) -> Array:
        return (values == self.rails[0]) | (values == self.rails[1])

    @cached_property
    def layout(self) -> Shape:
        """The shape in which the plan gives the output: one step of a sequence still has its axis of time."""
        plan = self.call.plan
        return self.shape if plan.time_axis is None else plan.outputs(*self.call.inputs)[0].shape

    def steps_at(self, positions: Array, width: int | None = None) -> Array:
        """The time step of each flat position, in the output or in a stage of another `width`."""
        shape = self.layout if width is None else (*self.layout[:-1], width)
        return np.unravel_index(positions, shape)[self.call.plan.time_axis or 0]

    def axis_names(self, rank: int) -> tuple[str, ...]:
        """What to call the axes of an array that is laid out like the output."""
        if self.call.plan.time_axis is not None and rank == 3:
            return ("step", "batch", "channel") if self.call.plan.time_axis == 0 else ("batch", "step", "channel")
        usual = {0: (), 1: ("place",), 2: ("row", "channel"), 3: ("batch", "row", "channel"), 4: IMAGE_AXES}
        return usual.get(rank) or tuple(f"axis {axis}" for axis in range(rank))

    def differ(self, a: Real, b: Real) -> Array:
        """Where two results differ. Only an operator from floats to floats has a tolerance."""
        if self.dtype.kind != "f":
            return a != b
        a, b = np.broadcast_arrays(to_float32(a), to_float32(b))
        if not is_float_arithmetic(self.call.plan, self.call.inputs):
            return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))
        # A part of the output, or a stage, takes the widest spread.
        return disagree(a, b, lambda: self._spread if a.shape == self._spread.shape else self._spread.max())

    @cached_property
    def _spread(self) -> Array:
        return spreads_of(self.call.plan, tuple(map(np.asarray, self.call.inputs)))[0]
