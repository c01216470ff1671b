"""A model of LSTM layers in a row, each in one direction or in both, with or without a classifier's head."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, instance, integers, reals
from qarith.errors import DomainError
from qarith.layers import LSTM
from qarith.layers.frameworks import weight_array
from qarith.plans.softmax import usual_output
from qarith.tensor import QParams, QTensor
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.contents import Graph
from qarith.tflite.lstm_writing import add_lstm

_TIME_AXIS, _FEATURE_AXIS = 1, 2


def _stack(given: Any) -> list[list[LSTM]]:
    """For each layer, its one or two directions."""
    if not isinstance(given, list | tuple) or not given:
        return [[instance(given, "layer", LSTM)]]
    layers = [list(each) if isinstance(each, list | tuple) and len(each) == 2 else [each] for each in given]
    for direction in (direction for layer in layers for direction in layer):
        if instance(direction, "each layer, or each of a pair,", LSTM).quantization is not None:
            raise DomainError("the layers of a list must be float: quantize_model then gives them scales that agree")
    width = layers[0][0].inputs
    for number, layer in enumerate(layers):
        if wrong := {direction.inputs for direction in layer} - {width}:
            raise DomainError(f"layer {number} takes {wrong.pop()} inputs, but is given {width}")
        width = sum(direction.outputs for direction in layer)
    return layers


def _reversed(builder: GraphBuilder, x: int, name: str) -> int:
    y = builder.signal(name, builder.tensors[x].shape, None)
    return builder.operator("REVERSE_V2", [x, builder.indices(f"{name}/axis", [_TIME_AXIS])], y)


def _joined(builder: GraphBuilder, parts: list[int], name: str) -> int:
    shapes = [builder.tensors[part].shape for part in parts]
    y = builder.signal(name, (*shapes[0][:_FEATURE_AXIS], sum(shape[_FEATURE_AXIS] for shape in shapes)), None)
    return builder.operator("CONCATENATION", parts, y, axis=_FEATURE_AXIS)


def _add_layer(builder: GraphBuilder, directions: list[LSTM], x: int, name: str, restores_order: bool) -> int:
    """No runtime has an integer bidirectional operator, so the backward layer is a forward one on reversed time."""
    forward = add_lstm(builder, directions[0], x, prefix=name)
    if len(directions) == 1:
        return forward
    backward = add_lstm(builder, directions[1], _reversed(builder, x, f"{name}/reversed"), prefix=f"{name}/backward")
    if restores_order:
        backward = _reversed(builder, backward, f"{name}/backward/in_order")
    return _joined(builder, [forward, backward], f"{name}/both")


def _floats(values: Any, name: str) -> Array:
    return reals(weight_array(values, name), name, np.float32)


def _dense_parts(dense: Any, x: QParams | None) -> tuple[Any, Any, QParams | None]:
    form = "(weights, bias)" if x is None else "(weights, bias, output_qparams), the weights a QTensor"
    if not isinstance(dense, tuple | list) or len(dense) != (2 if x is None else 3):
        raise DomainError(f"for this layer, dense must be {form}")
    if x is None:
        offsets = None if dense[1] is None else _floats(dense[1], "the dense bias")
        return _floats(dense[0], "the dense weights"), offsets, None
    weights, bias = instance(dense[0], "the dense weights", QTensor), dense[1]
    if bias is not None and not isinstance(bias, QTensor):
        bias = integers(bias, "the dense bias", np.int64 if x.dtype == np.int16 else np.int32)
    return weights, scaled_bias(bias, x.scale * weights.qparams.scale), instance(dense[2], "output_qparams", QParams)


def _add_dense(builder: GraphBuilder, x: int, dense: Any, final_states: bool) -> int:
    shape, qparams = builder.tensors[x].shape, builder.tensors[x].qparams
    batch, steps, width = shape[0], shape[1] if len(shape) == 3 else 1, shape[-1]
    weights, bias, output = _dense_parts(dense, qparams)
    if len(weights.shape) != 2 or weights.shape[1] not in (width, steps * width):
        depths = f"{width} for the last step or {steps * width} for all steps"
        raise DomainError(f"the dense weights must be [units, depth], with depth {depths}, not {weights.shape}")
    if final_states and weights.shape[1] != width:
        raise DomainError(f"on the final states, the dense weights must have depth {width}, not {weights.shape[1]}")
    if bias is not None and bias.shape != weights.shape[:1]:
        raise DomainError(f"the dense bias must have shape {weights.shape[:1]}, not {bias.shape}")
    rows = builder.signal("features", (batch, weights.shape[1]), qparams)
    if weights.shape[1] == steps * width:
        builder.operator("RESHAPE", [x, builder.indices("features/shape", [batch, steps * width])], rows)
    else:
        bounds = {"begin": [0, steps - 1, 0], "end": [batch, steps, width], "strides": [1, 1, 1]}
        indices = [builder.indices(f"features/{name}", values) for name, values in bounds.items()]
        builder.operator("STRIDED_SLICE", [x, *indices], rows, shrink_axis_mask=0b010)
    inputs = [rows, builder.constant("dense/weights", weights), builder.constant("dense/bias", bias)]
    y = builder.signal("dense/output", (batch, weights.shape[0]), output)
    return builder.operator("FULLY_CONNECTED", inputs, y, fused_activation_function=0)


def lstm_graph(given: Any, leading: Shape, dense: Any, softmax: bool, final_states: bool) -> Graph:
    layers, builder = _stack(given), GraphBuilder()
    if final_states and dense is None:
        raise DomainError("final_states says what a head reads: give dense too")
    first = layers[0][0]
    if first.dtype == np.uint8 and leading[_TIME_AXIS] == 1:
        leading = leading[:_TIME_AXIS]
    x = y = builder.signal("input", (*leading, first.inputs), first.quantization.input if first.quantization else None)
    for number, directions in enumerate(layers):
        # Left in its own order, a backward layer's last step is its final state.
        restores_order = not final_states or number < len(layers) - 1
        y = _add_layer(builder, directions, y, f"lstm_{number}" if len(layers) > 1 else "lstm", restores_order)
    if dense is not None:
        y = _add_dense(builder, y, dense, final_states)
    if softmax:
        scores = builder.tensors[y]
        qparams = usual_output(scores.dtype, scores.dtype) if scores.qparams else None
        output = builder.signal("softmax", scores.shape, qparams)
        y = builder.operator("SOFTMAX", [y], output, beta=1.0)
    return builder.graph([x], [y])
