"""The arrays of a set as files for C, Verilog, FPGA tools and spreadsheets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np

from qarith._support.arguments import Array, instance, integer
from qarith._support.files import Content
from qarith._support.wording import abridged
from qarith.dumps import encoders, names
from qarith.errors import DomainError
from qarith.verify.given_dumps import Layout
from qarith.verify.vectors.columns import Column, Columns

Files = Iterator[tuple[str, Content]]
_VERILOG_READERS = {"hex": "$readmemh", "memb": "$readmemb"}


@dataclass(frozen=True, eq=False)
class Contents:
    """What a set exports. No name among these comes from the user; a title or a meaning may, and stays a comment."""

    title: str
    columns: Columns
    # The values that are also macros and parameters, by their names in upper case.
    scalars: Columns
    # Further names for some arrays, which tell their role.
    aliases: Mapping[str, str] = field(default_factory=dict)

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: column.values for name, column in self.columns.items()}

    def parameters(self) -> Columns:
        sizes = {
            f"{name}_size".upper(): Column(np.asarray(column.values.size), "") for name, column in self.columns.items()
        }
        return sizes | {name: column for name, column in self.scalars.items() if name not in sizes}

    def _matched(self, given: Any, what: str, most: int) -> dict[str, int]:
        """A name may hold the wildcard *."""
        found, known = dict[str, int](), {name: name for name in self.columns} | dict(self.aliases)
        for pattern, number in instance(given or {}, what, dict).items():
            matches = [array for name, array in known.items() if fnmatchcase(name, str(pattern))]
            if not matches:
                raise DomainError(f"{what} names {pattern!r:.60}, but the set has only {abridged(list(known), 40)}")
            found |= dict.fromkeys(matches, integer(number, f"{what} for {pattern!r:.60}", 1, most))
        return found

    def layouts(self, widths: Any, per_word: Any) -> dict[str, Layout]:
        bits, counts = self._matched(widths, "widths", 64), self._matched(per_word, "per_word", 1024)
        return {name: Layout(bits.get(name), counts.get(name, 1)) for name in self.columns}


def c_header(contents: Contents) -> Files:
    parameters = contents.parameters()
    notes = {name: column.meaning for name, column in (contents.columns | parameters).items() if column.meaning}
    macros = {name: column.values.item() for name, column in parameters.items()}
    aliases = "".join(f"#define {alias} {name}\n" for alias, name in contents.aliases.items())
    roles = f"\n/* The role of each tensor in each operator. */\n{aliases}" if aliases else ""
    yield "vectors.h", chain(encoders.c_header(contents.arrays, macros, contents.title, notes), [roles.encode()])


def csv_files(contents: Contents) -> Files:
    for name, column in contents.columns.items():
        yield f"{name}.csv", encoders.csv(column.values, f"{name}: {column.meaning}")


def memory_files(contents: Contents, format: str, layouts: Mapping[str, Layout]) -> Files:
    for name, column in contents.columns.items():
        values, (bits, per_word) = column.values, layouts[name]
        if bits and bits > 8 * values.itemsize and values.dtype.kind != "f":
            values = values.astype(f"{values.dtype.kind}8")
        try:
            data = encoders.MEMORY_FILES[format](values, f"{name}: {column.meaning}", bits, per_word)
        except DomainError as error:
            raise DomainError(f"{name}: {error}") from None
        yield f"{name}.{format}", data


def _parameter(name: str, column: Column) -> str:
    remark = f"  // {names.comment(column.meaning)}" if column.meaning else ""
    value = column.values.item()
    if isinstance(value, float):
        # Verilog has no infinity, and this is beyond any float32.
        return f"localparam real {name} = {min(max(value, -1e300), 1e300)!r};{remark}\n"
    literal = value if -(2**31) <= value < 2**31 else f"{'-' if value < 0 else ''}64'sd{abs(value)}"
    return f"localparam {name} = {literal};{remark}\n"


def verilog_files(contents: Contents, format: str, layouts: Mapping[str, Layout], folder: str) -> Files:
    """The parameters, and a file that declares and loads every memory."""
    yield "vectors.vh", "".join(_parameter(*item) for item in contents.parameters().items()).encode()
    is_plain = re.fullmatch(r"[\w./ -]+", folder, re.ASCII)
    lines = [
        f"// {names.comment(contents.title)}",
        "// Include this in a module. VECTORS_DIR is the folder of these files, as the simulator sees it.",
        *("`ifndef VECTORS_DIR", f'`define VECTORS_DIR "{folder if is_plain else "."}"', "`endif"),
    ]
    for name, (values, meaning) in contents.columns.items():
        bits, per_word = layouts[name].bits or 8 * values.itemsize, layouts[name].per_word
        kind = "reg signed" if values.dtype.kind == "i" and per_word == 1 else "reg"
        packing = f"; {per_word} values a word, the first in the lowest bits" if per_word > 1 else ""
        memory = f"{kind} [{bits * per_word - 1}:0] {name}_mem [0:{-(-values.size // per_word) - 1}];"
        lines.append(f"{memory}  // {names.comment(meaning)}{packing}")
    lines += [f"`define {alias}_mem {name}_mem" for alias, name in contents.aliases.items()]
    loads = [
        f'  {_VERILOG_READERS[format]}({{`VECTORS_DIR, "/{name}.{format}"}}, {name}_mem);' for name in contents.columns
    ]
    yield "memories.vh", "\n".join([*lines, "initial begin", *loads, "end", ""]).encode()


def exported(contents: Contents, format: str, layouts: Mapping[str, Layout], folder: str) -> Files:
    if format == "npz":
        yield "vectors.npz", encoders.npz(contents.arrays)
    elif format == "c":
        yield from c_header(contents)
    elif format == "csv":
        yield from csv_files(contents)
    else:
        yield from memory_files(contents, format, layouts)
    if format in _VERILOG_READERS:
        yield from verilog_files(contents, format, layouts, folder)
