"""Fits any finished plan to the word widths that a runtime's record states, so that no planner need know of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, signed_range
from qarith._support.domains import FLOAT_RULES
from qarith.fixedpoint.rescaling import quantize_multipliers
from qarith.plans.accumulator import USUAL, Accumulator
from qarith.plans.activation import FixedPointActivation8
from qarith.plans.nesting import children_of, with_children
from qarith.plans.protocol import Plan
from qarith.plans.rescale import Requantize, Rescale
from qarith.plans.softmax import FixedPointSoftmax
from qarith.plans.window import Window
from qarith.runtimes.record import Runtime

# Every plan is searched for an accumulator, so the search passes over these.
_HOLDING_NONE = {int, float, bool, str, type(None), np.ndarray, Rescale, Requantize, Window}


def _with_multiplier_of(rescale: Rescale, bits: int) -> Rescale:
    """From the real scale, since a multiplier that was first rounded to 32 bits can lie on a tie that it did not."""
    multiplier, shift = quantize_multipliers(rescale.scale, bits)
    narrow = Rescale.fixed(rescale.rule, multiplier << (32 - bits), shift, rescale.vector)
    if np.array_equal(narrow.scale, rescale.scale):
        return rescale  # It fits already. It may stand for a shift, whose rounding a normalized pair would change.
    if (shift > rescale.shift).any():
        Rescale.by(narrow.rule, narrow.scale, narrow.vector)  # Refuses a carry beyond the rule's longest shift.
    return narrow if rescale.rule in FLOAT_RULES else replace(narrow, scale=rescale.scale)


def _fitted(part: Any, accumulator: Accumulator, multiplier_bits: int) -> Any:
    if isinstance(part, Accumulator):
        return part if accumulator == USUAL else accumulator
    if isinstance(part, Rescale):
        return part if multiplier_bits == 32 else _with_multiplier_of(part, multiplier_bits)
    fitted = with_children(part, lambda child: _fitted(child, accumulator, multiplier_bits))
    if isinstance(part, FixedPointSoftmax | FixedPointActivation8) and fitted.rescale.shift > part.rescale.shift:
        return replace(fitted, radius=part.radius >> 1)  # A multiplier that rounds up to 1 lengthens the guarded shift.
    return fitted


def at_widths_of(runtime: Runtime, plan: Plan) -> Plan:
    """With every `Accumulator` and every `Rescale` in it as the runtime has them."""
    accumulator = Accumulator(runtime.accumulator_bits, runtime.accumulator_overflow)
    if accumulator == USUAL and runtime.multiplier_bits == 32:
        return plan
    return _fitted(plan, accumulator, runtime.multiplier_bits)


def has_own_accumulator(part: Any) -> bool:
    if isinstance(part, Accumulator):
        return part != USUAL
    children = children_of(part).values()
    return any(has_own_accumulator(child) for child in children if type(child) not in _HOLDING_NONE)


def can_overflow(plan: Plan, *inputs: Array) -> bool:
    """Whether any input can take a stage beyond its word. No partial sum lies outside the span of the whole."""
    for stage in plan.spans(*inputs):
        lowest, highest = signed_range(stage.bits)
        if np.min(stage.span.low) < lowest or np.max(stage.span.high) > highest:
            return True
    return False
