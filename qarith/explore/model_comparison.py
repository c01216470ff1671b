"""What quantizing a model cost, tensor by tensor."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qarith import runtimes
from qarith._support.arguments import Array, type_range
from qarith._support.wording import percent
from qarith.errors import DomainError, UnsupportedError
from qarith.explore.ideal_model import IdealModel, run_ideal_model
from qarith.explore.measures import brief, in_db, rms, sqnr_db
from qarith.ops.calls import Backend
from qarith.report import Bars, Block, Document, Showable, Table, Text
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QTensor
from qarith.tflite.contents import Tensor
from qarith.tflite.interpreter import Interpreter
from qarith.tflite.model import Model, ModelLike, as_model
from qarith.tflite.nodes import plan_graph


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
        labels = [t.operator.removeprefix("UNIDIRECTIONAL_SEQUENCE_") for t in self.tensors]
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
        values = [t.sqnr_db for t in self.tensors]
        return Document("Quantization error", [*blocks, Bars("Error by layer", labels, values, "SQNR (dB)")])


def first_runtime_that_takes(model: Model) -> str:
    refusals = []
    for name in runtimes.names():
        try:
            plan_graph(model, runtimes.get(name))
        except UnsupportedError as refusal:
            refusals.append(refusal)
        else:
            return name
    raise refusals[0]


def _tensor_error(tensor: Tensor, operator: str, ideal: Array, codes: Array) -> TensorError:
    qparams: Any = tensor.qparams
    got, scale = QTensor(codes, qparams).dequantize(), float(qparams.scale)
    low, high = type_range(tensor.dtype)
    steps, error = ideal / scale + qparams.zero_point, got - ideal
    clipped = float(np.mean((steps < low - 1) | (steps > high + 1)))
    measures = sqnr_db(ideal, got), float(rms(error)), float(np.abs(error).max()), clipped
    return TensorError(tensor.name, operator, tensor.dtype.name, scale, qparams.zero_point, *measures)


def _signals(model: Model) -> list[tuple[str, int]]:
    return [*(("input", index) for index in model.inputs), *((o.name, i) for o in model.operators for i in o.outputs)]


def errors_against(
    ideal: IdealModel,
    model: Model,
    interpreter: Interpreter,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> ModelErrors:
    quantized: Any = interpreter.model
    signals, theirs = _signals(quantized), _signals(model)
    wanted = {new: ideal.values[old] for (_, new), (_, old) in zip(signals, theirs, strict=False)}
    if [name for name, _ in signals] != [name for name, _ in theirs] or not all(
        quantized.tensors[i].qparams and quantized.tensors[i].shape == values.shape[1:] for i, values in wanted.items()
    ):
        raise DomainError("the quantized model must have the float one's operators and shapes, all on integers")
    inputs = [quantized.tensors[index].qparams.quantize(wanted[index]).data for index in quantized.inputs]
    got = {index: np.empty(values.shape, quantized.tensors[index].dtype) for index, values in wanted.items()}
    for done, one in enumerate(zip(*inputs, strict=True)):
        if ideal.reset:
            interpreter.reset()
        interpreter.run(*one)
        for index, codes in got.items():
            codes[done] = interpreter.get_tensor(index)
        on_progress(done + 1, len(inputs[0]))
    errors = tuple(_tensor_error(quantized.tensors[index], name, wanted[index], got[index]) for name, index in signals)
    top_class = _same_top_class(quantized, wanted, got)
    return ModelErrors(interpreter.runtime.name, len(inputs[0]), ideal.reset, errors, top_class)


def _same_top_class(model: Model, wanted: dict[int, Array], got: dict[int, Array]) -> float | None:
    for operator in model.operators:
        gives_scores = operator.name in ("SOFTMAX", "FULLY_CONNECTED") and operator.outputs == model.outputs[:1]
        if gives_scores and got[index := operator.outputs[0]].shape[-1] > 1:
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
    source, interpreter = as_model(model), Interpreter(quantized, runtime, backend)
    return errors_against(run_ideal_model(source, samples, reset), source, interpreter)
