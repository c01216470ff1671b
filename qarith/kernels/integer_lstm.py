"""One step of the int8, 16x8 or basic LSTM for one row, from the gates' sums to the hidden value."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, routine
from qarith.fixedpoint.rescaling import Terms, as_right_shift, rescale, shifts_right
from qarith.fixedpoint.words import clamp
from qarith.kernels.activation import table16
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.layer_norm import SETTINGS, normalize_row, parameters_of, settings_of
from qarith.kernels.product import centred_weights
from qarith.kernels.requantize import limits_of, rescaled, terms_at, terms_of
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
from qarith.plans.integer_lstm import GatePlan, IntegerLstm

# Numba's dispatch costs time for each argument, so the scalars travel in two arrays. First, the layer's settings:
CELLS, OUTPUTS, FIRST_GATE, JOINT, RECURRENT_LIMIT, TIME_MAJOR, CELL_LOW, CELL_HIGH = range(8)
FORGET_TERMS, UPDATE_TERMS, HIDDEN_TERMS, HIDDEN_LIMITS, PROJECTION_TERMS, PROJECTION_LIMITS = 8, 14, 20, 26, 29, 35
UPDATE_LIMIT, PEEPHOLE_WIDTH, PROJECTION_LANES, PROJECTION_BODY_TERMS = range(38, 42)
# Then a row of settings for each gate, which ends with those of its layer norm.
HAS_PEEPHOLE, HAS_NORM, PEEPHOLE_BODY_LENGTH = range(3)
INPUT_TERMS, RECURRENT_TERMS, PEEPHOLE_BODY_TERMS, PEEPHOLE_TAIL_TERMS, NORM_SETTINGS = 3, 9, 15, 21, 27
# Each gate has three vectors: the layer norm's weight and bias, and this one.
PEEPHOLE_WEIGHTS = 2
# The three logistic gates read one table, which keeps more of it in cache.
LOGISTIC_TABLE, CELL_GATE_TABLE, CELL_TABLE = range(3)


def _gate_settings(gate: GatePlan) -> Array:
    settings = np.zeros(NORM_SETTINGS + SETTINGS, np.int64)
    settings[INPUT_TERMS:PEEPHOLE_BODY_TERMS] = *terms_of(gate.input_rescale), *terms_of(gate.recurrent_rescale)
    if gate.peephole:
        tail, vector = gate.peephole.rescale, gate.peephole.rescale.vector
        settings[[HAS_PEEPHOLE, PEEPHOLE_BODY_LENGTH]] = True, vector.length if vector else 0
        in_body = tail.throughout(vector.rule) if vector else tail
        settings[PEEPHOLE_BODY_TERMS:NORM_SETTINGS] = *terms_of(in_body), *terms_of(tail)
    if gate.layer_norm:
        settings[HAS_NORM], settings[NORM_SETTINGS:] = True, settings_of(gate.layer_norm)
    return settings


def _gate_vectors(gate: GatePlan) -> Array:
    vectors = np.zeros((3, len(gate.input.weights) + LANES), np.int32)
    if gate.layer_norm:
        vectors[:PEEPHOLE_WEIGHTS] = parameters_of(gate.layer_norm)
    if gate.peephole:
        vectors[PEEPHOLE_WEIGHTS, : gate.peephole.weights.size] = gate.peephole.weights
    return vectors


def constants_of(plan: IntegerLstm) -> tuple[Array, Array, Array, Array]:
    """The layer's settings, each gate's settings and vectors, and the tables. CIFG leaves the first gate's unused."""
    gates = [plan.gates.get(name, plan.gates["forget_gate"]) for name in GATE_NAMES]
    # Twice the int16 range leaves the saturated sum as it is, and keeps it within 32 bits.
    recurrent_limit = 2**15 if plan.saturates_recurrent_term else 2**16
    first_gate = INPUT_GATE if "input_gate" in plan.gates else FORGET_GATE
    settings = [*gates[0].recurrent.weights.shape, first_gate, plan.joint_accumulator, recurrent_limit]
    settings += [plan.time_major, *plan.cell_range, *terms_of(plan.forget_rescale), *terms_of(plan.update_rescale)]
    for stage in (plan.hidden, plan.projection_output or plan.hidden):
        settings += [*terms_of(stage.rescale), *limits_of(stage)]
    peephole, to_output = gates[FORGET_GATE].peephole, (plan.projection_output or plan.hidden).rescale
    settings += [2**15 if plan.saturates_cell_update else 2**16, peephole.weights.size if peephole else 0]
    in_body = to_output.throughout(to_output.vector.rule) if to_output.vector else to_output
    settings += [to_output.vector.lanes if to_output.vector else 1, *terms_of(in_body)]
    activations = gates[FORGET_GATE].activation, gates[CELL_GATE].activation, plan.cell_activation
    return (
        np.array(settings, np.int64),
        np.stack([_gate_settings(gate) for gate in gates]),
        np.stack([_gate_vectors(gate) for gate in gates]),
        np.stack([table16(activation) for activation in activations]),
    )


@body
def saturate16(x: Word) -> Word:
    return clamp(x, -32768, 32767)


@body
def next_cell(forget: Word, cell: Word, update: Word, terms: tuple[Terms, Terms], limits: tuple[int, int, int]) -> Word:
    """`update` is the input gate times the cell gate."""
    update_limit, low, high = limits
    added = clamp(rescale(update, terms[1]), -update_limit, update_limit - 1)
    return clamp(saturate16(rescale(forget * cell, terms[0])) + added, low, high)


@body
def cell_limits(settings: Array) -> tuple[int, int, int]:
    return settings[UPDATE_LIMIT], settings[CELL_LOW], settings[CELL_HIGH]


@body
def projection_body(settings: Array, place: Place) -> int:
    """How many of a row's outputs lie in whole vectors of the rows that are processed together."""
    outputs = settings[OUTPUTS]
    row, batch = place
    first, together = (row * outputs, batch * outputs) if settings[TIME_MAJOR] else (0, outputs)
    return clamp(together - together % settings[PROJECTION_LANES] - first, 0, outputs)


@body
def peephole_span(settings: Array, place: Place) -> tuple[int, int]:
    """How many of a row's cells get a term, and which weight the first takes."""
    cells, width = settings[CELLS], settings[PEEPHOLE_WIDTH]
    row, batch = place
    if not settings[TIME_MAJOR]:
        return width, 0
    return clamp(batch * width - row * cells, 0, cells), row * cells % width


@routine
def _add_peephole(constants: Any, gate: int, place: Place, cell: Array, values: Array) -> None:
    settings, gate_settings, vectors, _ = constants
    own, weights = gate_settings[gate], vectors[gate, PEEPHOLE_WEIGHTS]
    count, index = peephole_span(settings, place)
    at = 0
    while at < count:
        in_body = index < own[PEEPHOLE_BODY_LENGTH]
        terms = terms_at(own, PEEPHOLE_BODY_TERMS if in_body else PEEPHOLE_TAIL_TERMS)
        size = min(LANES, count - at, (own[PEEPHOLE_BODY_LENGTH] if in_body else settings[PEEPHOLE_WIDTH]) - index)
        term = clamp(rescale(load(weights, index, size) * load(cell, at, size), terms), -65536, 65535)
        store(values, at, size, load(values, at, size) + term)
        at, index = at + size, (index + size if index + size < settings[PEEPHOLE_WIDTH] else 0)


@body
def _add_products(settings: Array, terms: Any, sums: tuple[Array, Array], first: int, values: Array) -> None:
    limit, joint = settings[RECURRENT_LIMIT], settings[JOINT]
    for at in range(0, settings[CELLS], LANES):
        from_input, from_state = load(sums[0], first + at, LANES), load(sums[1], first + at, LANES)
        total = rescaled(from_input + from_state if joint else from_input, terms[0], -32768, 32767)
        store(values, at, LANES, total if joint else total + rescaled(from_state, terms[1], -limit, limit - 1))


@body
def _activate(table: Array, codes: Array, values: Array, count: int) -> None:
    for at in range(count):
        values[at] = table[np.uint16(codes[at])]


@body
def _begin_gate(constants: Any, gate: int, sums: tuple[Array, Array], values: Array) -> None:
    settings, own = constants[0], constants[1][gate]
    terms = terms_at(own, INPUT_TERMS), terms_at(own, RECURRENT_TERMS)
    first = (gate - settings[FIRST_GATE]) * settings[CELLS]
    if shifts_right(terms[0]) and shifts_right(terms[1]):
        _add_products(settings, (as_right_shift(terms[0]), as_right_shift(terms[1])), sums, first, values)
    else:
        _add_products(settings, terms, sums, first, values)


@body
def _finish_gate(constants: Any, gate: int, place: Place, cell: Array, values: Array) -> None:
    settings, gate_settings, vectors, tables = constants
    own, cells = gate_settings[gate], settings[CELLS]
    if own[HAS_PEEPHOLE]:
        _add_peephole(constants, gate, place, cell, values)
    if own[HAS_NORM]:
        normalize_row(values[:cells], values, vectors[gate], own[NORM_SETTINGS:])
    _activate(tables[CELL_GATE_TABLE if gate == CELL_GATE else LOGISTIC_TABLE], values, values, cells)


@body
def _next_cells(settings: Array, gates: Array, cell: Array) -> None:
    terms = terms_at(settings, FORGET_TERMS), terms_at(settings, UPDATE_TERMS)
    limits, coupled = cell_limits(settings), settings[FIRST_GATE] != INPUT_GATE
    for at in range(0, settings[CELLS], LANES):
        forget = load(gates[FORGET_GATE], at, LANES)
        admitted = 32767 - forget if coupled else load(gates[INPUT_GATE], at, LANES)
        update = admitted * load(gates[CELL_GATE], at, LANES)
        store(cell, at, LANES, next_cell(forget, load(cell, at, LANES), update, terms, limits))


@body
def _update_cells(
    constants: Any, place: Place, input_sums: Array, recurrent_sums: Array, gates: Array, cell: Array, hidden: Array
) -> None:
    """Every gate begins before any is finished, so that on a short row one does not wait for another."""
    settings, _, _, tables = constants
    for gate in range(settings[FIRST_GATE], OUTPUT_GATE + 1):
        _begin_gate(constants, gate, (input_sums, recurrent_sums), gates[gate])
    for gate in range(settings[FIRST_GATE], OUTPUT_GATE + 1):
        if gate == OUTPUT_GATE:
            _next_cells(settings, gates, cell)
        _finish_gate(constants, gate, place, cell, gates[gate])
    _activate(tables[CELL_TABLE], cell, hidden, settings[CELLS])
    terms = terms_at(settings, HIDDEN_TERMS)
    low, high, zero_point = settings[HIDDEN_LIMITS], settings[HIDDEN_LIMITS + 1], settings[HIDDEN_LIMITS + 2]
    for at in range(0, settings[CELLS], LANES):
        product = load(gates[OUTPUT_GATE], at, LANES) * load(hidden, at, LANES)
        store(hidden, at, LANES, clamp(rescale(product, terms), low, high) + zero_point)


@body
def _finish_projection(constants: Any, place: Place, sums: Array, output: Array) -> None:
    settings = constants[0]
    at_limits, in_body = PROJECTION_LIMITS, projection_body(settings, place)
    low, high, zero_point = settings[at_limits], settings[at_limits + 1], settings[at_limits + 2]
    for start, stop, at_terms in ((0, in_body, PROJECTION_BODY_TERMS), (in_body, settings[OUTPUTS], PROJECTION_TERMS)):
        terms = terms_at(settings, at_terms)
        for at in range(start, stop, LANES):
            store(output, at, LANES, rescaled(load(sums, at, LANES), terms, low, high) + zero_point)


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
    step = prepare_time_loop(_lstm, products, constants_of(plan), plan.hidden.dtype, plan.time_major)
    return with_state_of(plan, step)
