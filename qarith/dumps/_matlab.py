"""Arrays that MATLAB and Octave show with a common factor, in groups of columns, or in pages."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qarith.dumps._request import Entry, Request
from qarith.dumps._words import NUMBER, Words, fault

_FACTOR = re.compile(r"(?:Common scale factor is\s+)?1(?:\.0*)?e([-+]\d{1,3})(?:\s+\*)?")
_COLUMNS = re.compile(r"Columns? (\d{1,9})(?: (?:through|and) (\d{1,9}))?:?")
_HEADING = re.compile(r"([A-Za-z]\w*)(?:\(:,:((?:,\d{1,9})+)\))? =")
_SIZE = re.compile(r"\d+(?:[x\xd7]\d+)+ [A-Za-z][\w ]*|>>.*")
_ROW = re.compile(rf"(?:\s*+{NUMBER}(?!\S))++", re.IGNORECASE)
_SIGNS = re.compile(
    r"^ *+(?:Columns? \d++(?: through \d+| and \d+)?:?|1\.0e[-+]\d+ \*|Common scale .*|\w++\(:,:,[\d,]+\) =) *$", re.M
)


def is_matlab_display(text: str) -> bool:
    return any(sign in text for sign in ("Column", "*", "Common", "(:,:,")) and bool(_SIGNS.search(text))


@dataclass
class _Row:
    """Each group of columns shows a part of it, on a line of its own."""

    length: int = 0
    texts: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add(self, words: list[str], line: int) -> None:
        self.length += len(words)
        self.texts.append(" ".join(words))
        self.lines.append(line)


@dataclass
class _Page:
    """A matrix."""

    line: int
    index: tuple[int, ...]
    rows: list[_Row] = field(default_factory=list)


def _page(lines: list[tuple[int, str]], page: _Page) -> _Page:
    exponent, row, first_column = "", 0, 0
    for line, text in lines:
        if not page.rows and "*" in text + "*" * text.startswith("Common") and (factor := _FACTOR.fullmatch(text)):
            exponent = f"e{factor[1]}"
        elif columns := _COLUMNS.fullmatch(text):
            row, first_column = 0, int(columns[1]) - 1
        elif _ROW.fullmatch(text):
            if row == len(page.rows):
                page.rows.append(_Row())
            if (length := page.rows[row].length) != first_column:
                raise fault(line, f"this row goes on at column {first_column + 1}, after {length} values")
            page.rows[row].add([word if word.isalpha() else word + exponent for word in text.split()], line)
            row += 1
        elif not _SIZE.fullmatch(text):
            raise fault(line, f"{text!r:.40} is no part of an array as MATLAB shows it")
    return page


def _words(sections: list[tuple[_Page, list[tuple[int, str]]]], request: Request) -> Words:
    """The pages are the last axes. An array that is shown again, as at each invocation, follows the one before."""
    pages = [page for page in (_page(lines, _Page(page.line, page.index)) for page, lines in sections) if page.rows]
    if not pages:
        return Words()
    rows = [row for page in pages for row in page.rows]
    shape = len(pages[0].rows), pages[0].rows[0].length
    sizes = [max(axis) for axis in zip(*(page.index for page in pages), strict=False)]
    count = int(np.prod(sizes, dtype=float))
    for number, page in enumerate(pages):
        if {(len(page.rows), row.length) for row in page.rows} != {shape}:
            raise fault(page.line, "the rows of this array differ in length")
        if not count or len(pages) % count or page.index != _page_index(number % count, sizes):
            raise fault(page.line, "a page of this array is lost, or out of order")
    # MATLAB counts the first of the pages' axes fastest.
    positions = np.arange(len(rows) * shape[1], dtype=np.int32).reshape(-1, *reversed(sizes), shape[0] * shape[1])
    order = positions.transpose(0, *range(positions.ndim - 1, 0, -1)).ravel()
    texts, lines = [text for row in rows for text in row.texts], [line for row in rows for line in row.lines]
    return Words.of(texts, lines, radix=10, order=order)


def _page_index(number: int, sizes: list[int]) -> tuple[int, ...]:
    return tuple(int(index) + 1 for index in np.unravel_index(number, sizes, order="F")) if sizes else ()


def matlab_entries(text: str) -> dict[str, Entry]:
    variables: dict[str, list[tuple[_Page, list[tuple[int, str]]]]] = {}
    name = ""
    lines: list[tuple[int, str]] | None = None
    for line, content in enumerate(map(str.strip, text.split("\n")), start=1):
        heading = _HEADING.fullmatch(content)
        if heading or (lines is None and content and not _SIZE.fullmatch(content)):
            index = tuple(map(int, heading[2].split(",")[1:])) if heading and heading[2] else ()
            if heading and not (heading[1] == "ans" and index and name):  # Octave calls every page ans.
                name = heading[1]
            lines = []
            variables.setdefault(name, []).append((_Page(line, index), lines))
        if content and not heading and lines is not None:
            lines.append((line, content))
    has_values = {
        name: any(_ROW.fullmatch(text) for _, lines in sections for _, text in lines)
        for name, sections in variables.items()
    }
    return {name: Entry(partial(_words, sections)) for name, sections in variables.items() if has_values[name]}
