"""Plans a graph's operators for a runtime, working out every shape on the way. Nothing is compiled or run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array, Shape
from qarith.errors import DomainError, FormatError, QarithError, UnsupportedError
from qarith.limits import check_shape, check_total_size
from qarith.ops.calls import Backend, Call, Step, prepare
from qarith.ops.spec import spec_of
from qarith.runtimes.lookup import arithmetic_for
from qarith.runtimes.record import Runtime
from qarith.tflite.arithmetic_calls import ARITHMETIC_CALLS, OperatorCall
from qarith.tflite.contents import Graph
from qarith.tflite.delegation import runtime_for
from qarith.tflite.lstm_reading import is_basic
from qarith.tflite.movements import MOVEMENTS
from qarith.tflite.operands import Operands, ValueNotYetKnown, Values
from qarith.tflite.traits import check_loadable


class InvalidOperatorError(FormatError, UnsupportedError):
    """An operator that makes no sense is a fault of the file, and also something that no runtime defines."""


@dataclass(frozen=True, eq=False)
class Node:
    """A step from the tensors `sources` to the tensors `targets`, which will have `shapes`.

    With one target the step returns an array, and otherwise a tuple. `public_call` and `call` are None for an operator
    that only moves data.
    """

    sources: tuple[int, ...]
    targets: tuple[int, ...]
    shapes: tuple[Shape, ...]
    make_step: Callable[[Backend], Step]
    # The record that it follows: the fallback, if the runtime's delegate declines the operator.
    runtime: Runtime
    public_call: OperatorCall | None = None
    call: Call | None = None


def stand_in(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """An array of this shape and type that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _lstm_node(operands: Operands, runtime: Runtime, public_call: OperatorCall, call: Call) -> Node:
    outputs, (x, *states) = operands.operator.outputs, operands.sources
    shapes = [
        (*operands.array(0).shape[:-1], call.inputs[1].shape[1]),
        *(operands.graph.tensors[i].shape for i in states),
    ]
    # The basic kernel gives its new cell as a second output too.
    targets, results = [outputs[0], *states], [0, 1, 2]
    if is_basic(operands):
        targets, results, shapes = [*targets, outputs[1]], [*results, 2], [*shapes, call.inputs[2].shape]
    x_shape, output_shape, cell_shape = (array.shape for array in call.inputs)
    as_declared = x_shape[:2] == shapes[0][:-1] and [output_shape, cell_shape] == shapes[1:]

    def make_step(backend: Backend) -> Step:
        step = prepare(call.plan, backend)

        def reshaping(x: Array, output: Array, cell: Array) -> tuple[Array, ...]:
            arrays = step(x.reshape(x_shape), output.reshape(output_shape), cell.reshape(cell_shape))
            return tuple(arrays[result].reshape(shape) for result, shape in zip(results, shapes, strict=True))

        return step if as_declared else reshaping

    return Node((x, *states), tuple(targets), tuple(shapes), make_step, runtime, public_call, call)


def _node(operands: Operands, runtime: Runtime) -> tuple[Node, np.dtype[Any]]:
    name, target = operands.operator.name, operands.operator.outputs[:1]
    if name in MOVEMENTS:
        movement = MOVEMENTS[name](operands, runtime)
        node = Node(tuple(operands.sources), target, movement.shapes, lambda backend: movement.move, runtime)
        return node, operands.array(0).dtype
    public_call = ARITHMETIC_CALLS[name](operands, runtime)
    call = spec_of(public_call.function).call(*public_call.args, **public_call.options, runtime=runtime)
    if public_call.function is ops.lstm:
        return _lstm_node(operands, runtime, public_call, call), call.dtype
    shape = call.shape
    make_step = partial(prepare, call.plan)
    return Node(tuple(operands.sources), target, (shape,), make_step, runtime, public_call, call), call.dtype


def _check_output(operands: Operands, node: Node, dtype: np.dtype[Any], runtime: Runtime) -> None:
    declared, shape = operands.output, node.shapes[0]
    check_shape(shape, "its output")
    if declared.dtype != dtype:
        raise UnsupportedError(f"it gives {dtype}, but its output is declared as {declared.dtype}")
    if declared.variable or operands.values[node.targets[0]] is not None:
        raise FormatError(f"its output {declared.name!r:.60} already has a value")
    if len(shape) > 1 and 0 in shape:
        arithmetic_for(runtime, "model", ".tflite", "with an empty output", lambda record: record.accepts_empty)
    if shape != declared.shape and arithmetic_for(runtime, "model", ".tflite").uses_declared_shapes:
        shapes = f"{list(declared.shape)} for an output that is {list(shape)}"
        raise UnsupportedError(f"{runtime.name} would take the declared shape {shapes}; LiteRT works it out")


def plan_node(graph: Graph, position: int, values: Values, runtime: Runtime, planning: bool = False) -> Node:
    """The operator at `position`, given the values of the tensors so far. Its output must have none yet."""
    operator = graph.operators[position]
    operands = Operands(graph, operator, values, planning)
    try:
        if not operator.outputs:
            raise FormatError("it has no output")
        node, dtype = _node(operands, runtime_for(operands, runtime))
        _check_output(operands, node, dtype, runtime)
    except QarithError as error:
        # What is a bad argument to an operator's function is, here, a fault of the file.
        kind = InvalidOperatorError if isinstance(error, DomainError | FormatError) else type(error)
        raise kind(f"operator {position} ({operator.name}): {error}") from None
    return node


def _check_graph(graph: Graph, runtime: Runtime) -> None:
    names = dict.fromkeys(operator.name for operator in graph.operators)
    if lacking := [name for name in names if name not in ARITHMETIC_CALLS and name not in MOVEMENTS]:
        raise UnsupportedError(f"qarith lacks these operators of the model: {', '.join(lacking)}")
    used = {index for operator in graph.operators for index in (*operator.inputs, *operator.outputs) if index >= 0}
    for index in sorted(used | {*graph.inputs, *graph.outputs}):
        if (tensor := graph.tensors[index]).unsupported or tensor.declared_type:
            raise UnsupportedError(f"{graph.label(index)} {tensor.unsupported or f'is of type {tensor.type_name}'}")
    check_loadable(graph, runtime)
    for index, tensor in enumerate(graph.tensors):
        if tensor.data is not None and (tensor.variable or index in graph.inputs):
            raise UnsupportedError(f"{graph.label(index)} is a constant, and also a variable or an input")
    if len(set(graph.inputs)) < len(graph.inputs):
        raise FormatError("the model lists one of its inputs twice")


def constant_values(graph: Graph) -> list[Array | None]:
    """Each constant's data. An empty tensor that nothing writes is a constant too, though a file gives it none."""
    written = {index for operator in graph.operators for index in operator.outputs}
    return [
        np.empty(tensor.shape, tensor.dtype) if 0 in tensor.shape and index not in written else tensor.data
        for index, tensor in enumerate(graph.tensors)
    ]


def declared_values(graph: Graph) -> list[Array | None]:
    """Each constant's data, and for any other tensor a stand-in of the shape that the file declares."""
    return [stand_in(tensor.shape, tensor.dtype) if tensor.data is None else tensor.data for tensor in graph.tensors]


def plan_graph(graph: Graph, runtime: Runtime) -> list[Node]:
    """The nodes of all operators, or of those before the first that depends on values computed as the model runs."""
    _check_graph(graph, runtime)
    values = constant_values(graph)
    for index, tensor in enumerate(graph.tensors):
        if tensor.variable or index in graph.inputs:
            values[index] = stand_in(tensor.shape, tensor.dtype)
    nodes, elements = [], 0
    for position in range(len(graph.operators)):
        try:
            nodes.append(plan_node(graph, position, values, runtime, planning=True))
        except ValueNotYetKnown:
            break
        for index, shape in zip(nodes[-1].targets, nodes[-1].shapes, strict=True):
            values[index] = stand_in(shape, graph.tensors[index].dtype)
            elements += prod(shape)
        check_total_size(elements)
    return nodes
