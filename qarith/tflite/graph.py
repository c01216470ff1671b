"""The tensors and operators of a model, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith._arguments import Array, Shape, frozen_copy
from qarith.errors import DomainError
from qarith.limits import MAX_MODEL_ELEMENTS, MAX_OPERATORS, MAX_TENSORS, check_shape
from qarith.tensor import QParams

# An operator's input that is left out.
ABSENT = -1


@dataclass(frozen=True, eq=False)
class Tensor:
    """`data` makes it a constant, and `variable` a state that lasts from one invocation to the next."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    qparams: QParams | None = None
    data: Array | None = field(default=None, repr=False)
    variable: bool = False
    # The file's quantized dimension, where it is not 0 although there is only one scale or one axis.
    declared_axis: int | None = None
    # The shape with -1 for each size that LiteRT may resize.
    shape_signature: Shape | None = None

    def __post_init__(self) -> None:
        vars(self).update(shape=tuple(map(int, self.shape)), dtype=np.dtype(self.dtype))
        check_shape(self.shape, f"tensor {self.name!r:.60}")
        if self.qparams is not None and self.qparams.dtype != self.dtype:
            raise DomainError(f"tensor {self.name!r:.60} is {self.dtype}, but is quantized as {self.qparams.dtype}")
        if self.data is not None:
            if self.data.shape != self.shape or self.data.dtype != self.dtype:
                raise DomainError(f"the data of tensor {self.name!r:.60} must be {self.dtype} of shape {self.shape}")
            if self.data.flags.writeable:
                vars(self)["data"] = frozen_copy(self.data)


@dataclass(frozen=True, eq=False)
class Operator:
    """`name` is the schema's, such as CONV_2D. `options` holds the schema's fields in snake case, with raw values."""

    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    intermediates: tuple[int, ...] = ()
    version: int = 1
    # The schema's table for `options`, where the operator's name does not settle it.
    options_type: str | None = None

    def input(self, slot: int) -> int:
        return self.inputs[slot] if slot < len(self.inputs) else ABSENT


@dataclass(frozen=True)
class Signature:
    """Names for a model's inputs and outputs, as (name, tensor index) pairs."""

    key: str
    inputs: tuple[tuple[str, int], ...]
    outputs: tuple[tuple[str, int], ...]


@dataclass(frozen=True, eq=False)
class Graph:
    """Operators in execution order. They, `inputs` and `outputs` refer to tensors by index."""

    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    description: str = "qarith"
    metadata: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    signatures: tuple[Signature, ...] = ()
    # What the file held that is not kept here. Saving would lose it, and so is refused.
    omitted: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_counts(len(self.tensors), len(self.operators))
        check_total_size(sum(int(np.prod(tensor.shape)) for tensor in self.tensors))
        known = range(len(self.tensors))
        for position, operator in enumerate(self.operators):
            used = [
                *(index for index in operator.inputs if index != ABSENT),
                *operator.outputs,
                *operator.intermediates,
            ]
            if not all(index in known for index in used):
                raise DomainError(f"operator {position} ({operator.name:.40}) refers to a tensor that does not exist")
        if not all(index in known for index in (*self.inputs, *self.outputs)):
            raise DomainError("an input or output of the model is a tensor that does not exist")

    def label(self, index: int) -> str:
        """How a message names a tensor."""
        return f"tensor {index} ({self.tensors[index].name!r:.60})"


def check_counts(tensors: int, operators: int) -> None:
    if tensors > MAX_TENSORS or operators > MAX_OPERATORS:
        limits = f"{MAX_TENSORS:,} and {MAX_OPERATORS:,}"
        raise DomainError(f"the model has {tensors:,} tensors and {operators:,} operators; the limits are {limits}")


def check_total_size(elements: int) -> None:
    if elements > MAX_MODEL_ELEMENTS:
        raise DomainError(f"the model's tensors hold {elements:,} elements; the limit is {MAX_MODEL_ELEMENTS:,}")
