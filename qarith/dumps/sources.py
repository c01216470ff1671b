"""A file or a folder as a source of named tensors. It is parsed once, however many of them are read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape, element_type, flag, instance, integers_within
from qarith._support.files import PathLike, as_path, read_bytes
from qarith.dumps._arrays import array_of, in_own_type
from qarith.dumps._formats import TYPES, named_format
from qarith.dumps._listings import listing_of
from qarith.dumps._logs import Progress
from qarith.dumps._packing import Packing
from qarith.dumps._request import Entry, Request
from qarith.dumps.names import find, pick
from qarith.errors import DomainError, FormatError
from qarith.limits import MAX_MODEL_ELEMENTS, check_shape

ShapeLike = int | Sequence[int] | None
_VAGUE_SUFFIXES = (".dat", ".out", ".dump", ".json")


def _as_shape(shape: ShapeLike) -> Shape | None:
    if shape is None:
        return None
    array = np.atleast_1d(integers_within(shape, "shape", -1, 2**62))
    sizes = tuple(array.ravel().tolist())
    if array.ndim > 1 or -1 in sizes[1:] or (-1 in sizes and 0 in sizes):
        raise DomainError(f"shape must be a list of sizes, of which only the first may be -1, not {shape!r:.60}")
    check_shape([abs(size) for size in sizes], "the dump")
    return sizes


def request_for(dtype: DTypeLike, shape: ShapeLike, prefix: Any, as_written: Any, bits: Any, per_word: Any) -> Request:
    wanted = element_type(dtype, "dtype", TYPES)
    return Request(
        wanted,
        _as_shape(shape),
        flag(prefix, "prefix"),
        flag(as_written, "as_written"),
        Packing.checked(bits, per_word, wanted),
        is_big_endian=np.dtype(dtype).byteorder == ">",
    )


class Dump(ABC):
    path: Path

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """Of the tensors that have one."""

    @property
    def asides(self) -> tuple[str, ...]:
        """Those of `names` that look like status lines, shapes or indices."""
        return ()

    def find(self, name: str) -> str | None:
        """The entry of `names` that is meant, if any is."""
        return find(self.names, name)

    def read(
        self,
        dtype: DTypeLike,
        shape: ShapeLike = None,
        *,
        name: str | None = None,
        prefix: bool = False,
        as_written: bool = False,
        bits: int | None = None,
        per_word: int = 1,
    ) -> Array:
        """As `dumps.read`."""
        return self.answer(request_for(dtype, shape, prefix, as_written, bits, per_word), name)

    @abstractmethod
    def answer(self, request: Request, name: str | None) -> Array: ...

    def typed_arrays(self) -> dict[str, Array]:
        raise FormatError(f"{self.path} is a folder, but only npz and C files hold named arrays")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(
            str(error) if str(path) in str(error)[: len(str(path)) + 12] else f"{path}: {error}"
        ) from None


class _File(Dump):
    def __init__(self, path: Path, format: str | None, progress: Progress | None) -> None:
        self.path, suffix_format = path, named_format(path, format)
        with _naming(path):
            self.format, self._listing = listing_of(partial(read_bytes, path), format, suffix_format, progress)

    @cached_property
    def _entries(self) -> Mapping[str, Entry]:
        with _naming(self.path):
            return self._listing.entries()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, self._entries))

    @property
    def asides(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if self._entries[name].is_aside)

    def answer(self, request: Request, name: str | None) -> Array:
        with _naming(self.path):
            if name is None and self._listing.unnamed:
                load = self._listing.unnamed
            elif name is None:
                tensors = {key: entry for key, entry in self._entries.items() if not entry.is_aside}
                load = pick(tensors or self._entries, None, self._listing.kind).load
            else:
                load = pick(self._entries, instance(name, "name", str), self._listing.kind).load
            return array_of(load(request), request, self.format)

    def typed_arrays(self) -> dict[str, Array]:
        with _naming(self.path):
            if self.format not in ("npz", "c"):
                raise FormatError(f"is read as {self.format}, but only npz and C files hold named arrays")
            arrays, total = {}, 0
            for name, entry in self._entries.items():
                arrays[name] = in_own_type(entry.load(Request(np.dtype(np.int64))))
                total += arrays[name].size
                if total > MAX_MODEL_ELEMENTS:
                    raise FormatError(f"is over the limit of {MAX_MODEL_ELEMENTS:,} elements")
            return arrays


class _Folder(Dump):
    """Each file holds the tensor that its stem names. Files with one stem must agree."""

    def __init__(self, path: Path, format: str | None, progress: Progress | None) -> None:
        self.path, self._open = path, partial(_File, format=format, progress=progress)
        try:
            files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
        except OSError as error:
            raise FormatError(f"cannot read {path}: {error.strerror}") from error
        self._files: dict[str, list[Path]] = {}
        for file in files:
            # In cell_gate.input, the last part is no suffix.
            has_suffix = named_format(file, None) or file.suffix.lower() in _VAGUE_SUFFIXES
            self._files.setdefault(file.stem if has_suffix else file.name, []).append(file)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._files)

    def answer(self, request: Request, name: str | None) -> Array:
        with _naming(self.path):
            files = pick(self._files, None if name is None else instance(name, "name", str), "file")
        arrays = [self._open(file).answer(request, None) for file in files]
        for file, array in zip(files, arrays, strict=True):
            if array.tobytes() != arrays[0].tobytes():
                raise FormatError(f"{files[0]} and {file} differ, and either may be meant: keep one")
        return arrays[0]


def open_dump(path: PathLike, format: str | None = None, progress: Progress | None = None) -> Dump:
    source = as_path(path)
    return (_Folder if source.is_dir() else _File)(source, format, progress)
