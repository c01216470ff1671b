"""The stages of the float LSTM, for one cell of one row."""

from functools import partial
from typing import Any

import numpy as np

from qarith.cuda import memory
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.launching import for_each, parallel
from qarith.cuda.memory import Buffer
from qarith.cuda.product import Matrix
from qarith.cuda.time_loop import GateStage, Stages, prepare_time_loop, sum_position
from qarith.fixedpoint.compiler import Word, body
from qarith.kernels.activation import LOGISTIC, real_activation
from qarith.kernels.buffers import Step
from qarith.kernels.float_lstm import BIAS, NORM_WEIGHT, PEEPHOLE, clipped, normalize, settings_of, vectors_of
from qarith.kernels.time_loop import CELL_GATE, FORGET_GATE, INPUT_GATE, OUTPUT_GATE
from qarith.layers import GATE_NAMES
from qarith.plans.lstm import FloatLstm


@body
def _start(vectors: Buffer, gate: int, kind: int) -> int:
    """Where one of the four gates' three vectors begins."""
    return (3 * gate + kind) * (vectors.size // 12)


@parallel
@body
def _gate_value(at: int, arguments: Any) -> None:
    (settings, vectors), _, gate, _, input_sums, recurrent_sums, cell, values = arguments
    position = sum_position(settings.cells, settings.first_gate, gate, at)
    total = input_sums[position] + recurrent_sums[position]
    if settings.has_peephole and gate != CELL_GATE:
        total += vectors[_start(vectors, gate, PEEPHOLE) + at % settings.cells] * cell[at]
    values[at] = total


@parallel
@body
def _normalize_row(row: int, arguments: Any) -> None:
    (settings, vectors), gate, values = arguments
    cells, weight = settings.cells, vectors[_start(vectors, gate, NORM_WEIGHT) :]
    normalize(values[row * cells :], cells, weight, settings.norm_epsilon)


@body
def _activated(constants: Any, gate: int, values: Buffer, at: int) -> Word:
    settings, vectors = constants
    bias = vectors[_start(vectors, gate, BIAS) + at % settings.cells]
    return real_activation(values[at] + bias, settings.gate_activation if gate == CELL_GATE else LOGISTIC)


@parallel
@body
def _update_cell(at: int, arguments: Any) -> None:
    constants, input_gate, forget_gate, cell_gate, cell = arguments
    settings, _ = constants
    forget, coupled = _activated(constants, FORGET_GATE, forget_gate, at), settings.first_gate != INPUT_GATE
    admitted = 1 - forget if coupled else _activated(constants, INPUT_GATE, input_gate, at)
    update = admitted * _activated(constants, CELL_GATE, cell_gate, at)
    cell[at] = clipped(forget * np.float64(cell[at]) + update, settings.cell_clip)


@parallel
@body
def _hidden(at: int, arguments: Any) -> None:
    constants, output_gate, cell, target, first, pitch = arguments
    settings, _ = constants
    cells, function = settings.cells, settings.cell_activation
    value = _activated(constants, OUTPUT_GATE, output_gate, at) * real_activation(cell[at], function)
    target[first + at // cells * pitch + at % cells] = value


@parallel
@body
def _finish_projection(at: int, arguments: Any) -> None:
    (settings, _), sums, target, first, pitch = arguments
    outputs = settings.outputs
    target[first + at // outputs * pitch + at % outputs] = clipped(sums[at], settings.projection_clip)


@cuda_kernel(FloatLstm)
def prepare_float_lstm(plan: FloatLstm) -> Step:
    layer, constants = plan.layer, (settings_of(plan), memory.send(vectors_of(plan)))
    no_bias = np.zeros(layer.cells, np.float32)
    matrices = [
        Matrix.pack(*((gate.input_weights, no_bias) for gate in layer.gates.values())),
        Matrix.pack(*((gate.recurrent_weights, no_bias) for gate in layer.gates.values())),
    ]
    if projection := layer.projection:
        bias = np.zeros(layer.outputs, np.float32) if projection.bias is None else projection.bias
        matrices.append(Matrix.pack((projection.weights, bias)))

    def norm(gate: int, values: Buffer) -> None:
        for_each(_normalize_row, values.size // layer.cells, (constants, gate, values))

    has_norm = layer.forget_gate.layer_norm is not None
    gates = {
        gate: GateStage((), partial(norm, gate) if has_norm else None) for gate in map(GATE_NAMES.index, layer.gates)
    }
    stages = Stages(_gate_value, _update_cell, _hidden, _finish_projection, constants, gates)
    return prepare_time_loop(stages, matrices, plan.time_major)
