"""A model that a firmware project holds as a C array."""

import re

from qarith.errors import FormatError
from qarith.tflite import schema

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")
_DECLARATION = re.compile(rb"\bextern\b[^;]{1,200}\[")


def model_in(data: bytes, source: str) -> bytes | None:
    """The one array that begins as a model does. None if `data` is no C source."""
    from qarith.dumps.embedded import embedded_files  # A plain model should not wait for the parsers of text.

    try:
        arrays = dict(embedded_files(data))
    except FormatError:
        return None
    files = {name: found for name, found in arrays.items() if isinstance(found, bytes)}
    models = [name for name, found in files.items() if found[4:8] == schema.IDENTIFIER]
    if len(models) > 1:
        raise FormatError(f"{source} holds {len(models)} models, {models!r:.200}: keep one to a file")
    if models:
        return files[models[0]]
    if unread := [found for name, found in arrays.items() if name and name not in files]:
        raise FormatError(f"{source}: {unread[0]!s}")
    if any(arrays):
        raise FormatError(f"{source} is not a .tflite model, and has no C array with the identifier TFL3")
    if _DECLARATION.search(data):
        raise FormatError(f"{source} defines no array, and only declares one: give the file that defines it")
    return None
