"""The stages of the int8, 16x8 and basic LSTM, for one cell of one row."""

from collections.abc import Callable
from functools import cache
from typing import Any

from qarith.cuda import memory
from qarith.cuda.arrays import uploading
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.launching import parallel
from qarith.cuda.layer_norm import normalizer
from qarith.cuda.memory import Buffer
from qarith.cuda.product import Matrix
from qarith.cuda.requantize import Formula, integer_formula
from qarith.cuda.time_loop import GateStage, Stages, prepare_time_loop, sum_position
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import rescale
from qarith.fixedpoint.words import clamp, widen
from qarith.kernels.buffers import Step
from qarith.kernels.integer_lstm import next_cell, peephole_span, projection_body, saturate16, with_state_of
from qarith.kernels.lstm_settings import (
    CELL_GATE_TABLE,
    CELL_TABLE,
    LOGISTIC_TABLE,
    GateSettings,
    LayerSettings,
    gate_settings,
    layer_settings,
    peephole_weights,
    tables_of,
)
from qarith.kernels.product import centred_weights
from qarith.kernels.time_loop import INPUT_GATE, Place
from qarith.layers import GATE_NAMES
from qarith.plans.integer_lstm import GatePlan, IntegerLstm


@body
def _look_up(tables: Buffer, table: int, code: Word) -> Word:
    return widen(tables[(table << 16) + (widen(code) & 0xFFFF)])


@body
def _peephole_term(
    layer: LayerSettings, gate: GateSettings, weights: Buffer, place: Place, column: int, cell: Word
) -> Word:
    count, first = peephole_span(layer, place)
    if column >= count:
        return widen(0)
    index = (first + column) % layer.peephole_width
    terms = gate.peephole_body if index < gate.peephole_body_length else gate.peephole_tail
    return rescale(widen(weights[index]) * widen(cell), terms)


@cache
def _gate_kernel(rescaled: Formula) -> Any:
    @body
    def gate_value(at: int, arguments: Any) -> None:
        (layer, _), (gate, peephole), index, batch, input_sums, recurrent_sums, cell, values = arguments
        row, column, limit = at // layer.cells, at % layer.cells, layer.recurrent_limit
        position = sum_position(layer.cells, layer.first_gate, index, at)
        from_input, from_state = widen(input_sums[position]), widen(recurrent_sums[position])
        if layer.joint_accumulator:
            total = rescaled(from_input + from_state, gate.input, -32768, 32767)
        else:
            total = rescaled(from_input, gate.input, -32768, 32767)
            total = saturate16(total + rescaled(from_state, gate.recurrent, -limit, limit - 1))
        if gate.has_peephole:
            total = saturate16(total + _peephole_term(layer, gate, peephole, (row, batch), column, cell[at]))
        values[at] = total

    return parallel(gate_value)


@parallel
@body
def _update_cell(at: int, arguments: Any) -> None:
    (layer, tables), input_gate, forget_gate, cell_gate, cell = arguments
    forget = _look_up(tables, LOGISTIC_TABLE, forget_gate[at])
    admitted = _look_up(tables, LOGISTIC_TABLE, input_gate[at]) if layer.first_gate == INPUT_GATE else 32767 - forget
    update = admitted * _look_up(tables, CELL_GATE_TABLE, cell_gate[at])
    cell[at] = next_cell(forget, widen(cell[at]), update, layer.cell)


@parallel
@body
def _hidden(at: int, arguments: Any) -> None:
    (layer, tables), output_gate, cell, target, first, pitch = arguments
    low, high, zero_point = layer.hidden_limits
    product = _look_up(tables, LOGISTIC_TABLE, output_gate[at]) * _look_up(tables, CELL_TABLE, cell[at])
    value = clamp(rescale(product, layer.hidden), low, high)
    target[first + at // layer.cells * pitch + at % layer.cells] = value + zero_point


@cache
def _projection_kernel(rescaled: Formula) -> Any:
    @body
    def finish_projection(at: int, arguments: Any) -> None:
        (layer, _), sums, target, first, pitch = arguments
        row, column, (low, high, zero_point) = at // layer.outputs, at % layer.outputs, layer.projection_limits
        in_body = column < projection_body(layer, (row, sums.size // layer.outputs))
        value = rescaled(sums[at], layer.projection_body if in_body else layer.projection_tail, low, high)
        target[first + row * pitch + column] = value + zero_point

    return parallel(finish_projection)


def _norm(gate: GatePlan) -> Callable[[Buffer], None] | None:
    if gate.layer_norm is None:
        return None
    normalize = normalizer(gate.layer_norm)
    return lambda values: normalize(values, values)


@cuda_kernel(IntegerLstm)
def prepare_integer_lstm(plan: IntegerLstm) -> Step:
    matrices = [
        Matrix.pack(*(centred_weights(gate.input) for gate in plan.gates.values())),
        Matrix.pack(*(centred_weights(gate.recurrent) for gate in plan.gates.values())),
        *([Matrix.pack(centred_weights(plan.projection))] if plan.projection else []),
    ]
    constants = layer_settings(plan), memory.send(tables_of(plan))
    gates = {
        GATE_NAMES.index(name): GateStage((gate_settings(gate), memory.send(peephole_weights(gate))), _norm(gate))
        for name, gate in plan.gates.items()
    }
    rescaled = integer_formula(matrices[0].bias.dtype)
    stages = Stages(_gate_kernel(rescaled), _update_cell, _hidden, _projection_kernel(rescaled), constants, gates)
    return with_state_of(plan, uploading(prepare_time_loop(stages, matrices, plan.time_major)))
