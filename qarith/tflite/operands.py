"""An operator of a graph, seen through the values of its tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qarith._support.arguments import Array
from qarith.errors import FormatError, UnsupportedError
from qarith.tensor import QParams, QTensor, adopt
from qarith.tflite import schema
from qarith.tflite.contents import ABSENT, Graph, Operator, Tensor

# Each tensor's array, by index, or None while it has no value.
Values = Sequence[Array | None]


class ValueNotYetKnown(Exception):
    """A shape, an index or a weight is computed as the model runs, so the operator cannot be planned before."""


@dataclass
class Operands:
    """With `planning`, the values of all but the constants are stand-ins that have only the right shape and type."""

    graph: Graph
    operator: Operator
    values: Values
    planning: bool = False
    # The tensors that `signal` handed out, in order: the inputs of the operator's step.
    sources: list[int] = field(default_factory=list)

    def tensor(self, slot: int) -> Tensor:
        if self.operator.input(slot) == ABSENT:
            raise FormatError(f"input {slot} is missing")
        return self.graph.tensors[self.operator.input(slot)]

    @property
    def tensors(self) -> Sequence[Tensor]:
        return self.graph.tensors

    def has(self, slot: int) -> bool:
        return self.operator.input(slot) != ABSENT

    def array(self, slot: int) -> Array:
        tensor, value = self.tensor(slot), self.values[self.operator.input(slot)]
        if value is None:
            raise FormatError(f"input {slot} ({tensor.name!r:.60}) has no data, and no earlier operator writes it")
        return value

    def feed(self, slot: int) -> Array:
        """The raw array of an input that may change from one invocation to the next."""
        self.sources.append(self.operator.input(slot))
        return self.array(slot)

    def signal(self, slot: int) -> Any:
        """Like `feed`, as a QTensor or a float32 array."""
        data, qparams = self.feed(slot), self.qparams(self.tensor(slot))
        return data if qparams is None else adopt(data.view(), qparams)

    def parameter(self, slot: int) -> Array:
        """The raw array of an input that goes into the plan."""
        value = self.array(slot)
        if self.planning and self.tensor(slot).data is None and value.size:
            raise ValueNotYetKnown
        return value

    def weights(self, slot: int) -> Any:
        """Like `parameter`, as a QTensor if it is quantized. None if it is absent."""
        if not self.has(slot):
            return None
        data, qparams = self.parameter(slot), self.tensor(slot).qparams
        return data if qparams is None else QTensor(data, qparams)

    @property
    def output(self) -> Tensor:
        if not self.operator.outputs:
            raise FormatError("it has no output")
        return self.graph.tensors[self.operator.outputs[0]]

    @staticmethod
    def qparams(tensor: Tensor) -> QParams | None:
        """The parameters of a tensor that is computed with: None for float32."""
        if tensor.qparams is None and tensor.dtype != "float32":
            raise UnsupportedError(f"tensor {tensor.name!r:.60} is {tensor.dtype} without a scale")
        return tensor.qparams

    @property
    def options(self) -> Mapping[str, Any]:
        """A table of the wrong kind counts as none, as in the runtimes."""
        declared = self.operator.options_type
        return self.operator.options if declared in (None, schema.options_type_of(self.operator.name)) else {}

    def named_option(self, key: str, names: Sequence[str]) -> str:
        number = self.options.get(key, 0)
        if number not in range(len(names)):
            raise FormatError(f"its option {key} has the unknown value {number}")
        return names[number]

    @property
    def activation(self) -> str:
        return self.named_option("fused_activation_function", schema.ACTIVATIONS)
