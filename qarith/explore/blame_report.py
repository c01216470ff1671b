"""The result of `blame`, and how it shows itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qarith._support.wording import counted, percent
from qarith.explore.experiments import Suspect
from qarith.explore.histograms import histogram_of
from qarith.explore.judge import Score
from qarith.explore.measures import in_db, in_range, real_range
from qarith.explore.usage import Usage
from qarith.report import Bars, Block, Document, Histogram, Range, Showable, Table, Text

_RANKED_IN_CHART = 12
# A range that is this many times wider than its values need is worth narrowing.
_TOO_WIDE = 2
# Below this, the whole model is about as exact as its output's codes can show.
_NEGLIGIBLE_DB = 40
_SLIGHT = 0.1


@dataclass(frozen=True, eq=False)
class TensorCost:
    """`score` is the output's error when this tensor alone is quantized."""

    suspect: Suspect
    name: str
    operator: str
    score: Score
    usage: Usage
    tied_to: tuple[int, ...]
    # For weights whose float values are lost: the cost of noise as large as rounding's.
    is_estimate: bool

    @property
    def index(self) -> int:
        return self.suspect.index

    @property
    def dominant(self) -> str:
        return "clipping" if self.usage.clipping_error > self.usage.rounding_error else "rounding"

    @property
    def role(self) -> str:
        """Short enough for a table's cell."""
        operator = self.operator.rpartition("SEQUENCE_")[2]
        if self.suspect.position is None:
            return "input"
        part = {"activation": "output", "weights": "weights"}.get(
            self.suspect.kind, self.suspect.stage.partition(".")[0]
        )
        return f"{operator} {self.suspect.position} {'state' if self.suspect.stage == 'output' else part}"

    def advice(self) -> str:
        usage, (low, high) = self.usage, real_range(self.suspect.qparams)
        subject, has = f"tensor {self.index} ({self.role})", f"its range is {in_range(low, high)}"
        if self.dominant == "clipping":
            seen = f"{percent(usage.clipped / usage.count)} of its values are clipped"
            if self.suspect.is_fixed:
                return f"Train for smaller values in {subject}: {has}, which no runtime can widen, and {seen}."
            return f"Widen {subject} to {in_range(usage.low, usage.high)}: {has}, and {seen}."
        used = f"its values use {usage.codes_used:,} of {usage.codes:,} codes"
        if self.suspect.kind == "weights":
            if max(-usage.low, usage.high) * _TOO_WIDE < max(-low, high):
                return f"Quantize {subject} anew from the float weights: {has}, and {used}."
            if self.suspect.could_be_per_channel:
                return f"Give {subject} a scale for each channel, from the float weights: {used}."
            return f"Train {subject} with quantization: its range fits, and yet its rounding costs the most."
        least, most = np.percentile(usage.kept, [0.1, 99.9])
        if (max(most, 0) - min(least, 0)) * _TOO_WIDE < (high - low) * self._usable_share:
            return f"Narrow {subject} to about {in_range(min(least, 0), max(most, 0))}: {has}, and {used}."
        return f"Give {subject} more bits: its range fits its values, and yet its rounding costs the most."

    @property
    def _usable_share(self) -> float:
        """An int16 range is symmetric, so values of one sign can fill only half of it."""
        has_one_sign = self.usage.low >= 0 or self.usage.high <= 0
        return 0.5 if has_one_sign and self.suspect.qparams.dtype == np.int16 else 1

    def histogram(self) -> Histogram:
        usage = self.usage
        title = f"Tensor {self.index}, {self.role}: {usage.codes_used:,} codes in use"
        drawn = histogram_of(np.append(usage.kept, [usage.low, usage.high]), title, "ideal value")
        return replace(drawn, ranges=[Range("its range", *real_range(self.suspect.qparams))])

    def to_dict(self) -> dict[str, Any]:
        qparams, usage = self.suspect.qparams, self.usage
        return {
            "index": self.index,
            "name": self.name,
            "kind": self.suspect.kind,
            "operator": self.suspect.position,
            "stage": self.suspect.stage or None,
            **self.score.to_dict(),
            "fixed": self.suspect.is_fixed,
            "estimated": self.is_estimate,
            "scale": np.asarray(qparams.scale).tolist(),
            "zero_point": np.asarray(qparams.zero_point).tolist(),
            "range": list(real_range(qparams)),
            "values": [usage.low, usage.high],
            "codes_used": usage.codes_used,
            "clipped": usage.clipped / usage.count,
            "dominant": self.dominant,
            "tied_to": list(self.tied_to),
        }


def _ranking(entries: list[TensorCost]) -> Bars:
    """Of the costliest, in their order. Root mean squares keep the others in sight beside one that dominates."""
    costliest = sorted(entries, key=lambda entry: -entry.score.cost)[:_RANKED_IN_CHART]
    shown = [entry for entry in entries if entry in costliest]
    labels = [f"{entry.role} [{entry.index}]{', fixed' if entry.suspect.is_fixed else ''}" for entry in shown]
    errors = [float(f"{100 * entry.score.cost**0.5:.2g}") for entry in shown]
    return Bars("Each tensor's own error", labels, errors, "rms (% of the output)")


@dataclass(frozen=True, eq=False, repr=False)
class Blame(Showable):
    """What each tensor's scale costs at a model's output. Print it for the ranking.

    verdict: what to change first, in one sentence.
    total: the `Score` of the model on the runtime.
    mismatches: the stages of an LSTM whose codes are read with another tensor's parameters, each with that tensor.
    matched: the `Score` on the runtime once those are given that tensor's parameters.
    scales: the `Score` with every tensor quantized, but with exact arithmetic between them.
    ideal: in words, what the errors are measured against.
    ideal_accuracy: the share of samples that the ideal classes rightly, or None without labels.
    runtime, invocations: whose arithmetic was run, and how often.
    """

    runtime: str
    invocations: int
    ideal: str
    ideal_accuracy: float | None
    total: Score
    matched: Score
    scales: Score
    tensors: tuple[TensorCost, ...]
    mismatches: dict[int, int]

    @property
    def arithmetic_share(self) -> float:
        """Of the total error: what the runtime's arithmetic adds to that of the scales."""
        added = min(self.total.cost, self.matched.cost) - self.scales.cost
        return max(0.0, added / self.total.cost) if self.total.cost else 0.0

    @property
    def verdict(self) -> str:
        if not self.total.cost or not self.tensors:
            return "Change nothing: on these samples the output is the ideal one."
        if self.matched.cost < self.total.cost / 2:
            pairs = ", ".join(f"tensor {stage} those of {output}" for stage, output in self.mismatches.items())
            return (
                f"Match the scales and zero points inside the LSTM, as retuning does: give {pairs}. Codes are read at "
                f"another scale than they were written at, and without that the SQNR is {in_db(self.matched.sqnr_db)}."
            )
        if self.arithmetic_share > 0.75 and self.total.sqnr_db < _NEGLIGIBLE_DB:
            return (
                f"Look at the arithmetic, with qarith inspect: {self.runtime} causes most of the error, and no scale."
            )
        costliest = max(self.tensors, key=lambda entry: entry.score.cost)
        if costliest.dominant == "clipping" and self.total.sqnr_db < _NEGLIGIBLE_DB:
            return costliest.advice()  # Even if its scale is fixed.
        if self.tensors[0].score.cost < _SLIGHT * self.total.cost and self.total.sqnr_db >= _NEGLIGIBLE_DB:
            return "Change nothing: no scale that you can choose causes much of the error, and that is small."
        if costliest.suspect.is_fixed and self.tensors[0].score.cost < _SLIGHT * costliest.score.cost:
            return (
                f"Read the output before tensor {costliest.index} ({costliest.role}), or give it more bits: "
                "it causes most of the error, and the runtimes fix its scale."
            )
        return self.tensors[0].advice()

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data. Its "tensors" are ranked, the costliest first."""
        return {
            "verdict": self.verdict,
            "runtime": self.runtime,
            "invocations": self.invocations,
            "ideal": self.ideal,
            "ideal_accuracy": self.ideal_accuracy,
            "total": self.total.to_dict(),
            "scales": self.scales.to_dict(),
            "arithmetic_share": self.arithmetic_share,
            "mismatches": [{"index": stage, "output": output} for stage, output in self.mismatches.items()],
            "tensors": [entry.to_dict() for entry in self.tensors],
        }

    def _summary(self) -> Iterator[str]:
        samples, sqnr = counted(self.invocations, "invocation"), in_db(self.total.sqnr_db)
        yield f"On {self.runtime}, over {samples}, the output's SQNR is {sqnr}, against {self.ideal}."
        if self.total.accuracy is not None and self.ideal_accuracy is not None:
            yield f"Its accuracy is {100 * self.total.accuracy:.1f}%, and the ideal's {100 * self.ideal_accuracy:.1f}%."
        yield f"The runtime's arithmetic, apart from any scale, causes {100 * self.arithmetic_share:.0f}% of the error."

    def _table(self, shown: list[TensorCost], shares: list[float]) -> Table:
        columns = ["tensor", "role", "share", "SQNR", "codes", "clipped", "mostly"]
        rows = []
        for entry, share in zip(shown, shares, strict=True):
            role, clipped = entry.role + ("*" if entry.is_estimate else ""), entry.usage.clipped / entry.usage.count
            row = [entry.index, role, f"{share:.1f}%", in_db(entry.score.sqnr_db), entry.usage.codes_used]
            accuracy = [] if entry.score.accuracy is None else [f"{100 * entry.score.accuracy:.1f}%"]
            rows.append([*row, percent(clipped), "fixed" if entry.suspect.is_fixed else entry.dominant, *accuracy])
        return Table(
            "If one tensor alone is quantized", columns if self.total.accuracy is None else [*columns, "accuracy"], rows
        )

    def document(self) -> Document:
        shown = [entry for entry in self.tensors if not entry.suspect.is_repeat]
        whole = sum(entry.score.cost for entry in shown) or 1
        shares = [100 * entry.score.cost / whole for entry in shown]
        blocks: list[Block] = [
            Text(self.verdict, "bad" if self.total.sqnr_db < _NEGLIGIBLE_DB else "good"),
            _ranking(shown),
            Text("\n".join(self._summary())),
            self._table(shown, shares),
        ]
        if any(entry.is_estimate for entry in shown):
            blocks.append(Text("* Estimated with noise as large as rounding's. The float model gives the true cost."))
        return Document("Where the error comes from", [*blocks, *(entry.histogram() for entry in shown)])
