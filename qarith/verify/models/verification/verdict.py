"""Whether an expected runtime gives the user's tensors and, if none does, why."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.runtimes.catalogue import DESKTOP
from qarith.verify.models.verification import whole_run_causes
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.models.verification.operator_diagnosis import OperatorDiagnosis, diagnose_operator
from qarith.verify.models.verification.places import Place, Stage
from qarith.verify.models.verification.whole_run_causes import RunCause, Runs

_STALE_DUMPS = (
    "Your outputs are right, so the inner dumps may be of reused memory. In LiteRT, set "
    "experimental_preserve_all_tensors; in TFLM, preserve_all_tensors."
)


@dataclass(frozen=True)
class Mismatch:
    """In a stage, `tensor` is the output of its operator."""

    tensor: int
    invocation: int
    index: list[int]
    expected: float
    got: float
    operator: int | None = None
    stage: str | None = None


@dataclass(eq=False)
class Verdict:
    """`subject` is the runtime that a mismatch is described against: the closest of those expected."""

    runs: Runs
    subject: str
    causes: list[RunCause] = field(default_factory=list)
    first_bad: FirstBadOperator | None = None
    diagnosis: OperatorDiagnosis | None = None

    @property
    def matching(self) -> list[str]:
        return self.runs.matching

    @property
    def ok(self) -> bool:
        return self.subject in self.matching

    def differences(self) -> dict[Place, Array]:
        recorded = self.runs.recorded[self.subject]
        return {place: self.runs.user.differences(place, ours) for place, ours in recorded.items()}

    def _mismatches(self, invocation: int) -> Iterator[tuple[tuple[int, ...], Mismatch]]:
        """The first in each tensor and stage, after its place in the order in which they are computed."""
        runner, user = self.runs.lineup.runners[self.subject], self.runs.user
        writers = {index: position for position in runner.graph.working for index in runner.outputs_of(position)}
        for order, (place, recorded) in enumerate(self.runs.recorded[self.subject].items()):
            ours = recorded[invocation]
            if not (wrong := np.flatnonzero(user.apart(place, invocation, ours))).size:
                continue
            position = place.position if isinstance(place, Stage) else writers.get(place, len(runner.graph.nodes))
            operation, indices = runner.operation(position), np.unravel_index(wrong, ours.shape or (1,))
            is_sequence = operation is not None and operation.call.inputs[0].ndim == ours.ndim
            time_axis = operation.call.plan.time_axis if operation is not None and is_sequence else None
            steps = np.zeros_like(wrong) if time_axis is None else indices[time_axis]
            first = int(steps.argmin())
            values = ours.flat[wrong[first]].item(), user.piece(place, invocation, ours.size)[wrong[first]].item()
            found = invocation, [int(axis[first]) for axis in indices][: ours.ndim], *values
            if isinstance(place, Stage):
                yield (position, steps[first], 0, order), Mismatch(runner.outputs_of(position)[0], *found, *place)
            else:
                yield (position, steps[first], 1, order), Mismatch(place, *found)

    @cached_property
    def first_mismatch(self) -> Mismatch | None:
        """The earliest invocation with one, and in it the earliest tensor or stage."""
        for invocation in () if self.ok else range(len(self.runs.stimulus)):
            if found := dict(self._mismatches(invocation)):
                return found[min(found)]
        return None

    def notes(self) -> list[str]:
        """Where to look next, if no cause was found."""
        if self.ok or self.causes or self.first_bad is None:
            return []
        differs = {place: apart.any() for place, apart in self.differences().items() if not isinstance(place, Stage)}
        outputs = [is_wrong for index, is_wrong in differs.items() if index in self.runs.lineup.graph.outputs]
        only_inner_tensors_differ = bool(outputs) and not any(outputs) and any(differs.values())
        return [*self.first_bad.notes(), *([_STALE_DUMPS] if only_inner_tensors_differ else [])]

    def to_dict(self) -> dict[str, Any]:
        departure = None
        if self.first_bad is not None and self.first_bad.position is not None:
            departure = {
                "operator": self.first_bad.position,
                "suspects": self.first_bad.suspects(),
                "diagnosis": self.diagnosis.report.to_dict() if self.diagnosis else None,
            }
        return {
            "ok": self.ok,
            "matching": self.matching,
            "runtimes": {name: tally.to_dict() for name, tally in self.runs.tallies.items()},
            "against": self.subject,
            "first_mismatch": asdict(self.first_mismatch) if self.first_mismatch else None,
            "causes": [cause.to_dict() for cause in self.causes],
            "departure": departure,
            "notes": self.notes(),
            "unused": list(self.runs.unused),
        }


def _diagnosed(runs: Runs, first_bad: FirstBadOperator) -> Verdict:
    subject, diagnosis = first_bad.runner.runtime.name, diagnose_operator(first_bad)
    if diagnosis is None:
        return Verdict(runs, subject, [], first_bad)
    where = f"In {runs.lineup.graph.node_label(diagnosis.position)}, {diagnosis.scope}"
    causes = [RunCause(cause.ids, f"{where}: {cause.explanation}", (subject,)) for cause in diagnosis.report.causes]
    return Verdict(runs, subject, causes, first_bad, diagnosis)


def _explained(runs: Runs) -> Verdict:
    lineup, matching = runs.lineup, runs.matching
    # A port can give the bits of a runtime that its author has never met, so then a plainer cause is sought as well.
    is_settled = any(name in DESKTOP for name in matching)
    causes = [] if is_settled else list(whole_run_causes.handling_mistakes(runs))
    likely = [name for name in runs.expected if causes and name in causes[0].runtimes] or runs.expected
    candidates = [name for name in likely if lineup.first_alike[name] == name]
    found = (FirstBadOperator(lineup.runners[name], runs.stimulus, runs.user) for name in candidates)
    first_bad = min(found, key=FirstBadOperator.distance)
    subject = first_bad.runner.runtime.name
    # An operator is diagnosed first only where its inputs are known to be the user's.
    if not causes and not is_settled and (matching or len(first_bad.suspects()) > 1):
        for name in candidates:
            causes += whole_run_causes.edited_arithmetic(runs, name, rules_only=bool(matching))
    if matching:
        causes += whole_run_causes.other_runtimes(runs, subject)
    return Verdict(runs, subject, causes, first_bad) if causes else _diagnosed(runs, first_bad)


def verdict_on(runs: Runs) -> Verdict:
    closest = Verdict(runs, min(runs.expected, key=lambda name: runs.tallies[name].mismatches))
    return closest if closest.ok else _explained(runs)
