"""Arithmetic in float64 on large arrays of narrower numbers, a piece at a time, so that no step holds a whole copy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array

_PIECE = 2**15


def pieces_of(*arrays: ArrayLike) -> Iterator[tuple[Array, ...]]:
    """Flat runs of the arrays as they broadcast together, in C order. Each is overwritten by the next."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    types = [np.float64] * len(arrays)
    for run in np.nditer(arrays, flags, op_dtypes=types, order="C", casting="unsafe", buffersize=_PIECE):
        yield run if len(arrays) > 1 else (np.asarray(run),)


def piecewise(function: Callable[..., Array], dtype: DTypeLike, *arrays: ArrayLike) -> Array:
    """`function(*arrays)` as `dtype`, where each result depends on its own place alone. The first has the shape."""
    if np.size(arrays[0]) <= _PIECE:
        return np.asarray(function(*(np.asarray(array, np.float64) for array in arrays)), dtype)
    result, done = np.empty(np.shape(arrays[0]), dtype), 0
    for run in pieces_of(*arrays):
        result.reshape(-1)[done : done + run[0].size] = function(*run)
        done += run[0].size
    return result
