"""A model that a firmware project holds as a C array."""

import re

from qarith.errors import FormatError
from qarith.tflite import schema

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")
# An array's brackets or a list of bytes. The nulls are those of UTF-16.
_SIGN_OF_C = re.compile(rb"(?:char|int\d+_t)\b[^;{}<>]{1,200}\[|0\0?[xX](?:\0?[0-9a-fA-F]){2}\0?,")


def is_c_source(data: bytes) -> bool:
    return data[4:8] != schema.IDENTIFIER and b"\0\0" not in data[:64] and bool(_SIGN_OF_C.search(data))


def model_in(data: bytes, source: str) -> bytes:
    """The one array that begins as a model does."""
    from qarith.dumps.embedded import embedded_files  # A plain model should not wait for the parsers of text.

    try:
        arrays = dict(embedded_files(data))
    except FormatError as error:
        raise FormatError(f"{source}: {error}") from None
    models = {
        name: found for name, found in arrays.items() if isinstance(found, bytes) and found[4:8] == schema.IDENTIFIER
    }
    if len(models) > 1:
        raise FormatError(f"{source} holds {len(models)} models, {list(models)!r:.200}: keep one to a file")
    if models:
        return next(iter(models.values()))
    faults = [found for name, found in arrays.items() if name and isinstance(found, FormatError)]
    if faults:
        raise FormatError(f"{source}: {faults[0]}")
    advice = ": it only declares one, so give the file that defines it" if b"extern" in data else ""
    raise FormatError(f"{source} is not a .tflite model, and has no C array with the identifier TFL3{advice}")
