"""Whether an expected runtime gives the user's tensors and, if none does, why."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.verify.models.common.lineup import operator_label
from qarith.verify.models.verification import whole_run_causes
from qarith.verify.models.verification.first_bad_operator import FirstBadOperator
from qarith.verify.models.verification.operator_diagnosis import OperatorDiagnosis, diagnose_operator
from qarith.verify.models.verification.whole_run_causes import RunCause, Runs

# Without a runtime named, these are expected. Any other must be asked for, so that a new runtime turns no verdict.
EXPECTED_BY_DEFAULT = ("tflm", "litert_ref", "litert_opt", "litert_xnnpack")
_STALE_DUMPS = (
    "Your outputs are right, so the inner dumps may be of reused memory. In LiteRT, set "
    "experimental_preserve_all_tensors; in TFLM, preserve_all_tensors."
)


@dataclass(frozen=True)
class Mismatch:
    tensor: int
    invocation: int
    index: list[int]
    expected: float
    got: float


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

    def differences(self) -> dict[int, Array]:
        recorded = self.runs.recorded[self.subject]
        return {index: self.runs.user.differences(index, ours) for index, ours in recorded.items()}

    @cached_property
    def first_mismatch(self) -> Mismatch | None:
        """The earliest invocation with one, and in it the earliest tensor."""
        user, recorded, operators = self.runs.user, self.runs.recorded[self.subject], self.runs.lineup.model.operators
        writer = {index: position for position, operator in enumerate(operators) for index in operator.outputs}
        for invocation in range(len(self.runs.stimulus)):
            for index in sorted(recorded, key=lambda index: writer.get(index, len(operators))):
                ours = recorded[index][invocation]
                if (wrong := np.flatnonzero(user.apart(index, invocation, ours))).size:
                    place = [int(axis) for axis in np.unravel_index(wrong[0], ours.shape)]
                    got = user.piece(index, invocation, ours.size)[wrong[0]]
                    return Mismatch(index, invocation, place, ours.flat[wrong[0]].item(), got.item())
        return None

    def notes(self) -> list[str]:
        """Where to look next, if no cause was found."""
        if self.ok or self.causes or self.first_bad is None:
            return []
        outputs = [apart for index, apart in self.differences().items() if index in self.runs.lineup.model.outputs]
        outputs_match = bool(outputs) and not any(apart.any() for apart in outputs)
        return [*self.first_bad.notes(), *([_STALE_DUMPS] if outputs_match else [])]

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
        }


def _diagnosed(runs: Runs, first_bad: FirstBadOperator) -> Verdict:
    subject, diagnosis = first_bad.program.runtime.name, diagnose_operator(first_bad)
    if diagnosis is None:
        return Verdict(runs, subject, [], first_bad)
    where = f"In {operator_label(runs.lineup.model, diagnosis.position)}, {diagnosis.scope}"
    causes = [RunCause(cause.ids, f"{where}: {cause.explanation}", (subject,)) for cause in diagnosis.report.causes]
    return Verdict(runs, subject, causes, first_bad, diagnosis)


def _explained(runs: Runs) -> Verdict:
    lineup, matching = runs.lineup, runs.matching
    # A port can give the bits of a runtime that its author has never met, so then a plainer cause is sought as well.
    is_settled = any(name in EXPECTED_BY_DEFAULT for name in matching)
    causes = [] if is_settled else list(whole_run_causes.handling_mistakes(runs))
    likely = [name for name in runs.expected if causes and name in causes[0].runtimes] or runs.expected
    candidates = [name for name in likely if lineup.first_alike[name] == name]
    found = (FirstBadOperator(lineup.programs[name], runs.stimulus, runs.user, lineup.backend) for name in candidates)
    first_bad = min(found, key=FirstBadOperator.distance)
    subject = first_bad.program.runtime.name
    # An operator is diagnosed first only where its inputs are known to be the user's.
    if not causes and not is_settled and (matching or len(first_bad.suspects()) > 1):
        for name in candidates:
            causes += whole_run_causes.edited_arithmetic(runs, name, rules_only=bool(matching))
    if matching:
        causes = [*whole_run_causes.other_runtimes(runs, subject), *causes]
    return Verdict(runs, subject, causes, first_bad) if causes else _diagnosed(runs, first_bad)


def verdict_on(runs: Runs) -> Verdict:
    closest = Verdict(runs, min(runs.expected, key=lambda name: runs.tallies[name].mismatches))
    return closest if closest.ok else _explained(runs)
