"""QSYMM16 layer normalization of each row."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import Real, real, wrap
from qarith.reference.requantize import by_position, rescale
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import divide, total

if TYPE_CHECKING:
    from qarith.plans.layer_norm import LayerNorm


@replaceable
def row_moments(stages: Stages, x: Real, plan: LayerNorm) -> tuple[Real, Real]:
    """The mean with ten fraction bits, and the variance with none."""
    count, grouped = stages.tap("count", x.shape[-1]), plan.wrapping_columns
    row_sum = stages.tap("sum", total(stages, "sum", x)[..., None])
    mean = stages.tap("mean", divide(stages, "division of the sum", 1024 * row_sum, count, "trunc"))
    # Vector code adds each four squares in 32 bits.
    fours = np.square(x[..., :grouped]).reshape(*x.shape[:-1], grouped // 4, 4).sum(axis=-1)
    stages.note("wrapped", np.broadcast_to((wrap(fours) != fours).any(axis=-1, keepdims=True), x.shape))
    terms = np.concatenate([wrap(fours), np.square(x[..., grouped:])], axis=-1)
    squares = stages.tap("sum of squares", total(stages, "sum of squares", terms)[..., None])
    # Both moments have twenty fraction bits here.
    mean_square = squares * divide(stages, "reciprocal of the count", 2.0**20, count, "floor")
    spread = mean_square - stages.tap("squared mean", mean**2)
    variance = divide(stages, "division of the variance", spread, 2.0**20, "trunc")
    return mean, np.where(variance < 1, plan.variance_guard, variance)


@replaceable
def inverse_root(stages: Stages, x: Real) -> tuple[Real, Real]:
    return formulas.inverse_sqrt(x)


@formula("LayerNorm")
def layer_norm(stages: Stages, plan: LayerNorm, x: Real, inner_stages: bool = True) -> Real:
    """`normalized` and the bias have ten fraction bits, which the division by 1024 drops."""

    def keep(name: str, values: Real) -> Real:
        return stages.keep(name, np.broadcast_to(values, x.shape)) if inner_stages else stages.tap(name, values)

    mean, variance = row_moments(stages, x, plan)
    variance, mean = keep("variance", variance), keep("mean", mean)
    multiplier, shift = inverse_root(stages, variance[..., :1])
    by_deviation = replace(plan.rescale, multiplier=multiplier, shift=shift, scale=multiplier * 2.0 ** (shift - 31))
    normalized = keep("normalized", rescale(stages, stages.tap("deviation", 1024 * x - mean), by_deviation))
    narrow = np.arange(x.shape[-1]) >= plan.exact_columns
    weighted = keep("product", stages.wrap(normalized * real(plan.weight) + plan.bias, narrow))
    ties_up = plan.rescale.vector and replace(plan.rescale.vector, rule="half_up")
    divided = partial(divide, stages, "division by 1024", weighted, 1024)
    acc = keep("acc", stages.wrap(by_position(stages, divided, plan.product_rounding, ties_up)))
    return stages.saturate(rescale(stages, acc, plan.rescale), 16)
