"""Whether the reference agrees with a large output, found a piece at a time to save memory."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.ops.calls import Call
from qarith.plans.layout import Movement
from qarith.plans.window import Window
from qarith.reference.float_bound import disagree, is_float_arithmetic
from qarith.verify.cuts import Cut, Elements, Pixels, Rows
from qarith.verify.models.common.slabs import Slabs, first_signal_shape
from qarith.verify.parts import walk
from qarith.verify.replay import UNSUITABLE, Replay, Variant
from qarith.verify.trial import Trial

# In output values. An input value that is read takes about an eighth of the memory of one.
_PIECE, _LARGE, _READS_IN_A_VALUE = 2**16, 2**19, 8


def _row_weight(call: Call) -> int:
    """The memory that one row of the output's last axis takes, in output values."""
    cells = max((prod(part.size) for _, part in walk(call.plan) if isinstance(part, Window)), default=1)
    return call.shape[-1] + cells * prod(call.inputs[0].shape[-1:]) // _READS_IN_A_VALUE


def is_worth_pieces(call: Call) -> bool:
    """Data movement takes few arrays."""
    if isinstance(call.plan, Movement) or call.plan.time_axis is not None or len(call.outputs) > 1 or not call.shape:
        return False
    weight = max(prod(call.shape[:-1]) * _row_weight(call), call.inputs[0].size)
    return weight > _LARGE


def _same(trial: Trial, ours: Array, theirs: Array) -> bool:
    """Float sums are allowed no spread here: if they need one, the whole call decides."""
    if ours.shape == theirs.shape and is_float_arithmetic(trial.call.plan, trial.call.inputs):
        return not disagree(ours, theirs, lambda: np.zeros(1)).any()
    return np.array_equal(ours, theirs)


def _cuts(trial: Trial) -> Iterator[Cut]:
    locality, size, width = trial.call.plan.locality, prod(trial.shape), trial.shape[-1]
    is_flat = locality == "element" and width > _PIECE
    step = _PIECE if is_flat else width * max(1, _PIECE // _row_weight(trial.call))
    for start in range(0, size, step):
        positions = np.arange(start, min(start + step, size))
        if is_flat:
            yield Elements(trial, positions)
        elif locality == "window":
            yield Pixels(trial, positions.reshape(1, 1, -1, width))
        else:
            yield (Rows if locality == "row" else Elements)(trial, positions.reshape(-1, width))


def _agrees_in_cuts(trial: Trial, output: Array) -> bool:
    # Every cut of windows takes the whole image, which is therefore converted once.
    inputs = trial.inputs if trial.call.plan.locality == "window" else trial.call.inputs
    variant, flat = Variant(trial, trial.call.plan, inputs), output.reshape(-1)
    return all(_same(trial, Replay(variant, cut).run(), flat[cut.positions.ravel()]) for cut in _cuts(trial))


def _agrees_in_slabs(slabs: Slabs, output: Array, output_axis: int) -> bool:
    if output.ndim <= output_axis or output.shape[output_axis] != slabs.length or slabs.length == 1:
        return False
    by_place = np.moveaxis(output, output_axis, 0)
    for start in range(0, slabs.length, slabs.thickness):
        stretch = slice(start, start + slabs.thickness)
        call = slabs.cut(stretch).call
        ours = np.moveaxis(call.step("reference")(*call.inputs), output_axis, 0)
        if not _same(slabs.whole, ours, by_place[stretch]):
            return False
    return True


def _holds(agreement: Callable[..., bool], *arguments: Any) -> bool:
    try:
        return agreement(*arguments)
    except UNSUITABLE:
        return False


def agrees_in_pieces(trial: Trial, output: Array) -> bool:
    """A plan may not bear cutting, so only agreement says anything."""
    if trial.call.plan.locality != "whole":
        return _holds(_agrees_in_cuts, trial, output)
    outermost, channels = Slabs.outermost(trial), Slabs(trial, len(first_signal_shape(trial)) - 1)
    by_rows = _holds(_agrees_in_slabs, outermost, output, outermost.axis)
    return by_rows or _holds(_agrees_in_slabs, channels, output, output.ndim - 1)
