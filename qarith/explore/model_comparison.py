"""What quantizing a model cost, tensor by tensor."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from math import sqrt
from typing import Any

import numpy as np

from qarith import runtimes
from qarith._support.arguments import Array, type_range
from qarith._support.threads import map_on_arrays
from qarith._support.wording import percent
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.ideal_model import IdealModel, Piece, computing, float_program
from qarith.explore.judge import Stream
from qarith.explore.measures import brief, decibels, in_db
from qarith.explore.observation import ENDLESS
from qarith.explore.samples import as_input
from qarith.formats import ModelLike, open_graph
from qarith.graph.floats import is_conversion
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.tensors import Tensor
from qarith.ops.calls import Backend
from qarith.report import Bars, Block, Document, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QTensor


@dataclass(frozen=True)
class TensorError:
    """One tensor of a quantized model against the float model's. Its errors include all that was passed on to it.

    name, operator: the tensor's name, and what writes it.
    dtype, scale, zero_point: how it is quantized.
    sqnr_db, rms_error, max_error: its error, in decibels and in real units.
    clipped: the share of ideal values that lie more than a step beyond its range.
    """

    name: str
    operator: str
    dtype: str
    scale: float
    zero_point: int
    sqnr_db: float
    rms_error: float
    max_error: float
    clipped: float


@dataclass(frozen=True, eq=False, repr=False)
class ModelErrors(Showable):
    """A quantized model against its float form. Print it for the table.

    tensors: a `TensorError` for each input, and then for each operator's output.
    same_top_class: the share of the first output's rows whose greatest value stays in place, or None if that output is
      no row of scores.
    runtime, invocations, reset: whose arithmetic was run, how often, and whether each run began with a clear state.
    """

    runtime: str
    invocations: int
    reset: bool
    tensors: tuple[TensorError, ...]
    same_top_class: float | None

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        return {**asdict(self), "tensors": list(map(asdict, self.tensors))}

    def document(self) -> Document:
        state = "each from a reset" if self.reset else "with the state carried over"
        labels = [t.operator if len(t.operator) <= 24 else t.operator.rpartition("_")[2] for t in self.tensors]
        columns = "operator", "SQNR", "rms error", "worst error", "clipped", "scale", "zero point", "tensor"
        rows = [
            (
                label,
                in_db(t.sqnr_db),
                brief(t.rms_error),
                brief(t.max_error),
                percent(t.clipped),
                t.scale,
                t.zero_point,
                t.name,
            )
            for label, t in zip(labels, self.tensors, strict=True)
        ]
        blocks: list[Block] = [
            Text(
                f"{self.tensors[0].dtype} on {self.runtime} against float64: {self.invocations} invocations, {state}."
            ),
            Table("", columns, rows),
        ]
        if self.same_top_class is not None:
            blocks.append(Text(f"The top class is the float model's in {100 * self.same_top_class:.1f}% of them."))
        errors = [100 * 10 ** (-t.sqnr_db / 20) for t in self.tensors]
        chart = Bars("Error by layer, with all that it inherits", labels, errors, "rms error (% of the tensor)")
        return Document("Quantization error", [blocks[0], chart, *blocks[1:]])


def on_first_runtime_that_takes(graph: Graph) -> Program:
    refusals = []
    for name in runtimes.names():
        try:
            return Program(graph, runtimes.get(name))
        except UnsupportedError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _added_in_turn(total: float, terms: Array) -> float:
    return float(np.cumsum(np.append(total, terms))[-1])


@dataclass
class _Tally:
    """One tensor's errors, summed over invocations."""

    tensor: Tensor
    count: int = 0
    clipped: int = 0
    signal: float = 0
    noise: float = 0
    worst: float = 0

    def add(self, ideal: Array, codes: Array) -> None:
        """Both have a leading axis of invocations. Their sums are added in turn, so pieces change no figure."""
        qparams: Any = self.tensor.qparams
        ideal, (low, high) = np.ascontiguousarray(ideal).reshape(len(ideal), -1), type_range(self.tensor.dtype)
        error = QTensor(codes, qparams).dequantize().reshape(ideal.shape) - ideal
        counts = (ideal < ENDLESS) & (ideal > -ENDLESS)
        if not counts.all():
            ideal, error = np.where(counts, ideal, 0), np.where(counts, error, 0)
        steps = ideal / float(qparams.scale) + qparams.zero_point
        self.count += int(np.count_nonzero(counts))
        self.clipped += int(np.count_nonzero((steps < low - 1) | (steps > high + 1)))
        self.signal = _added_in_turn(self.signal, np.square(ideal).sum(axis=1))
        self.noise = _added_in_turn(self.noise, np.square(error).sum(axis=1))
        self.worst = float(np.abs(error).max(initial=self.worst))

    def error(self, operator: str) -> TensorError:
        qparams: Any = self.tensor.qparams
        described = self.tensor.name, operator, self.tensor.dtype.name, float(qparams.scale), qparams.zero_point
        sqnr, count = float(decibels(self.signal, self.noise)), max(self.count, 1)
        return TensorError(*described, sqnr, sqrt(self.noise / count), self.worst, self.clipped / count)


def _signals(program: Program, with_conversions: bool) -> list[tuple[str, int]]:
    """Each input and each output of an operator, after what gives it."""
    nodes, signals = program.graph.nodes, [("input", index) for index in program.graph.inputs]
    for position, operation in computing(program).items():
        if with_conversions or not is_conversion(nodes[position]):
            signals += [(nodes[position].name, index) for index in operation.binding.outputs]
    return signals


def _paired(floats: Program, quantized: Program) -> dict[int, int]:
    """The float model's tensor for each of the quantized one's. What a conversion gives stands for what it reads."""
    ours, theirs = _signals(quantized, with_conversions=False), _signals(floats, with_conversions=False)
    pairs = {new: old for (_, new), (_, old) in zip(ours, theirs, strict=False)}
    if (
        [name for name, _ in ours] != [name for name, _ in theirs]
        or any(quantized.shapes[new] != floats.shapes[old] for new, old in pairs.items())
        or not any(tensor.qparams for tensor in quantized.graph.tensors)
    ):
        raise DomainError("the quantized model must have the float one's operators and shapes, all on integers")
    for position, operation in computing(quantized).items():
        if is_conversion(quantized.graph.nodes[position]):
            pairs[operation.binding.outputs[0]] = pairs[operation.sources[0]]
    return pairs


def _gives_scores(program: Program, index: int) -> bool:
    """An operator that works along rows does, as a dense layer or a softmax."""
    last = (operation for operation in program.operations.values() if index in operation.binding.outputs)
    return program.shapes[index][-1:] > (1,) and any(operation.call.plan.locality == "row" for operation in last)


def errors_against(
    ideal: IdealModel,
    quantized: Program,
    backend: Backend,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> ModelErrors:
    graph, pairs, scores = quantized.graph, _paired(ideal.program, quantized), quantized.graph.outputs[0]
    tallies = {index: _Tally(graph.tensors[index]) for index in pairs if graph.tensors[index].qparams}
    has_scores, same_share = scores in tallies and _gives_scores(quantized, scores), 0.0
    run, done = Stream(quantized, backend, len(ideal.samples), ideal.samples.reset), 0

    def add(piece: Piece, codes: dict[int, Array], index: int) -> None:
        tallies[index].add(piece.values[pairs[index]], codes[index])

    for piece in ideal.pieces():
        inputs = [as_input(piece.values[pairs[index]], graph.tensors[index]) for index in graph.inputs]
        codes = dict(zip(tallies, run.next(inputs, list(tallies)), strict=True))
        map_on_arrays(partial(add, piece, codes), list(tallies), max(array.size for array in codes.values()))
        if has_scores:
            is_same = piece.values[pairs[scores]].argmax(-1) == codes[scores].argmax(-1)
            same_share = _added_in_turn(same_share, is_same.reshape(piece.count, -1).mean(axis=1))
        on_progress(done := done + piece.count, len(ideal.samples))
    signals = _signals(quantized, with_conversions=True)
    errors = tuple(tallies[index].error(name) for name, index in signals if index in tallies)
    top_class = same_share / len(ideal.samples) if has_scores else None
    return ModelErrors(runtimes.get(quantized.runtime).name, len(ideal.samples), ideal.samples.reset, errors, top_class)


def model_errors(
    model: ModelLike,
    quantized: ModelLike,
    samples: Any,
    *,
    runtime: RuntimeLike,
    reset: bool | None = None,
    backend: Backend = "cpu",
) -> ModelErrors:
    """Each tensor of `quantized`, as `runtime` computes it, against the float `model` in float64.

    `samples` and `reset` are as for `quantize_model`.
    """
    source, program = open_graph(model), Program(open_graph(quantized), runtimes.get(runtime))
    return errors_against(IdealModel.of(float_program(source), samples, reset), program, backend)
