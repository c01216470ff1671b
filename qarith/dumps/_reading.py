"""The public faces of reading."""

from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

from qarith._support.arguments import Array
from qarith._support.files import PathLike
from qarith.dumps.sources import open_dump, request_for


def read(
    path: PathLike,
    dtype: DTypeLike,
    shape: int | Sequence[int] | None = None,
    format: str | None = None,
    *,
    name: str | None = None,
    prefix: bool = False,
    as_written: bool = False,
    bits: int | None = None,
    per_word: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Array:
    """The tensor in a file, as an array of `dtype`. A short, long or ambiguous file raises FormatError.

    shape: what the values must fill; a leading -1 is any whole number. Without it, text and bytes come flat.
    format: npy, npz, raw, c, hex, memb, coe, mif, ihex, xxd, csv or text; by default from the suffix and the content.
    name: which array, CSV column, labelled list or file of a folder, if there are several.
    prefix: accept a dump that stops early, and return the values flat if they do not fill `shape`.
    as_written: return integers as int64, unchecked against `dtype`, which only sets the width of hex and bytes.
    bits: the width of each value in a text file, if it is narrower than `dtype`.
    per_word: how many values each word packs, the first in its lowest bits.
    progress: called with the work done and its total, as a long log is read.
    """
    request = request_for(dtype, shape, prefix, as_written, bits, per_word)
    return open_dump(path, format, progress).answer(request, name)


def read_all(path: PathLike, format: str | None = None) -> dict[str, Array]:
    """Every named array of an npz or a C file, each in the type that the file gives it."""
    return open_dump(path, format).typed_arrays()
