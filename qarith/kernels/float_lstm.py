"""One step of the float LSTM for one row. Products are float32, and the rest is float64 rounded to float32."""

import math
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, routine
from qarith.kernels.activation import FUNCTION_CODES, LOGISTIC, activate_row
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, as_records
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

# Each gate has three vectors.
PEEPHOLE, NORM_WEIGHT, BIAS = range(3)


class Settings(NamedTuple):
    cells: int
    outputs: int
    first_gate: int
    has_peephole: bool
    has_norm: bool
    gate_activation: int
    cell_activation: int
    cell_clip: float
    projection_clip: float
    norm_epsilon: float


def settings_of(plan: FloatLstm) -> Settings:
    layer = plan.layer
    return Settings(
        layer.cells,
        layer.outputs,
        first_gate=FORGET_GATE if layer.input_gate is None else INPUT_GATE,
        has_peephole=layer.forget_gate.peephole is not None,
        has_norm=layer.forget_gate.layer_norm is not None,
        gate_activation=FUNCTION_CODES[plan.gate_activation],
        cell_activation=FUNCTION_CODES[plan.cell_activation],
        cell_clip=float(layer.cell_clip or np.inf),
        projection_clip=float((layer.projection and layer.projection.clip) or np.inf),
        norm_epsilon=float(plan.norm_epsilon),
    )


def vectors_of(plan: FloatLstm) -> Array:
    """[gate, vector, cell], with zeros for what a gate lacks."""
    vectors = np.zeros((len(GATE_NAMES), 3, plan.layer.cells), np.float32)
    for name, gate in plan.layer.gates.items():
        for slot, values in ((PEEPHOLE, gate.peephole), (NORM_WEIGHT, gate.layer_norm), (BIAS, gate.bias)):
            vectors[GATE_NAMES.index(name), slot] = 0 if values is None else values
    return vectors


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
def _gate(settings: Settings, own: Array, gate: int, sums: tuple[Array, Array], cell: Array, values: Array) -> None:
    cells, first = settings.cells, (gate - settings.first_gate) * settings.cells
    from_input, from_state = sums[0][first:], sums[1][first:]
    for at in range(cells):
        values[at] = from_input[at] + from_state[at]
    if settings.has_peephole and gate != CELL_GATE:
        for at in range(cells):
            values[at] += own[PEEPHOLE, at] * cell[at]
    if settings.has_norm:
        normalize(values, cells, own[NORM_WEIGHT], settings.norm_epsilon)
    for at in range(cells):
        values[at] += own[BIAS, at]
    activate_row(values, values, cells, settings.gate_activation if gate == CELL_GATE else LOGISTIC)


@routine
def _update_cells(
    constants: Any, place: Place, input_sums: Array, recurrent_sums: Array, gates: Array, cell: Array, hidden: Array
) -> None:
    records, vectors = constants
    settings = records[0]
    for gate in range(settings.first_gate, OUTPUT_GATE + 1):
        if gate == OUTPUT_GATE:
            for at in range(settings.cells):
                forget = np.float64(gates[FORGET_GATE, at])
                admitted = gates[INPUT_GATE, at] if settings.first_gate == INPUT_GATE else 1 - forget
                cell[at] = clipped(forget * cell[at] + admitted * gates[CELL_GATE, at], settings.cell_clip)
        _gate(settings, vectors[gate], gate, (input_sums, recurrent_sums), cell, gates[gate])
    activate_row(cell, hidden, settings.cells, settings.cell_activation)
    for at in range(settings.cells):
        hidden[at] *= gates[OUTPUT_GATE, at]


@body
def _finish_projection(constants: Any, place: Place, sums: Array, output: Array) -> None:
    records, _ = constants
    settings = records[0]
    for at in range(settings.outputs):
        output[at] = clipped(sums[at], settings.projection_clip)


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
    constants = as_records(settings_of(plan)), vectors_of(plan)
    return prepare_time_loop(_lstm, products, constants, np.dtype(np.float32), plan.time_major)
