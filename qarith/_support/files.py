"""Whole-file reads, and writes that leave the new file or the old one but never a part."""

import os
import secrets
from pathlib import Path

from qarith.errors import DomainError, FormatError
from qarith.limits import MAX_FILE_BYTES

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DomainError(f"expected a file path, not {type(path).__name__}")
    if "\0" in str(path):
        raise DomainError(f"a file path cannot hold a null character: {path!r:.60}")
    return Path(path)


def refuse_lfs_pointer(data: bytes, source: str) -> None:
    if data.startswith(b"version https://git-lfs"):
        raise FormatError(f"{source} is a Git LFS pointer, not the file itself: run 'git lfs pull'")


def read_bytes(path: PathLike) -> bytes:
    source = as_path(path)
    try:
        if source.stat().st_size > MAX_FILE_BYTES:
            raise FormatError(f"{source} is over the limit of {MAX_FILE_BYTES:,} bytes")
        data = source.read_bytes()
    except OSError as error:
        raise FormatError(f"cannot read {source}: {error.strerror}") from error
    refuse_lfs_pointer(data, str(source))
    return data


def _replace(target: Path, data: bytes) -> None:
    draft = target.parent / f".qarith-{secrets.token_hex(8)}.part"
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, data: bytes) -> None:
    target = as_path(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device, such as /dev/null, must stay one.
            target.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(target)), data)
    except OSError as error:
        raise FormatError(f"cannot write {target}: {error.strerror}") from error
