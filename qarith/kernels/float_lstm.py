"""One step of the float LSTM for one row. Products are float32, and the rest is float64 rounded to float32."""

import math
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, routine
from qarith.kernels.activation import FUNCTION_CODES, LOGISTIC, real_activation
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.time_loop import (
    CELL_GATE,
    FORGET_GATE,
    INPUT_GATE,
    OUTPUT_GATE,
    Place,
    prepare_time_loop,
    stacked,
    time_loop,
)
from qarith.layers import GATE_NAMES
from qarith.plans.lstm import FloatLstm

# The constants are integer settings, real settings, and three vectors for each gate.
CELLS, OUTPUTS, FIRST_GATE, HAS_PEEPHOLE, HAS_NORM, GATE_ACTIVATION, CELL_ACTIVATION = range(7)
CELL_CLIP, PROJECTION_CLIP, NORM_EPSILON = range(3)
PEEPHOLE, NORM_WEIGHT, BIAS = range(3)


def constants_of(plan: FloatLstm) -> tuple[Array, Array, Array]:
    layer, forget = plan.layer, plan.layer.forget_gate
    options = layer.input_gate is None, forget.peephole is not None, forget.layer_norm is not None
    activations = FUNCTION_CODES[plan.gate_activation], FUNCTION_CODES[plan.cell_activation]
    clips = layer.cell_clip or np.inf, (layer.projection.clip if layer.projection else None) or np.inf
    vectors = np.zeros((4, 3, layer.cells), np.float32)
    for name, gate in layer.gates.items():
        for slot, values in ((PEEPHOLE, gate.peephole), (NORM_WEIGHT, gate.layer_norm), (BIAS, gate.bias)):
            vectors[GATE_NAMES.index(name), slot] = 0 if values is None else values
    settings = np.array([layer.cells, layer.outputs, *options, *activations], np.int64)
    return settings, np.array([*clips, plan.norm_epsilon]), vectors


@body
def clipped(x: Word, limit: float) -> Word:
    """NaN stays NaN."""
    return -limit if x < -limit else limit if x > limit else x


@body
def normalize(values: Array, cells: int, weight: Array, epsilon: float) -> None:
    mean = variance = 0.0
    for at in range(cells):
        mean += values[at]
    mean /= cells
    for at in range(cells):
        variance += (values[at] - mean) ** 2
    gain = 1 / math.sqrt(variance / cells + epsilon)
    for at in range(cells):
        values[at] = (values[at] - mean) * gain * weight[at]


@routine
def _gate(constants: Any, gate: int, sums: tuple[Array, Array], cell: Array, values: Array) -> None:
    settings, reals, vectors = constants
    cells, first = settings[CELLS], (gate - settings[FIRST_GATE]) * settings[CELLS]
    from_input, from_state, own = sums[0][first:], sums[1][first:], vectors[gate]
    for at in range(cells):
        values[at] = from_input[at] + from_state[at]
    if settings[HAS_PEEPHOLE] and gate != CELL_GATE:
        for at in range(cells):
            values[at] += own[PEEPHOLE, at] * cell[at]
    if settings[HAS_NORM]:
        normalize(values, cells, own[NORM_WEIGHT], reals[NORM_EPSILON])
    function = settings[GATE_ACTIVATION] if gate == CELL_GATE else LOGISTIC
    for at in range(cells):
        values[at] = real_activation(values[at] + own[BIAS, at], function)


@routine
def _update_cells(
    constants: Any, place: Place, input_sums: Array, recurrent_sums: Array, gates: Array, cell: Array, hidden: Array
) -> None:
    settings, reals, _ = constants
    for gate in range(settings[FIRST_GATE], OUTPUT_GATE + 1):
        if gate == OUTPUT_GATE:
            for at in range(settings[CELLS]):
                forget = np.float64(gates[FORGET_GATE, at])
                admitted = gates[INPUT_GATE, at] if settings[FIRST_GATE] == INPUT_GATE else 1 - forget
                cell[at] = clipped(forget * cell[at] + admitted * gates[CELL_GATE, at], reals[CELL_CLIP])
        _gate(constants, gate, (input_sums, recurrent_sums), cell, gates[gate])
    for at in range(settings[CELLS]):
        hidden[at] = gates[OUTPUT_GATE, at] * real_activation(cell[at], settings[CELL_ACTIVATION])


@body
def _finish_projection(constants: Any, place: Place, sums: Array, output: Array) -> None:
    for at in range(constants[0][OUTPUTS]):
        output[at] = clipped(sums[at], constants[1][PROJECTION_CLIP])


_lstm = time_loop(_update_cells, _finish_projection)


@cpu_kernel(FloatLstm)
def prepare_float_lstm(plan: FloatLstm) -> Step:
    layer = plan.layer
    no_bias = np.zeros(layer.cells, np.float32)
    products = [
        stacked((gate.input_weights, no_bias) for gate in layer.gates.values()),
        stacked((gate.recurrent_weights, no_bias) for gate in layer.gates.values()),
    ]
    if projection := layer.projection:
        bias = np.zeros(layer.outputs, np.float32) if projection.bias is None else projection.bias
        products.append((projection.weights, bias))
    return prepare_time_loop(_lstm, products, constants_of(plan), np.dtype(np.float32), plan.time_major)
