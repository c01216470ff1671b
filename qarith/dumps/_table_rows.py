"""The rows and cells of a CSV file. They stay one text, since as Python objects they would be fifty times as large."""

import csv
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO
from itertools import groupby, islice
from typing import NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._text import Pieces, without_log_prefixes
from qarith.dumps._words import NUMBER, fault, shared

CELL_NUMBER = re.compile(rf"{NUMBER}|[-+]?\d+,\d+(?:e[-+]?\d{{1,4}})?", re.IGNORECASE | re.ASCII)
# Cells that were meant as values, and so must not pass for a title or a label.
SPOILT = re.compile(
    r"[-+(']?[\d.](?:\S*|[\d ,.]*)|[a-f]{2}|[\da-f]{4}|[\da-f]{8}|[xz]{2,}|#[A-Z/0]{3,}[!?]?|##+|n/a", re.I
)
_COMMENT = re.compile(r"^[ \t]*(?:#(?![,;\t]|#+[,;\n]|[A-Z/0]+[!?]|N/A)|//|sep=|```).*|[ \t](?:# |//).*", re.MULTILINE)
_LONG_ROW = 2**16


def _split(text: str, separator: str) -> list[str]:
    """In a long row, equal cells share their memory."""
    if len(text) < _LONG_ROW:
        return text.split(separator)
    cells, start = list[str](), 0
    while start <= len(text):
        end = text.find(separator, start + _LONG_ROW)
        end = len(text) if end < 0 else end
        cells += (shared(cell.strip()) for cell in text[start:end].split(separator))
        start = end + 1
    return cells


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
        return Row(int(self.lines[index]), _split(self.text[self.starts[index] : self.ends[index]], "\n"))

    def __iter__(self) -> Iterator[Row]:
        return map(Row, self.lines.data, self.cells())

    def cells(self) -> Iterator[list[str]]:
        bounds = zip(self.starts.data, self.ends.data, strict=True)
        return (_split(self.text[start:end], "\n") for start, end in bounds)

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


def _records(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """As `csv.reader` gives them, which would make a new string of each cell of a very long line."""
    done = 0
    for is_long, group in groupby(lines, lambda line: len(line) >= _LONG_ROW and '"' not in line):
        if is_long:
            for line in group:
                yield Row(done := done + 1, _split(line, delimiter))
            continue
        reader = csv.reader(group, delimiter=delimiter, skipinitialspace=True)
        try:
            yield from (Row(done + reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        except csv.Error as error:
            raise fault(done + reader.line_num, f"is not CSV: {error}") from error
        done += reader.line_num


def rows_in(pieces: Pieces) -> Iterator[Row]:
    """Those that are not empty."""
    delimiter = _delimiter(pieces)
    for line, cells in _records(_lines(pieces), delimiter):
        while cells and not cells[-1]:
            cells.pop()
        if delimiter == " ":
            cells = [cell.strip(",;") for cell in cells if cell.strip(",;")]
            if len(cells) > 1 and len(set(map(is_value, cells))) > 1:  # words and numbers: a title
                cells = [" ".join(cells)]
        if cells:
            yield Row(line, cells)
