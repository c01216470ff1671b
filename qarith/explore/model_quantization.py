"""From a float model and sample inputs to one that is integer from its inputs to its outputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith import formats, runtimes
from qarith.errors import UnsupportedError
from qarith.explore.ideal_model import IdealModel, computing, float_program, run_ideal_model
from qarith.explore.lstm_quantization import choose_signals, integer_layer, warn_of_losses
from qarith.explore.parameters import signal_qparams, weights_and_bias
from qarith.explore.samples import signal_type
from qarith.graph.operations import Operation
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.tensors import Tensor
from qarith.graph.values import stand_in
from qarith.layers import LSTM
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor, adopt


class Rewriter:
    """Writes an integer operator for each float one. Inputs, outputs and signatures keep their names."""

    def __init__(self, ideal: IdealModel, dtype: np.dtype[Any], runtime: RuntimeLike | None) -> None:
        self.graph, self.ideal, self.dtype, self.runtime = ideal.program.graph, ideal, dtype, runtime
        self.writer = formats.Writer()
        self.moved: dict[int, int] = {}
        self.layers: dict[int, LSTM] = {}

    def rewrite(self) -> Graph:
        for index in self.graph.inputs:
            self.moved[index] = self.writer.tensor(self._signal(index, self._covering(self.ideal.values[index])))
        for position, operation in computing(self.ideal.program).items():
            self._write(position, operation)
        quantized = self.writer.graph_like(self.graph, self.moved)
        if self.runtime is not None:
            Program(quantized, runtimes.get(self.runtime))
        for position, layer in self.layers.items():
            warn_of_losses(layer, self.ideal.lstms[position], layer.quantization)  # type: ignore[arg-type]
        return quantized

    def _covering(self, values: Any) -> QParams:
        return signal_qparams(np.min(values), np.max(values), self.dtype)

    def _signal(self, index: int, qparams: QParams | None) -> Tensor:
        tensor = replace(self.graph.tensors[index], shape=self.ideal.values[index].shape[1:])
        return tensor if qparams is None else replace(tensor, dtype=qparams.dtype, qparams=qparams)

    def _codes(self, value: Any, index: int | None) -> Any:
        """A float argument as the integer operator takes it: a constant's codes, or a stand-in for a signal's."""
        if np.asarray(value).dtype.kind != "f":
            return value
        if index not in self.moved:
            return self._covering(value).quantize(value)
        tensor = self.writer.tensors[self.moved[index]]
        return adopt(stand_in(tensor.shape, tensor.dtype).view(), tensor.qparams)  # type: ignore[arg-type]

    def _signals(self, operation: Operation) -> dict[str, Any]:
        signals, tensors = {}, operation.binding.tensors
        for name in operation.spec.signals:
            value = operation.arguments[name]
            if isinstance(value, list):
                signals[name] = [self._codes(part, tensors.get(f"{name}[{at}]")) for at, part in enumerate(value)]
            else:
                signals[name] = self._codes(value, tensors.get(name))
        return signals

    def _output_qparams(self, position: int, operation: Operation, sources: list[QParams]) -> QParams | None:
        rule, outputs = operation.spec.output_qparams, operation.binding.outputs
        if rule is None or operation.call.dtype.kind != "f":
            return None
        if rule == "observed":
            return self._covering([end(self.ideal.values[index]) for index in outputs for end in (np.min, np.max)])
        if rule != "tied":
            return rule(self.dtype)
        if any(source != sources[0] for source in sources):
            raise UnsupportedError(f"cannot quantize {self.graph.node_label(position)}: its inputs need one range")
        return sources[0]

    def _parameters(self, position: int, operation: Operation, x: QParams, output: Any) -> dict[str, Any]:
        given: dict[str, Any] = {name: operation.arguments.get(name) for name in operation.spec.parameters}
        if position in self.ideal.lstms:
            signals = choose_signals(given["layer"], self.ideal.lstms[position], x, self.runtime)
            self.layers[position] = integer_layer(given["layer"], signals)
            return {"layer": self.layers[position]}
        if given.keys() == {"weights", "bias"}:
            return dict(
                zip(
                    ("weights", "bias"), weights_and_bias(given["weights"], given["bias"], x, output.scale), strict=True
                )
            )
        return {name: self._codes(value, None) for name, value in given.items()}

    def _write(self, position: int, operation: Operation) -> None:
        spec, tensors, signals = operation.spec, operation.binding.tensors, self._signals(operation)
        parts = [part for value in signals.values() for part in (value if isinstance(value, list) else [value])]
        sources = [part.qparams for part in parts if isinstance(part, QTensor)]
        output = self._output_qparams(position, operation, sources) if sources else None
        arguments = operation.arguments | signals
        if sources:
            arguments |= self._parameters(position, operation, sources[0], output)
        if "output_qparams" in arguments:
            arguments["output_qparams"] = output
        fed = {name: self.moved[index] for name, index in tensors.items() if index in self.moved}
        names = {"layer": f"lstm_{position}"} | {
            name: self.graph.tensors[index].name for name, index in tensors.items()
        }
        outputs = [self._signal(index, output) for index in operation.binding.outputs]
        self.moved.update(
            zip(operation.binding.outputs, self.writer.call(spec, arguments, fed, outputs, names), strict=True)
        )


def quantize_model(
    model: formats.ModelLike,
    samples: Any,
    dtype: DTypeLike = "int8",
    runtime: RuntimeLike | None = None,
    *,
    reset: bool | None = None,
) -> formats.Model:
    """An int8 or 16x8 (int16) form of a float model, with the min/max ranges that `samples` produce.

    `samples` holds many invocations along its first axis; several inputs take a list of such arrays. With `reset` each
    invocation starts from a clear state, which is the default unless an LSTM takes one step. `runtime` is as for
    `quantize_lstm`.
    """
    graph, kind = formats.open_graph(model), signal_type(dtype)
    return formats.model_of(Rewriter(run_ideal_model(float_program(graph), samples, reset), kind, runtime).rewrite())
