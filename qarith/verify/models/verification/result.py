"""What a verification found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.wording import grouped
from qarith.graph.structure import Graph
from qarith.report import Axis, Block, Document, HeatMap, Showable, Table, Text
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.wording import conditions, refusals
from qarith.verify.models.verification.kernel_check import KernelCheck
from qarith.verify.models.verification.verdict import Verdict
from qarith.verify.models.verification.verdict_text import verdict_blocks


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Showable):
    """The verdict on a model. Print it for the report.

    ok: whether qarith's kernels agree with its reference, and the runtime gives your values if you gave any.
    refused: by runtime, why it does not run the model.
    """

    graph: Graph
    stimulus: Stimulus
    kernels: dict[str, KernelCheck]
    refused: dict[str, str]
    got: Verdict | None

    @property
    def ok(self) -> bool:
        return not any(check.tally.mismatches for check in self.kernels.values()) and (self.got is None or self.got.ok)

    def _kernel_blocks(self) -> Iterator[Block]:
        tallies = grouped({name: check.tally for name, check in self.kernels.items()})
        rows = [[f"{tally.total:,}", f"{tally.mismatches:,}", ", ".join(names)] for names, tally in tallies]
        yield Table("Kernels against the float64 reference, on every tensor", ("values", "differ", "runtimes"), rows)
        failing = {name: check.failing_operators[0] for name, check in self.kernels.items() if check.failing_operators}
        for names, position in grouped(failing):
            where = f"{self.graph.node_label(position)} on {', '.join(names)}"
            yield Text(f"MISMATCH: qarith's kernel leaves its reference at {where}. This is a fault in qarith.", "bad")
        if not failing and self.got is None:
            yield Text("OK: the kernels and the reference agree on every value.", "good")
        if failing or self.got is None:
            counts = np.sum([check.mismatches for check in self.kernels.values()], axis=0)
            title = "Map of mismatches between kernels and reference" + ("" if failing else ": none")
            yield HeatMap(title, counts, Axis("invocation"), Axis("operator"), "values that differ", sparse=True)

    def document(self) -> Document:
        blocks: list[Block] = [Text(conditions(self.graph, self.stimulus)), *refusals(self.refused)]
        blocks += self._kernel_blocks() if self.kernels else ()
        return Document("Model verification", [*blocks, *(verdict_blocks(self.got) if self.got else ())])

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data, which is what `qarith verify --json` prints."""
        return {
            "ok": self.ok,
            "invocations": len(self.stimulus),
            "kernels": {name: check.to_dict() for name, check in self.kernels.items()},
            "refused": self.refused,
            "got": self.got.to_dict() if self.got else None,
        }
