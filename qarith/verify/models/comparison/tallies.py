"""How far two runtimes are apart, counted as they run side by side."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.ops.calls import Backend
from qarith.verify.models.common.lineup import Moment, Program, operator_label
from qarith.verify.models.common.runtime_difference import DifferingMoments
from qarith.verify.models.common.tally import Tally, difference

Tallies = defaultdict[int, Tally]


def _tallies() -> Tallies:
    return defaultdict(Tally)


@dataclass(eq=False)
class PairTallies:
    """By operator, `own` gives both runtimes the first one's inputs, and `accumulated` lets each run alone."""

    ours: Program
    theirs: Program
    backend: Backend
    own: Tallies = field(default_factory=_tallies)
    accumulated: Tallies = field(default_factory=_tallies)
    outputs: Tally = field(default_factory=Tally)
    by_invocation: Tallies = field(default_factory=_tallies)
    # For each operator that runs through a sequence, the accumulated tally of each time step.
    by_step: dict[int, Tallies] = field(default_factory=dict)
    # Each row of the first output is a decision among the classes of its last axis.
    top_class: Tally = field(default_factory=Tally)
    differing: DifferingMoments = field(default_factory=DifferingMoments)

    def observe(self, ours: Moment, theirs: Moment) -> None:
        model, position = self.ours.model, ours.position
        if ours.output.shape != theirs.output.shape:
            names = f"{self.ours.runtime.name} and {self.theirs.runtime.name}"
            raise UnsupportedError(f"{operator_label(model, position)} has another shape in {names}")
        self._observe_own(ours, theirs)
        apart = difference(theirs.output, ours.output, tolerance=0)
        self.accumulated[position].add(apart)
        if model.operators[position].name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
            steps = apart if model.operators[position].options.get("time_major") else apart.swapaxes(0, 1)
            for step, values in enumerate(steps):
                self.by_step.setdefault(position, _tallies())[step].add(values)
        for index in set(model.outputs) & set(ours.results):
            self._observe_output(ours.invocation, ours.results[index], theirs.results[index], index == model.outputs[0])

    def _observe_own(self, ours: Moment, theirs: Moment) -> None:
        try:
            alone = theirs.results if theirs is ours else self.theirs.apply(ours.position, ours.before, self.backend)
        except UnsupportedError:  # They leave our inputs undefined, though not their own.
            return
        apart = [difference(alone[index], values, tolerance=0) for index, values in ours.results.items()]
        self.own[ours.position].add(apart[0])
        # A state that differs may show in an output only later.
        self.differing.add(ours, sum(float(np.abs(values).sum()) for values in apart))

    def _observe_output(self, invocation: int, ours: Array, theirs: Array, is_first: bool) -> None:
        apart = difference(theirs, ours, tolerance=0)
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
