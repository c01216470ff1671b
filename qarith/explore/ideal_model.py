"""A float model in unquantized float64. Every array here has a first axis of invocations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith import runtimes
from qarith._support.arguments import Array, flag
from qarith.errors import DomainError, FormatError, UnsupportedError
from qarith.explore.ideal_lstm import IdealRun, run_ideal
from qarith.explore.samples import float_layer, invocations
from qarith.reference.backend import evaluate
from qarith.reference.stages import Stages
from qarith.tflite.lstm_reading import LSTM_OPERATORS
from qarith.tflite.model import Model
from qarith.tflite.nodes import Node, plan_graph

OPERATORS = (*LSTM_OPERATORS, "RESHAPE", "STRIDED_SLICE", "FULLY_CONNECTED", "LOGISTIC", "TANH", "SOFTMAX")
# It takes every float model of those operators: the edit lets in a projection to more outputs than cells.
_TAKES_ANY_FLOAT_MODEL = runtimes.get("litert_ref").replace(lstm={"activation_option": "cell_gate_only"})


@dataclass(frozen=True, eq=False)
class IdealModel:
    """`values` holds the inputs and the operators' outputs by tensor, and `lstms` the LSTMs by operator."""

    nodes: list[Node]
    values: dict[int, Array]
    lstms: dict[int, IdealRun]
    reset: bool


def float_nodes(model: Model) -> list[Node]:
    """The model's operators, if it is one that can be quantized."""
    if others := dict.fromkeys(operator.name for operator in model.operators if operator.name not in OPERATORS):
        raise UnsupportedError(f"cannot quantize {', '.join(others)}; a model may have {', '.join(OPERATORS)}")
    if not model.operators or not model.inputs:
        raise FormatError("the model has no operators, or no input")
    for index in model.inputs:
        if (dtype := model.tensors[index].dtype) != np.float32:
            raise DomainError(f"the model must be float32, but its input, {model.label(index)}, is {dtype}")
    nodes, known = plan_graph(model, _TAKES_ANY_FLOAT_MODEL), set(model.inputs)
    for position, operator in enumerate(model.operators):
        if position == len(nodes) or nodes[position].sources[0] not in known or len(operator.outputs) != 1:
            needs = "constant weights and shapes, one output, and an input that comes from the model's"
            raise UnsupportedError(f"cannot quantize operator {position} ({operator.name}): it needs {needs}")
        known.add(operator.outputs[0])
    if not known.issuperset(model.outputs):
        raise UnsupportedError("cannot quantize a model with an output that no operator gives, such as a state")
    return nodes


def _inputs(model: Model, samples: Any) -> dict[int, Array]:
    tensors = [model.tensors[index] for index in model.inputs]
    if isinstance(samples, Mapping) or (len(tensors) > 1 and not isinstance(samples, list | tuple)):
        raise DomainError("samples must be an array, or for a model with several inputs a list of arrays in order")
    given = samples if len(tensors) > 1 else [samples]
    if len(given) != len(tensors):
        raise DomainError(f"the model has {len(tensors)} inputs, but there are samples for {len(given)}")
    arrays = [invocations(x, t.shape, f"the samples for {t.name!r:.60}") for x, t in zip(given, tensors, strict=True)]
    if len(counts := {len(array) for array in arrays}) > 1:
        raise DomainError(f"every input needs as many samples as the others, not {sorted(counts)}")
    return dict(zip(model.inputs, arrays, strict=True))


def _steps(node: Any) -> int:
    return node.call.inputs[0].shape[0 if node.call.plan.time_major else 1]


def _run_lstm(node: Any, x: Array, reset: bool) -> tuple[Array, IdealRun]:
    """Invocations are more rows of the batch, or if the state carries over more steps."""
    plan, shape = node.call.plan, node.call.inputs[0].shape
    batch_axis, time_axis = (2, 1) if plan.time_major else (1, 2)
    order = (batch_axis, 0, time_axis, 3)
    arranged = x.reshape(-1, *shape).transpose(order)
    rows = len(arranged) * (len(x) if reset else 1)
    run = run_ideal(float_layer(plan.layer), arranged.reshape(rows, -1, shape[-1]))
    output = run.output.reshape(*arranged.shape[:3], -1).transpose(np.argsort(order))
    return output.reshape(-1, *node.shapes[0]), run


def _run_stateless(node: Node, x: Array) -> Array:
    if node.call is None:
        return np.stack(list(map(node.make_step("reference"), x)))
    return np.stack([evaluate(Stages(), node.call.plan, one) for one in x])


def run_ideal_model(model: Model, samples: Any, reset: bool | None) -> IdealModel:
    nodes, values, runs = float_nodes(model), _inputs(model, samples), {}
    lstms = {position for position, operator in enumerate(model.operators) if operator.name in LSTM_OPERATORS}
    if reset is None:  # An LSTM that takes one step at a time is of use only with its state.
        reset = all(_steps(nodes[position]) != 1 for position in lstms)
    reset = flag(reset, "reset")
    for position, node in enumerate(nodes):
        x, target = values[node.sources[0]], node.targets[0]
        if position in lstms:
            values[target], runs[position] = _run_lstm(node, x, reset)
        else:
            values[target] = _run_stateless(node, x)
        if not values[target].size or not np.abs(values[target]).max() <= np.finfo(np.float32).max:
            raise DomainError(f"on these samples {model.label(target)} is empty, or not finite in float32")
    return IdealModel(nodes, values, runs, reset)
