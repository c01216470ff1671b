"""The part of a call that decides a few of its outputs. The plan's locality says how little will do."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.plans.window import Window
from qarith.reference.exact import Real
from qarith.verify.parts import changed, parts_of
from qarith.verify.trial import Trial


@dataclass(frozen=True, eq=False)
class Cut:
    """`positions` are flat in the whole output, and have the shape of the output that a cut replay gives."""

    trial: Trial
    positions: Array

    def plan(self, plan: Any) -> Any:
        """Wherever the plan states the output's shape, it states the cut's."""
        stated = [name for name, part in parts_of(plan).items() if type(part) is tuple and name.endswith("shape")]
        return changed(plan, **dict.fromkeys(stated, self.positions.shape)) if stated else plan

    def operand(self, values: Real) -> Real:
        return values

    def pixels(self) -> Array | None:
        """Which windows to take, counted over the batch and the output's rows and columns; or None for all."""
        return None

    def within(self, whole: Real, shape: Shape) -> Real:
        """What a word of this `shape` holds of the values that it has in a whole replay."""
        if whole.size == prod(self.trial.shape):
            return whole.reshape(-1)[self.positions].reshape(shape)
        return self._rows(whole).reshape(shape)

    def _rows(self, values: Real) -> Real:
        width = self.trial.shape[-1]
        return values.reshape(prod(self.trial.shape[:-1]), -1)[self.positions.ravel()[::width] // width]


class Elements(Cut):
    """Single values, or whole rows where constants go by channel."""

    def operand(self, values: Real) -> Real:
        is_whole = values.shape == self.trial.shape and values.flags.c_contiguous
        return (
            values.take(self.positions) if is_whole else np.broadcast_to(values, self.trial.shape).flat[self.positions]
        )


class Run(Cut):
    """Neighbouring elements, of operands that are not broadcast."""

    def operand(self, values: Real) -> Real:
        return np.broadcast_to(values, self.trial.shape).reshape(-1)[self.positions[0] : self.positions[-1] + 1]


class Rows(Cut):
    def operand(self, values: Real) -> Real:
        return self._rows(values)


class Pixels(Cut):
    def pixels(self) -> Array:
        return self.positions[..., 0] // self.trial.shape[-1]


class FirstSteps(Cut):
    def operand(self, values: Real) -> Real:
        """The states have no axis of time."""
        axis = self.trial.call.plan.time_axis or 0
        return values.take(range(self.positions.shape[axis]), axis) if values.ndim == self.positions.ndim else values


def cuts_around(trial: Trial, positions: Array, most_rows: int) -> Iterator[Cut]:
    """Cuts that may serve, smallest first. They hold the `positions`, or the first `most_rows` rows of those."""
    plan, width = trial.call.plan, max(trial.shape[-1:] or (1,))
    if plan.time_axis is not None:
        every = np.arange(prod(trial.shape)).reshape(trial.layout)
        yield FirstSteps(trial, every.take(range(trial.steps_at(positions).max() + 1), plan.time_axis))
        return
    touched = np.sort(list(dict.fromkeys((positions // width).tolist()))[:most_rows])
    rows = touched[:, None] * width + np.arange(width)
    if plan.locality == "element":
        yield from (Elements(trial, np.unique(positions)), Elements(trial, rows))
    elif plan.locality == "row":
        yield Rows(trial, rows)
    elif plan.locality == "window":
        yield Pixels(trial, rows[None, None])


def window_cells(window: Window, batches: int, pixels: Array | None) -> tuple[Array, Array, Array]:
    """The batch, row and column of every cell of these windows. Each broadcasts to [*pixels, window row, column]."""
    shape = batches, *window.output
    batch, *places = np.indices(shape, sparse=True) if pixels is None else np.unravel_index(pixels % prod(shape), shape)
    row, column = (
        place[..., None] * stride - leading + np.arange(size) * dilation
        for place, stride, leading, size, dilation in zip(
            places, window.stride, window.leading, window.size, window.dilation, strict=True
        )
    )
    return batch[..., None, None], row[..., :, None], column[..., None, :]
