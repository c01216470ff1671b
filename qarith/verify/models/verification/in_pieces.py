"""The reference on a large call, a piece at a time: it takes some twenty float64 arrays of the size of its output."""

from collections.abc import Iterator
from math import prod

import numpy as np

from qarith._support.arguments import Array
from qarith.ops.calls import Call
from qarith.plans.window import Window
from qarith.reference.float_bound import is_float_arithmetic
from qarith.verify.cuts import Cut, Elements, Pixels, Rows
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
    """Float arithmetic takes few arrays, and is judged by a bound on the whole."""
    if call.plan.locality not in ("element", "row", "window") or len(call.outputs) > 1 or not call.shape:
        return False
    is_large = prod(call.shape[:-1]) * _row_weight(call) > _LARGE
    return is_large and not is_float_arithmetic(call.plan, call.inputs)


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


def agrees_in_pieces(trial: Trial, output: Array) -> bool:
    """A plan may not bear cutting, so only agreement says anything."""
    # Every cut of windows takes the whole image, which is therefore converted once.
    inputs = trial.inputs if trial.call.plan.locality == "window" else trial.call.inputs
    variant, flat = Variant(trial, trial.call.plan, inputs), output.reshape(-1)
    try:
        return all(np.array_equal(Replay(variant, cut).run(), flat[cut.positions.ravel()]) for cut in _cuts(trial))
    except UNSUITABLE:
        return False
