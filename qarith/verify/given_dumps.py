"""The files and folders that a user gives as results: which array is in each, and what was not used."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.dumps.sources import Dump, open_dump
from qarith.errors import DomainError, FormatError
from qarith.recipes.recipe import identifier

Key = TypeVar("Key", bound=Hashable)
# What a dump may call the output, without saying of what.
OUTPUT_NAMES = ("got", "output", "results", "expected")
# A file's own name says what it holds only in these forms. Any other may be chance.
_TELLING_NAME = re.compile(r"(?:output|tensor|case|operator)\d+(?:_\w+)?|stage_\w+")
_NUMBERED = re.compile(r"^(output|tensor|case|operator|op)_?(\d+)")
_UNUSED_LISTED = 12


class Layout(NamedTuple):
    """In a memory file, each word holds `per_word` values of `bits` bits, the first in its lowest bits."""

    bits: int | None = None
    per_word: int = 1


class GivenFile(NamedTuple):
    """`holds` is what the user says that it is, and `name` picks an array, a column or a label in it."""

    path: Path
    holds: str | None = None
    name: str | None = None


class Source(NamedTuple):
    dump: Dump
    name: str | None

    def __str__(self) -> str:
        return f"{self.dump.path}" if self.name is None else f"{self.name!r:.60} in {self.dump.path}"


def _spellings(label: str) -> Iterator[str]:
    """As it is, without a logger's tag before it, and as exported files would write "Op 2 stage acc"."""
    for text in (label, label.rpartition(": ")[2]):
        yield text
        plain = identifier(text).lower()
        yield _NUMBERED.sub(lambda match: f"{'operator' if match[1] == 'op' else match[1]}{match[2]}", plain)


@dataclass(frozen=True)
class GivenDumps:
    """`group` picks among names such as tflm/output0. `layout` is that of any words of hex or binary digits."""

    files: Sequence[GivenFile]
    format: str | None = None
    prefix: bool = False
    layout: Layout | None = None
    group: str | None = None
    progress: Callable[[int, int], None] | None = None


@dataclass
class Assignment(Generic[Key]):
    """`find` gives the key of a name, or None. Files that name nothing hold the `outputs`, in order."""

    given: GivenDumps
    find: Callable[[str], Key | None]
    sources: dict[Key, Source] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    unnamed: list[Source] = field(default_factory=list)

    def __post_init__(self) -> None:
        for file in self.given.files:
            self._take(file, open_dump(file.path, self.given.format, self.given.progress))

    def _key(self, label: str) -> Key | None:
        return next((key for key in map(self.find, _spellings(label)) if key is not None), None)

    def _add(self, key: Key, source: Source) -> None:
        if key in self.sources:
            raise DomainError(f"one array is given twice: as {self.sources[key]}, and as {source}")
        self.sources[key] = source

    def _labelled(self, dump: Dump, group: str | None) -> dict[str, Key]:
        """The group's own name for an array goes before one without a group."""
        labels = {label: label.removeprefix(f"{group}/") for label in dump.names}
        keys = {label: self._key(name) for label, name in labels.items() if label == name or group}
        grouped = {key for label, key in keys.items() if labels[label] != label}
        return {
            label: key
            for label, key in keys.items()
            if key is not None and (labels[label] != label or key not in grouped)
        }

    def _take(self, file: GivenFile, dump: Dump) -> None:
        is_group = any(label.startswith(f"{file.name}/") for label in dump.names)
        labelled = (
            {} if file.holds or (file.name and not is_group) else self._labelled(dump, file.name or self.given.group)
        )
        holds = file.holds or next(
            filter(_TELLING_NAME.fullmatch, map(identifier, (file.name or "", file.path.stem))), None
        )
        # Many tensors under their labels say more than the name of their file.
        if labelled and (holds is None or len(labelled) > 1 or self._key(holds) is None):
            for label, key in labelled.items():
                self._add(key, Source(dump, label))
            self._leave(dump, labelled)
        elif holds is not None and (held := self._key(holds)) is not None:
            self._add(held, Source(dump, file.name))
        elif file.holds or (holds is not None and "stage_" in holds):
            raise DomainError(f"{holds!r:.60} is no tensor that the model writes, and no stage: see the exported steps")
        elif file.path.is_dir():
            raise FormatError(
                f"no file in {file.path} is named after an output, a tensor or a stage, as output0.bin is"
            )
        else:
            self.unnamed.append(Source(dump, file.name))

    def _leave(self, dump: Dump, used: Collection[str]) -> None:
        self.unused += [label for label in dump.names if label not in used and label not in dump.asides]

    def give_unnamed(self, outputs: Sequence[Key]) -> None:
        free = [key for key in outputs if key not in self.sources]
        if len(self.unnamed) > len(free):
            raise DomainError(
                f"{self.unnamed[len(free)]} is one dump too many: there are more --got files than outputs, or one is "
                "given twice. Name an inner tensor, as in --got TENSOR=FILE"
            )
        self.sources.update(zip(free, self.unnamed, strict=False))

    def read(self, key: Key, dtype: np.dtype[Any], shape: Shape, layout: Layout | None = None) -> Array:
        """Flat. `layout` is how the array was exported, which a dump of it may or may not keep."""
        dump, name = self.sources[key]
        values = self._read(dump, name, dtype, shape, layout or Layout())
        if name is None and len(labels := [label for label in dump.names if label not in dump.asides]) > 1:
            self._leave(dump, [label for label in labels if self._is_part_of(values, dump, label, dtype)])
        return values

    def _is_part_of(self, values: Array, dump: Dump, label: str, dtype: np.dtype[Any]) -> bool:
        """The reader picks among several lists by their lengths, or joins them."""
        with suppress(FormatError):
            part = dump.read(dtype, name=label, prefix=True, as_written=dtype.kind != "f")
            return part.astype(values.dtype).tobytes() in values.tobytes()
        return False

    def _read(self, dump: Dump, name: str | None, dtype: np.dtype[Any], shape: Shape, exported: Layout) -> Array:
        stated, errors = self.given.layout, []
        layouts = [stated] if stated else dict.fromkeys([Layout(exported.bits), exported, Layout()])
        # Values beyond the type are a mismatch with a cause, not a bad file.
        for as_written in (False, True):
            for bits, per_word in layouts:
                word = np.dtype(f"{dtype.kind}8") if bits and dtype.kind != "f" and bits > 8 * dtype.itemsize else dtype
                # A dump that stops early would pass for one that is not packed.
                prefix = self.given.prefix and (stated is not None or per_word == exported.per_word or as_written)
                options: Any = {"prefix": prefix, "as_written": as_written, "bits": bits, "per_word": per_word}
                try:
                    return dump.read(word, shape, name=name, **options).ravel()
                except FormatError as error:
                    errors.append(error)
        raise errors[len(layouts)]


def unused_notes(unused: Sequence[str]) -> list[str]:
    listed = ", ".join(unused[:_UNUSED_LISTED])
    if len(unused) > _UNUSED_LISTED:
        listed += f" and {len(unused) - _UNUSED_LISTED:,} more"
    return [f"Not compared, since no result has such a name: {listed}."] if unused else []
