"""Resource variables as operators of a graph, with the subgraph that gives them their first values."""

import numpy as np

from qarith._support.arguments import Array
from qarith.tensor import QTensor
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Graph, Tensor
from qarith.tflite.variables import ASSIGN, CALL_ONCE, HANDLE, READ


def add_handle(builder: GraphBuilder, name: str) -> int:
    resource = Tensor(name, (), np.dtype(np.int32), unsupported="is of type resource", declared_type="resource")
    return builder.operator(HANDLE, [], builder.add(resource), container="", shared_name=name)


def add_assignment(builder: GraphBuilder, variable: int, value: int) -> None:
    builder.operator_with_outputs(ASSIGN, [variable, value], [], {})


class VariableWriter:
    def __init__(self, main: GraphBuilder) -> None:
        self._main, self._initializer = main, GraphBuilder()

    def declare(self, name: str, initial: QTensor | Array) -> int:
        """The runtimes know a variable by its name, so no two may share one."""
        first = self._initializer
        if not first.operators:
            self._main.operator_with_outputs(CALL_ONCE, [], [], {"init_subgraph_index": 1})
        add_assignment(first, add_handle(first, name), first.constant(f"{name}/initial", initial))
        return add_handle(self._main, name)

    def read(self, variable: int, output: int) -> int:
        return self._main.operator(READ, [variable], output)

    def assign(self, variable: int, value: int) -> None:
        add_assignment(self._main, variable, value)

    def subgraphs(self) -> tuple[Graph, ...]:
        return (self._initializer.graph([], []),) if self._initializer.operators else ()
