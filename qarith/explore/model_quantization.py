"""From a float model and sample inputs to one that is integer from its inputs to its outputs."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith import formats, ops, runtimes
from qarith.errors import UnsupportedError
from qarith.explore.calibration import USUAL_PERCENTILE
from qarith.explore.ideal_model import IdealModel, computing, float_program, free_variables, states_of
from qarith.explore.lstm_quantization import choose_signals, integer_layer, warn_of_losses
from qarith.explore.model_comparison import on_first_runtime_that_takes
from qarith.explore.model_ranges import ModelRanges, given_ranges, takes_codes
from qarith.explore.observation import Calibration, Observed, Seen, observe
from qarith.explore.parameters import weights_and_bias
from qarith.explore.samples import signal_type
from qarith.graph.operations import Operation
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.tensors import Tensor
from qarith.graph.values import stand_in
from qarith.ops.spec import spec_of
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, adopt


class _Rewriter:
    """Writes an integer operator for each float one. Inputs, outputs and signatures keep their names."""

    def __init__(
        self,
        program: Program,
        observed: Observed,
        ranges: ModelRanges,
        dtype: np.dtype[Any],
        runtime: RuntimeLike | None,
    ) -> None:
        self.program, self.graph, self.operations = program, program.graph, computing(program)
        self.observed, self.ranges, self.dtype, self.runtime = observed, ranges, dtype, runtime
        self.writer, self.variables = formats.Writer(), dict[int, int]()
        # Where each tensor is first written, and where it has been converted to other parameters or to floats.
        self.moved: dict[int, int] = {}
        self.converted: dict[tuple[int, QParams | None], int] = {}
        # The arguments of each operator that is on codes.
        self.calls: dict[int, dict[str, Any]] = {}

    def rewrite(self) -> Graph:
        for index in self.graph.inputs:
            readers = [operation for operation in self.operations.values() if index in operation.sources]
            # Such an input may hold whole numbers for a table, which no scale would leave whole.
            is_only_cast = readers and all(operation.spec.function is ops.cast for operation in readers)
            qparams = None if is_only_cast else self.ranges.own.get(index)
            self.moved[index] = self.writer.tensor(self._tensor(index, qparams))
        for index in free_variables(self.program):
            initial, qparams = self.program.initial_state[index], self.ranges.own.get(index)
            first = qparams.quantize(initial) if qparams else initial.astype(self.graph.tensors[index].dtype)
            self.variables[index] = self.writer.variable(f"{self.graph.tensors[index].name}_{index}", first)
        for position, operation in self.operations.items():
            self._write(position, operation)
        outputs = {index: self._as(index, self.ranges.own.get(index)) for index in self.graph.outputs}
        return self.writer.graph_like(self.graph, outputs | {index: self.moved[index] for index in self.graph.inputs})

    def _tensor(self, index: int, qparams: QParams | None) -> Tensor:
        tensor = replace(self.graph.tensors[index], shape=self.program.shapes[index])
        if self.program.folded:  # Sizes that the model worked out are constants of the result.
            tensor = replace(tensor, shape_signature=None)
        return tensor if qparams is None else replace(tensor, dtype=qparams.dtype, qparams=qparams)

    def _as(self, index: int, qparams: QParams | None) -> int:
        """The tensor with these parameters, or with None on floats, through a conversion if it is written otherwise."""
        source = self.moved[index]
        if self.writer.tensors[source].qparams == qparams:
            return source
        if (index, qparams) not in self.converted:
            spec, tensor = spec_of(ops.quantize if qparams else ops.dequantize), self._tensor(index, qparams)
            if index not in self.graph.outputs or qparams != self.ranges.own[index]:
                tensor = replace(tensor, name=f"{tensor.name}/{spec.name}d")
            (self.converted[index, qparams],) = self.writer.call(spec, {"x": None}, {"x": source}, [tensor])
        return self.converted[index, qparams]

    def _write(self, position: int, operation: Operation) -> None:
        spec, tensors, outputs = operation.spec, operation.binding.tensors, operation.binding.outputs
        is_on_codes, is_tied = takes_codes(operation, self.dtype), spec.output_qparams == "tied"
        wanted = (self.ranges.shared if is_tied else self.ranges.own) if is_on_codes else {}
        fed = {name: self._as(index, wanted.get(index)) for name, index in tensors.items() if index in self.moved}
        written = [self._tensor(index, wanted.get(index)) for index in outputs]
        if outputs[0] in self.variables:
            self.writer.assign(self.variables[outputs[0]], self._assigned(operation, fed, written[0].qparams))
            return
        if operation.sources[0] in self.variables:
            self.moved[outputs[0]] = self.writer.read(self.variables[operation.sources[0]], written[0])
            return
        arguments = operation.arguments
        if is_on_codes and _has_floats(operation):
            arguments = self.calls[position] = self._on_codes(position, operation, fed, written[0].qparams)
        names = {"layer": f"lstm_{position}"} | {name: self.graph.tensors[at].name for name, at in tensors.items()}
        self.moved.update(zip(outputs, self.writer.call(spec, arguments, fed, written, names), strict=True))

    def _assigned(self, operation: Operation, fed: Mapping[str, int], qparams: QParams | None) -> int:
        if fed:
            return fed["x"]
        source, values = self.graph.tensors[operation.sources[0]], operation.arguments["x"]
        data = qparams.quantize(values).data if qparams else values
        return self.writer.tensor(Tensor(source.name, data.shape, data.dtype, qparams, data))

    def _signal(self, operation: Operation, name: str, value: Any, fed: Mapping[str, int], output: Any) -> Any:
        """A float argument as the integer operator takes it: a constant's codes, or a stand-in for a signal's."""
        spec = operation.spec
        if isinstance(value, list):
            return [self._signal(operation, f"{name}[{at}]", part, fed, output) for at, part in enumerate(value)]
        if value.dtype.kind != "f":
            return value
        if name in fed:
            tensor: Any = self.writer.tensors[fed[name]]
            return adopt(stand_in(tensor.shape, tensor.dtype).view(), tensor.qparams)
        if name in states_of(operation):
            return self.ranges.of_state(operation, name).quantize(value)
        if spec.output_qparams == "tied":
            return output.quantize(value)
        seen, dtype = Seen(), np.dtype(spec.quantizing.types.get(name, self.dtype))
        seen.add(value, is_counted=False)
        if seen.low == seen.high and output is not None:  # The usual scale for zeros, 1, would swamp the other signal.
            return QParams(output.scale, 0, dtype).quantize(value)
        is_symmetric = dtype == np.int16 or name in spec.quantizing.weight_like
        return QParams.from_range(seen.low, seen.high, dtype, is_symmetric).quantize(value)

    def _on_codes(self, position: int, operation: Operation, fed: Mapping[str, int], output: Any) -> dict[str, Any]:
        spec, arguments = operation.spec, dict(operation.arguments)
        arguments |= {name: self._signal(operation, name, arguments[name], fed, output) for name in spec.signals}
        if "output_qparams" in arguments:
            arguments["output_qparams"] = output
        if fill := spec.quantizing.fill:
            arguments[fill] = output.quantize(arguments[fill]).data if arguments[fill] else None
        if position in self.observed.lstms:
            layer, ideal = arguments["layer"], self.observed.lstms[position]
            signals = choose_signals(layer, ideal, arguments["x"].qparams, self.runtime, output)
            arguments["layer"] = integer_layer(layer, signals)
        for part in spec.quantizing.sums:
            weights, bias = arguments[part.weights], arguments[part.bias] if part.bias else None
            if part.bias and bias is None and part.needs_bias:
                bias = np.zeros(operation.call.shape[-1])
            source, result = arguments[part.signal].qparams, arguments[part.state].qparams if part.state else output
            arguments[part.weights], codes = weights_and_bias(
                weights, bias, source, result.scale, part.dtype, part.channel_axis, part.is_narrow
            )
            if part.bias:
                arguments[part.bias] = codes
        return arguments

    def warn(self) -> None:
        """Of what stays on floats, and of losses that no scale can mend."""
        on_floats = [at for at, operation in self.operations.items() if not takes_codes(operation, self.dtype)]
        if names := {self.graph.nodes[at].name for at in on_floats if _has_floats(self.operations[at])}:
            listed = ", ".join(sorted(names))
            warnings.warn(f"no {self.dtype} form suits {listed}: the result computes that in float32", stacklevel=4)
        records = [runtimes.get(name) for name in (runtimes.names() if self.runtime is None else [self.runtime])]
        for position, arguments in self.calls.items():
            if position in self.observed.lstms:
                warn_of_losses(arguments["layer"], self.observed.lstms[position], arguments["layer"].quantization)
            elif arguments.get("activation", "none") != "none":
                spec = self.operations[position].spec
                found = {hazard for record in records for hazard in spec.hazards(spec.with_defaults(arguments), record)}
                for hazard in (hazard for hazard in found if hazard.id == "activation_ignored"):
                    warnings.warn(f"{self.graph.node_label(position)}: {hazard.problem} {hazard.advice}", stacklevel=4)


def _has_floats(operation: Operation) -> bool:
    types = [array.dtype for array in operation.call.inputs] + [output.dtype for output in operation.call.outputs]
    return any(dtype.kind == "f" for dtype in types)


def quantized_graph(
    ideal: IdealModel,
    dtype: np.dtype[Any],
    runtime: RuntimeLike | None,
    calibration: Calibration | None = None,
    ranges: Any = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Graph:
    given = given_ranges(ideal.program, dtype, ranges)
    observed = observe(ideal, calibration or Calibration(), on_progress)
    rewriter = _Rewriter(ideal.program, observed, ModelRanges(ideal.program, observed, dtype, given), dtype, runtime)
    quantized = rewriter.rewrite()
    if runtime is not None:
        Program(quantized, runtimes.get(runtime))
    rewriter.warn()
    return quantized


def quantize_model(
    model: formats.ModelLike,
    samples: Any,
    dtype: DTypeLike = "int8",
    runtime: RuntimeLike | None = None,
    *,
    reset: bool | None = None,
    method: str = "minmax",
    percentile: float = USUAL_PERCENTILE,
    ranges: Mapping[int | str, tuple[float, float]] | None = None,
) -> formats.Model:
    """An int8 or 16x8 (int16) form of a float model, with ranges that suit what `samples` produce.

    `samples` holds many invocations along its first axis; several inputs take a list of such arrays. With `reset` each
    invocation starts from a clear state, which is the default unless the model takes one step of a stream. `runtime` is
    as for `quantize_lstm`, and `method` and `percentile` as for `calibrate`. `ranges` gives (low, high) instead for
    some activations, by their names or indices in `model`. Tensors that are tied to them follow.
    """
    graph, kind, calibration = formats.open_graph(model), signal_type(dtype), Calibration(method, percentile)
    ideal = IdealModel.of(float_program(graph), samples, reset)
    quantized = quantized_graph(ideal, kind, runtime, calibration, ranges)
    if runtime is None:
        try:
            on_first_runtime_that_takes(quantized)
        except UnsupportedError as refusal:
            warnings.warn(f"no built-in runtime takes the result: {refusal}", stacklevel=2)
    return formats.model_of(quantized)
