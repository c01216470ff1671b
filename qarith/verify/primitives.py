"""The primitives, described like operators so that they can be checked and diagnosed like them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qarith import fixedpoint, reference
from qarith._support import domains
from qarith._support.arguments import signed_range
from qarith.ops.calls import Call
from qarith.ops.cases.requantization import multiply_case
from qarith.ops.spec import OperatorSpec, spec_of
from qarith.plans.rescale import Requantize, Rescale


def _multiplication(x: Any, multiplier: Any, shift: Any, rule: str = "double") -> Call[Any]:
    operands, int32 = domains.rescaling(rule).check(x, multiplier, shift), np.dtype(np.int32)
    plan = Requantize(Rescale.fixed(rule, operands.arrays[1], operands.arrays[2]), 0, *signed_range(32), int32)
    return Call(plan, (np.broadcast_to(operands.arrays[0], operands.shape),))


_MULTIPLY = reference.multiply_by_quantized_multiplier
PRIMITIVES = {
    _MULTIPLY.__name__: OperatorSpec(
        name=_MULTIPLY.__name__, function=_MULTIPLY, plan=_multiplication, cases=multiply_case, output_qparams=None
    )
}


def spec_for(op: Callable[..., Any]) -> OperatorSpec:
    """An operator's own description, or that of a primitive of `fixedpoint` or its twin."""
    for name, spec in PRIMITIVES.items():
        if op is spec.function or op is vars(fixedpoint)[name]:
            return spec
    return spec_of(op)
