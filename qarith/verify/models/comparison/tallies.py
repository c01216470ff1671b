"""How far two runtimes are apart, counted as they run side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.graph.executor import Results
from qarith.ops.formulas import stacked
from qarith.verify.models.common.moments import Moments
from qarith.verify.models.common.runtime_difference import DifferingMoments
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import Tally, distance

Tallies = defaultdict[int, Tally]


def _tallies() -> Tallies:
    return defaultdict(Tally)


class Shares:
    """At each place along an axis, the share of values that differ."""

    def __init__(self, places: int) -> None:
        self._mismatches, self._totals = np.zeros((2, places), np.int64)

    def add(self, places: slice, mismatches: Array, total: int) -> None:
        self._mismatches[places] += mismatches
        self._totals[places] += total // mismatches.size

    @property
    def values(self) -> Array:
        return np.asarray(self._mismatches / np.maximum(self._totals, 1))


def _tally(ours: Array, theirs: Array) -> Tally:
    return Tally(ours.size) if ours is theirs else Tally().add(distance(ours, theirs))


def _distances(ours: Array, theirs: Array) -> Array:
    """Summed over each invocation."""
    return np.asarray(distance(ours, theirs).reshape(len(ours), ours[0].size).sum(axis=1, dtype=np.float64))


def _mismatches_along(ours: Array, theirs: Array, axis: int) -> Array:
    return np.asarray(np.count_nonzero(distance(ours, theirs), tuple({*range(ours.ndim)} - {axis})))


def _top_class_changes(ours: Array, theirs: Array) -> Tally:
    return Tally().add((ours.argmax(-1) != theirs.argmax(-1)).view(np.int8))


class SharedWork:
    """Many pairs of runtimes ask the same of the same arrays, at one node of one batch."""

    def __init__(self) -> None:
        # The arguments are kept, so that no other object takes their identity.
        self._known: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    def once(self, function: Callable[..., Any], *arguments: Any) -> Any:
        key = function, *map(id, arguments)
        if key not in self._known:
            self._known[key] = arguments, function(*arguments)
        return self._known[key][1]

    def results_on(self, runner: RuntimeRunner, moments: Moments) -> Results:
        """What the runner's kernel gives for the operands of another's moments."""
        worker = runner.worker(moments.position)
        key = worker, *map(id, moments.before.values())
        if key not in self._known:
            each = [worker.apply_alone(moments.position, moments.at(turn).before) for turn in range(len(moments))]
            self._known[key] = moments, {index: stacked([results[index] for results in each]) for index in each[0]}
        return self._known[key][1]

    def note(self, runner: RuntimeRunner, moments: Moments) -> None:
        """The runner's own moments."""
        self._known[runner.worker(moments.position), *map(id, moments.before.values())] = moments, moments.results


@dataclass(eq=False)
class PairTallies:
    """By operator, `own` gives both runtimes the first one's inputs, and `accumulated` lets each run alone."""

    ours: RuntimeRunner
    theirs: RuntimeRunner
    by_invocation: Shares
    own: Tallies = field(default_factory=_tallies)
    accumulated: Tallies = field(default_factory=_tallies)
    outputs: Tally = field(default_factory=Tally)
    # For each operator that runs through a sequence, what has accumulated at each time step.
    by_step: dict[int, Shares] = field(default_factory=dict)
    # Each row of the first output is a decision among the classes of its last axis.
    top_class: Tally = field(default_factory=Tally)
    differing: DifferingMoments = field(default_factory=DifferingMoments)

    def _require_same_shapes(self, ours: Moments, theirs: Results) -> None:
        if any(theirs[index].shape != values.shape for index, values in ours.results.items()):
            names = f"{self.ours.runtime.name} and {self.theirs.runtime.name}"
            raise UnsupportedError(f"{self.ours.graph.node_label(ours.position)} has another shape in {names}")

    def observe_node(self, ours: Moments, theirs: Moments, work: SharedWork) -> Array | None:
        """Gives how far they are apart on our operands in each invocation, if `differing` wants that.

        Different nodes may be observed on different threads.
        """
        position = ours.position
        self._require_same_shapes(ours, theirs.results)
        for index in self.ours.outputs_of(position):
            self.accumulated[position].include(work.once(_tally, ours.results[index], theirs.results[index]))
        self._observe_steps(ours, theirs, work)
        distances = np.zeros(len(ours))
        for turns, part, own in self._on_our_operands(ours, work):
            for index in self.ours.outputs_of(position):
                self.own[position].include(work.once(_tally, part.results[index], own[index]))
            # A state that differs may show in an output only later.
            for index, values in part.results.items():
                if self.differing.wants(position) and work.once(_tally, values, own[index]).mismatches:
                    distances[turns] += work.once(_distances, values, own[index])
        return distances if distances.any() else None

    def _on_our_operands(self, ours: Moments, work: SharedWork) -> Iterator[tuple[slice, Moments, Results]]:
        """They may leave some of our inputs undefined, though not their own."""
        try:
            self._require_same_shapes(ours, own := work.results_on(self.theirs, ours))
            yield slice(None), ours, own
        except UnsupportedError:
            for turn in range(len(ours)) if len(ours) > 1 else ():
                for _, part, own in self._on_our_operands(ours.only(turn), work):
                    yield slice(turn, turn + 1), part, own

    def _observe_steps(self, ours: Moments, theirs: Moments, work: SharedWork) -> None:
        operation, (index, output) = self.ours.operation(ours.position), next(iter(ours.results.items()))
        axis = operation.call.plan.time_axis if operation else None
        if operation is not None and axis is not None and output.ndim == 1 + operation.call.inputs[0].ndim:
            shares = self.by_step.setdefault(ours.position, Shares(output.shape[1 + axis]))
            shares.add(slice(None), work.once(_mismatches_along, output, theirs.results[index], 1 + axis), output.size)

    def observe_outputs(self, ours: Moments, theirs: Moments, work: SharedWork) -> None:
        outputs, turns = self.ours.graph.outputs, slice(ours.invocations.start, ours.invocations.stop)
        for index in set(outputs) & set(ours.results):
            pair = ours.results[index], theirs.results[index]
            self.outputs.include(work.once(_tally, *pair))
            self.by_invocation.add(turns, work.once(_mismatches_along, *pair, 0), pair[0].size)
            if index == outputs[0] and pair[0].ndim > 1 and pair[0].shape[-1] > 1:
                self.top_class.include(work.once(_top_class_changes, *pair))

    @property
    def same_bits(self) -> bool:
        return not self.differing.moments

    @property
    def distance(self) -> int:
        return sum(tally.mismatches for tally in self.own.values())
