"""Arrays in the form that kernels take."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._arguments import Array, Shape

Step = Callable[..., Any]
_CACHE_LINE = 64


def plain(array: Array) -> Array:
    """C-ordered, aligned and writable. Numba would compile another copy of a kernel for any other kind."""
    return array if array.flags.carray else np.array(array, order="C")


def flat(array: Array) -> Array:
    return plain(array).reshape(-1)


def rounded_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def zero_padded(values: Any, size: int, dtype: DTypeLike) -> Array:
    padded = np.zeros(size, dtype)
    padded[: len(values)] = values
    return padded


def aligned_zeros(shape: Shape, dtype: DTypeLike) -> Array:
    """Zeros that begin a cache line, so that no vector load straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
