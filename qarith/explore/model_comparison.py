"""What quantizing a model cost, tensor by tensor."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qarith import runtimes
from qarith._support.arguments import Array, type_range
from qarith._support.wording import percent
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.ideal_model import IdealModel, computing, float_program, run_ideal_model
from qarith.explore.measures import brief, in_db, rms, sqnr_db
from qarith.formats import ModelLike, open_graph
from qarith.graph.executor import Executor
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.tensors import Tensor
from qarith.ops.calls import Backend
from qarith.report import Bars, Block, Document, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QTensor


@dataclass(frozen=True)
class TensorError:
    """Errors are in real units and include all that earlier operators passed on. `clipped` is the share of ideal
    values more than a step beyond the tensor's range."""

    name: str
    operator: str
    dtype: str
    scale: float
    zero_point: int
    sqnr_db: float
    rms_error: float
    max_error: float
    clipped: float


@dataclass(frozen=True, eq=False)
class ModelErrors(Showable):
    """`tensors` has the inputs and then each operator's output. `same_top_class` is the share of the first output's
    rows whose greatest value stays in place, or None if that output is no row of scores."""

    runtime: str
    invocations: int
    reset: bool
    tensors: tuple[TensorError, ...]
    same_top_class: float | None

    def to_dict(self) -> dict[str, Any]:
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


def _tensor_error(tensor: Tensor, operator: str, ideal: Array, codes: Array) -> TensorError:
    qparams: Any = tensor.qparams
    got, scale = QTensor(codes, qparams).dequantize(), float(qparams.scale)
    low, high = type_range(tensor.dtype)
    steps, error = ideal / scale + qparams.zero_point, got - ideal
    clipped = float(np.mean((steps < low - 1) | (steps > high + 1)))
    measures = sqnr_db(ideal, got), float(rms(error)), float(np.abs(error).max()), clipped
    return TensorError(tensor.name, operator, tensor.dtype.name, scale, qparams.zero_point, *measures)


def _signals(program: Program) -> list[tuple[str, int]]:
    """Each input and each output of an operator, after what gives it."""
    graph, operations = program.graph, computing(program).items()
    outputs = [(graph.nodes[at].name, index) for at, operation in operations for index in operation.binding.outputs]
    return [*(("input", index) for index in graph.inputs), *outputs]


def _paired(ideal: IdealModel, quantized: Program) -> dict[int, Array]:
    """The ideal values of each tensor of codes."""
    tensors, ours, theirs = quantized.graph.tensors, _signals(quantized), _signals(ideal.program)
    pairs = {new: old for (_, new), (_, old) in zip(ours, theirs, strict=False)}
    wanted = {
        new: ideal.values[old] for new, old in pairs.items() if ideal.program.graph.tensors[old].dtype.kind == "f"
    }
    if [name for name, _ in ours] != [name for name, _ in theirs] or not all(
        tensors[index].qparams and tensors[index].shape == values.shape[1:] for index, values in wanted.items()
    ):
        raise DomainError("the quantized model must have the float one's operators and shapes, all on integers")
    return wanted


def errors_against(
    ideal: IdealModel,
    quantized: Program,
    backend: Backend,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> ModelErrors:
    graph: Any = quantized.graph
    wanted = _paired(ideal, quantized)
    inputs = [graph.tensors[index].qparams.quantize(wanted[index]).data for index in graph.inputs]
    got = {index: np.empty(values.shape, graph.tensors[index].dtype) for index, values in wanted.items()}
    for moment in Executor(quantized, backend).walk(zip(*inputs, strict=True), ideal.reset):
        if moment.position == graph.working[-1]:
            for index, codes in got.items():
                codes[moment.invocation] = moment.after(index)
            on_progress(moment.invocation + 1, len(inputs[0]))
    signals = [(name, index) for name, index in _signals(quantized) if index in wanted]
    errors = tuple(_tensor_error(graph.tensors[index], name, wanted[index], got[index]) for name, index in signals)
    runtime, top_class = runtimes.get(quantized.runtime).name, _same_top_class(quantized, wanted, got)
    return ModelErrors(runtime, len(inputs[0]), ideal.reset, errors, top_class)


def _same_top_class(program: Program, wanted: dict[int, Array], got: dict[int, Array]) -> float | None:
    """An operator that works along rows, as a dense layer or a softmax does, gives scores."""
    index = program.graph.outputs[0]
    last = (operation for operation in program.operations.values() if index in operation.binding.outputs)
    if index in got and got[index].shape[-1] > 1 and any(operation.call.plan.locality == "row" for operation in last):
        return float(np.mean(wanted[index].argmax(-1) == got[index].argmax(-1)))
    return None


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
    return errors_against(run_ideal_model(float_program(source), samples, reset), program, backend)
