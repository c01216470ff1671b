"""From a float model and sample inputs to one that is integer from its inputs to its outputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith import runtimes
from qarith.explore.ideal_model import IdealModel, run_ideal_model
from qarith.explore.lstm_quantization import choose_signals, integer_layer, warn_of_losses
from qarith.explore.parameters import signal_qparams, weights_and_bias
from qarith.explore.samples import signal_type
from qarith.plans import activation, softmax
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.contents import ABSENT, Signature
from qarith.tflite.lstm_writing import add_lstm
from qarith.tflite.model import Model, ModelLike, as_model
from qarith.tflite.movements import MOVEMENTS
from qarith.tflite.nodes import plan_graph


class Rewriter:
    """Writes an integer operator for each float one. Inputs, outputs and signatures keep their names."""

    def __init__(self, model: Model, ideal: IdealModel, dtype: np.dtype[Any], runtime: RuntimeLike | None) -> None:
        self.model, self.ideal, self.dtype, self.runtime = model, ideal, dtype, runtime
        self.builder = GraphBuilder()
        self.new_index: dict[int, int] = {}

    def rewrite(self) -> Model:
        for index in self.model.inputs:
            self._signal(index, self._observed(index))
        for position in range(len(self.model.operators)):
            (self._lstm if position in self.ideal.lstms else self._stateless)(position)
        ends = ([self.new_index[index] for index in end] for end in (self.model.inputs, self.model.outputs))
        signatures = [Signature(s.key, self._named(s.inputs), self._named(s.outputs)) for s in self.model.signatures]
        quantized = Model.of(replace(self.builder.graph(*ends), signatures=tuple(signatures)))
        if self.runtime is not None:
            plan_graph(quantized, runtimes.get(self.runtime))
        for position, run in self.ideal.lstms.items():
            layer: Any = quantized.lstm(list(self.ideal.lstms).index(position))
            warn_of_losses(layer, run, layer.quantization)
        return quantized

    def _named(self, pairs: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
        return tuple((name, self.new_index[index]) for name, index in pairs if index in self.new_index)

    def _observed(self, index: int) -> QParams:
        return signal_qparams(self.ideal.values[index].min(), self.ideal.values[index].max(), self.dtype)

    def _signal(self, index: int, qparams: QParams) -> int:
        shape = self.ideal.values[index].shape[1:]
        tensor = replace(self.model.tensors[index], shape=shape, dtype=qparams.dtype, qparams=qparams)
        self.new_index[index] = self.builder.add(tensor)
        return self.new_index[index]

    def _source(self, position: int) -> tuple[int, Any]:
        index = self.new_index[self.model.operators[position].inputs[0]]
        return index, self.builder.tensors[index].qparams

    def _plan(self, position: int) -> Any:
        call = self.ideal.nodes[position].call
        return call.plan if call else None

    def _lstm(self, position: int) -> None:
        (x, x_qparams), plan = self._source(position), self._plan(position)
        signals = choose_signals(plan.layer, self.ideal.lstms[position], x_qparams, self.runtime)
        y = add_lstm(self.builder, integer_layer(plan.layer, signals), x, plan.time_major, f"lstm_{position}")
        (target,) = self.model.operators[position].outputs
        self.builder.tensors[y] = replace(self.builder.tensors[y], name=self.model.tensors[target].name)
        self.new_index[target] = y

    def _dense_constants(self, position: int, x: QParams, y: QParams) -> list[int]:
        operator, plan = self.model.operators[position], self._plan(position)
        weights, bias = weights_and_bias(plan.weights, plan.bias, x, y.scale)
        name = self.model.tensors[operator.inputs[1]].name
        bias_name = f"{name}/bias" if operator.input(2) == ABSENT else self.model.tensors[operator.inputs[2]].name
        bias = scaled_bias(bias, x.scale * weights.qparams.scale)
        return [self.builder.constant(name, weights), self.builder.constant(bias_name, bias)]

    def _stateless(self, position: int) -> None:
        operator, (x, x_qparams), constants = self.model.operators[position], self._source(position), []
        if operator.name in MOVEMENTS:
            qparams = x_qparams
            constants = [self.builder.add(self.model.tensors[i]) for i in operator.inputs[1:] if i != ABSENT]
        elif operator.name == "FULLY_CONNECTED":
            qparams = self._observed(operator.outputs[0])
            constants = self._dense_constants(position, x_qparams, qparams)
        elif operator.name == "SOFTMAX":
            qparams = softmax.usual_output(self.dtype, self.dtype)
        else:
            qparams = activation.usual_output(operator.name.lower(), self.dtype)
        y = self._signal(operator.outputs[0], qparams)
        self.builder.operators.append(replace(operator, inputs=(x, *constants), outputs=(y,), intermediates=()))


def quantize_model(
    model: ModelLike,
    samples: Any,
    dtype: DTypeLike = "int8",
    runtime: RuntimeLike | None = None,
    *,
    reset: bool | None = None,
) -> Model:
    """An int8 or 16x8 (int16) form of a float model, with the min/max ranges that `samples` produce.

    The model may have LSTMs, RESHAPE, STRIDED_SLICE, FULLY_CONNECTED, LOGISTIC, TANH and SOFTMAX. `samples` holds many
    invocations along its first axis; several inputs take a list of such arrays. With `reset` each invocation starts
    from a clear state, which is the default unless an LSTM takes one step. `runtime` is as for `quantize_lstm`.
    """
    source, kind = as_model(model), signal_type(dtype)
    return Rewriter(source, run_ideal_model(source, samples, reset), kind, runtime).rewrite()
