"""The first operator at which the user's tensors leave a runtime's, judged on the user's own inputs to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qarith.errors import UnsupportedError
from qarith.graph.executor import Moment
from qarith.plans.layout import Movement
from qarith.reference.float_bound import TOLERANCE
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import Tally
from qarith.verify.models.verification.user_tensors import UserTensors


class FirstBadOperator:
    """`tallies` goes by operator, for those with a dumped tensor or stage."""

    def __init__(self, runner: RuntimeRunner, stimulus: Stimulus, user: UserTensors) -> None:
        self.runner, self.stimulus, self.user = runner, stimulus, user.through_reshapes(runner)
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self._near_ties = Counter[int]()
        for moment in self.walk():
            written = {index: moment.results[index] for index in self.user.written_at(moment)}
            for place, ours in (*self.user.stages_at(runner, moment).items(), *written.items()):
                self.tallies[moment.position].add(self.user.apart(place, moment.invocation, ours))
            self._count_near_ties(moment)

    def walk(self) -> Iterator[Moment]:
        """Our results, while every operator reads the user's tensors wherever there are any."""
        with suppress(UnsupportedError):  # The runtime may leave the user's values undefined.
            for moment in self.runner.run(self.stimulus):
                yield replace(moment, results=dict(moment.results))
                for index in self.user.written_at(moment):
                    self.user.adopt(moment, index)

    def _count_near_ties(self, moment: Moment) -> None:
        """Where floats that were computed, and not dumped, become codes."""
        graph = self.runner.graph
        source, qparams = graph.nodes[moment.position].inputs[0], graph.tensors[next(iter(moment.results))].qparams
        if qparams is None or source in (*graph.inputs, *self.user.arrays) or graph.tensors[source].dtype.kind != "f":
            return
        x = np.nan_to_num(moment.before[source].astype(np.float64)).clip(-1e30, 1e30).ravel()
        bound = TOLERANCE * (1 + np.abs(x)) + self.user.spreads.of(source, moment.invocation)
        low, high = (qparams.quantize(x + side * bound).data for side in (-1, 1))
        self._near_ties[moment.position] += int((low != high).sum())

    @property
    def position(self) -> int | None:
        return min((position for position, tally in self.tallies.items() if tally.mismatches), default=None)

    def distance(self) -> tuple[int, int]:
        """Smaller for the runtime that stays with the user's tensors for longer, and then more closely."""
        position = self.position
        return (0, 0) if position is None else (-position, self.tallies[position].mismatches)

    def suspects(self) -> list[int]:
        """The operators since the last dumped tensors whose arithmetic feeds the first that departs, and that one."""
        graph = self.runner.graph
        last = graph.working[0] if self.position is None else self.position
        found, unseen = [last], set(graph.nodes[last].inputs) - set(self.user.arrays)
        for position in (position for position in reversed(graph.working) if position < last):
            if unseen & set(self.runner.outputs_of(position)):
                unseen |= set(graph.nodes[position].inputs) - set(self.user.arrays)
                operation = self.runner.operation(position)
                if operation is None or not isinstance(operation.call.plan, Movement):
                    found.append(position)
        return found[::-1]

    def notes(self) -> Iterator[str]:
        """Where to look next, for when no cause is found."""
        graph, suspects = self.runner.graph, self.suspects()
        if len(suspects) > 1:
            tensors = ", ".join(str(self.runner.outputs_of(position)[0]) for position in suspects[:-1])
            yield (
                f"The fault may lie in any of operators {', '.join(map(str, suspects))}. To narrow it down, dump "
                f"some of tensors {tensors}, and give each as --got TENSOR=FILE, or all in one log or folder."
            )
        for position in suspects:
            if count := self._near_ties[position]:
                yield (
                    f"{count:,} float inputs of {graph.node_label(position)} lie within their bound of a tie, so a "
                    f"correct run may round either way. Dump tensor {graph.nodes[position].inputs[0]} to settle it."
                )
