"""A slab that is still large has very long rows or sums. A *stretch* is the same slab with only some of their terms.

A stretch is no call of its own: its formula needs a fold from `reference.folds`, which joins it with the others.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, singledispatch
from math import prod
from typing import Any, NamedTuple

from qarith._support.arguments import Array, Shape
from qarith.plans.batch_matmul import BatchMatmul, FloatBatchMatmul
from qarith.plans.convolution import Convolution, FloatConvolution
from qarith.plans.pooling import OverWindows
from qarith.plans.protocol import Plan
from qarith.plans.reduction import OverAxes
from qarith.plans.slabs import Box, Slab, boxes_of, size_of, under_windows, weights_of, with_product
from qarith.plans.softmax import OverRows
from qarith.plans.weighted import FloatFullyConnected, FullyConnected

# Stretches take several passes, so a slab is left whole up to so many times the size that is wanted.
_MOST_EXCESS = 2


class _Terms(NamedTuple):
    """Their axes, in the order in which they are added, and the stretch that has a box of them."""

    shape: Shape
    within: Callable[[Box], Slab]


@singledispatch
def _terms(plan: Plan, *inputs: Array) -> _Terms | None:
    return None


def has_output_in_stretches(plan: Plan) -> bool:
    """Or else each stretch gives the whole output."""
    return isinstance(plan, OverRows)


@_terms.register
def _of_rows(plan: OverRows, x: Array) -> _Terms:
    return _Terms(x.shape[-1:], lambda box: Slab(plan, (x[..., box.stretches[0]],)))


@_terms.register
def _of_reduction(plan: OverAxes, x: Array) -> _Terms:
    def within(box: Box) -> Slab:
        stretches = dict(zip(plan.axes.reduced, box.stretches, strict=True))
        return Slab(plan, (x[tuple(stretches.get(axis, slice(None)) for axis in range(x.ndim))],))

    return _Terms(tuple(x.shape[axis] for axis in plan.axes.reduced), within)


def _with_weights_within(plan: Any, box: Box) -> Any:
    by_term = weights_of(plan).reshape(-1, *box.whole)
    return with_product(plan, weights=by_term[:, *box.stretches].reshape(len(by_term), -1))


@_terms.register
def _of_product(plan: FullyConnected | FloatFullyConnected, x: Array) -> _Terms:
    rows = x.reshape(*plan.output_shape[:-1], weights_of(plan).shape[1])
    return _Terms(rows.shape[-1:], lambda box: Slab(_with_weights_within(plan, box), (rows[..., box.stretches[0]],)))


@_terms.register
def _of_matrices(plan: BatchMatmul | FloatBatchMatmul, a: Array, b: Array) -> _Terms:
    def within(box: Box) -> Slab:
        (depth,) = box.stretches
        left = a[..., depth, :] if plan.stacks.transposes_left else a[..., depth]
        right = b[..., depth] if plan.stacks.transposes_right else b[..., depth, :]
        return Slab(plan, (left, right))

    return _Terms((plan.stacks.depth,), within)


def _under_taps(plan: Any, x: Array, box: Box) -> Slab:
    """The box begins with the rows and the columns of the window."""
    window = plan.window
    down, across = (window.leading[side] - box.stretches[side].start * window.dilation[side] for side in (0, 1))
    outputs = {side: slice(0, count) for side, count in enumerate(window.output)}
    return under_windows(plan, replace(window, size=box.shape[:2], leading=(down, across)), outputs, x)


@_terms.register
def _of_pool(plan: OverWindows, x: Array) -> _Terms:
    return _Terms(plan.window.size, partial(_under_taps, plan, x))


@_terms.register
def _of_convolution(plan: Convolution | FloatConvolution, x: Array) -> _Terms:
    channels_of_a_group = weights_of(plan).shape[1] // prod(plan.window.size)
    groups = plan.input_channels // channels_of_a_group

    def within(box: Box) -> Slab:
        part, (pixels,) = _under_taps(_with_weights_within(plan, box), x, box)
        by_group = pixels.reshape(*pixels.shape[:3], groups, channels_of_a_group)[..., box.stretches[2]]
        channels = groups * box.shape[2]
        return Slab(replace(part, input_channels=channels), (by_group.reshape(*pixels.shape[:3], channels),))

    return _Terms((*plan.window.size, channels_of_a_group), within)


def _run_of(count: int, whole: Shape) -> Shape:
    """The largest box of up to so many terms that follow each other."""
    return tuple(min(max(count // prod(whole[axis + 1 :]), 1), size) for axis, size in enumerate(whole))


def stretches_of(slab: Slab, size: int) -> list[Slab]:
    """In order, and each of about that size. A slab that is small, or has no terms to part, is its own stretch."""
    reached = size_of(*slab)
    if reached <= _MOST_EXCESS * size or (terms := _terms(slab.plan, *slab.inputs)) is None or 0 in terms.shape:
        return [slab]
    shape = _run_of(prod(terms.shape) * size // reached, terms.shape)
    return [slab] if shape == terms.shape else list(map(terms.within, boxes_of(shape, terms.shape)))
