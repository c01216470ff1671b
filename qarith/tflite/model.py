"""A .tflite model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from qarith._support.arguments import flag, instance, integer
from qarith._support.files import PathLike, as_path, read_bytes, write_bytes
from qarith.errors import DomainError, UnsupportedError
from qarith.graph import scales
from qarith.graph.program import Program, refusals_of, runtimes_that_take
from qarith.graph.values import ValueNotYetKnown
from qarith.layers import LSTM
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QParams
from qarith.tflite import cutting, reader, writer
from qarith.tflite.contents import Graph
from qarith.tflite.forms.operands import Operands
from qarith.tflite.graph_reading import FileGraph, read_graph
from qarith.tflite.lstm_network import lstm_graph
from qarith.tflite.lstm_reading import LSTM_OPERATORS, read_layer


@dataclass(frozen=True, eq=False, repr=False)
class Model(Graph):
    """The main graph of a .tflite file, as plain data.

    tensors: each a `Tensor`. All else refers to them by index.
    operators: each an `Operator`, in execution order.
    inputs, outputs: indices of tensors.
    description: the file's own text about itself.
    metadata: pairs of a name and bytes.
    """

    @classmethod
    def of(cls, graph: Graph) -> Model:
        return cls(**{part.name: getattr(graph, part.name) for part in fields(Graph)})

    @classmethod
    def from_lstm(
        cls,
        layer: LSTM | Sequence[LSTM | Sequence[LSTM]],
        batch: int = 1,
        steps: int = 1,
        dense: Any = None,
        softmax: bool = False,
        *,
        final_states: bool = False,
    ) -> Model:
        """A model that runs `layer` on [batch, steps, inputs]. A basic uint8 layer takes one step, [batch, inputs].

        A list of float layers runs them in a row. A pair (forward, backward) in it is bidirectional, and gives both
        outputs side by side.

        `dense` adds a fully connected head: (weights, bias) for a float layer, and (weights, bias, output_qparams) for
        an integer one. Weights [units, outputs] read the last step, and [units, steps * outputs] read all of them.
        With `final_states`, the step that counts as a backward layer's last is the one that it reaches last: step 0.
        """
        leading = integer(batch, "batch", 1), integer(steps, "steps", 1)
        return cls.of(lstm_graph(layer, leading, dense, flag(softmax, "softmax"), flag(final_states, "final_states")))

    def lstm(self, index: int = 0) -> LSTM:
        """The layer of an LSTM operator, counting only those."""
        found = [operator for operator in self.operators if operator.name in LSTM_OPERATORS]
        if not -len(found) <= integer(index, "index") < len(found):
            raise DomainError(f"the model has {len(found)} LSTM operators, and so none at index {index}")
        try:
            return read_layer(Operands(self.tensors, found[index], self._graph.as_declared()))
        except ValueNotYetKnown:
            raise UnsupportedError("this LSTM's weights are not constants of the model") from None

    def up_to(self, position: int) -> Model:
        """The operators before `position`, such as a detector without its custom post-processing.

        Its outputs are this model's, as far as they are computed, and then what the operators left out would read.
        """
        return Model.of(cutting.up_to(self, integer(position, "position", 1, len(self.operators))))

    def with_qparams(self, changes: Mapping[int, QParams], runtime: RuntimeLike | None = None) -> Model:
        """This model with other scales or zero points for the tensors of these indices.

        Tensors that are tied to them follow, as do biases, and a constant is quantized anew. A result that `runtime`
        would refuse is refused. Without a runtime, one of those that take this model must take it, and a warning names
        any that no longer do.
        """
        changed = instance(scales.with_qparams(self._graph, changes), "the graph", FileGraph)
        if runtime is not None:
            Program(changed, get(runtime))
        else:
            refusals = refusals_of(changed, runtimes_that_take(self._graph))
            lost = {name: error for name, error in refusals.items() if error is not None}
            if lost and len(lost) == len(refusals):
                raise next(iter(lost.values()))
            if lost:
                warnings.warn(f"{', '.join(lost)} will refuse the result: {next(iter(lost.values()))}", stacklevel=2)
        return Model.of(changed.source)

    @cached_property
    def _graph(self) -> FileGraph:
        return read_graph(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_graph"}

    def to_bytes(self) -> bytes:
        """The model as the bytes of a .tflite file."""
        return writer.write(self)

    def save(self, path: PathLike) -> None:
        """Write a .tflite file. A failed write leaves any earlier file as it was."""
        write_bytes(path, self.to_bytes())

    def __repr__(self) -> str:
        return f"<Model of {len(self.operators)} operators: {', '.join(dict.fromkeys(o.name for o in self.operators))}>"


def load(path_or_bytes: PathLike | bytes) -> Model:
    """Read a .tflite file, a C array of one, or the bytes of either. What qarith lacks is no error until it is run."""
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return Model.of(reader.read(bytes(path_or_bytes), "the model"))
    return Model.of(reader.read(read_bytes(path_or_bytes), str(as_path(path_or_bytes))))


ModelLike = Model | PathLike | bytes


def graph_of(model: Model) -> FileGraph:
    return model._graph


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load(model)
