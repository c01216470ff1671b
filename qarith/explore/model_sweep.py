"""One tensor's range, or one word width, scored at a model's output."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import integer, reals
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.ideal import Ideal, Progress
from qarith.explore.judge import Score
from qarith.explore.measures import in_db, in_range, real_range
from qarith.explore.samples import tensor_index
from qarith.formats import ModelLike
from qarith.graph.program import Program
from qarith.graph.scales import with_qparams
from qarith.graph.structure import Graph
from qarith.report import Bars, Block, Document, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QParams

WIDTHS = {
    "accumulator_bits": (12, 14, 16, 18, 20, 22, 24, 28, 32),
    "multiplier_bits": (4, 6, 8, 10, 12, 16, 18, 24, 32),
}
_GAINS = 2.0 ** np.arange(-7, 3)


def covering(graph: Graph, index: int, ends: Any) -> QParams:
    """Parameters for the range (low, high) in the tensor's own type. int16 and weights stay symmetric."""
    tensor, bounds = (
        graph.tensors[integer(index, "a tensor's index", 0, len(graph.tensors) - 1)],
        reals(ends, "a range"),
    )
    if tensor.qparams is None or bounds.shape != (2,):
        raise DomainError(f"{graph.label(index)} must be quantized, and a range must be (low, high)")
    is_symmetric = not np.any(tensor.qparams.zero_point) and (tensor.dtype.itemsize > 1 or tensor.data is not None)
    return QParams.from_range(bounds[0], bounds[1], tensor.dtype, symmetric=is_symmetric and tensor.dtype != np.uint8)


@dataclass(frozen=True)
class ModelTrial:
    """One range or width of a `ModelSweep`.

    value: the range [low, high], or the number of bits.
    label: that in words.
    score: its `Score`, or None if the runtime refuses it.
    refusal: why the runtime refuses it, or None.
    """

    value: Any
    score: Score | None
    refusal: str | None = None

    @property
    def label(self) -> str:
        return f"{self.value} bits" if isinstance(self.value, int) else in_range(*self.value)


@dataclass(frozen=True, eq=False, repr=False)
class ModelSweep(Showable):
    """The error at a model's output for each of several ranges or widths. Print it for the table.

    choice: the tensor's index, or the name of the width.
    runtime: whose arithmetic was run.
    trials: a `ModelTrial` for each value.
    """

    choice: int | str
    runtime: str
    trials: tuple[ModelTrial, ...]

    @property
    def best(self) -> ModelTrial:
        """The first within a tenth of a decibel of the least error: the narrowest that will do."""
        scored = [(trial, trial.score.sqnr_db) for trial in self.trials if trial.score]
        return next(trial for trial, sqnr in scored if sqnr >= max(value for _, value in scored) - 0.1)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        rows = [{"value": t.value, "refusal": t.refusal, **(t.score.to_dict() if t.score else {})} for t in self.trials]
        return {"choice": self.choice, "runtime": self.runtime, "best": self.best.value, "trials": rows}

    def document(self) -> Document:
        subject = f"the range of tensor {self.choice}" if isinstance(self.choice, int) else self.choice
        scored = [(trial.label, trial.score) for trial in self.trials if trial.score]
        rows = [
            (label, in_db(s.sqnr_db), "" if s.accuracy is None else f"{100 * s.accuracy:.1f}%") for label, s in scored
        ]
        labels, errors = [label for label, _ in scored], [100 * score.cost**0.5 for _, score in scored]
        blocks: list[Block] = [
            Text(f"The best for {subject} on {self.runtime} is {self.best.label}.", "good"),
            Bars("Error at the output", labels, errors, "rms error (% of the output)"),
            Table(
                "",
                ("", "SQNR", "accuracy" if scored[0][1].accuracy is not None else ""),
                rows,
                labels.index(self.best.label),
            ),
            *(Text(f"{trial.label} is refused: {trial.refusal}") for trial in self.trials if trial.refusal),
        ]
        return Document("Sweep", blocks)


def _values(graph: Graph, choice: int | str, given: Iterable[Any] | None) -> list[Any]:
    if isinstance(choice, str):
        return [integer(bits, choice) for bits in (WIDTHS[choice] if given is None else given)]
    qparams = graph.tensors[choice].qparams
    if given is None and qparams is not None:
        given = np.outer(_GAINS, real_range(qparams))
    return [list(real_range(covering(graph, choice, ends))) for ends in ([(0, 0)] if given is None else given)]


def sweep_model(
    model: ModelLike,
    samples: Any,
    choice: int | str,
    values: Iterable[Any] | None = None,
    *,
    runtime: RuntimeLike,
    float_model: ModelLike | None = None,
    labels: Any = None,
    reset: bool | None = None,
    progress: Progress | None = None,
) -> ModelSweep:
    """The error at the output, in the runtime's exact arithmetic, for each of `values`. The rest is as for `blame`.

    `choice` is a tensor's index or name, with ranges (low, high) that default to powers of two times its own. Or it
    is accumulator_bits or multiplier_bits, with widths.
    """
    ideal = Ideal.of(model, samples, runtime, float_model, labels, reset)
    graph, record, judge, trials = ideal.program.graph, get(runtime), ideal.judge(ideal.samples), []
    varied = choice if isinstance(choice, str) and choice in WIDTHS else tensor_index(graph, choice)
    tried = _values(graph, varied, values)
    for done, value in enumerate(tried, 1):
        try:
            if isinstance(varied, str):
                program = Program(graph, record.replace(**{varied: value}))
            else:
                program = Program(with_qparams(graph, {varied: covering(graph, varied, value)}, ideal.reals), record)
            trials.append(ModelTrial(value, judge.score(program)))
        except UnsupportedError as refusal:
            trials.append(ModelTrial(value, None, str(refusal)))
        if progress is not None:
            progress(done, len(tried))
    if not any(trial.score for trial in trials):
        raise UnsupportedError(trials[0].refusal) if trials else DomainError("values is empty")
    return ModelSweep(varied, record.name, tuple(trials))
