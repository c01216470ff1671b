"""CSV as programs and spreadsheets save it."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._indices import INDEX_WORDS, Counting, arrange, as_counters, count_up, index_column
from qarith.dumps._request import Entry, Listing, Request
from qarith.dumps._table_rows import CELL_NUMBER, SPOILT, Row, Rows, is_value, rows_in
from qarith.dumps._text import Pieces
from qarith.dumps._words import ELISION, GARBLED, HEX_ADVICE, Block, Gathering, Words, fault
from qarith.errors import FormatError

_INDEX_HEADING = re.compile(r"index|idx|unnamed: 0", re.IGNORECASE)
_COUNTER_HEADING = re.compile(rf"|#|n|t|id|no\.?|step|sample|invocation|batch|{INDEX_WORDS}", re.IGNORECASE)
# A vector set heads a column "time_weights: ...", which is no time.
_TIME_HEADING = re.compile(r"(time(stamp)?|millis|cycle)(?!\w+: )([\W_].*)?", re.IGNORECASE)

_DATE = re.compile(r"\d+[-/:]\d+[-/:]")

# Columns that stand for different things, and rows that sum up the others.
_ROLE_HEADING = re.compile(r"expected|got|actual|ref(erence)?|golden|input|output|diff|error|hex|float|real", re.I)
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average|avg|min|max|count|std", re.IGNORECASE)


def table_listing(pieces: Pieces) -> Listing:
    """The cells row by row, or by name one column. The shape settles what the table leaves open."""
    rows = Rows.of(rows_in(pieces))
    start = next((index for index, row in enumerate(rows) if _holds_data(row, rows[-1])), len(rows))
    headings, rows = (rows[start - 1].cells if start else []), rows.chosen(slice(start, None))
    if headings and any(cells == headings for cells in rows.cells()):
        rows = rows.chosen(np.fromiter((cells != headings for cells in rows.cells()), bool))
    named = compress(enumerate(headings), _holds_values(rows)) if headings else ()
    entries = {
        heading: Entry(partial(_table_words, headings, rows, column), _is_counter(heading, rows, column))
        for column, heading in named
        if heading
    }
    return Listing(lambda: entries, partial(_table_words, headings, rows, None), "column")


def _table_words(headings: list[str], rows: Rows, wanted: int | None, request: Request) -> Words:
    if not rows:
        return Words()
    if wanted is None and _numbers_the_columns(rows, request.count):
        headings, rows = rows[0].cells, rows.chosen(slice(1, None))
    holds_values = _holds_values(rows)
    columns: Sequence[int] = array("I", compress(range(len(holds_values)), holds_values))
    named = {heading: column for column, heading in compress(enumerate(headings), holds_values)}
    counters = {heading: column for heading, column in named.items() if _is_counter(heading, rows, column)}
    doubt = None
    if counters and wanted not in counters.values():
        columns = [column for column in columns if column not in counters.values()]
        rows, doubt = _by_index(rows, counters)
    elif wanted is None and len(columns) > 1:
        order = index_column(
            rows.column(columns[0]), rows.column(columns[1]), len(columns) - 1, request.count, rows[0].line
        )
        if order is not None:
            rows, columns = rows.chosen(order), columns[1:]
        elif request.dtype.kind == "f" and len(columns) == 2 and len(named) < 2:
            _refuse_decimal_commas(rows, request.count)
    columns = columns if wanted is None else [wanted]
    words = _cells(rows, columns)
    if len(columns) > 1 and len(named) > 1:
        words.note = f"to read one of its columns, name it: {list(named)!r:.200}"
        if any(_ROLE_HEADING.fullmatch(heading) for heading in named):
            doubt = doubt or FormatError(f"is ambiguous, as its columns hold different things: {words.note}")
    if summary := next((row for row in rows if _SUMMARY.fullmatch(row.cells[0])), None):
        doubt = doubt or fault(summary.line, f"the row {summary.cells[0]!r} is ambiguous, values or a summary of them")
    return replace(words, doubt=doubt)


def has_index_heading(text: str) -> bool:
    return bool(re.match(r"(?i)\s*+(?:index|idx|i|time|cycle|addr|address)[,;\t ]++[a-z][\w,;\t ]*+\n\s*+\d", text))


def _is_counter(heading: str, rows: Rows, column: int) -> bool:
    """Whether the heading says that this column holds an index or a time."""
    if _INDEX_HEADING.fullmatch(heading) or _TIME_HEADING.fullmatch(heading) or not (heading or column):
        return True
    if not _COUNTER_HEADING.fullmatch(heading) or len(rows[0].cells) < 2:
        return False
    numbers = as_counters(rows.column(column))
    return numbers is not None and numbers.min() <= 1 and numbers.max() - numbers.min() < len(np.unique(numbers))


def _by_index(rows: Rows, counters: dict[str, int]) -> tuple[Rows, FormatError | None]:
    """The rows in the order of their indices, as before a spreadsheet sorted them, and a doubt if any are lost."""
    indices: list[Array] = []
    for heading, column in counters.items():
        numbers = None if _TIME_HEADING.fullmatch(heading) else as_counters(rows.column(column))
        if numbers is not None:
            indices.append(numbers)
        elif _INDEX_HEADING.fullmatch(heading):
            stray = next(row for row in rows if as_counters(row.cells[column : column + 1] or [""]) is None)
            raise fault(stray.line, f"the {heading} column does not count on by 1: a row is lost, moved or extra")
    if not indices:
        return rows, None
    counting = Counting.INDEX if any(map(_INDEX_HEADING.fullmatch, counters)) or "" in counters else Counting.UNKNOWN
    found = arrange(np.stack(indices, axis=1), np.ones(len(rows), np.int32), rows.lines, counting)
    doubt = found.doubt and FormatError(
        f"{found.doubt}".replace(": ", ": the index column does not count on by 1: ", 1)
    )
    return rows if found.rows is None else rows.chosen(found.rows), doubt


def _holds_data(row: Row, last: Row) -> bool:
    """A title may hold a number too, but then it starts with a word and is unlike the last row."""
    cells = [cell for cell in row.cells if cell]
    if len(row.cells) == len(last.cells) == 1 and GARBLED.fullmatch(cells[0]):
        return True
    if not any(map(CELL_NUMBER.fullmatch, cells)):
        return all(map(SPOILT.fullmatch, cells))
    return is_value(cells[0]) or len(row.cells) == len(last.cells)


def _holds_values(rows: Rows) -> list[bool]:
    """For each column. Those of labels, dates or nothing are passed over."""
    holds: list[bool] = []
    for cells in rows.cells():
        holds += [False] * (len(cells) - len(holds))
        for column, cell in () if all(holds) else enumerate(cells):
            holds[column] = holds[column] or (is_value(cell) and not _DATE.match(cell))
    return holds


def _numbers_the_columns(rows: Rows, count: int | None) -> bool:
    """Whether the first row is the 0, 1, 2 that pandas writes above unnamed columns."""
    line, cells = rows[0]
    numbers = cells if cells[0] else cells[1:]
    if len(rows) < 2 or not count_up(numbers):
        return False
    total = sum(map(len, rows.cells()))
    if not cells[0]:
        return bool(rows[1].cells[0])
    if len(cells) > 1 and count == total - len(cells):
        return True
    if count != total and len(cells) > 2 and rows[1].cells[0] != str(len(cells)):
        raise fault(line, "this row counts up, so it is ambiguous, a header or values: give the shape, or remove it")
    return False


def _refuse_decimal_commas(rows: Rows, count: int | None) -> None:
    pairs = map(",".join, rows.cells())
    if len(rows) > 1 and count != 2 * len(rows) and all(re.fullmatch(r"-?\d+(,\d+)?", pair) for pair in pairs):
        raise fault(rows[0].line, "is ambiguous, two columns or decimal commas: give the shape, or use decimal points")


def _cells(rows: Rows, columns: Sequence[int]) -> Words:
    gathered, cut = Gathering(), None
    for number, row in enumerate(rows, start=1):
        cells = [row.cells[column] for column in columns if column < len(row.cells)]
        if len(cells) < len(columns) and number < len(rows):
            raise fault(row.line, f"a cell is empty: this row has {len(cells)} of its {len(columns)} values")
        for position, cell in enumerate(cells):
            if cell.startswith("..."):
                cells, cut = cells[:position], fault(row.line, ELISION)
                break
            if not CELL_NUMBER.fullmatch(cell):
                raise _not_a_number(cell, row.line)
        gathered.add(" ".join(cells), row.line)
        if cut:
            break
    _refuse_thousands(blocks := gathered.blocks())
    return Words([block._replace(text=block.text.replace(",", ".")) for block in blocks], cut=cut)


def _not_a_number(cell: str, line: int) -> FormatError:
    if not cell:
        return fault(line, "a cell is empty")
    advice = f": {HEX_ADVICE}" if re.fullmatch(r"[0-9a-fA-F]+", cell) else ""
    return fault(line, f"{cell!r:.40} is not a number{advice}")


def _refuse_thousands(blocks: Sequence[Block]) -> None:
    """Any other comma within a cell is a decimal point."""
    first = None
    for block in (block for block in blocks if "," in block.text):
        for cell in re.finditer(r"[^\s,]++,\S*", block.text):
            if not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell[0]):
                return
            advice = "save the numbers with decimal points and no thousands separators"
            first = first or fault(block.line_at(cell.start()), f"{cell[0]} is ambiguous: {advice}")
    if first:
        raise first
