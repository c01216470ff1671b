"""What every plan tells its users: the back ends, the graph, diagnosis and inspection."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from qarith._support.arguments import Array, Shape

if TYPE_CHECKING:
    from qarith.plans.faults import Fault
    from qarith.plans.rescale import Requantize
    from qarith.plans.spans import StageSpan

Constants = dict[str, Any]
# What one output depends on: the operands' values at its own place, a row of the last axis, a window of an image, the
# earlier steps of a sequence, or anything at all. A replay may cut out that much, and get the same bits.
Locality = Literal["element", "row", "window", "sequence", "whole"]
IMAGE_AXES = ("batch", "row", "column", "channel")


class TensorType(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]


class Operand(NamedTuple):
    """An array that a plan's step takes. A state is also given back, after the outputs.

    An index holds positions, and of a shape nothing but the shape is read.
    """

    name: str
    zero_point: int = 0
    role: Literal["signal", "state", "index", "shape"] = "signal"
    # The names of its last axes, as far as they have a meaning.
    axes: tuple[str, ...] = ()


class Plan(Protocol):
    """A frozen dataclass of constants. One that subclasses this gets the defaults, which suit a function of one code.

    Where a method takes the operands' arrays, it reads only their shapes and types.
    """

    locality: ClassVar[Locality] = "element"

    def operands(self) -> tuple[Operand, ...]:
        """In the order in which the step takes them."""
        return (Operand("x"),)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        """What the step gives: one array, or a tuple of the outputs and then the new states."""
        return (TensorType(inputs[0].shape, inputs[0].dtype),)

    def constants(self) -> dict[str, Constants]:
        """The multipliers, shifts and clamps, by stage."""
        return {}

    def spans(self, *inputs: Array) -> Iterable[StageSpan]:
        """The worst case of each stage that is wider than a code, for these weights and any input."""
        return ()

    def faults(self) -> tuple[Fault, ...]:
        """Where the runtime has no one result for some inputs. The formula refuses those."""
        return ()

    @property
    def output_stage(self) -> Requantize | None:
        """The requantizing stage that gives the output, if there is one."""
        return None

    @property
    def time_axis(self) -> int | None:
        """The axis of the first operand and of the output along which a state is carried."""
        return None

    @property
    def keeps_sequences_apart(self) -> bool:
        """Whether every stage of a sequence has the same bits, whatever else is in its batch."""
        return False
