"""The tensors and operators of a model, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith.errors import DomainError
from qarith.graph import tensors
from qarith.limits import check_counts, check_total_size

# An operator's input that is left out.
ABSENT = -1


@dataclass(frozen=True, eq=False)
class Tensor(tensors.Tensor):
    """With what only a .tflite file says of it."""

    # The file's quantized dimension, where it is not 0 although there is only one scale or one axis.
    declared_axis: int | None = None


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
