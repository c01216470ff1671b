"""One step of the int8, 16x8 or basic LSTM for one row, from the gates' sums to the hidden value."""

from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, routine
from qarith.fixedpoint.rescaling import Terms, as_right_shift, rescale, shifts_right
from qarith.fixedpoint.words import clamp
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, as_records
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.layer_norm import normalize_row, parameters_of, parts_of
from qarith.kernels.lstm_settings import (
    CELL_GATE_TABLE,
    CELL_TABLE,
    LOGISTIC_TABLE,
    UNSATURATED,
    CellUpdate,
    GateSettings,
    LayerSettings,
    gate_settings,
    layer_settings,
    peephole_weights,
    tables_of,
)
from qarith.kernels.product import centred_weights
from qarith.kernels.requantize import read_terms, rescaled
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
from qarith.plans.integer_lstm import IntegerLstm


class _Constants(NamedTuple):
    """`layer` is one record. The next four have a row for each gate, of which CIFG leaves the first unused."""

    layer: Array
    gates: Array
    peepholes: Array
    norm_parts: Array
    norm_parameters: Array
    tables: Array


def _constants_of(plan: IntegerLstm) -> _Constants:
    gates = [plan.gates.get(name, plan.gates["forget_gate"]) for name in GATE_NAMES]
    norms = [gate.layer_norm for gate in gates]
    return _Constants(
        as_records(layer_settings(plan)),
        as_records(*map(gate_settings, gates)),
        np.stack([peephole_weights(gate) for gate in gates]),
        as_records(*(part for norm in norms for part in parts_of(norm))).reshape(len(gates), -1),
        np.stack([parameters_of(norm) if norm else np.zeros((2, 1), np.int32) for norm in norms]),
        tables_of(plan),
    )


@body
def saturate16(x: Word) -> Word:
    return clamp(x, -32768, 32767)


@body
def next_cell(forget: Word, cell: Word, update: Word, settings: CellUpdate) -> Word:
    """`update` is the input gate times the cell gate."""
    added = clamp(rescale(update, settings.update), -settings.update_limit, settings.update_limit - 1)
    return clamp(saturate16(rescale(forget * cell, settings.forget)) + added, settings.low, settings.high)


@body
def projection_body(layer: LayerSettings, place: Place) -> int:
    """How many of a row's outputs lie in whole vectors of the rows that are processed together."""
    row, batch = place
    first, together = (row * layer.outputs, batch * layer.outputs) if layer.time_major else (0, layer.outputs)
    return clamp(together - together % layer.projection_lanes - first, 0, layer.outputs)


@body
def peephole_span(layer: LayerSettings, place: Place) -> tuple[int, int]:
    """How many of a row's cells get a term, and which weight the first takes."""
    (row, batch), width = place, layer.peephole_width
    if not layer.time_major:
        return width, 0
    return clamp(batch * width - row * layer.cells, 0, layer.cells), row * layer.cells % width


@routine
def _add_peephole(
    layer: LayerSettings, gate: GateSettings, weights: Array, place: Place, cell: Array, values: Array
) -> None:
    count, index = peephole_span(layer, place)
    at = 0
    while at < count:
        in_body = index < gate.peephole_body_length
        terms = read_terms(gate.peephole_body if in_body else gate.peephole_tail)
        size = min(LANES, count - at, (gate.peephole_body_length if in_body else layer.peephole_width) - index)
        term = clamp(rescale(load(weights, index, size) * load(cell, at, size), terms), -UNSATURATED, UNSATURATED - 1)
        store(values, at, size, load(values, at, size) + term)
        at, index = at + size, (index + size if index + size < layer.peephole_width else 0)


@body
def _add_products(layer: LayerSettings, by_input: Terms, by_state: Terms, sums: Any, first: int, values: Array) -> None:
    (input_sums, recurrent_sums), limit, joint = sums, layer.recurrent_limit, layer.joint_accumulator
    for at in range(0, layer.cells, LANES):
        from_input, from_state = load(input_sums, first + at, LANES), load(recurrent_sums, first + at, LANES)
        total = rescaled(from_input + from_state if joint else from_input, by_input, -32768, 32767)
        store(values, at, LANES, total if joint else total + rescaled(from_state, by_state, -limit, limit - 1))


@body
def _activate(table: Array, codes: Array, values: Array, count: int) -> None:
    for at in range(count):
        values[at] = table[np.uint16(codes[at])]


@body
def _next_cells(layer: LayerSettings, gates: Array, cell: Array) -> None:
    stored, is_coupled = layer.cell, layer.first_gate != INPUT_GATE
    terms = read_terms(stored.forget), read_terms(stored.update)
    settings = CellUpdate(*terms, stored.update_limit, stored.low, stored.high)
    for at in range(0, layer.cells, LANES):
        forget = load(gates[FORGET_GATE], at, LANES)
        admitted = 32767 - forget if is_coupled else load(gates[INPUT_GATE], at, LANES)
        update = admitted * load(gates[CELL_GATE], at, LANES)
        store(cell, at, LANES, next_cell(forget, load(cell, at, LANES), update, settings))


@body
def _update_cells(
    constants: _Constants, place: Place, input_sums: Array, state_sums: Array, gates: Array, cell: Array, hidden: Array
) -> None:
    """Every gate begins before any is finished, so that on a short row one does not wait for another."""
    layer, tables, sums = constants.layer[0], constants.tables, (input_sums, state_sums)
    for index in range(layer.first_gate, OUTPUT_GATE + 1):
        gate, first = constants.gates[index], (index - layer.first_gate) * layer.cells
        by_input, by_state = read_terms(gate.input), read_terms(gate.recurrent)
        if shifts_right(by_input) and shifts_right(by_state):
            _add_products(layer, as_right_shift(by_input), as_right_shift(by_state), sums, first, gates[index])
        else:
            _add_products(layer, by_input, by_state, sums, first, gates[index])
    for index in range(layer.first_gate, OUTPUT_GATE + 1):
        gate, values = constants.gates[index], gates[index]
        if index == OUTPUT_GATE:  # Its peephole sees the next cell.
            _next_cells(layer, gates, cell)
        if gate.has_peephole:
            _add_peephole(layer, gate, constants.peepholes[index], place, cell, values)
        if gate.has_norm:
            normalize_row(values[: layer.cells], values, constants.norm_parameters[index], constants.norm_parts[index])
        _activate(tables[CELL_GATE_TABLE if index == CELL_GATE else LOGISTIC_TABLE], values, values, layer.cells)
    _activate(tables[CELL_TABLE], cell, hidden, layer.cells)
    terms, limits = read_terms(layer.hidden), layer.hidden_limits
    low, high, zero_point = limits.low, limits.high, limits.zero_point
    for at in range(0, layer.cells, LANES):
        product = load(gates[OUTPUT_GATE], at, LANES) * load(hidden, at, LANES)
        store(hidden, at, LANES, clamp(rescale(product, terms), low, high) + zero_point)


@body
def _finish_projection(constants: _Constants, place: Place, sums: Array, output: Array) -> None:
    layer = constants.layer[0]
    limits, body_length, at = layer.projection_limits, projection_body(layer, place), 0
    while at < layer.outputs:
        in_body = at < body_length
        terms = read_terms(layer.projection_body if in_body else layer.projection_tail)
        store(output, at, LANES, rescaled(load(sums, at, LANES), terms, limits.low, limits.high) + limits.zero_point)
        at = min(at + LANES, body_length) if in_body else at + LANES


_lstm = time_loop(_update_cells, _finish_projection)


def with_state_of(plan: IntegerLstm, step: Step) -> Step:
    """`step` itself, unless the plan keeps no state."""
    zero_point = plan.gates["forget_gate"].recurrent.input_zero_point

    def from_rest(x: Array, output: Array, cell: Array) -> tuple[Array, Array, Array]:
        rest = np.full(output.shape, zero_point, output.dtype), np.zeros(cell.shape, cell.dtype)
        return step(x, *rest)[0], output.copy(), cell.copy()

    return step if plan.keeps_state else from_rest


@cpu_kernel(IntegerLstm)
def prepare_integer_lstm(plan: IntegerLstm) -> Step:
    gates = plan.gates.values()
    products = [
        stacked(centred_weights(gate.input) for gate in gates),
        stacked(centred_weights(gate.recurrent) for gate in gates),
        *([centred_weights(plan.projection)] if plan.projection else []),
    ]
    step = prepare_time_loop(_lstm, products, _constants_of(plan), plan.hidden.dtype, plan.time_major)
    return with_state_of(plan, step)
