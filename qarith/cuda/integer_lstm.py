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
from qarith.cuda.time_loop import Stages, prepare_time_loop
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import rescale
from qarith.fixedpoint.words import clamp, widen
from qarith.kernels import integer_lstm as layout
from qarith.kernels.buffers import Step
from qarith.kernels.integer_lstm import (
    cell_limits,
    constants_of,
    next_cell,
    peephole_span,
    projection_body,
    saturate16,
    with_state_of,
)
from qarith.kernels.product import centred_weights
from qarith.kernels.requantize import terms_at
from qarith.kernels.time_loop import INPUT_GATE
from qarith.layers import GATE_NAMES
from qarith.plans.integer_lstm import GatePlan, IntegerLstm


@body
def _look_up(tables: Buffer, table: int, code: Word) -> Word:
    return widen(tables[(table << 16) + (widen(code) & 0xFFFF)])


@body
def _peephole_term(settings: Buffer, own: Buffer, weights: Buffer, place: Any, column: int, cell: Word) -> Word:
    count, first = peephole_span(settings, place)
    if column >= count:
        return widen(0)
    index = (first + column) % settings[layout.PEEPHOLE_WIDTH]
    in_body = index < own[layout.PEEPHOLE_BODY_LENGTH]
    terms = terms_at(own, layout.PEEPHOLE_BODY_TERMS if in_body else layout.PEEPHOLE_TAIL_TERMS)
    return rescale(widen(weights[index]) * widen(cell), terms)


@cache
def _gate_kernel(rescaled: Formula) -> Any:
    @body
    def gate_value(at: int, arguments: Any) -> None:
        (settings, gate_settings, peepholes, _), gate, batch, input_sums, recurrent_sums, cell, values = arguments
        cells, first_gate, limit = settings[layout.CELLS], settings[layout.FIRST_GATE], settings[layout.RECURRENT_LIMIT]
        row, column, own = at // cells, at % cells, gate_settings[gate * (gate_settings.size // 4) :]
        position = (row * (4 - first_gate) + gate - first_gate) * cells + column
        from_input, from_state = widen(input_sums[position]), widen(recurrent_sums[position])
        joint = settings[layout.JOINT]
        total = rescaled(from_input + joint * from_state, terms_at(own, layout.INPUT_TERMS), -32768, 32767)
        if not joint:
            total = saturate16(total + rescaled(from_state, terms_at(own, layout.RECURRENT_TERMS), -limit, limit - 1))
        if own[layout.HAS_PEEPHOLE]:
            weights = peepholes[gate * (peepholes.size // 4) :]
            total = saturate16(total + _peephole_term(settings, own, weights, (row, batch), column, cell[at]))
        values[at] = total

    return parallel(gate_value)


@parallel
@body
def _update_cell(at: int, arguments: Any) -> None:
    (settings, _, _, tables), input_gate, forget_gate, cell_gate, cell = arguments
    forget = _look_up(tables, layout.LOGISTIC_TABLE, forget_gate[at])
    coupled = settings[layout.FIRST_GATE] != INPUT_GATE
    admitted = 32767 - forget if coupled else _look_up(tables, layout.LOGISTIC_TABLE, input_gate[at])
    update = admitted * _look_up(tables, layout.CELL_GATE_TABLE, cell_gate[at])
    terms = terms_at(settings, layout.FORGET_TERMS), terms_at(settings, layout.UPDATE_TERMS)
    cell[at] = next_cell(forget, widen(cell[at]), update, terms, cell_limits(settings))


@body
def _limits_at(settings: Buffer, at: int) -> tuple[int, int, int]:
    return settings[at], settings[at + 1], settings[at + 2]


@parallel
@body
def _hidden(at: int, arguments: Any) -> None:
    (settings, _, _, tables), output_gate, cell, target, first, pitch = arguments
    cells, (low, high, zero_point) = settings[layout.CELLS], _limits_at(settings, layout.HIDDEN_LIMITS)
    product = _look_up(tables, layout.LOGISTIC_TABLE, output_gate[at]) * _look_up(tables, layout.CELL_TABLE, cell[at])
    value = clamp(rescale(product, terms_at(settings, layout.HIDDEN_TERMS)), low, high)
    target[first + at // cells * pitch + at % cells] = value + zero_point


@cache
def _projection_kernel(rescaled: Formula) -> Any:
    @body
    def finish_projection(at: int, arguments: Any) -> None:
        (settings, _, _, _), sums, target, first, pitch = arguments
        outputs, (low, high, zero_point) = settings[layout.OUTPUTS], _limits_at(settings, layout.PROJECTION_LIMITS)
        in_body = at % outputs < projection_body(settings, (at // outputs, sums.size // outputs))
        terms = terms_at(settings, layout.PROJECTION_BODY_TERMS if in_body else layout.PROJECTION_TERMS)
        value = rescaled(sums[at], terms, low, high)
        target[first + at // outputs * pitch + at % outputs] = value + zero_point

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
    settings, gate_settings, vectors, tables = constants_of(plan)
    constants = memory.send((settings, gate_settings, vectors[:, layout.PEEPHOLE_WEIGHTS], tables))
    norms = {GATE_NAMES.index(name): _norm(gate) for name, gate in plan.gates.items()}
    rescaled = integer_formula(matrices[0].bias.dtype)
    stages = Stages(_gate_kernel(rescaled), _update_cell, _hidden, _projection_kernel(rescaled), constants, norms)
    return with_state_of(plan, uploading(prepare_time_loop(stages, matrices, plan.time_major)))
