"""An LSTM layer as an operator of a graph."""

import numpy as np

from qarith.errors import UnsupportedError
from qarith.layers import LSTM, LSTMQuantization
from qarith.layers.dequantized import gate_bias_scale, projection_bias_scale
from qarith.plans.basic_lstm import basic_bias_scale
from qarith.plans.integer_lstm import GATE_EXPONENT
from qarith.tensor import QParams, QTensor
from qarith.tflite import lstm_reading as slots
from qarith.tflite import schema
from qarith.tflite.builder import GraphBuilder, scaled_bias
from qarith.tflite.contents import ABSENT, Operator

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
