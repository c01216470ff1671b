"""Plans that a compiled back end runs in more than one pass, so that its kernels need no branch for them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.rescaling import reduce_multiplier
from qarith.plans.conversion import Convert
from qarith.plans.protocol import Plan
from qarith.plans.rescale import EndsInRequantize, Requantize, Rescale
from qarith.reference import backend as reference

Step = Callable[..., Any]
Prepare = Callable[[Plan], Step]


def _checked_first(plan: Plan, step: Step) -> Step:
    """The formula refuses the inputs that meet a fault."""
    check = reference.prepare(plan)

    def run(*inputs: Array) -> Any:
        check(*map(np.asarray, inputs))
        return step(*inputs)

    return run


def _through_16_bits(plan: EndsInRequantize, prepare: Prepare) -> Step:
    """The rule `double_16`: a power of two into int16, and then a 16-bit multiplier."""
    multiplier, shift = int(plan.output.rescale.multiplier.item()), int(plan.output.rescale.shift.item())
    if multiplier >= 2**31 - 2**15:
        multiplier, shift = 2**30, shift + 1
    int16 = np.dtype(np.int16)
    # A left shift must saturate, as a float product does. float32 is exact wherever the result fits int16.
    to_int16 = Requantize(Rescale.by("single" if shift < 0 else "float32", 2.0**shift), 0, *type_range(int16), int16)
    last = replace(plan.output, rescale=Rescale.fixed("single", reduce_multiplier(multiplier) << 16, 0))
    first = prepare(replace(plan, output=to_int16))
    second = prepare(Convert(0, output=last, output_shape=plan.output_shape))
    return lambda *inputs: second(first(*inputs))


def in_passes(plan: Plan, prepare: Prepare) -> Step:
    """The plan's step, from the `prepare` of a compiled back end."""
    if isinstance(plan, EndsInRequantize) and plan.output.rescale.rule == "double_16":
        step = _through_16_bits(plan, prepare)
    else:
        step = prepare(plan)
    return _checked_first(plan, step) if plan.faults() else step
