"""BATCH_MATMUL. Each matrix on the right serves as the weights of a fully connected layer with no bias."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.backend import formula
from qarith.reference.exact import Real
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages
from qarith.reference.steps import dot

if TYPE_CHECKING:
    from qarith.plans.batch_matmul import BatchMatmul, FloatBatchMatmul, Stacks


def _products(stages: Stages, stacks: Stacks, a: Real, b: Real) -> Real:
    rows = a.swapaxes(-1, -2) if stacks.transposes_left else a
    weights = b if stacks.transposes_right else b.swapaxes(-1, -2)
    rows, weights = (np.broadcast_to(stack, stacks.batch + stack.shape[-2:]) for stack in (rows, weights))
    sums, no_bias = np.empty(stacks.product), np.zeros(stacks.product[-1])
    for index in np.ndindex(stacks.batch):
        sums[index] = dot(stages, "sum of products", rows[index], weights[index], no_bias, False)
    return sums


@formula("BatchMatmul")
def batch_matmul(stages: Stages, plan: BatchMatmul, a: Real, b: Real) -> Real:
    left = stages.tap("centred left side", a - plan.zero_points[0])
    right = stages.tap("centred right side", b - plan.zero_points[1])
    acc = _products(stages, plan.stacks, left, right)
    return requantize(stages, plan.output, stages.wrap(acc) if plan.bits == 32 else acc)


@formula("FloatBatchMatmul")
def float_batch_matmul(stages: Stages, plan: FloatBatchMatmul, a: Real, b: Real) -> Real:
    return _products(stages, plan.stacks, a, b)
