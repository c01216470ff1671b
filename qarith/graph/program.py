"""Plans a graph for a runtime, working out every shape and folding what is constant. Nothing is compiled."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith._support.wording import abridged
from qarith.errors import FormatError, QarithError, UnsupportedError
from qarith.graph.operations import InvalidOperatorError, Operation, plan_node
from qarith.graph.structure import Graph
from qarith.graph.values import Known, ValueNotYetKnown, Values, stand_in
from qarith.limits import check_total_size
from qarith.ops.recurrent import initial_value
from qarith.runtimes.lookup import get, names
from qarith.runtimes.record import Runtime

# A result that is larger than this, and than its operands, is left to the run: planning stays quick.
_FOLDED_ELEMENTS = 2**16


def _check_runnable(graph: Graph) -> None:
    if lacking := graph.lacking():
        first = next((position for position, node in enumerate(graph.nodes) if node.lacking), 0)
        is_tail = first > 0 and all(node.lacking for node in graph.nodes[first:])
        advice = f". To run what comes before, cut the model there: model.up_to({first}), or --up-to {first}"
        raise UnsupportedError(
            f"qarith lacks these parts of the model: {abridged(lacking, 40)}{advice if is_tail else ''}"
        )
    for index in (*graph.variables, *graph.inputs):
        if graph.tensors[index].data is not None:
            raise UnsupportedError(f"{graph.label(index)} is a constant, and also a variable or an input")
        if graph.tensors[index].dtype.hasobject and index in graph.variables:
            raise UnsupportedError(f"{graph.label(index)} is marked as a variable, but holds no numbers")
    if len(set(graph.inputs)) < len(graph.inputs):
        raise FormatError("the model lists one of its inputs twice")


class Program:
    """A graph as one runtime plans it, or with None as no runtime in particular does, which suits a float model.

    `shapes` gives inputs or variables other shapes than they declare.
    """

    def __init__(self, graph: Graph, runtime: Runtime | None, shapes: Mapping[int, Shape] | None = None) -> None:
        _check_runnable(graph)
        if runtime is not None:
            graph.check(runtime)
        self.graph, self.runtime = graph, runtime
        # By position. A node that is missing here depends on values computed as the model runs, and is planned then.
        self.operations: dict[int, Operation] = {}
        # The positions of the nodes whose results are among the constants.
        self.folded: set[int] = set()
        self.constants: Values = graph.constants()
        # Of each tensor that has a value in a run, as far as they are known before it.
        self.shapes = {index: graph.tensors[index].shape for index in (*graph.inputs, *graph.variables)}
        self.is_resized = any(self.shapes[index] != shape for index, shape in (shapes or {}).items())
        self.shapes.update(shapes or {})
        self.initial_state = self._initial_state()
        self._plan()

    def operation_on(self, position: int, values: Values) -> Operation:
        """The node planned on real values, which its arguments and its call then hold."""
        return plan_node(self.graph, position, Known(values, is_resized=self.is_resized), self.runtime)

    def _initial_state(self) -> dict[int, Array]:
        graph, state = self.graph, {}
        for index in graph.variables:
            state[index] = initial_value(self.shapes[index], graph.tensors[index].dtype, graph.tensors[index].qparams)
        if graph.initializer is not None:
            assigned = Program(graph.initializer, self.runtime)._assigned_constants()
            for index, theirs in graph.initialized.items():
                if assigned[theirs].dtype != state[index].dtype or assigned[theirs].shape != state[index].shape:
                    raise UnsupportedError(f"{graph.label(index)} is initialized with another shape or type")
                state[index] = assigned[theirs]
        return state

    def _assigned_constants(self) -> Values:
        values = self.constants.copy()
        for index, array in self.initial_state.items():
            values[index] = array
        for position in self.graph.working:
            _evaluate(self.operation_on(position, values), values)
        return values

    def _plan(self) -> None:
        graph, arrays = self.graph, self.constants.copy()
        stand_ins, shapeless = set(self.shapes), set[int]()
        for index, shape in self.shapes.items():
            arrays[index] = stand_in(shape, graph.tensors[index].dtype)
        known, elements = Known(arrays, stand_ins, shapeless, self.is_resized), 0
        for position in graph.working:
            for index in graph.nodes[position].outputs:
                if arrays[index] is not None or index in shapeless:
                    name = graph.tensors[index].name
                    raise InvalidOperatorError(
                        f"{graph.node_label(position)}: its output {name!r:.60} already has a value"
                    )
            try:
                operation = self.operations[position] = plan_node(graph, position, known, self.runtime)
            except ValueNotYetKnown:
                shapeless.update(graph.nodes[position].outputs)
                continue
            elements += sum(prod(target.shape) for target in operation.targets)
            check_total_size(elements)
            self.shapes.update({target.tensor: target.shape for target in operation.targets})
            if self._is_constant(operation, stand_ins):
                self.folded.add(position)
                _evaluate(operation, arrays)
                for target in operation.targets:
                    self.constants[target.tensor] = arrays[target.tensor]
                continue
            for target in operation.targets:
                arrays[target.tensor] = stand_in(target.shape, graph.tensors[target.tensor].dtype)
                stand_ins.add(target.tensor)
        for index in graph.outputs:
            if arrays[index] is None and index not in shapeless:
                raise FormatError(f"the model's output, {graph.label(index)}, is never computed")

    def _is_constant(self, operation: Operation, stand_ins: set[int]) -> bool:
        operands = zip(operation.call.plan.operands(), operation.sources, strict=True)
        read = {source for operand, source in operands if operand.role != "shape"}
        if not stand_ins.isdisjoint({*read, *(target.tensor for target in operation.targets)}):
            return False
        largest = max([_FOLDED_ELEMENTS, *(array.size for array in operation.call.inputs)])
        return all(prod(target.shape) <= largest for target in operation.targets)


def refusals_of(graph: Graph, names: Iterable[str]) -> dict[str, QarithError | None]:
    """For each of these built-in runtimes, why it refuses the graph, or None."""
    refusals: dict[str, QarithError | None] = dict.fromkeys(names)
    for name in refusals:
        try:
            Program(graph, get(name))
        except QarithError as error:
            refusals[name] = error
    return refusals


def runtimes_that_take(graph: Graph, among: Iterable[str] | None = None) -> list[str]:
    return [name for name, refusal in refusals_of(graph, names() if among is None else among).items() if not refusal]


def _evaluate(operation: Operation, values: Values) -> None:
    """For an operation that was planned on its real operands."""
    results = operation.call.step("reference")(*operation.call.inputs)
    for target in operation.targets:
        result = results[target.result] if isinstance(results, tuple) else results
        values[target.tensor] = np.reshape(result, target.shape)
