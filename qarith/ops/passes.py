"""Plans that a compiled back end runs in more than one pass, so that its kernels need no branch for them."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, signed_range, type_range
from qarith.fixedpoint.rescaling import reduce_multiplier
from qarith.ops import formulas
from qarith.plans.batch_matmul import BatchMatmul, FloatBatchMatmul
from qarith.plans.conversion import Convert
from qarith.plans.protocol import Plan
from qarith.plans.rescale import EndsInRequantize, Requantize, Rescale
from qarith.plans.slabs import weights_of
from qarith.plans.weighted import FloatWeighted, Weighted
from qarith.plans.widths import can_overflow, has_own_accumulator

Step = Callable[..., Any]
Prepare = Callable[[Plan], Step]
_GREAT_DEPTH, _FEW_ROWS_AND_UNITS = 2**18, 8


def _by_formula(plan: Plan) -> Step:
    formula = formulas.prepare(plan)
    return lambda *arrays: formula(*map(np.asarray, arrays))


def _checked_first(plan: Plan, step: Step) -> Step:
    """The formula refuses the inputs that meet a fault."""
    check = _by_formula(plan)

    def run(*inputs: Array) -> Any:
        check(*inputs)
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


def _in_usual_words(plan: Plan, prepare: Prepare) -> Step:
    if isinstance(plan, EndsInRequantize) and plan.output.rescale.rule == "double_16":
        step = _through_16_bits(plan, prepare)
    else:
        step = prepare(plan)
    return _checked_first(plan, step) if plan.faults() else step


def _narrowed_then_rescaled(plan: Weighted, prepare: Prepare) -> Step:
    """The usual kernel, with an output stage that leaves what the accumulator would hold; then the plan's own stage."""
    int32, accumulator = np.dtype(np.int32), plan.product.accumulator
    bits = accumulator.narrowest(32)
    if accumulator.overflow == "wrap":
        # The rule's left shift drops the upper bits, and the multiplier takes the rest back down.
        narrowing = Requantize(Rescale.fixed("double", 2 ** (bits - 1), 32 - bits), 0, *type_range(int32), int32)
    else:
        narrowing = Requantize(Rescale.by("single", 1), 0, *signed_range(bits), int32)
    first, second = prepare(replace(plan, output=narrowing)), prepare(plan.output)
    return lambda x: second(first(x))


def _suits_two_passes(plan: Weighted, x: Array) -> bool:
    product, rescale = plan.product, plan.output.rescale
    if product.bits != 32 or rescale.vector or rescale.rule == "double_16":
        return False
    overflow = product.accumulator.overflow
    return overflow == "wrap" or (overflow == "saturate" and product.span(x.dtype).peak() < 2**31)


def _with_own_accumulator(plan: Plan, prepare: Prepare) -> Step:
    """The kernels add in 32 or 64 bits. Where that can make a difference, and two passes cannot, the formula runs."""
    chosen: list[Step] = []

    def choose(*inputs: Array) -> Step:
        if not can_overflow(plan, *inputs):
            return _in_usual_words(plan, prepare)
        if isinstance(plan, Weighted) and not plan.faults() and _suits_two_passes(plan, inputs[0]):
            return _narrowed_then_rescaled(plan, prepare)
        return _by_formula(plan)

    def run(*inputs: Array) -> Any:
        if not chosen:
            chosen.append(choose(*inputs))
        return chosen[0](*inputs)

    return run


def is_mostly_padding(plan: Plan) -> bool:
    """A few very long sums. The CPU's kernels pad their weights to a panel of units, unless the sums have 32 bits."""
    if isinstance(plan, BatchMatmul | FloatBatchMatmul):
        depth, (rows, units) = plan.stacks.depth, plan.stacks.product[-2:]
    elif isinstance(plan, FloatWeighted) or (isinstance(plan, Weighted) and plan.product.bits != 32):
        rows, (units, depth) = prod(plan.output_shape[:-1]), weights_of(plan).shape
    else:
        return False
    return depth > _GREAT_DEPTH and rows + units <= _FEW_ROWS_AND_UNITS


def in_passes(plan: Plan, prepare: Prepare) -> Step:
    """The plan's step, from the `prepare` of a compiled back end."""
    has_sums = plan.locality != "element"
    return (_with_own_accumulator if has_sums and has_own_accumulator(plan) else _in_usual_words)(plan, prepare)
