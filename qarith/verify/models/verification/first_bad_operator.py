"""The first operator at which the user's tensors leave a runtime's, judged on the user's own inputs to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qarith.errors import UnsupportedError
from qarith.ops.calls import Backend
from qarith.verify.models.common.lineup import Moment, Program, Stimulus, operator_label
from qarith.verify.models.common.tally import FLOAT_TOLERANCE, Tally
from qarith.verify.models.verification.user_tensors import UserTensors


class FirstBadOperator:
    """`tallies` goes by operator, for those with a dumped tensor."""

    def __init__(self, program: Program, stimulus: Stimulus, user: UserTensors, backend: Backend) -> None:
        self.program, self.stimulus, self.backend = program, stimulus, backend
        self.user = user.through_reshapes(program.model)
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self._near_ties = Counter[int]()
        for moment in self.walk():
            for index in self.user.written_at(moment):
                self.tallies[moment.position].add(self.user.apart(index, moment.invocation, moment.results[index]))
            self._count_near_ties(moment)

    def walk(self) -> Iterator[Moment]:
        """Our results, while every operator reads the user's tensors wherever there are any."""
        with suppress(UnsupportedError):  # The runtime may leave the user's values undefined.
            for moment in self.program.walk(self.stimulus, self.backend):
                yield replace(moment, results=dict(moment.results))
                for index in self.user.written_at(moment):
                    self.user.adopt(moment, index)

    def _count_near_ties(self, moment: Moment) -> None:
        model = self.program.model
        source, target = (model.operators[moment.position].input(0), next(iter(moment.results)))
        if source in (*model.inputs, *self.user.arrays) or moment.output.dtype.kind == "f":
            return
        if moment.before[source].dtype.kind == "f" and (qparams := model.tensors[target].qparams):
            x = np.nan_to_num(moment.before[source].astype(np.float64)).clip(-1e30, 1e30)
            low, high = (qparams.quantize(x + side * FLOAT_TOLERANCE * (1 + np.abs(x))).data for side in (-1, 1))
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
        operators, found = self.program.model.operators, [self.position or 0]
        unseen = set(operators[found[0]].inputs) - set(self.user.arrays)
        for position in reversed(range(found[0])):
            if unseen & set(operators[position].outputs):
                unseen |= set(operators[position].inputs) - set(self.user.arrays)
                is_movement = position < len(self.program.nodes) and self.program.nodes[position].call is None
                found += [] if is_movement else [position]
        return found[::-1]

    def notes(self) -> Iterator[str]:
        """Where to look next, for when no cause is found."""
        model, suspects = self.program.model, self.suspects()
        if len(suspects) > 1:
            tensors = ", ".join(str(model.operators[position].outputs[0]) for position in suspects[:-1])
            yield (
                f"The fault may lie in any of operators {', '.join(map(str, suspects))}. To narrow it down, dump "
                f"some of tensors {tensors}, and give each as --got TENSOR=FILE."
            )
        for position in suspects:
            if count := self._near_ties[position]:
                yield (
                    f"{count:,} float inputs of {operator_label(model, position)} lie within 1e-5 of a tie, so a "
                    f"correct run may round either way. Dump tensor {model.operators[position].input(0)} to settle it."
                )
