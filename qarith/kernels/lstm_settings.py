"""The constants of an integer LSTM, in the form that its CPU and CUDA kernels read."""

from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.rescaling import NO_TERMS, Terms
from qarith.kernels.activation import table16
from qarith.kernels.requantize import Limits, body_terms_of, limits_of, terms_of
from qarith.kernels.time_loop import FORGET_GATE, INPUT_GATE
from qarith.plans.integer_lstm import GatePlan, IntegerLstm

# The three logistic gates read one table, which keeps more of it in cache.
LOGISTIC_TABLE, CELL_GATE_TABLE, CELL_TABLE = range(3)
# A term that is not saturated is still clamped to twice the range of int16. That leaves the saturated sum as it is,
# and keeps it within 32 bits.
UNSATURATED = 2**16
SATURATED = 2**15


class CellUpdate(NamedTuple):
    forget: Terms
    update: Terms
    # The rescaled update lies in [-update_limit, update_limit).
    update_limit: int
    low: int
    high: int


class LayerSettings(NamedTuple):
    cells: int
    outputs: int
    # CIFG has no input gate.
    first_gate: int
    time_major: bool
    joint_accumulator: bool
    # The rescaled recurrent term lies in [-recurrent_limit, recurrent_limit).
    recurrent_limit: int
    # How many weights a peephole has, which need not be one for each cell.
    peephole_width: int
    cell: CellUpdate
    hidden: Terms
    hidden_limits: Limits
    projection_lanes: int
    projection_body: Terms
    projection_tail: Terms
    projection_limits: Limits


class GateSettings(NamedTuple):
    input: Terms
    recurrent: Terms
    has_norm: bool
    has_peephole: bool = False
    peephole_body_length: int = 0
    peephole_body: Terms = NO_TERMS
    peephole_tail: Terms = NO_TERMS


def layer_settings(plan: IntegerLstm) -> LayerSettings:
    gate, projection = plan.gates["forget_gate"], plan.projection_output or plan.hidden
    cells, outputs = gate.recurrent.weights.shape
    update_limit = SATURATED if plan.saturates_cell_update else UNSATURATED
    return LayerSettings(
        cells,
        outputs,
        first_gate=INPUT_GATE if "input_gate" in plan.gates else FORGET_GATE,
        time_major=bool(plan.time_major),
        joint_accumulator=plan.joint_accumulator,
        recurrent_limit=SATURATED if plan.saturates_recurrent_term else UNSATURATED,
        peephole_width=gate.peephole.weights.size if gate.peephole else 0,
        cell=CellUpdate(terms_of(plan.forget_rescale), terms_of(plan.update_rescale), update_limit, *plan.cell_range),
        hidden=terms_of(plan.hidden.rescale),
        hidden_limits=limits_of(plan.hidden),
        projection_lanes=projection.rescale.vector.lanes if projection.rescale.vector else 1,
        projection_body=body_terms_of(projection.rescale),
        projection_tail=terms_of(projection.rescale),
        projection_limits=limits_of(projection),
    )


def gate_settings(gate: GatePlan) -> GateSettings:
    settings = GateSettings(terms_of(gate.input_rescale), terms_of(gate.recurrent_rescale), gate.layer_norm is not None)
    if gate.peephole is None:
        return settings
    rescale = gate.peephole.rescale
    return settings._replace(
        has_peephole=True,
        peephole_body_length=rescale.vector.length if rescale.vector else 0,
        peephole_body=body_terms_of(rescale),
        peephole_tail=terms_of(rescale),
    )


def peephole_weights(gate: GatePlan) -> Array:
    """With a zero for each further cell."""
    weights = np.zeros(len(gate.input.weights), np.int16)
    if gate.peephole:
        weights[: gate.peephole.weights.size] = gate.peephole.weights
    return weights


def tables_of(plan: IntegerLstm) -> Array:
    activations = plan.gates["forget_gate"].activation, plan.gates["cell_gate"].activation, plan.cell_activation
    return np.stack([table16(activation) for activation in activations])
