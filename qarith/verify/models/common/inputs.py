"""What a model is run on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qarith._support.arguments import Array, as_array, integers, integers_within, reals
from qarith.errors import DomainError
from qarith.graph.structure import Graph
from qarith.verify.models.common.seeding import seeded_inputs


@dataclass(frozen=True, eq=False)
class Stimulus:
    """One array for each input, with a leading axis of invocations. With `reset`, each starts from a clear state."""

    inputs: tuple[Array, ...]
    reset: bool

    @classmethod
    def of(cls, graph: Graph, inputs: Any, reset: bool) -> "Stimulus":
        """`inputs` is None for seeded ones, an array, or a tuple of them, with or without the leading axis."""
        inputs = seeded_inputs(graph) if inputs is None else inputs
        given = inputs if isinstance(inputs, tuple) else (inputs,)
        if len(given) != len(graph.inputs):
            raise DomainError(f"the model takes a tuple of {len(graph.inputs)} inputs, not {len(given)}")
        arrays = tuple(_invocations(graph, index, value) for index, value in zip(graph.inputs, given, strict=True))
        if len({len(array) for array in arrays}) > 1 or not all(map(len, arrays)):
            raise DomainError(f"each input needs the same number of invocations, not {list(map(len, arrays))}")
        return cls(arrays, bool(reset))

    def __len__(self) -> int:
        return len(self.inputs[0]) if self.inputs else 1

    def __iter__(self) -> Iterator[list[Array]]:
        return ([array[invocation, ...] for array in self.inputs] for invocation in range(len(self)))


def _invocations(graph: Graph, index: int, value: Any) -> Array:
    tensor, name = graph.tensors[index], graph.label(index)
    array = as_array(value, name)
    if tensor.shape not in (array.shape, array.shape[1:]):
        raise DomainError(f"{name} must have shape {tensor.shape}, or one more axis before those, not {array.shape}")
    array = array[None] if array.shape == tensor.shape else array
    if tensor.dtype.kind == "b":
        return array if array.dtype == tensor.dtype else integers_within(array, name, 0, 1).astype(bool)
    if tensor.dtype.kind == "f":
        return reals(array, name, tensor.dtype, finite=False)
    return integers(array, name, tensor.dtype)
