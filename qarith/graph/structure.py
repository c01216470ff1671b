"""A graph and its nodes. A file format subclasses both."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qarith.graph.tensors import Tensor
from qarith.graph.values import Known, Values, stand_in
from qarith.ops.calls import Call
from qarith.ops.spec import Finding, OperatorSpec
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams

# An input that a node leaves out.
ABSENT = -1


@dataclass(frozen=True, eq=False)
class Binding:
    """A node as the arguments of its operator."""

    arguments: dict[str, Any]
    # The tensor behind each argument, and behind each of the plan's operands, by name.
    tensors: Mapping[str, int]
    # The tensors that take the outputs.
    outputs: tuple[int, ...]
    # The one that the operator follows: the fallback, if a delegate declines it.
    runtime: Runtime | None
    # Further tensors that take a new state, with that operand's name.
    copies: Mapping[int, str] = field(default_factory=dict)


class StageScale(NamedTuple):
    """How the runtimes quantize a stage inside an operator, and the tensor that stands for it in the file."""

    tensor: int
    qparams: QParams
    is_fixed: bool = False
    # The other stages of its sum, each of which is rounded and saturated at this scale.
    terms: tuple[str, ...] = ()
    # Whether its codes become the operator's output as they are.
    is_output: bool = False


@dataclass(frozen=True, eq=False)
class InnerScales:
    # By tensor, the scale that the runtimes take each bias for, whatever it declares.
    biases: Mapping[int, Any] = field(default_factory=dict)
    # By the stage's name in the operator's float trace.
    stages: Mapping[str, StageScale] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Node(ABC):
    """`name`, `inputs` and `outputs` are as the file lists them.

    One without a spec is either `lacking`, or has no work to do at run time, as one that declares a variable.
    """

    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    spec: OperatorSpec | None
    lacking: str | None

    @abstractmethod
    def bind(self, known: Known, runtime: Runtime | None) -> Binding:
        """Refuses what the runtime would, for the way in which it is written. With None, no runtime is asked."""

    @abstractmethod
    def check(self, known: Known, runtime: Runtime | None, binding: Binding, call: Call[Any]) -> None:
        """Refuses outputs that are not what the runtime takes them for."""

    @abstractmethod
    def hazards(self, known: Known, runtime: Runtime) -> Iterable[Finding]:
        """Those of the way in which it is written, beside those of its spec and its plan."""

    def inner_scales(self, known: Known) -> InnerScales:
        return InnerScales()


@dataclass(frozen=True, eq=False)
class Graph(ABC):
    """Nodes in execution order. They, `inputs` and `outputs` refer to tensors by index."""

    tensors: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    # Runs once, before the first invocation. `initialized` maps a variable of this graph to the same in that one.
    initializer: Graph | None
    initialized: Mapping[int, int]

    @abstractmethod
    def check(self, runtime: Runtime) -> None:
        """Refuses a model that the runtime would not load."""

    @abstractmethod
    def with_tensors(self, changed: Mapping[int, Tensor], initializer: Graph | None = None) -> Graph:
        """The same model, metadata and all, with other types, scales or data in some tensors."""

    @cached_property
    def variables(self) -> tuple[int, ...]:
        return tuple(index for index, tensor in enumerate(self.tensors) if tensor.variable)

    @cached_property
    def working(self) -> tuple[int, ...]:
        """The positions of the nodes that compute something."""
        return tuple(position for position, node in enumerate(self.nodes) if node.spec is not None)

    def label(self, index: int) -> str:
        """How a message names a tensor."""
        return f"tensor {index} ({self.tensors[index].name!r:.60})"

    def node_label(self, position: int) -> str:
        return f"operator {position} ({self.nodes[position].name})"

    def lacking(self) -> list[str]:
        """All that keeps qarith from running it, whatever the runtime."""
        used = {*self.inputs, *self.outputs}
        for position in self.working:
            used.update(self.nodes[position].inputs, self.nodes[position].outputs)
        reasons = [node.lacking for node in self.nodes if node.lacking]
        for index in sorted(used - {ABSENT}):
            if self.tensors[index].unsupported:
                reasons.append(f"{self.label(index)}, which {self.tensors[index].unsupported}")
        return list(dict.fromkeys([*reasons, *(self.initializer.lacking() if self.initializer else ())]))

    def constants(self) -> Values:
        """Each constant's data. An empty tensor that nothing writes is a constant too, though a file gives it none."""
        written = {index for node in self.nodes for index in node.outputs}
        return [
            np.empty(tensor.shape, tensor.dtype) if 0 in tensor.shape and index not in written else tensor.data
            for index, tensor in enumerate(self.tensors)
        ]

    def as_declared(self) -> Known:
        """The constants, and for any other tensor a stand-in of the shape that the model declares."""
        arrays = [stand_in(t.shape, t.dtype) if t.data is None else t.data for t in self.tensors]
        return Known(arrays, {index for index, t in enumerate(self.tensors) if t.data is None and 0 not in t.shape})
