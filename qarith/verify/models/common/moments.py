"""One node in consecutive invocations, so that NumPy can take them all at once."""

from dataclasses import dataclass

import numpy as np

from qarith._support.arguments import Array
from qarith.graph.executor import Moment, Results
from qarith.graph.program import Program


def tensors_read(program: Program, position: int) -> set[int]:
    """The operands of a node, and whatever else it is planned on, less the weights."""
    graph, operation = program.graph, program.operations.get(position)
    listed = {index for index in graph.nodes[position].inputs if index >= 0 and graph.tensors[index].data is None}
    return listed.union(graph.variables if operation is None else operation.sources)


@dataclass(frozen=True, eq=False)
class Moments:
    """Each array has a leading axis of invocations. `before` holds only the `tensors_read`."""

    program: Program
    invocations: range
    position: int
    before: dict[int, Array]
    results: Results

    def __len__(self) -> int:
        return len(self.invocations)

    def only(self, turn: int) -> "Moments":
        """One of several is copied, so as not to keep the others alive."""
        if len(self) == 1:
            return self
        before, results = (
            {index: np.array(stack[turn : turn + 1]) for index, stack in arrays.items()}
            for arrays in (self.before, self.results)
        )
        return Moments(self.program, self.invocations[turn : turn + 1], self.position, before, results)

    def at(self, turn: int) -> Moment:
        values = self.program.constants.copy()
        for index, array in self.program.initial_state.items():
            values[index] = array
        for index, stack in self.before.items():
            values[index] = stack[turn, ...]
        results = {index: stack[turn, ...] for index, stack in self.results.items()}
        return Moment(self.invocations[turn], self.position, values, results)
