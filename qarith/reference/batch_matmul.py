"""BATCH_MATMUL. Each matrix on the right serves as the weights of a fully connected layer with no bias."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.backend import formula
from qarith.reference.exact import Real, real
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages
from qarith.reference.weighted import float_product, refuse_fault, sum_of_products

if TYPE_CHECKING:
    from qarith.plans.batch_matmul import BatchMatmul, FloatBatchMatmul, Stacks


def _products(multiply: Callable[[Real, Real, Real], Real], stacks: Stacks, a: Real, b: Real) -> Real:
    """`multiply` takes rows, weights and a bias."""
    rows = a.swapaxes(-1, -2) if stacks.transposes_left else a
    weights = b if stacks.transposes_right else b.swapaxes(-1, -2)
    rows, weights = (np.broadcast_to(stack, stacks.batch + stack.shape[-2:]) for stack in (rows, weights))
    sums, no_bias = np.empty(stacks.product), np.zeros(stacks.product[-1])
    for index in np.ndindex(stacks.batch):
        sums[index] = multiply(rows[index], weights[index], no_bias)
    return sums


@formula("BatchMatmul")
def batch_matmul(stages: Stages, plan: BatchMatmul, a: Real, b: Real) -> Real:
    def multiply(rows: Real, weights: Real, bias: Real) -> Real:
        sums = sum_of_products(stages, rows, weights, bias, False, plan.accumulator, plan.bits)
        stages.settle()
        return sums

    if plan.fault is not None:
        is_lowest = real(a == -128), real(b == -128)
        meetings = _products(lambda rows, weights, _: rows @ weights.T, plan.stacks, *is_lowest)
        refuse_fault(stages, plan.fault, stages.fold(partial(np.add, meetings), 0))
    left = stages.tap("centred left side", a - plan.zero_points[0])
    right = stages.tap("centred right side", b - plan.zero_points[1])
    return requantize(stages, plan.output, _products(multiply, plan.stacks, left, right))


@formula("FloatBatchMatmul")
def float_batch_matmul(stages: Stages, plan: FloatBatchMatmul, a: Real, b: Real) -> Real:
    return _products(partial(float_product, stages, depthwise=False), plan.stacks, a, b)
