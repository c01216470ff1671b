"""HARD_SWISH's tables: one for a vector body and one for the rest."""

from functools import lru_cache

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.elementary import nearest_shift, saturate, wrap
from qarith.fixedpoint.words import clamp
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.lookup import every_code, through_table
from qarith.kernels.requantize import with_tail
from qarith.plans.hard_swish import HardSwish


def _steps(plan: HardSwish, code: int, ties_away: bool) -> int:
    fine = (code - plan.input.zero_point) << 7
    third = nearest_shift(saturate(fine << max(plan.gate_shift - 1, 0), 16) * plan.gate_multiplier, 15, False)
    third = saturate(third << 1, 16) if plan.gate_shift > 0 else nearest_shift(third, -plan.gate_shift, ties_away)
    product = ((third + 2**15) >> 1) * nearest_shift(fine * plan.multiplier, 15, False)
    high = -(-product >> 15) if ties_away and product < 0 else product >> 15
    return int(nearest_shift(high, -plan.shift, ties_away))


@lru_cache(maxsize=64)
def hard_swish_table(plan: HardSwish, rounding: str) -> Array:
    table, rails = every_code(plan.input.dtype), type_range(plan.input.dtype)
    steps = (_steps(plan, code, rounding == "half_away") for code in table.tolist())
    table[:] = [clamp(wrap(step + plan.output_zero_point, 16), *rails) for step in steps]
    return table


@cpu_kernel(HardSwish)
def prepare_hard_swish(plan: HardSwish) -> Step:
    return with_tail(lambda rounding: through_table(hard_swish_table(plan, rounding)), "half_away", plan.vector)
