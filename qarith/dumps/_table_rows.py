"""The rows and cells of a CSV file. They stay one text, since as Python objects they would be fifty times as large."""

import csv
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._text import Pieces, without_log_prefixes
from qarith.dumps._words import NUMBER, fault

CELL_NUMBER = re.compile(rf"{NUMBER}|[-+]?\d+,\d+(?:e[-+]?\d{{1,4}})?", re.IGNORECASE | re.ASCII)
# Cells that were meant as values, and so must not pass for a title or a label.
SPOILT = re.compile(
    r"[-+(']?[\d.](?:\S*|[\d ,.]*)|[a-f]{2}|[\da-f]{4}|[\da-f]{8}|[xz]{2,}|#[A-Z/0]{3,}[!?]?|##+|n/a", re.I
)
_COMMENT = re.compile(r"^[ \t]*(?:#(?![,;\t]|#+[,;\n]|[A-Z/0]+[!?]|N/A)|//|sep=|```).*|[ \t](?:# |//).*", re.MULTILINE)


def is_value(cell: str) -> bool:
    return bool(CELL_NUMBER.fullmatch(cell) or SPOILT.fullmatch(cell))


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i comes from `lines[i]`, and lies in `text` from `starts[i]` to `ends[i]` with a line for each cell."""

    text: str
    starts: Array
    ends: Array
    lines: Array

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Self:
        text, bounds, lines = StringIO(), array("I", [0]), array("I")
        for line, cells in rows:
            bounds.append(bounds[-1] + text.write("\n".join(cells)))
            lines.append(line)
        return cls(text.getvalue(), np.asarray(bounds)[:-1], np.asarray(bounds)[1:], np.asarray(lines))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, index: int) -> Row:
        return Row(int(self.lines[index]), self.text[self.starts[index] : self.ends[index]].split("\n"))

    def __iter__(self) -> Iterator[Row]:
        return map(Row, self.lines.data, self.cells())

    def cells(self) -> Iterator[list[str]]:
        return (self.text[start:end].split("\n") for start, end in zip(self.starts.data, self.ends.data, strict=True))

    def column(self, column: int) -> Iterator[str]:
        return (cells[column] if column < len(cells) else "" for cells in self.cells())

    def chosen(self, which: slice | Array) -> Self:
        return type(self)(self.text, self.starts[which], self.ends[which], self.lines[which])


def _lines(pieces: Pieces) -> Iterator[str]:
    """Each piece but the last ends with a line."""
    for number, piece in enumerate(pieces, start=1):
        lines = _COMMENT.sub("", without_log_prefixes(piece)).split("\n")
        yield from lines if number == len(pieces) else lines[:-1]


def _delimiter(pieces: Pieces) -> str:
    """By the last line with a digit, and by the early ones without a letter."""
    last_lines = (deque(filter(re.compile(r"\d").search, _lines([piece])), 1) for piece in reversed(pieces))
    sample = "".join(next(filter(None, last_lines), ())).strip()
    sample += "".join(line.strip() for line in islice(_lines(pieces), 100) if not any(map(str.isalpha, line)))
    padded = re.search(r"[,;]\t|\t[,;]", sample)
    return next((mark for mark in (";,|" if padded else "\t;|,") if mark in sample), " ")


def rows_in(pieces: Pieces) -> Iterator[Row]:
    """Those that are not empty."""
    delimiter = _delimiter(pieces)
    reader = csv.reader(_lines(pieces), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if delimiter == " ":
                cells = [cell.strip(",;") for cell in cells if cell.strip(",;")]
                if len(cells) > 1 and len(set(map(is_value, cells))) > 1:  # words and numbers: a title
                    cells = [" ".join(cells)]
            if cells:
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise fault(reader.line_num, f"is not CSV: {error}") from error
