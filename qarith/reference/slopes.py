"""LEAKY_RELU, ABS and PRELU."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.backend import formula
from qarith.reference.exact import Real
from qarith.reference.requantize import offset_and_clamp, rescale
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.slopes import Prelu, TwoSlopes


def _sloped(stages: Stages, plan: TwoSlopes, x: Real, alpha: Real) -> Real:
    """Of the two parts, one is always 0."""
    centred = stages.tap("centred input", x - plan.input_zero_point)
    is_negative = stages.tap("value whose sign is tested", centred) < 0
    positive = rescale(stages, stages.keep("positive_part", np.where(is_negative, 0, centred)), plan.output.rescale)
    negative = rescale(stages, stages.keep("negative_part", np.where(is_negative, centred, 0) * alpha), plan.negative)
    return offset_and_clamp(stages, stages.keep("rescaled", positive + plan.sign * negative), plan.output)


@formula("TwoSlopes")
def two_slopes(stages: Stages, plan: TwoSlopes, x: Real) -> Real:
    return _sloped(stages, plan, x, 1)


@formula("Prelu")
def prelu(stages: Stages, plan: Prelu, x: Real, alpha: Real) -> Real:
    x, alpha = np.broadcast_arrays(x, alpha)
    return _sloped(stages, plan, x, stages.tap("centred alpha", alpha - plan.alpha_zero_point))
