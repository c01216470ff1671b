"""QSYMM16 layer normalization of each row."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference import formulas
from qarith.reference.backend import formula
from qarith.reference.exact import ROUNDINGS, Real, real, wrap
from qarith.reference.requantize import rescale
from qarith.reference.stages import Stages, replaceable

if TYPE_CHECKING:
    from qarith.plans.layer_norm import LayerNorm


@replaceable
def row_moments(stages: Stages, x: Real, plan: LayerNorm) -> tuple[Real, Real]:
    """The mean with ten fraction bits, and the variance with none."""
    width, grouped = x.shape[-1], plan.wrapping_columns
    mean = np.trunc(1024 * x.sum(axis=-1, keepdims=True) / width)
    fours = np.square(x[..., :grouped]).reshape(*x.shape[:-1], grouped // 4, 4).sum(axis=-1)
    stages.note("wrapped", np.broadcast_to((wrap(fours) != fours).any(axis=-1, keepdims=True), x.shape))
    squares = wrap(fours).sum(axis=-1, keepdims=True) + np.square(x[..., grouped:]).sum(axis=-1, keepdims=True)
    variance = np.trunc((squares * np.floor(2.0**20 / width) - mean**2) / 2.0**20)
    return mean, np.where(variance < 1, plan.variance_guard, variance)


@formula("LayerNorm")
def layer_norm(stages: Stages, plan: LayerNorm, x: Real, inner_stages: bool = True) -> Real:
    def keep(name: str, values: Real) -> Real:
        return stages.keep(name, np.broadcast_to(values, x.shape)) if inner_stages else values

    mean, variance = row_moments(stages, x, plan)
    variance, mean = keep("variance", variance), keep("mean", mean)
    multiplier, shift = formulas.inverse_sqrt(variance[..., :1])
    by_deviation = replace(plan.rescale, multiplier=multiplier, shift=shift, scale=multiplier * 2.0 ** (shift - 31))
    normalized = keep("normalized", rescale(stages, 1024 * x - mean, by_deviation))
    narrow = np.arange(x.shape[-1]) >= plan.exact_columns
    weighted = keep("product", stages.wrap(normalized * real(plan.weight) + plan.bias, narrow))
    acc = keep("acc", stages.wrap(ROUNDINGS[plan.product_rounding](weighted / 1024)))
    return stages.saturate(rescale(stages, acc, plan.rescale), 16)
