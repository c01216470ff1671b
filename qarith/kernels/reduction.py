"""Reductions. An input is seen as [outer, terms, inner], and the middle axis is folded away."""

from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.words import clamp
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.float32 import multiply_add
from qarith.kernels.requantize import prepare_requantize
from qarith.plans.reduction import Axes, Float32Sum, Reduction, RescaledSum


@body
def _add(total: Word, value: Word) -> Word:
    return total + value


@cache
def _folding(combine: Step) -> Step:
    def fold(terms: int, inner: int, first: Word, x: Array, totals: Array) -> None:
        if inner == 1:
            for outer in range(totals.size):
                row, total = x[outer * terms : (outer + 1) * terms], first
                for at in range(terms):
                    total = combine(total, row[at])
                totals[outer] = total
            return
        totals[:] = first
        for line in range(x.size // inner):
            values, running = x[line * inner : (line + 1) * inner], totals[line // terms * inner :]
            for at in range(inner):
                running[at] = combine(running[at], values[at])

    return kernel(fold)


def _prepare_fold(axes: Axes, combine: Step, first: Any, dtype: DTypeLike) -> Step:
    """Each output starts as `first`. Reduced axes that lie apart are moved together beforehand."""
    after = max(axes.reduced, default=-1) + 1
    before = [axis for axis in range(after) if axis not in axes.reduced]
    order, shape = (*before, *axes.reduced, *range(after, len(axes.shape))), axes.output_shape
    fold = FixedTypes(_folding(combine), axes.terms, max(prod(axes.shape[after:]), 1), first)

    def run(x: Array) -> Array:
        totals = np.empty(shape, dtype)
        fold.call(x.transpose(order).ravel(), totals.ravel())
        return totals

    return run


@cpu_kernel(Reduction)
def prepare_reduction(plan: Reduction) -> Step:
    total = _prepare_fold(plan.axes, _add, 0.0, np.float64)
    return lambda x: np.asarray(total(x) / plan.axes.terms, np.float32)


@cpu_kernel(RescaledSum)
def prepare_rescaled_sum(plan: RescaledSum) -> Step:
    total = _prepare_fold(plan.axes, _add, -plan.subtracted * plan.axes.terms, np.int32)
    requantize = prepare_requantize(plan.output)
    return lambda x: requantize(total(x))


@kernel
def _round_in_float32(constants: Any, totals: Array, out: Array) -> None:
    gain, input_zero_points, zero_point, is_fused, low, high = constants
    offset = multiply_add(-np.float32(input_zero_points), gain, np.float32(zero_point), is_fused)
    for at in range(totals.size):
        out[at] = clamp(np.rint(multiply_add(np.float32(totals[at]), gain, offset, is_fused)), low, high)


@cpu_kernel(Float32Sum)
def prepare_float32_sum(plan: Float32Sum) -> Step:
    total = _prepare_fold(plan.axes, _add, 0, np.int32)
    zero_points = plan.axes.terms * plan.input_zero_point, plan.zero_point
    constants = np.float32(plan.gain), *zero_points, plan.is_fused, *type_range(plan.dtype)
    finish = FixedTypes(_round_in_float32, constants)

    def run(x: Array) -> Array:
        totals = total(x)
        out = np.empty(totals.shape, plan.dtype)
        finish.call(totals.ravel(), out.ravel())
        return out

    return run
