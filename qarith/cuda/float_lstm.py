"""The stages of the float LSTM, for one cell of one row."""

from functools import partial
from typing import Any

import numpy as np

from qarith.cuda import memory
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.launching import for_each, parallel
from qarith.cuda.memory import Buffer
from qarith.cuda.product import Matrix
from qarith.cuda.time_loop import Stages, prepare_time_loop
from qarith.fixedpoint.compiler import Word, body
from qarith.kernels import float_lstm as layout
from qarith.kernels.activation import LOGISTIC, real_activation
from qarith.kernels.buffers import Step
from qarith.kernels.float_lstm import clipped, constants_of, normalize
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
    (settings, _, vectors), gate, _, input_sums, recurrent_sums, cell, values = arguments
    cells, first_gate = settings[layout.CELLS], settings[layout.FIRST_GATE]
    position = (at // cells * (4 - first_gate) + gate - first_gate) * cells + at % cells
    total = input_sums[position] + recurrent_sums[position]
    if settings[layout.HAS_PEEPHOLE] and gate != CELL_GATE:
        total += vectors[_start(vectors, gate, layout.PEEPHOLE) + at % cells] * cell[at]
    values[at] = total


@parallel
@body
def _normalize_row(row: int, arguments: Any) -> None:
    (settings, reals, vectors), gate, values = arguments
    cells, weight = settings[layout.CELLS], vectors[_start(vectors, gate, layout.NORM_WEIGHT) :]
    normalize(values[row * cells :], cells, weight, reals[layout.NORM_EPSILON])


@body
def _activated(constants: Any, gate: int, values: Buffer, at: int) -> Word:
    settings, _, vectors = constants
    bias = vectors[_start(vectors, gate, layout.BIAS) + at % settings[layout.CELLS]]
    return real_activation(values[at] + bias, settings[layout.GATE_ACTIVATION] if gate == CELL_GATE else LOGISTIC)


@parallel
@body
def _update_cell(at: int, arguments: Any) -> None:
    constants, input_gate, forget_gate, cell_gate, cell = arguments
    settings, reals, _ = constants
    forget, coupled = _activated(constants, FORGET_GATE, forget_gate, at), settings[layout.FIRST_GATE] != INPUT_GATE
    admitted = 1 - forget if coupled else _activated(constants, INPUT_GATE, input_gate, at)
    update = admitted * _activated(constants, CELL_GATE, cell_gate, at)
    cell[at] = clipped(forget * np.float64(cell[at]) + update, reals[layout.CELL_CLIP])


@parallel
@body
def _hidden(at: int, arguments: Any) -> None:
    constants, output_gate, cell, target, first, pitch = arguments
    cells, function = constants[0][layout.CELLS], constants[0][layout.CELL_ACTIVATION]
    value = _activated(constants, OUTPUT_GATE, output_gate, at) * real_activation(cell[at], function)
    target[first + at // cells * pitch + at % cells] = value


@parallel
@body
def _finish_projection(at: int, arguments: Any) -> None:
    (settings, reals, _), sums, target, first, pitch = arguments
    outputs = settings[layout.OUTPUTS]
    target[first + at // outputs * pitch + at % outputs] = clipped(sums[at], reals[layout.PROJECTION_CLIP])


@cuda_kernel(FloatLstm)
def prepare_float_lstm(plan: FloatLstm) -> Step:
    layer, constants = plan.layer, memory.send(constants_of(plan))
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
    norms = {gate: partial(norm, gate) if has_norm else None for gate in map(GATE_NAMES.index, layer.gates)}
    stages = Stages(_gate_value, _update_cell, _hidden, _finish_projection, constants, norms)
    return prepare_time_loop(stages, matrices, plan.time_major)
