"""Arrays as the bytes of a file. The same arrays always give the same bytes, and any name is safe."""

import math
import zlib
from collections.abc import Iterator, Mapping
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps import names
from qarith.errors import DomainError

Constants = Mapping[str, int | float]
_C_FLOATS = {"float16": "float", "float32": "float", "float64": "double"}


def raw(array: Array) -> bytes:
    """Little-endian and row-major."""
    return array.astype(array.dtype.newbyteorder("<")).tobytes()


def npy(array: Array) -> bytes:
    stream = BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def npz(arrays: Mapping[str, Array], constants: Constants | None = None) -> bytes:
    """Keys are the names as `names.file_name` gives them. Constants become arrays of no dimensions."""
    entries = [*arrays.items(), *(constants or {}).items()]
    keys = names.distinct((name for name, _ in entries), names.file_name)
    stream = BytesIO()
    with ZipFile(stream, "w") as archive:
        for key, (_, value) in zip(keys, entries, strict=True):
            archive.writestr(ZipInfo(f"{key}.npy"), npy(np.asarray(value)), ZIP_DEFLATED)
    return stream.getvalue()


def hex_words(array: Array, title: str = "") -> bytes:
    """For $readmemh: one word a line, two's complement at the type's width. Floats give their IEEE bits."""
    words = array.astype(array.dtype.newbyteorder(">")).tobytes().hex("\n", array.itemsize)
    heading = f"// {names.comment(title)}\n" if title else ""
    return (f"{heading}{words}\n" if words else heading).encode()


def csv(array: Array, title: str = "") -> bytes:
    """One value a line, so that no column can be taken for an index."""
    heading = [names.cell(f"{title} ({array.dtype.name})")] if title else []
    style = ".9g" if array.dtype.kind == "f" and array.itemsize < 8 else ""
    return "".join(f"{line}\n" for line in (*heading, *(format(x, style) for x in array.ravel().tolist()))).encode()


def c_header(arrays: Mapping[str, Array], constants: Constants | None = None, title: str = "") -> bytes:
    """Flat `static const` arrays, and constants as upper-case macros. It compiles as C99 and as C++."""
    constants = constants or {}
    identifiers = names.distinct([*arrays, *map(str.upper, constants)], names.c_identifier)
    lines = [
        f"#define {identifier} ({_c_literal(np.asarray(value).item())})"
        for identifier, value in zip(identifiers[len(arrays) :], constants.values(), strict=True)
    ]
    for identifier, (name, array) in zip(identifiers, arrays.items(), strict=False):
        lines += _c_array(identifier, name, array)
    body = "\n".join(lines).strip()
    headers = ("math.h", "stdint.h") if "NAN" in body or "INFINITY" in body else ("stdint.h",)
    includes = "".join(f"#include <{header}>\n" for header in headers)
    guard = f"QARITH_{zlib.crc32(body.encode()):08X}_H"
    heading = f"/* {names.comment(title)} */\n" if title else ""
    return f"{heading}#ifndef {guard}\n#define {guard}\n\n{includes}\n{body}\n\n#endif\n".encode()


def _c_array(identifier: str, name: str, array: Array) -> Iterator[str]:
    if not array.size:
        raise DomainError(f"{name!r:.60} is empty, and C has no empty arrays")
    element = _C_FLOATS.get(array.dtype.name, f"{array.dtype.name}_t")
    items = [_c_literal(value, single=element == "float") for value in array.ravel().tolist()]
    per_line = 16 if array.dtype.kind != "f" and array.itemsize <= 2 else 32 // max(array.itemsize, 4)
    yield f"\n/* {names.comment(name)}, shape {list(array.shape)} */"
    yield f"static const {element} {identifier}[{array.size}] = {{"
    for start in range(0, len(items), per_line):
        yield f"    {', '.join(items[start : start + per_line])},"
    yield "};"


def _c_literal(value: int | float, single: bool = False) -> str:
    if isinstance(value, int):
        # C has no negative literals, and 2**63 is too large for a signed one.
        if value == -(2**63):
            return "INT64_MIN"
        return f"{value:d}u" if value >= 2**63 else f"{value:d}"
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "-INFINITY" if value < 0 else "INFINITY"
    return f"{value:.8e}f" if single else repr(value)
