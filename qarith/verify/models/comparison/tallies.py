"""How far two runtimes are apart, counted as they run side by side."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.graph.executor import Moment, Results
from qarith.verify.models.common.runtime_difference import DifferingMoments
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import Tally, difference

Tallies = defaultdict[int, Tally]


def _tallies() -> Tallies:
    return defaultdict(Tally)


def _have_same_operands(runner: RuntimeRunner, ours: Moment, theirs: Moment) -> bool:
    operation = runner.operation(ours.position)
    return operation is not None and all(ours.before[index] is theirs.before[index] for index in operation.sources)


@dataclass(eq=False)
class PairTallies:
    """By operator, `own` gives both runtimes the first one's inputs, and `accumulated` lets each run alone."""

    ours: RuntimeRunner
    theirs: RuntimeRunner
    own: Tallies = field(default_factory=_tallies)
    accumulated: Tallies = field(default_factory=_tallies)
    outputs: Tally = field(default_factory=Tally)
    by_invocation: Tallies = field(default_factory=_tallies)
    # For each operator that runs through a sequence, the accumulated tally of each time step.
    by_step: dict[int, Tallies] = field(default_factory=dict)
    # Each row of the first output is a decision among the classes of its last axis.
    top_class: Tally = field(default_factory=Tally)
    differing: DifferingMoments = field(default_factory=DifferingMoments)

    def _apart(self, ours: Moment, theirs: Results) -> dict[int, Array]:
        if any(theirs[index].shape != values.shape for index, values in ours.results.items()):
            names = f"{self.ours.runtime.name} and {self.theirs.runtime.name}"
            raise UnsupportedError(f"{self.ours.graph.node_label(ours.position)} has another shape in {names}")
        return {index: difference(theirs[index], values) for index, values in ours.results.items()}

    def observe(self, ours: Moment, theirs: Moment) -> None:
        graph, position, apart = self.ours.graph, ours.position, self._apart(ours, theirs.results)
        own = apart if _have_same_operands(self.ours, ours, theirs) else self._apart_on_our_operands(ours)
        for index in self.ours.outputs_of(position):
            self.accumulated[position].add(apart[index])
            if own:
                self.own[position].add(own[index])
        # A state that differs may show in an output only later.
        if self.differing.wants(position) and any(values.any() for values in own.values()):
            self.differing.add(ours, sum(float(np.abs(values).sum()) for values in own.values()))
        self._observe_steps(position, next(iter(apart.values())))
        for index in set(graph.outputs) & set(ours.results):
            self._observe_output(ours.invocation, ours.results[index], theirs.results[index], index == graph.outputs[0])

    def _apart_on_our_operands(self, ours: Moment) -> dict[int, Array]:
        try:
            return self._apart(ours, self.theirs.apply(ours.position, ours.before))
        except UnsupportedError:  # They leave our inputs undefined, though not their own.
            return {}

    def _observe_steps(self, position: int, apart: Array) -> None:
        operation = self.ours.operation(position)
        axis = operation.call.plan.time_axis if operation else None
        if operation is not None and axis is not None and apart.ndim == operation.call.inputs[0].ndim:
            for step, values in enumerate(np.moveaxis(apart, axis, 0)):
                self.by_step.setdefault(position, _tallies())[step].add(values)

    def _observe_output(self, invocation: int, ours: Array, theirs: Array, is_first: bool) -> None:
        apart = difference(theirs, ours)
        self.outputs.add(apart)
        self.by_invocation[invocation].add(apart)
        if is_first and ours.ndim and ours.shape[-1] > 1:
            self.top_class.add(np.asarray(ours.argmax(-1) != theirs.argmax(-1), int))

    @property
    def same_bits(self) -> bool:
        return not self.differing.moments

    @property
    def distance(self) -> int:
        return sum(tally.mismatches for tally in self.own.values())
