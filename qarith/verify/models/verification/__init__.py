"""A model's kernels against the float64 reference, and the user's tensors against each runtime."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith.errors import DomainError
from qarith.ops.calls import Backend
from qarith.report import Axis, Block, Document, HeatMap, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tflite.contents import Graph
from qarith.tflite.model import ModelLike, as_model
from qarith.verify.models.common.lineup import (
    Lineup,
    Progress,
    Recording,
    Stimulus,
    model_runtimes,
    operator_label,
)
from qarith.verify.models.common.wording import conditions, refusals
from qarith.verify.models.verification.kernel_check import KernelCheck
from qarith.verify.models.verification.run_causes import CauseSearch
from qarith.verify.models.verification.user_tensors import UserTensors
from qarith.verify.models.verification.verdict import Verdict, verdict_on


@dataclass(frozen=True, eq=False)
class Verification(Showable):
    """`kernels` goes by runtime. `got` is the judgement of the user's tensors, if there were any."""

    model: Graph
    stimulus: Stimulus
    kernels: dict[str, KernelCheck]
    refused: dict[str, str]
    got: Verdict | None

    @property
    def ok(self) -> bool:
        return not any(check.tally.mismatches for check in self.kernels.values()) and (self.got is None or self.got.ok)

    def _kernel_blocks(self) -> Iterator[Block]:
        rows = [[name, f"{check.tally.total:,}", f"{check.tally.mismatches:,}"] for name, check in self.kernels.items()]
        yield Table("Kernels against the float64 reference, on every tensor", ("runtime", "values", "differ"), rows)
        failing = {name: check.failing_operators[0] for name, check in self.kernels.items() if check.failing_operators}
        for name, position in failing.items():
            where = f"{operator_label(self.model, position)} on {name}"
            yield Text(f"MISMATCH: qarith's kernel leaves its reference at {where}. This is a fault in qarith.", "bad")
        if not failing and self.got is None:
            yield Text("OK: the kernels and the reference agree on every value.", "good")
        if failing or self.got is None:
            counts = np.sum([check.mismatches for check in self.kernels.values()], axis=0)
            title = "Map of mismatches between kernels and reference" + ("" if failing else ": none")
            yield HeatMap(title, counts, Axis("invocation"), Axis("operator"), "values that differ", sparse=True)

    def document(self) -> Document:
        blocks: list[Block] = [Text(conditions(self.model, self.stimulus)), *refusals(self.refused)]
        blocks += self._kernel_blocks() if self.kernels else ()
        return Document("Model verification", [*blocks, *(self.got.blocks() if self.got else ())])

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "invocations": len(self.stimulus),
            "kernels": {name: check.to_dict() for name, check in self.kernels.items()},
            "refused": self.refused,
            "got": self.got.to_dict() if self.got else None,
        }


def verify_model(
    model: ModelLike,
    inputs: Any = None,
    *,
    got: Any = None,
    runtime: RuntimeLike | None = None,
    reset: bool = False,
    prefix: bool = False,
    backend: Backend = "cpu",
    progress: Progress | None = None,
) -> Verification:
    """Check the kernels on every tensor, for `runtime` or for all that accept the model, and judge `got`.

    `inputs` is an array, or a tuple with one for each input, that may have a leading axis of invocations. Without it
    they are seeded. State carries from one invocation to the next unless `reset`.

    `got` is your output in the same form, or a dict from any tensors' indices or names to your values. With `prefix`
    they may stop early. The result is `ok` if `runtime` gives them or, without one, if any runtime does.
    """
    graph, named = as_model(model), [] if runtime is None else [get(runtime)]
    if got is None and backend == "reference":
        raise DomainError("the reference back end cannot be checked against itself: give another, or values to judge")
    rivals = model_runtimes() if got is not None or not named else []
    lineup = Lineup(graph, [*named, *(r for r in rivals if not named or r.name != named[0].name)], backend, named)
    stimulus = Stimulus.of(graph, inputs, reset)
    observed = None if got is None else UserTensors.of(got, lineup, len(stimulus), prefix)
    checked = [] if backend == "reference" else [record.name for record in named] or lineup.programs
    kernels = {name: KernelCheck(lineup.programs[name], len(stimulus)) for name in checked}
    recordings = {name: Recording(graph, observed.arrays if observed else ()) for name in lineup.programs}
    for moments in lineup.walk(stimulus, progress):
        for name, moment in moments.items():
            if name in kernels:
                kernels[name].observe(moment)
            if observed is not None:
                observed.adopt_close_floats(moment)
                recordings[name].observe(moment)
    judgement = None
    if observed is not None:
        judgement = verdict_on(CauseSearch(lineup, stimulus, observed, recordings, named[0].name if named else None))
    kernels = {name: check for name, check in kernels.items() if name in lineup.programs}
    return Verification(graph, stimulus, kernels, lineup.reasons(), judgement)
