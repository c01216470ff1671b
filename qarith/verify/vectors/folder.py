"""Writes a folder so that it is whole or absent, and so that no file of the user's is lost."""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from qarith._support.files import Content, fill, require_writable, sparing_inputs
from qarith.errors import DomainError, FormatError
from qarith.verify.vectors.manifest import MANIFEST, read_manifest


def require_replaceable(target: Path) -> None:
    """Only an empty folder, or one that holds nothing but an earlier set, is written over."""
    if target.resolve() == Path.cwd():
        raise DomainError("the vectors need a folder of their own, not the current one")
    if target.exists() and not target.is_dir():
        raise FormatError(f"cannot write vectors to {target}: it is a file")
    present = {entry.name for entry in target.iterdir()} if target.exists() else set()
    with sparing_inputs():  # A scope of its own: the earlier manifest is no input of the command.
        listed = read_manifest(target).get("files") if MANIFEST in present else None
    foreign = sorted(name for name in present - {MANIFEST} if not isinstance(listed, list) or name not in listed)
    if foreign:
        raise FormatError(
            f"{target} holds {foreign[0]}, which is no part of a vector set: move it, or use another folder"
        )


def _swap_in(draft: Path, target: Path) -> None:
    earlier = draft.with_suffix(".old")
    try:
        if target.exists():
            target.rename(earlier)
        draft.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(earlier, ignore_errors=True)


def write_folder(directory: Path, files: Mapping[str, Content]) -> None:
    target = directory.resolve()
    draft = target.parent / f".qarith-{secrets.token_hex(8)}.part"
    try:
        require_replaceable(directory)
        draft.mkdir(parents=True)
        if target.exists():
            for replaced in (directory, *directory.iterdir()):
                require_writable(replaced)
            shutil.copymode(target, draft)
        for name, data in files.items():
            if (target / name).is_file():
                (draft / name).touch()
                shutil.copymode(target / name, draft / name)
            fill(draft / name, data)
        _swap_in(draft, target)
    except OSError as error:
        raise FormatError(f"cannot write {directory}: {error.strerror}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
