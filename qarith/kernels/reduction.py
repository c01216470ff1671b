"""Reductions. An input is seen as [outer, terms, inner], and the middle axis is folded away."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.rescaling import round_half_away
from qarith.fixedpoint.words import clamp, where, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step, mapped, zero_padded
from qarith.kernels.float32 import multiply_add
from qarith.kernels.lanes import LANES, largest_of, load, zeros
from qarith.kernels.recording import rearranged, recordable
from qarith.kernels.requantize import prepare_requantize
from qarith.plans.reduction import Axes, ExtremePosition, Float32Sum, Reduction, RescaledSum

_RANK_BITS = 22


@body
def _add(total: Word, value: Word) -> Word:
    return total + value


@body
def _multiply(total: Word, value: Word) -> Word:
    return total * value


@body
def _larger(total: Word, value: Word) -> Word:
    return value if value > total else total


@body
def _smaller(total: Word, value: Word) -> Word:
    return value if value < total else total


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
        fold.call(rearranged(lambda array: array.transpose(order), x).ravel(), totals.ravel())
        return totals

    return recordable(run)


def _prepare_extreme(plan: Reduction) -> Step:
    lowest, highest = (-np.inf, np.inf) if plan.dtype.kind == "f" else type_range(plan.dtype)
    combine, first = (_larger, lowest) if plan.function == "reduce_max" else (_smaller, highest)
    return _prepare_fold(plan.axes, combine, plan.dtype.type(first), plan.dtype)


@kernel
def _divide(totals: Array, out: Array, divisor: int) -> None:
    for at in range(totals.size):
        out[at] = totals[at] / divisor


@cpu_kernel(Reduction)
def prepare_reduction(plan: Reduction) -> Step:
    if plan.function in ("reduce_max", "reduce_min"):
        return _prepare_extreme(plan)
    combine, first = (_multiply, 1) if plan.function == "reduce_prod" else (_add, 0)
    if plan.dtype.kind != "f":
        return _prepare_fold(plan.axes, combine, first, plan.dtype)
    fold = _prepare_fold(plan.axes, combine, float(first), np.float64)
    divide = mapped(_divide, np.float32, plan.axes.terms if plan.function == "mean" else 1)
    return recordable(lambda x: divide(fold(x)))


@kernel
def _first_extremes(terms: int, inner: int, sign: float, x: Array, out: Array) -> None:
    for at in range(out.size):
        values, best, position = x[at // inner * terms * inner + at % inner :], -np.inf, 0
        for term in range(terms):
            if sign * values[term * inner] > best:
                best, position = sign * values[term * inner], term
        out[at] = position


@kernel
def _first_extreme_codes(terms: int, sign: int, ranks: Array, x: Array, out: Array) -> None:
    """Along the last axis. A key holds a code above a rank that falls with its position, so the first of a tie wins."""
    for row in range(out.size):
        best = zeros() - 2**31
        for term in range(0, terms, LANES):
            at, rank = row * terms + term, load(ranks, term, LANES)
            codes = load(x, at, LANES) if at + LANES <= x.size else load(x, at, x.size - at)
            best = max(best, where(rank > 0, ((codes * sign) << _RANK_BITS) + rank, best))
        out[row] = terms - (largest_of(best) & (2**_RANK_BITS - 1))


@cpu_kernel(ExtremePosition)
def prepare_extreme_position(plan: ExtremePosition) -> Step:
    (axis,), shape = plan.axes.reduced, plan.axes.output_shape
    inner = prod(plan.axes.shape[axis + 1 :])
    terms, sign = plan.axes.terms, 1 if plan.of_largest else -1
    in_floats, in_keys = FixedTypes(_first_extremes, terms, inner, float(sign)), None
    if inner == 1 and terms < 2**_RANK_BITS:
        ranks = zero_padded(np.arange(terms, 0, -1), terms + LANES, np.int32)
        in_keys = FixedTypes(_first_extreme_codes, terms, sign, ranks)

    def run(x: Array) -> Array:
        out = np.empty(shape, plan.dtype)
        search = in_keys if in_keys and x.dtype.kind in "iu" and x.itemsize == 1 else in_floats
        search.call(x.ravel(), out.ravel())
        return out

    return recordable(run)


@cpu_kernel(RescaledSum)
def prepare_rescaled_sum(plan: RescaledSum) -> Step:
    total = _prepare_fold(plan.axes, _add, -plan.subtracted * plan.axes.terms, np.int32)
    requantize = prepare_requantize(plan.output)
    return recordable(lambda x: requantize(total(x)), requantize)


class _Float32Stage(NamedTuple):
    gain: np.float32
    terms: int
    input_zero_point: int
    zero_point: int
    ties_to_even: bool
    is_fused: bool
    above_int32: int
    low: int
    high: int


@kernel
def _round_in_float32(stage: _Float32Stage, totals: Array, out: Array) -> None:
    if stage.ties_to_even:
        zero_points = np.float32(stage.terms * stage.input_zero_point)
        offset, still_to_add = multiply_add(-zero_points, stage.gain, np.float32(stage.zero_point), stage.is_fused), 0
    else:
        offset = np.float32(-stage.input_zero_point) * stage.gain * np.float32(stage.terms)
        still_to_add = stage.zero_point
    for at in range(totals.size):
        steps = multiply_add(np.float32(totals[at]), stage.gain, offset, stage.is_fused)
        nearest = np.rint(steps) if stage.ties_to_even else round_half_away(steps)
        converted = stage.above_int32 if nearest >= 2**31 else widen(max(nearest, -(2.0**31)))
        out[at] = clamp(wrap32(converted + still_to_add), stage.low, stage.high)


@cpu_kernel(Float32Sum)
def prepare_float32_sum(plan: Float32Sum) -> Step:
    total = _prepare_fold(plan.axes, _add, 0, np.int32)
    low, high = type_range(plan.dtype)
    stage = _Float32Stage(
        gain=np.float32(plan.gain),
        terms=plan.axes.terms,
        input_zero_point=plan.input_zero_point,
        zero_point=plan.zero_point,
        ties_to_even=plan.ties_to_even,
        is_fused=plan.is_fused,
        above_int32=plan.above_int32,
        low=low,
        high=high,
    )
    finish = FixedTypes(_round_in_float32, stage)

    def run(x: Array) -> Array:
        totals = total(x)
        out = np.empty(totals.shape, plan.dtype)
        finish.call(totals.ravel(), out.ravel())
        return out

    return recordable(run)
