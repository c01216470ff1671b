"""Many calls of one plan as one call, since the reference takes as long over a few values as over a thousand."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.lstm import Recurrent
from qarith.plans.protocol import Plan
from qarith.plans.reduction import OverAxes
from qarith.plans.resampling import Bilinear
from qarith.plans.slabs import batch_axis, has_independent_rows
from qarith.plans.svdf import FloatSvdf, Svdf


class Batch(NamedTuple):
    """Its results have the calls one after another along `axis`, and its states along their first."""

    plan: Any
    inputs: tuple[Array, ...]
    calls: int
    axis: int = 0

    def by_call(self, values: Array) -> Array:
        """The output or a stage, as [call, that call's stretch of `axis`, and the other axes, all in their order]."""
        before, after = values.shape[: self.axis], values.shape[self.axis + 1 :]
        return np.moveaxis(values.reshape(*before, self.calls, -1, *after), self.axis, 0)


def _along(axis: int, stack: Array) -> Array:
    """The calls' arrays, joined along one of their own axes."""
    return np.moveaxis(stack, 0, axis).reshape(*stack.shape[1 : axis + 1], -1, *stack.shape[axis + 2 :])


def _in_longer_batch(plan: Any, *stacks: Array) -> Batch:
    calls, axis = len(stacks[0]), batch_axis(plan)
    if shape := vars(plan).get("output_shape"):
        plan = replace(plan, output_shape=(calls * shape[0], *shape[1:]))
    return Batch(plan, (_along(axis, stacks[0]), *(_along(0, state) for state in stacks[1:])), calls, axis)


@singledispatch
def _joined(plan: Any, *stacks: Array) -> Batch | None:
    if plan.locality == "window":
        return _in_longer_batch(plan, *stacks)
    if plan.locality not in ("element", "row"):
        return None
    calls, rank = len(stacks[0]), max(stack.ndim for stack in stacks)
    if "output_shape" in vars(plan):
        plan = replace(plan, output_shape=(calls, *plan.output_shape))
    return Batch(plan, tuple(x.reshape(calls, *[1] * (rank - x.ndim), *x.shape[1:]) for x in stacks), calls)


_joined.register(Bilinear, _in_longer_batch)


@_joined.register
def _of_sequences(plan: Recurrent | Svdf | FloatSvdf, *stacks: Array) -> Batch | None:
    return _in_longer_batch(plan, *stacks) if has_independent_rows(plan) else None


@_joined.register
def _of_reductions(plan: OverAxes, x: Array) -> Batch:
    axes = plan.axes._replace(shape=x.shape, reduced=tuple(axis + 1 for axis in plan.axes.reduced))
    return Batch(replace(plan, axes=axes), (x,), len(x))


def batch_of(plan: Plan, stacks: Sequence[Array]) -> Batch | None:
    """Each operand has a leading axis of calls. None if they must be taken one by one.

    Integers keep their bits. Only the reference may run the batch's plan.
    """
    return _joined(plan, *stacks) if all(stack.size for stack in stacks) else None
