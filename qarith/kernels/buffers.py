"""Arrays in the form that kernels take."""

import threading
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape
from qarith._support.threads import is_brief
from qarith.errors import UnsupportedError
from qarith.kernels.recording import RECORDINGS, KernelCall, current, recordable, spread

Step = Callable[..., Any]
_CACHE_LINE = 64
_SHARED_BYTES = 2**20
_entry_points: dict[Any, Step] = {}


def rounded_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def zero_padded(values: Any, size: int, dtype: DTypeLike) -> Array:
    padded = np.zeros(size, dtype)
    padded[: len(values)] = values
    return padded


def aligned_zeros(shape: Shape, dtype: DTypeLike) -> Array:
    """Zeros that begin a cache line, so that no vector load straddles two."""
    raw = np.zeros(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def plain(array: Array) -> Array:
    """C-ordered, aligned and writable. Numba would compile another copy of a kernel for any other kind."""
    return array if array.flags.carray else np.array(array, order="C")


def flat(array: Array) -> Array:
    return array.ravel() if array.flags.carray else array.flatten()


def over_rows(loop: Step, source: Array, target: Array, width: int, nanoseconds_a_value: float) -> None:
    """`loop(source, target)` on flat arrays of one size, in shares of whole rows if that is worth threads."""
    nanoseconds = source.size * nanoseconds_a_value
    if is_brief(nanoseconds):
        loop(source, target)
    else:
        sources, targets = source.reshape(-1, width), target.reshape(-1, width)
        spread(lambda a, b: loop(sources[a:b].ravel(), targets[a:b].ravel()), len(sources), nanoseconds)


class PerThread(threading.local):
    """Working memory, made once by each thread that uses it. On a small model, allocation outlasts the arithmetic."""

    def __init__(self, *layouts: tuple[Shape, DTypeLike]) -> None:
        self.arrays = tuple(aligned_zeros(*layout) for layout in layouts)


_shared = PerThread(((_SHARED_BYTES,), np.uint8))


class Scratch(PerThread):
    """Working memory that keeps nothing between calls, and may begin with anything in it.

    All layers share one piece, as far as they fit, so that it stays in the cache.
    """

    def __init__(self, *layouts: tuple[Shape, DTypeLike]) -> None:
        (free,), arrays = _shared.arrays, []
        for shape, dtype in layouts:
            size = prod(shape) * np.dtype(dtype).itemsize
            if size > free.size:
                arrays.append(aligned_zeros(shape, dtype))
            else:
                arrays.append(np.ndarray(shape, dtype, free))
                free = free[rounded_up(size, _CACHE_LINE) :]
        self.arrays = tuple(arrays)


def _kind_of(value: Any) -> Any:
    """Tells apart what `_type_of` does, in a small part of the time. Operators that plan on every call need that."""
    if isinstance(value, tuple):
        return type(value), *map(_kind_of, value)
    return (value.dtype, value.ndim, value.flags.c_contiguous) if isinstance(value, np.ndarray) else type(value)


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types(tuple(map(_type_of, value)), type(value))
    found = numba.typeof(value)
    return numba.types.Array(found.dtype, found.ndim, found.layout) if isinstance(value, np.ndarray) else found


def signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(_type_of, arguments))


def launch(dispatcher: Any, *arguments: Any) -> None:
    """Calls a kernel by Numba's dispatch, or has the call recorded."""
    recording = current() if RECORDINGS else None
    if recording is None:
        dispatcher(*arguments)
    else:
        recording.calls.append(KernelCall(dispatcher, arguments))


class FixedTypes:
    """A kernel whose arguments always have the types of the first call, which spares Numba's dispatch on the rest.

    `constants` are its first arguments. Arrays must be C-ordered, and those that it only reads may be read-only.
    `refusal` is the message for a kernel that may give False.
    """

    def __init__(self, dispatcher: Any, *constants: Any, refusal: str | None = None) -> None:
        self._dispatcher, self._constants, self._refusal = dispatcher, constants, refusal
        self._entry: Step | None = None

    def bound(self, *arguments: Any) -> Step:
        """The kernel with its constants, for further arguments like these."""
        key = self._dispatcher, _kind_of(self._constants + arguments)
        if key not in _entry_points:
            _entry_points[key] = self._dispatcher.compile(signature_of(self._constants + arguments))
        return partial(_entry_points[key], *self._constants)

    def call(self, *arguments: Any) -> Any:
        if RECORDINGS and (recording := current()):
            return recording.calls.append(KernelCall(self._dispatcher, self._constants + arguments, self._refusal))
        if self._entry is None:
            self._entry = self.bound(*arguments)
        if (result := self._entry(*arguments)) is False:
            raise UnsupportedError(self._refusal)
        return result


def mapped(loop: Step, dtype: Any, *constants: Any) -> Step:
    """A step from a kernel that takes a flat input, a flat output and constants."""

    def run(x: Array) -> Array:
        out = np.empty(x.shape, dtype)
        launch(loop, flat(x), out.ravel(), *constants)
        return out

    return recordable(run)


def over_items(
    loop: FixedTypes, work: PerThread, output: tuple[Shape, DTypeLike], items: int, nanoseconds: float, grain: int = 1
) -> Step:
    """A step from `loop(x, out, start, stop, work)` on flat arrays, in shares of the items if that is worth threads."""
    (shape, dtype), brief = output, is_brief(nanoseconds)

    def run(x: Array) -> Array:
        out = np.empty(shape, dtype)
        if brief:
            loop.call(x.ravel(), out.ravel(), 0, items, work.arrays)
        else:
            arrays = x.ravel(), out.ravel()
            spread(lambda *share: loop.call(*arrays, *share, work.arrays), items, nanoseconds, grain)
        return out

    return recordable(run)


def _record_type(value: Any) -> np.dtype[Any]:
    if not isinstance(value, tuple):
        return np.dtype(type(value))
    names = cast(NamedTuple, value)._fields
    return np.dtype([(name, _record_type(item)) for name, item in zip(names, value, strict=True)], align=True)


def as_records(*values: tuple[Any, ...]) -> Array:
    """NamedTuples of Python numbers, as an array whose elements have their fields in compiled code.

    A kernel takes an array in a constant time, but a tuple in a time for each number.
    """
    return np.array(list(values), _record_type(values[0]))
