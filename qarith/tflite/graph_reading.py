"""The contents of a file as a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from qarith import ops
from qarith._support.arguments import name_of
from qarith.errors import FormatError, UnsupportedError
from qarith.graph import tensors as graph_tensors
from qarith.graph.structure import Binding, Graph, InnerScales, Node
from qarith.graph.values import Known, ValueNotYetKnown
from qarith.ops.calls import Call
from qarith.ops.spec import Finding, spec_of
from qarith.runtimes.lookup import route
from qarith.runtimes.record import Runtime
from qarith.tflite import contents
from qarith.tflite.contents import ABSENT, Operator, Tensor
from qarith.tflite.forms import forms
from qarith.tflite.forms.form import Form
from qarith.tflite.forms.operands import Operands
from qarith.tflite.traits import check_loadable
from qarith.tflite.variables import ASSIGN, CALL_ONCE, HANDLE, READ, Variables


@dataclass(frozen=True, eq=False)
class _IdleNode(Node):
    def bind(self, known: Known, runtime: Runtime | None) -> Binding:
        raise UnsupportedError(f"qarith lacks {self.lacking}" if self.lacking else "it computes nothing")

    def check(self, known: Known, runtime: Runtime | None, binding: Binding, call: Call[Any]) -> None:
        pass

    def hazards(self, known: Known, runtime: Runtime) -> Iterable[Finding]:
        return ()


@dataclass(frozen=True, eq=False)
class _CopyNode(_IdleNode):
    """From a variable, or to one."""

    tensors: tuple[Tensor, ...]
    source: int
    target: int

    def bind(self, known: Known, runtime: Runtime | None) -> Binding:
        copy = Operator(self.name, (self.source,), (self.target,))
        operands = Operands(self.tensors, copy, known, runtime, "variable", name_of(self.tensors[self.source].dtype))
        operands.require()
        shape, held = operands.array(0).shape, known.array(self.target)
        if self.name == ASSIGN and held is not None and held.shape != shape:
            raise UnsupportedError(f"it changes the shape of its variable from {held.shape} to {shape}")
        return Binding({"x": operands.signal(0, "x"), "shape": shape}, operands.named, (self.target,), runtime)


@dataclass(frozen=True, eq=False)
class _FormNode(Node):
    form: Form
    operator: Operator
    tensors: tuple[Tensor, ...]

    def bind(self, known: Known, runtime: Runtime | None) -> Binding:
        return self.form.bind(Operands(self.tensors, self.operator, known, runtime))

    def check(self, known: Known, runtime: Runtime | None, binding: Binding, call: Call[Any]) -> None:
        input_type = name_of(call.inputs[0].dtype)
        operands = Operands(self.tensors, self.operator, known, binding.runtime, self.form.spec.name, input_type)
        self.form.check(operands, call)
        for index, output in zip(binding.outputs, call.outputs, strict=False):
            declared, shape = self.tensors[index], output.shape
            if declared.variable:
                raise FormatError(f"its output {declared.name!r:.60} already has a value")
            if len(shape) > 1 and 0 in shape:
                operands.require_of_loader("with an empty output", lambda record: record.accepts_empty)
            if runtime is not None and shape != declared.shape and operands.loading.uses_declared_shapes:
                shapes = f"{list(declared.shape)} for an output that is {list(shape)}"
                raise UnsupportedError(f"{runtime.name} would take the declared shape {shapes}; LiteRT works it out")

    def inner_scales(self, known: Known) -> InnerScales:
        return self.form.inner_scales(Operands(self.tensors, self.operator, known))

    def hazards(self, known: Known, runtime: Runtime) -> Iterable[Finding]:
        try:
            return list(self.form.hazards(Operands(self.tensors, self.operator, known, runtime)))
        except (FormatError, ValueNotYetKnown):
            return ()


@dataclass(frozen=True, eq=False)
class FileGraph(Graph):
    tensors: tuple[Tensor, ...]
    source: contents.Graph
    # Whether a variable is read before anything assigns it.
    reads_unassigned: bool
    is_main: bool

    def check(self, runtime: Runtime) -> None:
        if self.is_main:
            check_loadable(self.source, runtime)
        route(runtime, "model", ".tflite", reads_unassigned_variable=self.reads_unassigned)

    def with_tensors(
        self, changed: Mapping[int, graph_tensors.Tensor], initializer: Graph | None = None
    ) -> "FileGraph":
        model, handles = self.source, Variables.of(self.source).by_handle
        edited = list(model.tensors)
        for index in changed.keys() - handles.keys():  # A variable follows the values that it is given.
            edited[index] = contents.in_file(changed[index], edited[index])
        subgraphs = model.further_subgraphs
        if isinstance(initializer, FileGraph) and isinstance(self.initializer, FileGraph):
            subgraphs = tuple(initializer.source if each is self.initializer.source else each for each in subgraphs)
        return read_graph(replace(model, tensors=tuple(edited), further_subgraphs=subgraphs), self.is_main)


def _is_hybrid(form: Form, operator: Operator, tensors: tuple[Tensor, ...]) -> bool:
    if "weights" not in form.inputs:
        return False
    x, weights = (operator.input(form.slot(name)) for name in (form.spec.signals[0], "weights"))
    return ABSENT not in (x, weights) and tensors[x].dtype.kind == "f" and tensors[weights].dtype.kind in "iu"


def _lacking(operator: Operator, tensors: tuple[Tensor, ...]) -> str | None:
    if operator.name == "CUSTOM":
        return f"the custom operator {operator.custom_code!r:.60}"
    if operator.name not in forms():
        return operator.name
    if _is_hybrid(forms()[operator.name], operator, tensors):
        return f"{operator.name} with hybrid weights (integer weights and a float input)"
    return None


def _node(operator: Operator, tensors: tuple[Tensor, ...], variables: Variables, is_initializing: bool) -> Node:
    name, listed = operator.name, (operator.inputs, operator.outputs)
    if (name == HANDLE and len(operator.outputs) == 1) or is_initializing:
        return _IdleNode(name, *listed, None, None)
    if name in (READ, ASSIGN):
        access = variables.access(operator)
        if access is None:
            return _IdleNode(name, *listed, None, f"{name} on anything but the output of a {HANDLE}")
        source, target = (access.variable, access.value) if name == READ else (access.value, access.variable)
        inputs = (access.variable, *operator.inputs[1:])
        return _CopyNode(name, inputs, operator.outputs, spec_of(ops.reshape), None, tensors, source, target)
    if lacking := _lacking(operator, tensors):
        return _IdleNode(name, *listed, None, lacking)
    return _FormNode(name, *listed, forms()[name].spec, None, forms()[name], operator, tensors)


def _initializing_call(model: contents.Graph) -> Operator | None:
    """The first CALL_ONCE, if it names another subgraph and comes before any variable is touched."""
    first = next((operator for operator in model.operators if operator.name in (CALL_ONCE, READ, ASSIGN)), None)
    if first is None or first.name != CALL_ONCE or first.inputs or first.outputs:
        return None
    number = first.settings["init_subgraph_index"]
    if number not in range(1, len(model.subgraphs)):
        return None
    return None if model.subgraphs[number].inputs or model.subgraphs[number].outputs else first


def read_graph(model: contents.Graph, is_main: bool = True) -> FileGraph:
    """Never fails: what qarith cannot run is marked as lacking."""
    variables, call = Variables.of(model), _initializing_call(model)
    tensors, initializer, initialized = variables.tensors(), None, {}
    if call is not None:
        theirs = Variables.of(model.subgraphs[call.settings["init_subgraph_index"]])
        initializer = read_graph(theirs.subgraph, is_main=False)
        for name, index in variables.by_name.items():
            if index in variables.first_accesses() and theirs.by_name.get(name) in initializer.variables:
                initialized[index] = theirs.by_name[name]
    nodes = tuple(_node(operator, tensors, variables, operator is call) for operator in model.operators)
    read_first = {index for index, (name, _) in variables.first_accesses().items() if name == READ}
    reads_unassigned = not read_first <= initialized.keys()
    return FileGraph(
        tensors, nodes, model.inputs, model.outputs, initializer, initialized, model, reads_unassigned, is_main
    )
