"""Whole-file reads, and writes that leave the new file or the old one but never a part."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from qarith.errors import DomainError, FormatError
from qarith.limits import MAX_FILE_BYTES

PathLike = str | os.PathLike[str]
# What a file is to hold: whole, or in chunks that are made as they are written.
Content = bytes | Iterable[bytes]
_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DomainError(f"expected a file path, not {type(path).__name__}")
    if "\0" in str(path):
        raise DomainError(f"a file path cannot hold a null character: {path!r:.60}")
    return Path(path)


# Within a command, whether each file so far is an "input" or an "output", by its device and inode.
_roles: ContextVar[dict[tuple[int, int], str] | None] = ContextVar("roles", default=None)


@contextmanager
def sparing_inputs() -> Iterator[None]:
    """Refuses to read a file and also to write it, under whatever names, and whichever comes first."""
    token = _roles.set({})
    try:
        yield
    finally:
        _roles.reset(token)


def _note(path: Path, role: str) -> None:
    roles = _roles.get()
    if roles is not None and os.path.isfile(path):
        status = path.stat()
        if roles.setdefault((status.st_dev, status.st_ino), role) != role:
            raise DomainError(f"{path} is an input, and the output would replace it: choose another name")


def require_writable(path: Path) -> None:
    """Renaming would replace even a file that may not be written."""
    _note(path, "output")
    if path.exists() and not (path.stat().st_mode & _ANYONE_WRITES and os.access(path, os.W_OK)):
        raise FormatError(f"cannot write {path}: it is read-only")


def refuse_lfs_pointer(data: bytes, source: str) -> None:
    if data.startswith(b"version https://git-lfs"):
        raise FormatError(f"{source} is a Git LFS pointer, not the file itself: run 'git lfs pull'")


def read_bytes(path: PathLike) -> bytes:
    source = as_path(path)
    _note(source, "input")
    try:
        if source.stat().st_size > MAX_FILE_BYTES:
            raise FormatError(f"{source} is over the limit of {MAX_FILE_BYTES:,} bytes")
        data = source.read_bytes()
    except OSError as error:
        raise FormatError(f"cannot read {source}: {error.strerror}") from error
    refuse_lfs_pointer(data, str(source))
    return data


def fill(path: Path, data: Content) -> None:
    with path.open("wb") as file:
        file.writelines([data] if isinstance(data, bytes) else data)


def _replace(target: Path, data: Content) -> None:
    draft = target.parent / f".qarith-{secrets.token_hex(8)}.part"
    try:
        if target.exists():  # Before the data, which others may not be meant to read.
            draft.touch()
            shutil.copymode(target, draft)
        fill(draft, data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, data: Content) -> None:
    target = as_path(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device, such as /dev/null, must stay one.
            fill(target, data)
        else:
            require_writable(target)
            _replace(Path(os.path.realpath(target)), data)
    except OSError as error:
        raise FormatError(f"cannot write {target}: {error.strerror}") from error
