"""CSV as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from qarith.dumps._comments import without_log_prefixes
from qarith.dumps._words import GARBLED, HEX_ADVICE, NUMBER, Words, fault
from qarith.dumps.names import pick
from qarith.errors import FormatError

_NUMBER = re.compile(rf"{NUMBER}|[-+]?\d+,\d+(?:e[-+]?\d{{1,4}})?", re.IGNORECASE | re.ASCII)
# Cells that were meant as values, and so must not pass for a title or a label.
_SPOILT = re.compile(
    r"[-+(']?[\d.](?:\S*|[\d ,.]*)|[a-f]{2}|[\da-f]{4}|[\da-f]{8}|[xz]{2,}|#[A-Z/0]{3,}[!?]?|##+|n/a", re.I
)
_COMMENT = re.compile(r"^[ \t]*(?:#(?![,;\t]|#+[,;\n]|[A-Z/0]+[!?]|N/A)|//|sep=|```).*|[ \t](?:# |//).*", re.MULTILINE)
_INDEX_HEADING = re.compile(r"index|idx|unnamed: 0", re.IGNORECASE)
_COUNTER_HEADING = re.compile(r"|#|i|n|t|id|no\.?|row|step|sample|element|addr(ess)?", re.IGNORECASE)
_TIME_HEADING = re.compile(r"(time(stamp)?|millis|cycle)([\W_].*)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def table_words(text: str, name: str | None, count: int | None, floats: bool) -> Words:
    """The cells row by row, or the column called `name`. `count` settles what the table leaves open."""
    rows = _rows(text)
    start = next((index for index, row in enumerate(rows) if _holds_data(row, rows[-1])), len(rows))
    headings, rows = (rows[start - 1].cells if start else []), rows[start:]
    rows = [row for row in rows if row.cells != headings]
    if not rows:
        return Words()
    if _numbers_the_columns(rows, count):
        headings, rows = rows[0].cells, rows[1:]
    columns = [column for column in range(max(len(row.cells) for row in rows)) if _holds_values(rows, column)]
    named = {heading: column for column, heading in enumerate(headings) if column in columns}
    if name is not None:
        columns = [pick(named, name, "column")]
    elif counters := [column for heading, column in named.items() if _is_counter(heading, rows, column)]:
        columns = [column for column in columns if column not in counters]
    elif len(columns) > 1 and is_index([Row(line, cells[columns[0] :]) for line, cells in rows], count):
        columns = columns[1:]
    elif floats and len(columns) == 2 and len(named) < 2:
        _refuse_decimal_commas(rows, count)
    words = _cells(rows, columns)
    if len(columns) > 1 and len(named) > 1:
        words.note = f"to read one of its columns, name it: {list(named)!r:.200}"
    return words


def has_index_heading(text: str) -> bool:
    return bool(re.match(r"(?i)\s*+(?:index|idx|i)[,;\t ]++[a-z][\w,;\t ]*+\n\s*+\d", text))


def _first_stray(rows: Sequence[Row], column: int) -> int | None:
    """The first row whose cell does not count on from 0 or 1."""
    cells = [row.cells[column].removesuffix(".0") if column < len(row.cells) else "" for row in rows]
    origin = int(cells[0] == "1")
    return next((index for index, cell in enumerate(cells) if cell != str(origin + index)), None)


def _is_counter(heading: str, rows: Sequence[Row], column: int) -> bool:
    """Whether the heading says that this column holds an index or a time."""
    if _INDEX_HEADING.fullmatch(heading):
        if (stray := _first_stray(rows, column)) is not None:
            raise fault(rows[stray].line, f"the {heading} column does not count on by 1: a row is lost, moved or extra")
        return True
    if _TIME_HEADING.fullmatch(heading) or not (heading or column):
        return True
    return bool(_COUNTER_HEADING.fullmatch(heading)) and len(rows[0].cells) > 1 and _first_stray(rows, column) is None


def is_index(rows: Sequence[Row], count: int | None) -> bool:
    """Whether the first column numbers the rows, though no heading says so."""
    total = sum(bool(cell) for row in rows for cell in row.cells)
    if _first_stray(rows, 0) is not None or len(rows) < 2 or count == total:
        return False
    if count != total - len(rows) and len(rows) > 2:
        cause = "the first column counts up, so it is ambiguous, an index or values: give the shape, or remove it"
        raise fault(rows[0].line, cause)
    return count == total - len(rows)


def _rows(text: str) -> list[Row]:
    lines = _COMMENT.sub("", without_log_prefixes(text)).split("\n")
    sample = "".join([line.strip() for line in lines if any(map(str.isdigit, line))][-1:])
    sample += "".join(line.strip() for line in lines[:100] if not any(map(str.isalpha, line)))
    padded = re.search(r"[,;]\t|\t[,;]", sample)
    delimiter = next((mark for mark in (";,|" if padded else "\t;|,") if mark in sample), " ")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if delimiter == " ":
                cells = [cell.strip(",;") for cell in cells if cell.strip(",;")]
                if len(set(map(_is_value, cells))) > 1:  # words and numbers: a title
                    cells = [" ".join(cells)]
            if cells:
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise fault(reader.line_num, f"is not CSV: {error}") from error
    return rows


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _SPOILT.fullmatch(cell))


def _holds_data(row: Row, last: Row) -> bool:
    """A title may hold a number too, but then it starts with a word and is unlike the last row."""
    cells = [cell for cell in row.cells if cell]
    if len(row.cells) == len(last.cells) == 1 and GARBLED.fullmatch(cells[0]):
        return True
    if not any(map(_NUMBER.fullmatch, cells)):
        return all(map(_SPOILT.fullmatch, cells))
    return _is_value(cells[0]) or len(row.cells) == len(last.cells)


def _holds_values(rows: Sequence[Row], column: int) -> bool:
    """Columns of labels, dates or nothing are passed over."""
    cells = (row.cells[column] for row in rows if column < len(row.cells))
    return any(_is_value(cell) and not re.match(r"\d+[-/:]\d+[-/:]", cell) for cell in cells)


def _numbers_the_columns(rows: Sequence[Row], count: int | None) -> bool:
    """Whether the first row is the 0, 1, 2 that pandas writes above unnamed columns."""
    line, cells = rows[0]
    numbers = cells if cells[0] else cells[1:]
    if len(rows) < 2 or numbers != [str(column) for column in range(len(numbers))]:
        return False
    total = sum(len(row.cells) for row in rows)
    if not cells[0]:
        return bool(rows[1].cells[0])
    if len(cells) > 1 and count == total - len(cells):
        return True
    if count != total and len(cells) > 2 and rows[1].cells[0] != str(len(cells)):
        raise fault(line, "this row counts up, so it is ambiguous, a header or values: give the shape, or remove it")
    return False


def _refuse_decimal_commas(rows: Sequence[Row], count: int | None) -> None:
    pairs = [",".join(row.cells) for row in rows]
    if len(rows) > 1 and count != 2 * len(rows) and all(re.fullmatch(r"-?\d+(,\d+)?", pair) for pair in pairs):
        raise fault(rows[0].line, "is ambiguous, two columns or decimal commas: give the shape, or use decimal points")


def _cells(rows: Sequence[Row], columns: Sequence[int]) -> Words:
    words = Words()
    for row in rows:
        cells = [row.cells[column] for column in columns if column < len(row.cells)]
        if len(cells) < len(columns) and row is not rows[-1]:
            raise fault(row.line, f"a cell is empty: this row has {len(cells)} of its {len(columns)} values")
        for position, cell in enumerate(cells):
            if cell.startswith("..."):
                words.add(cells[:position], row.line)
                words.cut = fault(row.line, "... marks values that were left out")
                return _with_decimal_points(words)
            if not _NUMBER.fullmatch(cell):
                raise _not_a_number(cell, row.line)
        words.add(cells, row.line)
    words.refuse_unmarked_hex()
    return _with_decimal_points(words)


def _not_a_number(cell: str, line: int) -> FormatError:
    if not cell:
        return fault(line, "a cell is empty")
    advice = f": {HEX_ADVICE}" if re.fullmatch(r"[0-9a-fA-F]+", cell) else ""
    return fault(line, f"{cell!r:.40} is not a number{advice}")


def _with_decimal_points(words: Words) -> Words:
    commas = [index for index, text in enumerate(words.texts) if "," in text]
    if commas and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", words.texts[index]) for index in commas):
        raise words.fault(commas[0], "is ambiguous: save the numbers with decimal points and no thousands separators")
    for index in commas:
        words.texts[index] = words.texts[index].replace(",", ".")
    return words
