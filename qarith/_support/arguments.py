"""Turns what users pass into plain arrays and numbers, or says what is wrong with it."""

import operator
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qarith.errors import DomainError

Array = NDArray[Any]
Shape = tuple[int, ...]
Option = TypeVar("Option")
Kind = TypeVar("Kind")
# A longer list of options is sorted, and comes with the nearest.
_READ_AT_A_GLANCE = 11
_FEW_VALUES = 4096


def as_array(value: object, name: str) -> Array:
    """`value` as an array in this machine's byte order, copied only if need be."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DomainError(f"{name} is not a rectangular array of numbers: {error}") from error
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _contents(array: Array) -> str:
    return "text" if array.dtype.kind in "SU" else f"{array.dtype.name} values"


def extremes(array: Array) -> tuple[Any, Any]:
    """The least and the greatest value as Python numbers, or NaN. On a few values, a reduction is slow to start."""
    if array.size == 1:
        return array.item(), array.item()
    if array.size <= _FEW_VALUES:
        return array.item(array.argmin()), array.item(array.argmax())
    return array.min().item(), array.max().item()


def integers_within(value: object, name: str, low: int, high: int) -> Array:
    """`value` as an array of its own integer type, every element in [low, high]."""
    array = as_array(value, name)
    if array.size == 0 and not isinstance(value, np.ndarray):
        return array.astype(np.int64)  # NumPy takes an empty list for floats
    if array.dtype.kind == "O" and all(isinstance(item, int) for item in array.flat):
        raise DomainError(f"{name} must lie in [{low}, {high}], but holds an integer beyond 64 bits")
    if array.dtype.kind not in "iu":
        raise DomainError(f"{name} must hold integers, not {_contents(array)}")
    lowest, highest = type_range(array.dtype)
    if array.size and (lowest < low or highest > high):
        for extreme in extremes(array):
            if not low <= extreme <= high:
                raise DomainError(f"{name} must lie in [{low}, {high}], but holds {extreme}")
    return array


def integers(value: object, name: str, dtype: DTypeLike) -> Array:
    """`value` as an array of `dtype`, which must hold every element."""
    if type(value) is np.ndarray and value.dtype == dtype:
        return value
    return integers_within(value, name, *type_range(np.dtype(dtype))).astype(dtype, copy=False)


def numbers(value: object, name: str) -> Array:
    """Integers or floats, in their own type."""
    array = as_array(value, name)
    if array.dtype.kind not in "iuf":
        raise DomainError(f"{name} must hold real numbers, not {_contents(array)}")
    return array


def reals(value: object, name: str, dtype: DTypeLike = np.float64, finite: bool = True) -> Array:
    array = numbers(value, name)
    if array.dtype != dtype:
        with np.errstate(over="ignore", invalid="ignore"):
            array = array.astype(dtype)
    if finite and np.count_nonzero(np.isfinite(array)) < array.size:
        raise DomainError(f"{name} must be finite in {array.dtype.name}, but holds NaN or infinity")
    return array


def real(value: object, name: str) -> float:
    array = reals(value, name)
    if array.ndim:
        raise DomainError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def integer(value: Any, name: str, low: int = -(2**63), high: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise DomainError(f"{name} must be an integer, not {value!r:.40}") from None
    if not low <= number <= high:
        raise DomainError(f"{name} must lie in [{low}, {high}], but is {number}")
    return number


def flag(value: Any, name: str) -> bool:
    """Not `bool(value)`, to which "no" is true."""
    if not isinstance(value, int | np.integer | np.bool_):
        raise DomainError(f"{name} must be True or False, not {value!r:.40}")
    return bool(value)


def choice(value: Option, name: str, options: Collection[Option]) -> Option:
    if not isinstance(value, (str, int, np.integer)) or value not in options:
        known, hint = list(map(str, options)), ""
        if len(known) > _READ_AT_A_GLANCE:
            near = get_close_matches(str(value)[:40].lower(), known, n=1, cutoff=0.7)
            known, hint = sorted(known), f" (did you mean {near[0]}?)" if near else ""
        raise DomainError(f"{name} must be one of {', '.join(known)}, not {value!r:.40}{hint}")
    return value


def instance(value: object, name: str, kind: type[Kind]) -> Kind:
    if not isinstance(value, kind):
        raise DomainError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


@lru_cache  # NumPy works the name out in Python, which takes microseconds.
def name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name


def element_type(dtype: Any, name: str, options: Collection[str]) -> np.dtype[Any]:
    try:
        type_name = name_of(np.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):
        type_name = str(dtype)
    return np.dtype(choice(type_name, name, options))


@lru_cache
def type_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    bits = 8 * dtype.itemsize
    return (0, 2**bits - 1) if dtype.kind == "u" else signed_range(bits)


@lru_cache
def signed_range(bits: int) -> tuple[int, int]:
    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1


def in_narrowest_type(values: Array) -> Array:
    """Integers as int8, int16 or int32, if one of those holds them all."""
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    fitting = (
        kind for kind in (np.int8, np.int16, np.int32) if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max
    )
    return values.astype(next(fitting, values.dtype))


def _lies_in_bytes(array: Array) -> bool:
    """Where nothing can write to it. An unpickled array has bytes for its base too, and is writable."""
    owner: Any = array
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    return type(owner.obj if isinstance(owner, memoryview) else owner) is bytes


def frozen_copy(array: Array) -> Array:
    """Read-only values that later edits to `array` cannot reach. Those in a file's bytes need no copy."""
    if _lies_in_bytes(array) and array.flags.c_contiguous and array.flags.aligned:
        return array.view()
    copy = np.array(array, order="C")
    copy.setflags(write=False)
    return copy


def shareable_copy(array: Array) -> Array:
    """A `frozen_copy` that itself lies in bytes, and so is never copied again: for weights, which many layers hold."""
    if array.dtype.hasobject or _lies_in_bytes(array):
        return frozen_copy(array)
    return np.frombuffer(np.ascontiguousarray(array).tobytes(), array.dtype).reshape(array.shape)
