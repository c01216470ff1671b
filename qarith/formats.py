"""Model files, as the workflows see them: graphs in, bytes out. Another format would be added here alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qarith._support.arguments import Array, instance
from qarith._support.files import read_bytes
from qarith.errors import FormatError, UnsupportedError
from qarith.graph.structure import Graph
from qarith.graph.tensors import Tensor
from qarith.ops.spec import Arguments, OperatorSpec
from qarith.tensor import QTensor
from qarith.tflite import c_source, contents, cutting
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.forms import forms
from qarith.tflite.forms.form import Form, Writing
from qarith.tflite.graph_reading import FileGraph
from qarith.tflite.model import Model as Model
from qarith.tflite.model import ModelLike as ModelLike
from qarith.tflite.model import as_model, graph_of
from qarith.tflite.variable_writing import VariableWriter

SUFFIX = ".tflite"
# These count tensors or operators by their places, or allow float16 for them, so they are wrong for any other graph.
_METADATA_OF_ONE_GRAPH = ("OfflineMemoryAllocation", "model_control_dependencies", "reduced_precision_support")


def open_graph(model: ModelLike | Graph) -> Graph:
    """Any readable model will do: what qarith cannot run is marked in the graph."""
    return model if isinstance(model, Graph) else graph_of(as_model(model))


def is_c_source(path: Path) -> bool:
    return path.suffix.lower() in c_source.SUFFIXES


def holds_model(path: Path) -> bool:
    """Whether a file is a model rather than a dump. A C file may be either."""
    if not is_c_source(path):
        return path.suffix.lower() == SUFFIX
    try:
        return c_source.model_in(read_bytes(path), str(path)) is not None
    except FormatError:
        return False


def model_of(graph: Graph) -> Model:
    """What users hold, save and run."""
    source = instance(graph, "graph", FileGraph).source
    return source if isinstance(source, Model) else Model.of(source)


def to_bytes(graph: Graph) -> bytes:
    return model_of(graph).to_bytes()


def up_to(graph: Graph, position: int) -> Graph:
    return graph_of(model_of(graph).up_to(position))


def extracted(graph: Graph, position: int, outputs: int) -> Graph:
    """One node as a model, with its first `outputs`. What the nodes before it compute becomes input."""
    return graph_of(Model.of(cutting.extracted(model_of(graph), position, outputs)))


def forms_of(spec: OperatorSpec) -> list[Form]:
    return [form for form in forms().values() if form.spec is spec]


class Writer:
    """Builds a model from calls of operators. Each method that makes tensors gives their indices."""

    def __init__(self) -> None:
        self._builder = GraphBuilder()
        self._variables = VariableWriter(self._builder)

    @property
    def tensors(self) -> Sequence[Tensor]:
        return self._builder.tensors

    def tensor(self, tensor: Tensor) -> int:
        return self._builder.add(contents.in_file(tensor))

    def variable(self, name: str, initial: QTensor | Array) -> int:
        """A state that `read` and `assign` copy from and to."""
        return self._variables.declare(name, initial)

    def read(self, variable: int, output: Tensor) -> int:
        return self._variables.read(variable, self.tensor(output))

    def assign(self, variable: int, value: int) -> None:
        self._variables.assign(variable, value)

    def call(
        self,
        spec: OperatorSpec,
        arguments: Arguments,
        fed: Mapping[str, int],
        outputs: Sequence[Tensor],
        names: Mapping[str, str] | None = None,
    ) -> list[int]:
        """`fed` gives the tensor of each signal, by the name of the plan's operand. The rest become constants, with
        their `names` if given, and states start afresh."""
        given = spec.with_defaults(arguments)
        form = next((form for form in forms_of(spec) if form.writes(given)), None)
        if form is None:
            raise UnsupportedError(f"a {SUFFIX} file has no operator for {spec.name}: choose another format")
        return form.write(Writing(self._builder, given, fed, list(map(contents.in_file, outputs)), names or {}))

    def graph(self, inputs: Sequence[int], outputs: Sequence[int]) -> Graph:
        return graph_of(Model.of(self._builder.graph(inputs, outputs)))

    def graph_like(self, original: Graph, moved: Mapping[int, int]) -> Graph:
        """With the ends, signatures and metadata of `original`, whose tensors have `moved` to new indices."""

        def named(pairs: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
            return tuple((name, moved[index]) for name, index in pairs if index in moved)

        built = self._builder.graph([moved[i] for i in original.inputs], [moved[i] for i in original.outputs])
        source = model_of(original)
        own = [signature for signature in source.signatures if signature.subgraph == 0]
        signatures = tuple(contents.Signature(s.key, named(s.inputs), named(s.outputs)) for s in own)
        metadata = tuple((name, data) for name, data in source.metadata if name not in _METADATA_OF_ONE_GRAPH)
        built = replace(built, signatures=signatures, metadata=metadata, further_subgraphs=self._variables.subgraphs())
        return graph_of(Model.of(replace(built, stored_file=contents.Stored(raw=source.stored_file.raw))))


def _operand_values(spec: OperatorSpec, arguments: Arguments) -> dict[str, Any]:
    values = {}
    for name in spec.signals:
        value = arguments[name]
        values[name] = value
        if isinstance(value, list | tuple):
            values |= {f"{name}[{at}]": part for at, part in enumerate(value)}
    return values


def one_operator(spec: OperatorSpec, arguments: Arguments) -> tuple[Graph, list[Array]]:
    """A model that makes one call, and the values of its inputs."""
    call, writer, values = spec.call(**arguments), Writer(), _operand_values(spec, arguments)
    fed, inputs, states = {}, [], 0
    for operand, array in zip(call.plan.operands(), call.inputs, strict=True):
        if operand.role == "state":
            states += 1
            continue
        value = values[operand.name]
        inputs.append(np.reshape(array, np.shape(value)))
        qparams = value.qparams if isinstance(value, QTensor) else None
        fed[operand.name] = writer.tensor(Tensor(operand.name, inputs[-1].shape, array.dtype, qparams))
    results = call.outputs[: len(call.outputs) - states]
    outputs = [Tensor(f"y{at or ''}", *result, call.qparams) for at, result in enumerate(results)]
    return writer.graph(list(fed.values()), writer.call(spec, arguments, fed, outputs)), inputs
