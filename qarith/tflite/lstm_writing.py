"""An LSTM layer as operators of a graph, with or without a classifier's head."""

from typing import Any

import numpy as np

from qarith._support.arguments import Shape, flag, instance, integers, reals
from qarith.errors import DomainError, UnsupportedError
from qarith.layers import LSTM, LSTMQuantization
from qarith.layers.dequantized import gate_bias_scale, projection_bias_scale
from qarith.plans.basic_lstm import basic_bias_scale
from qarith.plans.integer_lstm import GATE_EXPONENT
from qarith.plans.softmax import usual_output
from qarith.tensor import QParams, QTensor
from qarith.tflite import lstm_reading as slots
from qarith.tflite import schema
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.contents import ABSENT, Graph, Operator

_GATE_PARTS = ("input_weights", "recurrent_weights", "bias", "peephole", "layer_norm")


def _parameters(builder: GraphBuilder, layer: LSTM, prefix: str) -> list[int]:
    inputs, signals = [ABSENT] * slots.SLOTS, layer.quantization
    for name, gate in layer.gates.items():
        parts = {part: getattr(gate, part) for part in _GATE_PARTS}
        if signals is not None:
            parts["bias"] = scaled_bias(gate.bias, gate_bias_scale(gate, signals))
        for slot, (part, value) in zip(slots.GATE_SLOTS[name], parts.items(), strict=True):
            if slot is not None:
                inputs[slot] = builder.constant(f"{prefix}/{name}.{part}", value)
    if projection := layer.projection:
        scale = projection_bias_scale(projection, signals) if signals else None
        inputs[slots.PROJECTION] = builder.constant(f"{prefix}/projection.weights", projection.weights)
        inputs[slots.PROJECTION_BIAS] = builder.constant(
            f"{prefix}/projection.bias", scaled_bias(projection.bias, scale)
        )
    return inputs


def _intermediates(builder: GraphBuilder, signals: LSTMQuantization | None, prefix: str) -> tuple[int, ...]:
    if signals is None:
        return ()
    gates = [QParams(scale or 2.0**GATE_EXPONENT, 0, "int16") for scale in signals.gate_scales or [None] * 4]
    middle = [*gates, signals.hidden or signals.output]
    return tuple(builder.signal(f"{prefix}/intermediate_{i}", (0,), qparams) for i, qparams in enumerate(middle))


def _basic_operator(builder: GraphBuilder, layer: LSTM, tensors: tuple[int, ...], prefix: str) -> Operator:
    x, output_state, cell_state, y = tensors
    shape, forget = builder.tensors[x].shape, layer.forget_gate
    if len(shape) != 2 or layer.projection or not layer.input_gate or forget.peephole or forget.layer_norm:
        raise UnsupportedError("a file holds the basic uint8 LSTM only for one step, and with no options")
    gates = [layer.gates[name] for name in slots.BASIC_GATE_ORDER]
    matrix = np.block([[gate.input_weights.data, gate.recurrent_weights.data] for gate in gates])
    bias = scaled_bias(np.concatenate([np.asarray(gate.bias) for gate in gates]), basic_bias_scale(layer))
    weights = builder.constant(f"{prefix}/weights", QTensor(matrix, layer.forget_gate.input_weights.qparams))
    outputs = (
        y,
        builder.signal(f"{prefix}/new_cell", (shape[0], layer.cells), builder.tensors[cell_state].qparams),
        builder.signal(f"{prefix}/joined", (shape[0], matrix.shape[1]), builder.tensors[x].qparams),
        builder.signal(f"{prefix}/gates", (shape[0], len(matrix)), QParams(2.0**GATE_EXPONENT, 0, "int16")),
    )
    options = {"fused_activation_function": schema.ACTIVATIONS.index(layer.activation), "kernel_type": 1}
    inputs = x, output_state, weights, builder.constant(f"{prefix}/bias", bias), cell_state
    return Operator("LSTM", inputs, outputs, options | {"cell_clip": layer.cell_clip or 0.0}, version=2)


def add_lstm(builder: GraphBuilder, layer: LSTM, x: int, time_major: bool = False, prefix: str = "lstm") -> int:
    """The sequence operator, or for an input of two axes the one-step operator. Returns its output."""
    shape = builder.tensors[x].shape
    state_qparams = cell_qparams = output_qparams = None
    if signals := layer.quantization:
        state_qparams, cell_qparams = signals.output, signals.cell
        output_qparams = signals.output_tensor or signals.output
    batch = shape[1] if time_major and len(shape) == 3 else shape[0]
    states = (
        builder.signal(f"{prefix}/output_state", (batch, layer.outputs), state_qparams, variable=True),
        builder.signal(f"{prefix}/cell_state", (batch, layer.cells), cell_qparams, variable=True),
    )
    y = builder.signal(f"{prefix}/output", (*shape[:-1], layer.outputs), output_qparams)
    if layer.dtype == np.uint8:
        builder.operators.append(_basic_operator(builder, layer, (x, *states, y), prefix))
        return y
    inputs = _parameters(builder, layer, prefix)
    inputs[0], inputs[slots.OUTPUT_STATE], inputs[slots.CELL_STATE] = x, *states
    options = {
        "fused_activation_function": schema.ACTIVATIONS.index(layer.activation),
        "cell_clip": layer.cell_clip or 0.0,
        "proj_clip": (layer.projection.clip or 0.0) if layer.projection else 0.0,
        **({"time_major": time_major} if len(shape) == 3 else {}),
    }
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM" if len(shape) == 3 else "LSTM"
    builder.operators.append(Operator(name, tuple(inputs), (y,), options, _intermediates(builder, signals, prefix)))
    return y


def _dense_parts(dense: Any, x: QParams | None) -> tuple[Any, Any, QParams | None]:
    form = "(weights, bias)" if x is None else "(weights, bias, output_qparams), the weights a QTensor"
    if not isinstance(dense, tuple | list) or len(dense) != (2 if x is None else 3):
        raise DomainError(f"for this layer, dense must be {form}")
    if x is None:
        offsets = None if dense[1] is None else reals(dense[1], "the dense bias", np.float32)
        return reals(dense[0], "the dense weights", np.float32), offsets, None
    weights, bias = instance(dense[0], "the dense weights", QTensor), dense[1]
    if bias is not None and not isinstance(bias, QTensor):
        bias = integers(bias, "the dense bias", np.int64 if x.dtype == np.int16 else np.int32)
    return weights, scaled_bias(bias, x.scale * weights.qparams.scale), instance(dense[2], "output_qparams", QParams)


def _add_dense(builder: GraphBuilder, x: int, dense: Any) -> int:
    shape, qparams = builder.tensors[x].shape, builder.tensors[x].qparams
    batch, steps, width = shape[0], shape[1] if len(shape) == 3 else 1, shape[-1]
    weights, bias, output = _dense_parts(dense, qparams)
    if len(weights.shape) != 2 or weights.shape[1] not in (width, steps * width):
        depths = f"{width} for the last step or {steps * width} for all steps"
        raise DomainError(f"the dense weights must be [units, depth], with depth {depths}, not {weights.shape}")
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


def lstm_graph(layer: LSTM, leading: Shape, dense: Any, softmax: bool) -> Graph:
    builder = GraphBuilder()
    x = builder.signal("input", (*leading, layer.inputs), layer.quantization.input if layer.quantization else None)
    y = add_lstm(builder, layer, x)
    if dense is not None:
        y = _add_dense(builder, y, dense)
    if flag(softmax, "softmax"):
        scores = builder.tensors[y]
        qparams = usual_output(scores.dtype, scores.dtype) if scores.qparams else None
        output = builder.signal("softmax", scores.shape, qparams)
        y = builder.operator("SOFTMAX", [y], output, beta=1.0)
    return builder.graph([x], [y])
