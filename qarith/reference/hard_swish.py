"""HARD_SWISH in 16-bit fixed point."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qarith._support.arguments import type_range
from qarith.reference.backend import formula
from qarith.reference.exact import Real, wrap
from qarith.reference.requantize import by_position
from qarith.reference.stages import Stages
from qarith.reference.steps import divide, high_multiply

if TYPE_CHECKING:
    from qarith.plans.hard_swish import HardSwish

# How the product with the gate drops its low bits, by how the shifts round.
_PRODUCT_ROUNDINGS = {"half_away": "trunc", "half_up": "floor"}


def _third(stages: Stages, plan: HardSwish, x: Real, rounding: str) -> Real:
    """x / 3 in Q0.15, which saturates at -1 and 1."""
    if plan.gate_shift <= 0:
        product = high_multiply(stages, "gate's multiply", x, plan.gate_multiplier, 16)
        return divide(stages, "gate's shift", product, 2.0**-plan.gate_shift, rounding)
    # The multiplier is at least a half, so with one doubling kept for last, what saturates early does so again.
    early = stages.saturate(x * 2.0 ** (plan.gate_shift - 1), 16)
    return stages.saturate(2 * high_multiply(stages, "gate's multiply", early, plan.gate_multiplier, 16), 16)


@formula("HardSwish")
def hard_swish(stages: Stages, plan: HardSwish, x: Real) -> Real:
    fine = stages.tap("centred input", x - plan.input.zero_point) * 2**7
    third = by_position(stages, lambda rounding: _third(stages, plan, fine, rounding), "half_away", plan.vector)
    gate = stages.keep("gate", divide(stages, "gate's halving", third + 2**15, 2, "floor"))
    value = stages.keep("value", high_multiply(stages, "high multiply", fine, plan.multiplier, 16))

    def gated(rounding: str) -> Real:
        product = divide(stages, "product with the gate", gate * value, 2**15, _PRODUCT_ROUNDINGS[rounding])
        return divide(stages, "last shift", product, 2.0**-plan.shift, rounding)

    codes = stages.keep("rescaled", by_position(stages, gated, "half_away", plan.vector)) + plan.output_zero_point
    stages.note("wrapped", codes >= 2**15)
    return stages.clamp(wrap(codes, 16), *type_range(plan.input.dtype))
