"""A float model in unquantized float64, a few invocations at a time. Every array here has a first axis of those."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array
from qarith._support.threads import map_on_arrays
from qarith.errors import DomainError, FormatError, UnsupportedError
from qarith.explore.ideal_lstm import IdealRun, run_ideal
from qarith.explore.samples import Samples, float_layer
from qarith.graph.executor import Executor, Results
from qarith.graph.operations import Operation
from qarith.graph.program import Program
from qarith.graph.structure import Graph
from qarith.ops.formulas import in_slabs, stacked, unrounded
from qarith.ops.spec import CODE_TYPES
from qarith.plans.slabs import size_of

_VALUES_A_PIECE = 2**21


def computing(program: Program) -> dict[int, Operation]:
    """The operations whose results are no constants."""
    return {position: found for position, found in program.operations.items() if position not in program.folded}


def _is_lstm(operation: Operation) -> bool:
    return operation.spec.function is ops.lstm


def states_of(operation: Operation) -> dict[str, int]:
    """The tensors in which the operator itself keeps something, by the operand's name."""
    operands = zip(operation.call.plan.operands(), operation.sources, strict=True)
    return {operand.name: index for operand, index in operands if operand.role == "state"}


def free_variables(program: Program) -> list[int]:
    """Those that are read and assigned, rather than kept by an operator."""
    operations = computing(program).values()
    kept = {index for operation in operations for index in states_of(operation).values()}
    used = {index for operation in operations for index in (*operation.sources, *operation.binding.outputs)}
    return [index for index in program.graph.variables if index in used - kept]


def _check_is_float(graph: Graph) -> None:
    for index in graph.inputs:
        if (tensor := graph.tensors[index]).dtype not in (np.float32, np.int32, np.int64) or tensor.qparams:
            raise DomainError(f"the model must be float32, but its input, {graph.label(index)}, is {tensor.dtype}")
    for index in (index for node in graph.nodes for index in node.outputs):
        if (tensor := graph.tensors[index]).qparams and tensor.dtype.name in CODE_TYPES:
            raise DomainError(f"the model must be float32, but {graph.label(index)} is already {tensor.dtype}")


def _copies_any_variable(program: Program, operation: Operation, free: list[int]) -> bool:
    read = set(program.graph.variables).intersection(operation.sources) - set(states_of(operation).values())
    is_copy = operation.spec.function is ops.reshape and operation.call.shape == operation.call.inputs[0].shape
    return not read or (is_copy and read <= set(free))


def float_program(graph: Graph) -> Program:
    """The model's operators, if it is one that can be quantized."""
    if lacking := graph.lacking():
        raise UnsupportedError(f"cannot quantize {', '.join(lacking)}, which qarith lacks")
    if not graph.working or not graph.inputs:
        raise FormatError("the model has no operators, or no input")
    _check_is_float(graph)
    program, known = Program(graph, None), set(graph.inputs)
    free = free_variables(program)
    for position in (position for position in graph.working if position not in program.folded):
        operation, label = program.operations.get(position), graph.node_label(position)
        if operation is None:
            raise UnsupportedError(f"cannot quantize {label}: it needs constant weights and shapes")
        if not _copies_any_variable(program, operation, free):
            raise UnsupportedError(f"cannot quantize {label}: it reads a state that is not its own")
        known.update(set(operation.binding.outputs) - set(graph.variables))
    if not known.issuperset(graph.outputs):
        raise UnsupportedError("cannot quantize a model with an output that no operator gives, such as a state")
    return program


@dataclass(frozen=True, eq=False)
class Piece:
    """`values` holds the inputs and all that operators write, by tensor, and `lstms` the LSTMs by operator."""

    count: int
    values: dict[int, Array]
    lstms: dict[int, IdealRun]


class _NodeByNode:
    """Takes each node through all of a piece before the next, so that an LSTM can take it as one batch."""

    def __init__(self, program: Program, reset: bool) -> None:
        self.program, self.reset = program, reset
        self.executor = Executor(program, lambda plan: partial(in_slabs, unrounded, plan, dtype=np.float64))
        self.state = {index: array.astype(np.float64) for index, array in program.initial_state.items()}

    def run(self, inputs: list[Array]) -> Piece:
        count, graph, lstms = len(inputs[0]), self.program.graph, {}
        values = {index: np.broadcast_to(array, (count, *array.shape)) for index, array in self.state.items()}
        values |= dict(zip(graph.inputs, inputs, strict=True))
        for position, operation in computing(self.program).items():
            if _is_lstm(operation):
                results, lstms[position] = self._lstm(operation, values[operation.sources[0]])
            else:
                results = self._each(position, operation, values, count)
            for index, array in results.items():
                # What is only moved may be infinite, as is the padding before a max pool.
                is_finite = operation.spec.quantizing.fill or np.abs(array).max(initial=0) <= np.finfo(np.float32).max
                if not array.size or not is_finite:
                    raise DomainError(f"on these samples {graph.label(index)} is empty, or not finite in float32")
            values |= results
        if not self.reset:
            self.state = {index: values[index][-1, ...].copy() for index in self.state}
        return Piece(count, values, lstms)

    def _each(self, position: int, operation: Operation, values: dict[int, Array], count: int) -> Results:
        def apply(invocation: int) -> Results:
            one = self.program.constants.copy()
            for index in values.keys() & operation.sources:
                one[index] = values[index][invocation, ...]
            return self.executor.apply(position, one)

        results = map_on_arrays(apply, range(count), size_of(operation.call.plan, operation.call.inputs))
        return {index: stacked([result[index] for result in results]) for index in results[0]}

    def _lstm(self, operation: Operation, x: Array) -> tuple[Results, IdealRun]:
        """Invocations are more rows of the batch, or if the state carries over more steps."""
        shape, layer = operation.call.inputs[0].shape, float_layer(operation.arguments["layer"])
        batch_axis, time_axis = (2, 1) if operation.call.plan.time_axis == 0 else (1, 2)
        order = (batch_axis, 0, time_axis, 3)
        arranged = x.reshape(-1, *shape).transpose(order)
        rows = len(arranged) * (len(x) if self.reset else 1)
        held = [] if self.reset else [self.state[index].reshape(rows, -1) for index in states_of(operation).values()]
        run = run_ideal(layer, arranged.reshape(rows, -1, shape[-1]), held)
        output = run.output.reshape(*arranged.shape[:3], -1).transpose(np.argsort(order))
        return {operation.binding.outputs[0]: output.reshape(-1, *operation.call.shape)}, run


@dataclass(frozen=True, eq=False)
class IdealModel:
    """A float program with its samples. Nothing of a run is kept, so memory does not grow with them."""

    program: Program
    samples: Samples

    @classmethod
    def of(cls, program: Program, samples: Any, reset: bool | None) -> "IdealModel":
        return cls(program, Samples.of(program, samples, None, reset))

    def pieces(self) -> Iterator[Piece]:
        runner = _NodeByNode(self.program, self.samples.reset)
        size = max(1, _VALUES_A_PIECE // sum(map(prod, self.program.shapes.values())))
        if not self.samples.reset and _has_state_beyond_lstms(self.program):
            size = 1
        for start in range(0, len(self.samples), size):
            yield runner.run([array[start : start + size].astype(np.float64) for array in self.samples.inputs])

    def lstm_input(self, number: int) -> Array:
        """The sequences that reach one of the LSTMs."""
        parts = [list(piece.lstms.values())[number].input for piece in self.pieces()]
        return np.concatenate(parts, axis=0 if self.samples.reset else 1)


def _has_state_beyond_lstms(program: Program) -> bool:
    operations = program.operations.values()
    return bool(free_variables(program)) or any(states_of(op) for op in operations if not _is_lstm(op))
