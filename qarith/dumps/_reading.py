"""From a file in any format to an array of the wanted type and shape."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import accumulate
from math import prod
from operator import mul
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape, element_type, flag, instance, integers_within, type_range
from qarith._support.files import PathLike, as_path, read_bytes
from qarith.dumps._c_files import c_arrays, is_c_source
from qarith.dumps._formats import TYPES, named_format
from qarith.dumps._hex_files import dumped_bytes, hex_words, is_byte_dump, is_hex_words
from qarith.dumps._logs import log_words
from qarith.dumps._numpy_files import MAGIC, npy_array, npz_arrays
from qarith.dumps._tables import has_index_heading, table_words
from qarith.dumps._words import FLOAT_ADVICE, Words, one_to_a_line
from qarith.dumps.names import pick
from qarith.errors import DomainError, FormatError
from qarith.limits import MAX_MODEL_ELEMENTS, check_shape

Content = Array | Words | bytes
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{NO-BREAK SPACE}": " ", "\r": "\n"})
_PREFIX_ADVICE = "to check only the values that are there, ask for a prefix"


def read(
    path: PathLike,
    dtype: DTypeLike,
    shape: int | Sequence[int] | None = None,
    format: str | None = None,
    *,
    name: str | None = None,
    prefix: bool = False,
    as_written: bool = False,
) -> Array:
    """The tensor in a file, as an array of `dtype`. A short, long or ambiguous file raises FormatError.

    shape: what the values must fill; a leading -1 is any whole number. Without it, text and bytes come flat.
    format: npy, npz, raw, c, hex, xxd, csv or text; by default from the suffix and the content.
    name: which array, CSV column or labelled list, if there are several.
    prefix: accept a dump that stops early, and return the values flat if they do not fill `shape`.
    as_written: return integers as int64, unchecked against `dtype`, which only sets the width of hex and bytes.
    """
    source, wanted, sizes = as_path(path), element_type(dtype, "dtype", TYPES), _as_shape(shape)
    prefix, as_written = flag(prefix, "prefix"), flag(as_written, "as_written")
    if name is not None:
        instance(name, "name", str)
    count = None if sizes is None or -1 in sizes else prod(sizes)
    format, data = _open(source, format)
    with _naming(source):
        content = _content(format, data, name, count, wanted)
        note = ""
        if isinstance(content, Words):
            if content.cut and not prefix:
                raise FormatError(f"{content.cut}; {_PREFIX_ADVICE}")
            note, content = content.note, _from_words(content, wanted, count, as_written)
        if isinstance(content, bytes):
            content = _from_bytes(content, np.dtype(dtype), prefix)
        if not content.size and count != 0 and format not in MAGIC:
            raise FormatError(f"holds no numbers, read as {format}")
        return _shaped(_cast(content, wanted, as_written), sizes, prefix, note)


def read_all(path: PathLike, format: str | None = None) -> dict[str, Array]:
    """Every named array of an npz or a C file, each in the type that the file gives it."""
    source = as_path(path)
    format, data = _open(source, format)
    with _naming(source):
        arrays, total = {}, 0
        for name, load in _named_contents(format, data).items():
            content = load()
            arrays[name] = _in_declared_type(content) if isinstance(content, Words) else content
            total += arrays[name].size
            if total > MAX_MODEL_ELEMENTS:
                raise FormatError(f"is over the limit of {MAX_MODEL_ELEMENTS:,} elements")
        return arrays


@contextmanager
def _naming(source: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{source}: {error}") from None


def _as_shape(shape: int | Sequence[int] | None) -> Shape | None:
    if shape is None:
        return None
    array = np.atleast_1d(integers_within(shape, "shape", -1, 2**62))
    sizes = tuple(array.ravel().tolist())
    if array.ndim > 1 or -1 in sizes[1:] or (-1 in sizes and 0 in sizes):
        raise DomainError(f"shape must be a list of sizes, of which only the first may be -1, not {shape!r:.60}")
    check_shape([abs(size) for size in sizes], "the dump")
    return sizes


def _open(source: Path, format: str | None) -> tuple[str, bytes]:
    """The format, which the content settles where the suffix leaves a choice, and the file's bytes."""
    named, data = named_format(source, format), read_bytes(source)
    if format is not None:
        return format, data
    for kind, magic in MAGIC.items():
        if data.startswith(magic):
            return kind, data
    if named not in (None, "text", "hex"):
        return named, data
    with _naming(source):
        text = _text(data)
        if is_byte_dump(text):
            return "xxd", data
        if is_c_source(text):
            return "c", data
        if named == "hex" or is_hex_words(text):
            return "hex", data
        return "csv" if has_index_heading(text) else "text", data


def _text(data: bytes) -> str:
    text = data.decode("utf-8-sig", "replace")
    # A serial line may start with some noise, but not this much.
    if 4 * sum(not " " <= char <= "~" and not char.isspace() for char in text[:4096]) > len(text[:4096]) + 3:
        raise FormatError(
            'is not text in UTF-8: save it so, or if it holds raw bytes, name it .bin or use format "raw"'
        )
    return text.replace("\r\n", "\n").translate(_TYPOGRAPHY).replace("\N{HORIZONTAL ELLIPSIS}", "...")


def _named_contents(format: str, data: bytes) -> Mapping[str, Callable[[], Array | Words]]:
    if format not in ("npz", "c"):
        raise FormatError(f"is read as {format}, but only npz and C files hold named arrays")
    return npz_arrays(data) if format == "npz" else c_arrays(_text(data))


def _content(format: str, data: bytes, name: str | None, count: int | None, dtype: np.dtype[Any]) -> Content:
    if format in ("csv", "text"):
        text = _text(data)
        if name is None and (words := one_to_a_line(text)):
            return words
        return table_words(text, name, count, dtype.kind == "f") if format == "csv" else log_words(text, name, count)
    if format in ("npz", "c") or name is not None:
        return pick(_named_contents(format, data), name, "array")()
    if format == "npy":
        return npy_array(BytesIO(data))
    if format == "raw":
        return data
    return hex_words(_text(data)) if format == "hex" else dumped_bytes(_text(data))


def _from_words(words: Words, dtype: np.dtype[Any], count: int | None, as_written: bool) -> Array | bytes:
    declared = words.declared
    if declared is not None and declared == np.uint8 and dtype.itemsize > 1 and words.all_hex():
        values = words.values(declared)
        return values if count == values.size else values.tobytes()  # xxd -i
    if declared is not None and dtype.kind == "f" and declared.itemsize != dtype.itemsize:
        return words.values(declared)
    return words.values(dtype, as_written)


def _in_declared_type(words: Words) -> Array:
    if words.cut:
        raise words.cut
    if words.declared is not None:
        return words.values(words.declared)
    return words.values(np.dtype(np.float64 if any("." in text for text in words.texts) else np.int64))


def _from_bytes(data: bytes, dtype: np.dtype[Any], prefix: bool) -> Array:
    count, spare = divmod(len(data), dtype.itemsize)
    if spare and not prefix:
        raise FormatError(f"has {len(data):,} bytes, which is not a whole number of {dtype.name} values")
    return np.frombuffer(data, dtype if dtype.byteorder == ">" else dtype.newbyteorder("<"), count).astype(dtype.name)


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
