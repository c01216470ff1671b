"""From an accumulator to output codes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, real, to_float32
from qarith.reference.stages import Stages, replaceable

if TYPE_CHECKING:
    from qarith.plans.rescale import Requantize, Rescale, VectorBody


def by_position(formula: Callable[[str], Real], rule: str, vector: VectorBody | None) -> Real:
    """`formula(rule)`, except in a vector body, which has its own rule."""
    values = formula(rule)
    if vector is None:
        return values
    in_body = np.arange(np.size(values)).reshape(np.shape(values)) % vector.run < vector.length
    return np.where(in_body, formula(vector.rule), values)


@replaceable
def rescale(stages: Stages, acc: Real, plan: Rescale) -> Real:
    def under(rule: str) -> Real:
        if rule == "float64":
            return away(acc * plan.scale)
        if rule == "float32":
            return np.rint(to_float32(to_float32(acc) * to_float32(plan.scale)))
        values, wrapped = formulas.rescale(acc, real(plan.multiplier), real(plan.shift), rule)
        stages.note("wrapped", wrapped)
        return values

    return by_position(under, plan.rule, plan.vector)


@replaceable
def offset_and_clamp(stages: Stages, rescaled: Real, plan: Requantize) -> Real:
    return stages.clamp(rescaled + plan.zero_point, plan.low, plan.high)


@formula("Requantize")
def requantize(stages: Stages, plan: Requantize, acc: Real) -> Real:
    rescaled = stages.keep("rescaled", rescale(stages, stages.keep("acc", acc), plan.rescale))
    return offset_and_clamp(stages, rescaled, plan)
