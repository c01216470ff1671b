"""What one runtime makes of each operator. Each is taken on its own, so that one refusal hides no other."""

from collections.abc import Iterator
from contextlib import suppress

from qarith.errors import QarithError
from qarith.graph.operations import Operation, plan_node
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.values import ValueNotYetKnown
from qarith.ops.runtime_hazards import of_refusal
from qarith.ops.spec import Finding
from qarith.runtimes.record import Runtime
from qarith.verify.models.inspection.hazards import node_hazards, plan_hazards


class Survey:
    """`operations` and `refusals` go by position. `refusal` is why the runtime does not run the whole model."""

    def __init__(self, graph: Graph, runtime: Runtime) -> None:
        self.graph, self.runtime = graph, runtime
        self.refusal: QarithError | None = None
        self.refusals: dict[int, QarithError] = {}
        try:
            self.operations: dict[int, Operation] = Program(graph, runtime).operations
        except QarithError as error:
            self.refusal, self.operations = error, {}
        known = graph.as_declared()
        for position in (position for position in graph.working if position not in self.operations):
            try:
                with suppress(ValueNotYetKnown):
                    self.operations[position] = plan_node(graph, position, known, runtime)
            except QarithError as error:
                self.refusals[position] = error

    def findings(self) -> Iterator[tuple[int | None, Finding]]:
        """Each after its operator's position, or None if it concerns the whole model."""
        try:
            self.graph.check(self.runtime)
        except QarithError as error:
            yield from ((None, finding) for finding in of_refusal(error))
        for position in self.graph.working:
            found = [*node_hazards(self.graph, position, self.runtime), *of_refusal(self.refusals.get(position))]
            if position in self.operations:
                found += plan_hazards(self.operations[position].call)
            yield from ((position, finding) for finding in dict.fromkeys(found))
