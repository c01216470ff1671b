"""A float model in unquantized float64. Every array here has a first axis of invocations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array, flag
from qarith.errors import DomainError, FormatError, UnsupportedError
from qarith.explore.ideal_lstm import IdealRun, run_ideal
from qarith.explore.samples import float_layer, invocations
from qarith.graph.executor import Executor, Results
from qarith.graph.operations import Operation
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.graph.values import Values
from qarith.reference.backend import evaluate
from qarith.reference.stages import Stages


@dataclass(frozen=True, eq=False)
class IdealModel:
    """`values` holds the inputs and the operators' outputs by tensor, and `lstms` the LSTMs by operator."""

    program: Program
    values: dict[int, Array]
    lstms: dict[int, IdealRun]
    reset: bool


def computing(program: Program) -> dict[int, Operation]:
    """The operations whose results are no constants."""
    return {position: found for position, found in program.operations.items() if position not in program.folded}


def _is_lstm(operation: Operation) -> bool:
    return operation.spec.function is ops.lstm


def float_program(graph: Graph) -> Program:
    """The model's operators, if it is one that can be quantized."""
    if lacking := graph.lacking():
        raise UnsupportedError(f"cannot quantize {', '.join(lacking)}, which qarith lacks")
    if not graph.working or not graph.inputs:
        raise FormatError("the model has no operators, or no input")
    for index in graph.inputs:
        if (dtype := graph.tensors[index].dtype) != np.float32:
            raise DomainError(f"the model must be float32, but its input, {graph.label(index)}, is {dtype}")
    program, known = Program(graph, None), set(graph.inputs)
    for position in (position for position in graph.working if position not in program.folded):
        operation = program.operations.get(position)
        if operation is None or not (_is_lstm(operation) or set(graph.variables).isdisjoint(operation.sources)):
            raise UnsupportedError(
                f"cannot quantize {graph.node_label(position)}: it needs constant weights and shapes, and no variable"
            )
        known.update(set(operation.binding.outputs) - set(graph.variables))
    if not known.issuperset(graph.outputs):
        raise UnsupportedError("cannot quantize a model with an output that no operator gives, such as a state")
    return program


def _inputs(graph: Graph, samples: Any) -> list[Array]:
    tensors = [graph.tensors[index] for index in graph.inputs]
    if isinstance(samples, Mapping) or (len(tensors) > 1 and not isinstance(samples, list | tuple)):
        raise DomainError("samples must be an array, or for a model with several inputs a list of arrays in order")
    given = samples if len(tensors) > 1 else [samples]
    if len(given) != len(tensors):
        raise DomainError(f"the model has {len(tensors)} inputs, but there are samples for {len(given)}")
    arrays = [invocations(x, t.shape, f"the samples for {t.name!r:.60}") for x, t in zip(given, tensors, strict=True)]
    if len(counts := {len(array) for array in arrays}) > 1:
        raise DomainError(f"every input needs as many samples as the others, not {sorted(counts)}")
    return arrays


def _steps(operation: Operation) -> int:
    return operation.call.inputs[0].shape[operation.call.plan.time_axis or 0]


def _run_lstm(operation: Operation, x: Array, reset: bool) -> tuple[Array, IdealRun]:
    """Invocations are more rows of the batch, or if the state carries over more steps."""
    shape = operation.call.inputs[0].shape
    batch_axis, time_axis = (2, 1) if operation.call.plan.time_axis == 0 else (1, 2)
    order = (batch_axis, 0, time_axis, 3)
    arranged = x.reshape(-1, *shape).transpose(order)
    rows = len(arranged) * (len(x) if reset else 1)
    run = run_ideal(float_layer(operation.arguments["layer"]), arranged.reshape(rows, -1, shape[-1]))
    output = run.output.reshape(*arranged.shape[:3], -1).transpose(np.argsort(order))
    return output.reshape(-1, *operation.call.shape), run


class _AllAtOnce(Executor):
    """Takes each node through all invocations before the next, so that an LSTM can take them as one batch."""

    def __init__(self, program: Program, count: int, reset: bool) -> None:
        super().__init__(program, lambda plan: partial(evaluate, Stages(), plan))
        self.count, self.reset, self.lstms = count, reset, dict[int, IdealRun]()

    def apply(self, position: int, values: Values) -> Results:
        operation, constants = self.program.operations[position], self.program.constants
        if position in self.program.folded:
            return {}
        if _is_lstm(operation):
            output, self.lstms[position] = _run_lstm(operation, values[operation.sources[0]], self.reset)
            return {operation.binding.outputs[0]: output}
        varying, one, results = [index for index in operation.sources if constants[index] is None], values.copy(), []
        for invocation in range(self.count):
            for index in varying:
                one[index] = values[index][invocation, ...]
            results.append(super().apply(position, one))
        return {index: np.stack([result[index] for result in results]) for index in results[0]}


def run_ideal_model(program: Program, samples: Any, reset: bool | None) -> IdealModel:
    graph, inputs = program.graph, _inputs(program.graph, samples)
    if reset is None:  # An LSTM that takes one step at a time is of use only with its state.
        reset = all(_steps(operation) != 1 for operation in program.operations.values() if _is_lstm(operation))
    executor = _AllAtOnce(program, len(inputs[0]), flag(reset, "reset"))
    values = dict(zip(graph.inputs, inputs, strict=True))
    for moment in executor.walk([inputs], reset=True):
        for index, array in moment.results.items():
            if not array.size or not np.abs(array).max() <= np.finfo(np.float32).max:
                raise DomainError(f"on these samples {graph.label(index)} is empty, or not finite in float32")
        values |= moment.results
    return IdealModel(program, values, executor.lstms, executor.reset)
