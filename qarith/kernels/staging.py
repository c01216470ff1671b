"""Rows of activations in the form that a product's inner step reads: float32, int16, or int8 split by sign.

The split form multiplies bytes. A negative x times w is |x| * ~w + |x|, so a row holds each magnitude, a mask of ones
for each minus sign, and the sum of the magnitudes that have one: the sum first, then vectors of magnitudes and of
masks in turn.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.core import types

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import compiled_form
from qarith.kernels.buffers import rounded_up
from qarith.kernels.lanes import LANES, copy, load, store, sum_of, zeros
from qarith.kernels.tile import has_avx2

FLOATS, PAIRS, SPLIT_BYTES = np.dtype(np.float32), np.dtype(np.int16), np.dtype(np.uint8)
_SUM_BYTES = 4
# With fewer weights, splitting a row takes longer than it saves.
_WEIGHTS_WORTH_SPLITTING = 2**13


def staged_type(activations: np.dtype[Any], matrices: Iterable[Array]) -> np.dtype[Any]:
    """The fastest form that suits every one of these weight matrices."""
    if activations == np.float32:
        return FLOATS
    can_split = activations == np.int8 and has_avx2()
    pays = all(weights.dtype == np.int8 and weights.size >= _WEIGHTS_WORTH_SPLITTING for weights in matrices)
    return SPLIT_BYTES if can_split and pays else PAIRS


def staged_positions(indices: Any, form: np.dtype[Any]) -> Any:
    """Where activations lie from the start of their row."""
    return LANES + indices + indices // LANES * LANES if form == SPLIT_BYTES else indices


def staged_pitch(depth: int, form: np.dtype[Any]) -> int:
    """Room for a row. The extra vector keeps rows whose depth is a power of two off each other's cache sets."""
    return int(staged_positions(rounded_up(depth, LANES), form)) + LANES


def stage(source: Array, source_at: int, staged: Array, start: int, depth: int) -> None:
    """One row, between flat positions. The type of `staged` picks the form."""
    raise NotImplementedError("for compiled callers only")


def _split(source: Array, source_at: int, staged: Array, start: int, depth: int) -> None:
    negatives = zeros()
    for done in range(0, depth, LANES):
        x, at = load(source, source_at + done, min(LANES, depth - done)), start + LANES + 2 * done
        store(staged, at, LANES, max(x, 0 - x))
        store(staged, at + LANES, LANES, (x >> 31) & 0xFF)
        negatives = negatives + min(x, 0)
    total = -sum_of(negatives)
    for byte in range(_SUM_BYTES):
        staged[start + byte] = total >> 8 * byte


@compiled_form(stage)
def _choose_form(source: Any, source_at: Any, staged: Any, start: Any, depth: Any) -> Callable[..., None]:
    return _split if staged.dtype == types.uint8 else copy
