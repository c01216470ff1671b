"""The float LSTM that an integer one stands for."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith.layers.lstm import LSTM, Gate, LSTMQuantization, LSTMState, Parameter, Projection
from qarith.tensor import QTensor


def _real(parameter: Parameter, scale: Any = None) -> Parameter:
    """A bias counts at `scale`, whatever it declares."""
    if parameter is None:
        return None
    return parameter.dequantize() if scale is None else np.asarray(parameter) * np.float64(scale)


def gate_bias_scale(gate: Gate, signals: LSTMQuantization) -> Any:
    if gate.layer_norm is None:
        return signals.input.scale * gate.input_weights.qparams.scale
    return gate.layer_norm.qparams.scale / 1024


def projection_bias_scale(projection: Projection, signals: LSTMQuantization) -> Any:
    return (signals.hidden or signals.output).scale * projection.weights.qparams.scale


def _gate(gate: Gate, signals: LSTMQuantization) -> Gate:
    weights, bias = (
        (_real(gate.input_weights), _real(gate.recurrent_weights)),
        _real(gate.bias, gate_bias_scale(gate, signals)),
    )
    return Gate(*weights, bias, _real(gate.peephole), _real(gate.layer_norm))


def dequantized_layer(layer: LSTM) -> LSTM:
    signals, projection = layer.quantization, layer.projection
    if signals is None:
        return layer
    if projection is not None:
        bias_scale = projection_bias_scale(projection, signals)
        projection = Projection(_real(projection.weights), _real(projection.bias, bias_scale), projection.clip)
    gates: dict[str, Any] = {name: _gate(gate, signals) for name, gate in layer.gates.items()}
    return replace(layer, **gates, projection=projection, quantization=None)


def dequantized_state(state: LSTMState, layer: LSTM) -> LSTMState:
    """Floats are left as they are."""

    def real(value: Any, qparams: Any) -> Any:
        return value if np.asarray(value).dtype.kind == "f" else QTensor(value, qparams).dequantize()

    signals = layer.quantization
    return LSTMState(real(state.output, signals.output), real(state.cell, signals.cell)) if signals else state
