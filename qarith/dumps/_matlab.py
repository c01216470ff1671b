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
class _Page:
    """A matrix, as rows of (word, line)."""

    line: int
    index: tuple[int, ...]
    rows: list[list[tuple[str, int]]] = field(default_factory=list)


def _page(lines: list[tuple[int, str]], page: _Page) -> _Page:
    exponent, row, first_column = "", 0, 0
    for line, text in lines:
        if not page.rows and "*" in text + "*" * text.startswith("Common") and (factor := _FACTOR.fullmatch(text)):
            exponent = f"e{factor[1]}"
        elif columns := _COLUMNS.fullmatch(text):
            row, first_column = 0, int(columns[1]) - 1
        elif _ROW.fullmatch(text):
            if row == len(page.rows):
                page.rows.append([])
            if len(page.rows[row]) != first_column:
                raise fault(line, f"this row goes on at column {first_column + 1}, after {len(page.rows[row])} values")
            page.rows[row] += [(word if word.isalpha() else word + exponent, line) for word in text.split()]
            row += 1
        elif not _SIZE.fullmatch(text):
            raise fault(line, f"{text!r:.40} is no part of an array as MATLAB shows it")
    return page


def _words(sections: list[tuple[_Page, list[tuple[int, str]]]], request: Request) -> Words:
    """The pages are the last axes. An array that is shown again, as at each invocation, follows the one before."""
    pages = [page for page in (_page(lines, _Page(page.line, page.index)) for page, lines in sections) if page.rows]
    if not pages:
        return Words()
    cells = [cell for page in pages for row in page.rows for cell in row]
    shape = len(pages[0].rows), len(pages[0].rows[0])
    sizes = [max(axis) for axis in zip(*(page.index for page in pages), strict=False)]
    count = int(np.prod(sizes, dtype=float))
    for number, page in enumerate(pages):
        if {(len(page.rows), len(row)) for row in page.rows} != {shape}:
            raise fault(page.line, "the rows of this array differ in length")
        if not count or len(pages) % count or page.index != _page_index(number % count, sizes):
            raise fault(page.line, "a page of this array is lost, or out of order")
    # MATLAB counts the first of the pages' axes fastest.
    positions = np.arange(len(cells)).reshape(-1, *reversed(sizes), shape[0] * shape[1])
    order = positions.transpose(0, *range(positions.ndim - 1, 0, -1)).ravel()
    return Words.of([word for word, _ in cells], [line for _, line in cells], radix=10, order=order)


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
