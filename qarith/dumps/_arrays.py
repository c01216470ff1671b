"""From what a file holds to an array of the wanted type and shape."""

from itertools import accumulate
from math import prod
from operator import mul
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith.dumps._radixes import settled
from qarith.dumps._request import Content, Request
from qarith.dumps._values import values_of
from qarith.dumps._words import FLOAT_ADVICE, Words
from qarith.errors import FormatError

_PREFIX_ADVICE = "to check only the values that are there, ask for a prefix"


def array_of(content: Content, request: Request, format: str) -> Array:
    words = None
    if isinstance(content, Words):
        if content.cut and not request.prefix:
            raise FormatError(f"{content.cut}; {_PREFIX_ADVICE}")
        words, are_bytes = settled(content, request)
        content = values_of(words, np.dtype(np.uint8)).tobytes() if are_bytes else _from_words(words, request)
    elif request.packing.per_word > 1:
        raise FormatError("holds typed values or bytes, so per_word does not apply to it")
    values = _from_bytes(content, request) if isinstance(content, bytes) else content
    if words and words.doubt and not request.confirms(values.size):
        raise words.doubt
    if not values.size and request.size != 0 and format not in ("npy", "npz"):
        raise FormatError(f"holds no numbers, read as {format}")
    cast = _cast(values, request.dtype, request.as_written)
    return _shaped(cast, request.shape, request.prefix, words.note if words else "")


def in_own_type(content: Content) -> Array:
    """The values of an npz's or a C file's array."""
    if isinstance(content, bytes):
        return np.frombuffer(content, np.uint8)
    if not isinstance(content, Words):
        return content
    if content.cut:
        raise content.cut
    has_fractions = any("." in block.text for block in content.blocks)
    return values_of(content, content.declared or np.dtype(np.float64 if has_fractions else np.int64))


def _from_words(words: Words, request: Request) -> Array:
    declared, dtype = words.declared, request.dtype
    # An integer array of a float's size may hold its bits.
    if declared is not None and dtype.kind == "f" and (declared.kind == "f" or declared.itemsize != dtype.itemsize):
        return values_of(words, declared)
    return _without_padding(values_of(words, dtype, request.as_written), words, request)


def _without_padding(values: Array, words: Words, request: Request) -> Array:
    """Zeros fill the last of the packed words."""
    unit = 1 if request.shape is None else abs(prod(request.shape)) or 1
    size = words.packing.size or request.size or values.size // unit * unit
    if 0 <= values.size - size < words.packing.per_word and not values[size:].any():
        return values[:size]
    if words.packing.size is not None and (values.size > size or not request.prefix):
        raise FormatError(f"says that it holds {size:,} values, but has {values.size:,}")
    return values


def _from_bytes(data: bytes, request: Request) -> Array:
    dtype = request.dtype
    count, spare = divmod(len(data), dtype.itemsize)
    if spare and not request.prefix:
        raise FormatError(f"has {len(data):,} bytes, which is not a whole number of {dtype.name} values")
    return np.frombuffer(data, dtype.newbyteorder(">" if request.is_big_endian else "<"), count).astype(dtype)


def _cast(array: Array, dtype: np.dtype[Any], as_written: bool) -> Array:
    """A file that states its type is read by value, never by bit pattern."""
    if dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            values = array.astype(dtype, copy=False)
        if (np.isinf(values) & np.isfinite(array)).any():
            raise FormatError(f"holds a value that does not fit {dtype.name}")
        return values
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            fractions = array[~np.isfinite(array) | (array != np.floor(array))]
        if fractions.size:
            raise FormatError(f"holds {array.dtype.name} values such as {fractions[0]:g}: {FLOAT_ADVICE}")
    target = np.dtype(np.int64) if as_written else dtype
    low, high = type_range(target)
    for extreme in (int(array.min()), int(array.max())) if array.size else ():
        if not low <= extreme <= high:
            raise FormatError(f"holds {array.dtype.name} values, and {extreme} does not fit {target.name}")
    return array.astype(target, copy=False)


def _shaped(array: Array, shape: Shape | None, prefix: bool, note: str) -> Array:
    if shape is None:
        return array
    unit, repeats = abs(prod(shape)), -1 in shape
    fits = array.size % unit == 0 and array.size > 0 if repeats else array.size == unit
    if fits:
        shaped = array.reshape(shape)
        # Axes may be merged or split, but [2, 3] given for [3, 2] is another layout.
        stored, wanted = ({1, *accumulate(reversed(sizes), mul)} for sizes in (array.shape, shaped.shape))
        if not (stored <= wanted or wanted <= stored):
            raise FormatError(f"has shape {list(array.shape)}, not {list(shaped.shape)}: transpose or flatten it")
        return shaped
    short = repeats or array.size < unit
    if short and prefix and array.size:
        return array.ravel()
    need = f"shape {list(shape)} needs {'a multiple of ' * repeats}{unit:,}"
    verdict = f"is too {'short' if short else 'long'}: it holds {array.size:,} values, but {need}"
    raise FormatError("; ".join(filter(None, (verdict, note, _PREFIX_ADVICE * short))))
