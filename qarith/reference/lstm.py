"""The LSTMs, a step at a time. Each takes the input, the output state and the cell, and gives the same three."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.activation import REAL_FUNCTIONS, activation16
from qarith.reference.backend import formula
from qarith.reference.exact import Real, real
from qarith.reference.layer_norm import layer_norm
from qarith.reference.requantize import offset_and_clamp, rescale
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import dot
from qarith.reference.weighted import accumulate, refuse_fault

if TYPE_CHECKING:
    from qarith.plans.integer_lstm import GatePlan, IntegerLstm, Peephole
    from qarith.plans.layer_norm import LayerNorm
    from qarith.plans.lstm import FloatLstm

Step = Callable[..., tuple[Real, ...]]


@replaceable
def over_time(stages: Stages, step: Step, time_major: bool, x: Real, *state: Real) -> tuple[Real, ...]:
    """The first of the states is also the output of each step."""
    stages.time_axis = 0 if time_major else 1
    outputs = []
    for x_now in np.moveaxis(x, stages.time_axis, 0):
        state = step(x_now, *state)
        outputs.append(state[0])
    return np.stack(outputs, stages.time_axis), *state


@replaceable
def peephole_term(stages: Stages, cell: Real, peephole: Peephole, time_major: bool) -> Real:
    together = cell.reshape(1, -1) if time_major else cell
    weights = np.tile(real(peephole.weights), len(cell) if time_major else 1)
    term = np.zeros_like(together)
    term[:, : weights.size] = rescale(stages, weights * together[:, : weights.size], peephole.rescale)
    return term.reshape(cell.shape)


@replaceable
def normalize(stages: Stages, plan: LayerNorm, x: Real) -> Real:
    return layer_norm(stages, plan, x, inner_stages=False)


def _integer_gate(
    stages: Stages, plan: IntegerLstm, name: str, gate: GatePlan, x: Real, output: Real, cell: Real
) -> Real:
    input_acc = stages.keep(f"{name}.input_acc", accumulate(stages, x, gate.input, False))
    if not plan.joint_accumulator:
        total = stages.keep(f"{name}.input", stages.saturate(rescale(stages, input_acc, gate.input_rescale), 16))
    recurrent_acc = stages.keep(f"{name}.recurrent_acc", accumulate(stages, output, gate.recurrent, False))
    if plan.joint_accumulator:
        both = np.concatenate([x, output], axis=-1)
        refuse_fault(stages, gate.fault, both)
        if gate.input.accumulator.overflow == "wrap" and gate.input.accumulator.bits is None:
            acc = stages.wrap(input_acc + recurrent_acc)
        else:
            weights = np.concatenate([gate.input.weights, gate.recurrent.weights], axis=-1)
            acc = accumulate(stages, both, replace(gate.input, weights=weights), False)
        total = rescale(stages, acc, gate.input_rescale)
    else:
        term = rescale(stages, recurrent_acc, gate.recurrent_rescale)
        term = stages.saturate(term, 16) if plan.saturates_recurrent_term else term
        total = total + stages.tap(f"{name}.recurrent term", term)
    total = stages.keep(f"{name}.recurrent", stages.saturate(total, 16))
    if gate.peephole is not None:
        total = total + peephole_term(stages, cell, gate.peephole, plan.time_major)
        total = stages.keep(f"{name}.peephole", stages.saturate(total, 16))
    if gate.layer_norm is not None:
        total = stages.keep(f"{name}.layer_norm", normalize(stages, gate.layer_norm, total))
    return stages.keep(f"{name}.activation", activation16(stages, gate.activation, total))


def _integer_step(stages: Stages, plan: IntegerLstm, x: Real, output: Real, cell: Real) -> tuple[Real, Real]:
    def gate(name: str, cell: Real) -> Real:
        return stages.part(name, partial(_integer_gate, stages, plan, name), plan.gates[name], x, output, cell)

    # The output gate's peephole sees the new cell, so that gate has to wait for it.
    waits = plan.gates["output_gate"].peephole is not None
    gates = {name: gate(name, cell) for name in plan.gates if not (waits and name == "output_gate")}
    forget = gates["forget_gate"]
    product = stages.tap("forget gate times cell", forget * cell)
    kept = stages.tap("kept cell", stages.saturate(rescale(stages, product, plan.forget_rescale), 16))
    product = stages.tap("input gate times cell gate", gates.get("input_gate", 32767 - forget) * gates["cell_gate"])
    added = rescale(stages, product, plan.update_rescale)
    added = stages.tap("cell update", stages.saturate(added, 16) if plan.saturates_cell_update else added)
    cell = stages.keep("cell", stages.clamp(kept + added, *plan.cell_range))
    opening = gate("output_gate", cell) if waits else gates["output_gate"]
    squashed = stages.tap("cell activation", activation16(stages, plan.cell_activation, cell))
    hidden = rescale(stages, stages.tap("output gate times cell activation", opening * squashed), plan.hidden.rescale)
    output = stages.keep("hidden", offset_and_clamp(stages, hidden, plan.hidden))
    if plan.projection is not None and plan.projection_output is not None:
        acc = stages.keep("projection_acc", accumulate(stages, output, plan.projection, False))
        to_output = plan.projection_output.rescale
        if to_output.vector and plan.time_major:
            to_output = replace(to_output, vector=replace(to_output.vector, run=max(np.size(acc), 1)))
        output = offset_and_clamp(stages, rescale(stages, acc, to_output), plan.projection_output)
    return stages.keep("output", output), cell


@formula("IntegerLstm")
def integer_lstm(stages: Stages, plan: IntegerLstm, x: Real, output: Real, cell: Real) -> tuple[Real, ...]:
    step = partial(_integer_step, stages, plan)
    if plan.keeps_state:
        return over_time(stages, step, plan.time_major, x, output, cell)
    rest = np.full_like(output, plan.gates["forget_gate"].recurrent.input_zero_point), np.zeros_like(cell)
    return over_time(stages, step, plan.time_major, x, *rest)[0], output, cell


def _float_gate(stages: Stages, plan: FloatLstm, x: Real, output: Real, name: str, cell: Real) -> Real:
    gate = plan.layer.gates[name]
    no_bias = np.zeros(plan.layer.cells)
    bias_first = gate.bias if gate.layer_norm is None else no_bias
    from_input = dot(stages, "sum of products", x, gate.input_weights, real(bias_first), False)
    total = stages.keep(f"{name}.input", from_input)
    recurrent = dot(stages, "sum of products", output, gate.recurrent_weights, no_bias, False)
    total = stages.keep(f"{name}.recurrent", total + recurrent)
    if gate.peephole is not None:
        total = stages.keep(f"{name}.peephole", total + gate.peephole * cell)
    if gate.layer_norm is not None:
        deviation = np.sqrt(total.var(axis=-1, keepdims=True) + plan.norm_epsilon)
        normalized = (total - total.mean(axis=-1, keepdims=True)) / deviation
        total = stages.keep(f"{name}.layer_norm", gate.layer_norm * normalized + gate.bias)
    function = plan.gate_activation if name == "cell_gate" else "logistic"
    return stages.keep(f"{name}.activation", REAL_FUNCTIONS[function](total))


def _float_step(stages: Stages, plan: FloatLstm, x: Real, output: Real, cell: Real) -> tuple[Real, Real]:
    layer, gate = plan.layer, partial(_float_gate, stages, plan, x, output)
    waits = layer.output_gate.peephole is not None
    gates = {name: gate(name, cell) for name in layer.gates if not (waits and name == "output_gate")}
    forget, limit = gates["forget_gate"], layer.cell_clip or np.inf
    cell = stages.tap("kept cell", forget * cell) + gates.get("input_gate", 1 - forget) * gates["cell_gate"]
    cell = stages.keep("cell", stages.clamp(cell, -limit, limit))
    opening = gate("output_gate", cell) if waits else gates["output_gate"]
    output = stages.keep("hidden", opening * REAL_FUNCTIONS[plan.cell_activation](cell))
    if projection := layer.projection:
        bias = np.zeros(layer.outputs) if projection.bias is None else projection.bias
        limit = projection.clip or np.inf
        projected = dot(stages, "sum of products", output, projection.weights, real(bias), False)
        output = stages.clamp(stages.keep("projection_acc", projected), -limit, limit)
    return stages.keep("output", output), cell


@formula("FloatLstm")
def float_lstm(stages: Stages, plan: FloatLstm, x: Real, output: Real, cell: Real) -> tuple[Real, ...]:
    return over_time(stages, partial(_float_step, stages, plan), plan.time_major, x, output, cell)
