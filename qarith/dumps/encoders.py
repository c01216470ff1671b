"""Arrays as the bytes of a file. The same arrays always give the same bytes, and any name is safe.

Text is many times larger than its values, so it comes in chunks. Whatever is refused is refused before the first.
"""

import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from io import BytesIO
from itertools import chain, islice, repeat
from operator import add
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps import names
from qarith.dumps._packing import Memory, runs_of
from qarith.errors import DomainError

Constants = Mapping[str, int | float]
Chunks = Iterator[bytes]
_LINES_A_CHUNK = 2**12
_C_FLOATS = {"float16": "float", "float32": "float", "float64": "double"}
# Not from <math.h>, whose hundreds of names, and in C++ those of <stdlib.h>, could be an array's too.
_C_INFINITY = "1e300 * 1e300"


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


def hex_words(array: Array, title: str = "", bits: int | None = None, per_word: int = 1) -> Chunks:
    """For $readmemh: one word a line, in two's complement. Floats give their IEEE bits."""
    memory = Memory.of(array, bits, per_word)
    return _lines(_comments("//", title, memory), memory.digits(16))


def binary_words(array: Array, title: str = "", bits: int | None = None, per_word: int = 1) -> Chunks:
    """For $readmemb."""
    memory = Memory.of(array, bits, per_word)
    return _lines(_comments("//", title, memory), memory.digits(2))


def coe(array: Array, title: str = "", bits: int | None = None, per_word: int = 1) -> Chunks:
    """For Vivado's block memory generator."""
    memory = _filled_memory(array, bits, per_word, "coe")
    heading = ["memory_initialization_radix=16;", "memory_initialization_vector="]
    ends = chain(repeat(",", memory.depth - 1), ";")
    return _lines(_comments(";", title, memory), heading, map(add, memory.digits(16), ends))


def mif(array: Array, title: str = "", bits: int | None = None, per_word: int = 1) -> Chunks:
    """For Quartus."""
    memory = _filled_memory(array, bits, per_word, "mif")
    return _lines(
        _comments("--", title.replace("%", "_"), memory),  # A percent sign opens a comment of its own.
        [f"WIDTH={memory.word_bits};", f"DEPTH={memory.depth};", "ADDRESS_RADIX=UNS;", "DATA_RADIX=HEX;"],
        ["CONTENT BEGIN"],
        (f"{address} : {word};" for address, word in enumerate(memory.digits(16))),
        ["END;"],
    )


MEMORY_FILES = {"hex": hex_words, "memb": binary_words, "coe": coe, "mif": mif}


def _filled_memory(array: Array, bits: int | None, per_word: int, format: str) -> Memory:
    if not array.size:
        raise DomainError(f"the array is empty, and a .{format} file needs a word")
    return Memory.of(array, bits, per_word)


def _comments(mark: str, title: str, memory: Memory) -> list[str]:
    return [f"{mark} {text}" for text in (names.comment(title), memory.statement) if text]


def _lines(*parts: Iterable[str]) -> Chunks:
    lines = chain(*parts)
    while chunk := list(islice(lines, _LINES_A_CHUNK)):
        yield "\n".join([*chunk, ""]).encode()


def csv(array: Array, title: str = "") -> Chunks:
    """One value a line, so that no column can be taken for an index."""
    heading = [names.cell(f"{title} ({array.dtype.name})")] if title else []
    style = ".9g" if array.dtype.kind == "f" and array.itemsize < 8 else ""
    return _lines(heading, (format(x, style) for run in runs_of(array) for x in run.tolist()))


def c_header(
    arrays: Mapping[str, Array],
    constants: Constants | None = None,
    title: str = "",
    notes: Mapping[str, str] | None = None,
) -> Chunks:
    """Flat `static const` arrays, and constants as upper-case macros. It compiles as C99 and as C++.

    `notes` explains an array or a constant, by its name, in a comment.
    """
    constants, notes = constants or {}, notes or {}
    identifiers = names.distinct(arrays, names.c_identifier)
    macros = names.distinct(map(str.upper, constants), names.c_identifier, filter(str.isupper, identifiers))
    lines = []
    for macro, (name, value) in zip(macros, constants.items(), strict=True):
        note = f" /* {names.comment(notes[name])} */" if name in notes else ""
        lines.append(f"#define {macro} ({_c_literal(np.asarray(value).item())}){note}")
    declarations = [
        _c_declaration(identifier, name, array, notes.get(name))
        for identifier, (name, array) in zip(identifiers, arrays.items(), strict=True)
    ]
    checksum = zlib.crc32("".join([*lines, *declarations]).encode())
    for array in arrays.values():
        checksum = zlib.crc32(raw(array), checksum)
    heading, guard = [f"/* {names.comment(title)} */"] if title else [], f"QARITH_{checksum:08X}_H"
    opening = [*heading, f"#ifndef {guard}", f"#define {guard}", "", "#include <stdint.h>", *([""] if lines else [])]
    return _lines(opening, lines, *map(_c_array, declarations, arrays.values()), ["", "#endif"])


def _c_declaration(identifier: str, name: str, array: Array, note: str | None) -> str:
    if not array.size:
        raise DomainError(f"{name!r:.60} is empty, and C has no empty arrays")
    element = _C_FLOATS.get(array.dtype.name, f"{array.dtype.name}_t")
    explanation = f": {names.comment(note)}" if note else ""
    remark = f"/* {names.comment(name)}, shape {list(array.shape)}{explanation} */"
    return f"{remark}\nstatic const {element} {identifier}[{array.size}]"


def _c_array(declaration: str, array: Array) -> Iterator[str]:
    is_plain = array.dtype.kind != "f" and array.itemsize < 8
    literal = str if is_plain else partial(_c_literal, single=_C_FLOATS.get(array.dtype.name) == "float")
    per_line = 16 if array.dtype.kind != "f" and array.itemsize <= 2 else 32 // max(array.itemsize, 4)
    yield f"\n{declaration} = {{"
    for run in runs_of(array, per_line):
        items = list(map(literal, run.tolist()))
        yield from (f"    {', '.join(items[start : start + per_line])}," for start in range(0, len(items), per_line))
    yield "};"


def _c_literal(value: int | float, single: bool = False) -> str:
    if isinstance(value, int):
        # C has no negative literals, and 2**63 is too large for a signed one.
        if value == -(2**63):
            return "INT64_MIN"
        return f"{value:d}u" if value >= 2**63 else f"{value:d}"
    cast = "(float)" if single else ""
    if math.isnan(value):
        return f"{cast}({_C_INFINITY} * 0)"
    if math.isinf(value):
        return f"{cast}(-{_C_INFINITY})" if value < 0 else f"{cast}({_C_INFINITY})"
    return f"{value:.8e}f" if single else repr(value)
