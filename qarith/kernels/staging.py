"""Rows of activations in the form that a product's inner step reads: float32, int16, or int8 in one of two forms.

VNNI multiplies an unsigned byte by a signed one, so the offset form holds x + 128, and `pack` corrects the bias.

The split form is for AVX2, whose byte multiply saturates. A negative x times w is |x| * ~w + |x|, so a row holds each
magnitude, a mask of ones for each minus sign, and the sum of the magnitudes that have one: the sum first, then vectors
of magnitudes and of masks in turn.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.core import types

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import compiled_form
from qarith.kernels.buffers import rounded_up
from qarith.kernels.lanes import LANES, copy, flip_signs, load, store, sum_of, zeros
from qarith.kernels.target import HAS_AVX2, HAS_VNNI

# A form is known by its type. The bytes of the offset form are unsigned, whatever their type says.
FLOATS, PAIRS, OFFSET_BYTES, SPLIT_BYTES = map(np.dtype, (np.float32, np.int16, np.int8, np.uint8))
_SUM_BYTES, _REGISTER_BYTES = 4, 64
# With fewer weights, splitting a row takes longer than it saves.
_WEIGHTS_WORTH_SPLITTING = 2**13


def staged_type(activations: np.dtype[Any], matrices: Iterable[Array], rows_overlap: bool = False) -> np.dtype[Any]:
    """The fastest form that suits every one of these weight matrices. Rows that overlap cannot each hold a sum."""
    if activations == np.float32:
        return FLOATS
    weights = list(matrices)
    if activations != np.int8 or any(matrix.dtype != np.int8 for matrix in weights):
        return PAIRS
    if HAS_VNNI:
        return OFFSET_BYTES
    pays = all(matrix.size >= _WEIGHTS_WORTH_SPLITTING for matrix in weights)
    return SPLIT_BYTES if HAS_AVX2 and pays and not rows_overlap else PAIRS


def staged_positions(indices: Any, form: np.dtype[Any]) -> Any:
    """Where activations lie from the start of their row."""
    return LANES + indices + indices // LANES * LANES if form == SPLIT_BYTES else indices


def staged_pitch(depth: int, form: np.dtype[Any]) -> int:
    """Room for a row. The extra vector keeps rows whose depth is a power of two off each other's cache sets."""
    return int(staged_positions(rounded_up(depth, LANES), form)) + LANES


def stage(source: Array, source_at: int, staged: Array, start: int, depth: int) -> None:
    """One row, between flat positions. The type of `staged` picks the form."""
    raise NotImplementedError("for compiled callers only")


def _offset(source: Array, source_at: int, staged: Array, start: int, depth: int) -> None:
    """Codes of uint8 stay the bytes that they were."""
    done = 0
    while done + _REGISTER_BYTES < depth:
        flip_signs(source, source_at + done, staged, start + done, _REGISTER_BYTES)
        done += _REGISTER_BYTES
    flip_signs(source, source_at + done, staged, start + done, depth - done)


def _offset_words(source: Array, source_at: int, staged: Array, start: int, depth: int) -> None:
    """Codes of int8 that are held in a wider type."""
    for done in range(0, depth, LANES):
        count = min(LANES, depth - done)
        store(staged, start + done, count, load(source, source_at + done, count) ^ -128)


def _as_it_is(source: Array, source_at: int, staged: Array, start: int, depth: int) -> None:
    copy(source, source_at, staged, start, depth)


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
    if staged.dtype == types.int8:
        return _offset if source.dtype.bitwidth == 8 else _offset_words
    return _split if staged.dtype == types.uint8 else _as_it_is
