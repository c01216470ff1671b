"""The rows of a log that share a label: gathers them, and checks that they make one whole list."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._indices import Counting, arrange, as_counters, count_up, index_column, word_order
from qarith.dumps._line_forms import Form
from qarith.dumps._line_parts import Part, why_flawed
from qarith.dumps._request import Request
from qarith.dumps._words import ELISION, Block, Words, block_at, fault
from qarith.errors import FormatError

_DESCRIBES_A_TENSOR = re.compile(r"(?:shape|dims|size|strides)\W*$", re.IGNORECASE)
_ENUMERATED = re.compile(r"\(0, [^(),]++\),?\s*+\(1, [^(),]++\)")
_ECHO = re.compile(r"(?<![\w.'])(-?[0-9]{1,20}) ?\((-?[0-9]{1,20})\)")
_SAMPLE_ROWS = 100
_NUMBER_ENDS = frozenset("-0123456789")
_MISSING_VALUE = re.compile(r",(?<=[\d. ],)[ \t]*+,[ \t]*+[-\d]")


class Series:
    def __init__(self, name: str, line: int, is_delimited: bool, says_hex: bool) -> None:
        self.is_delimited, self._says_hex = is_delimited, says_hex
        self.name, self.first_line, self.last_line = name, line, line
        self.describes_a_tensor = bool(_DESCRIBES_A_TENSOR.search(name))
        self.blocks: list[Block] = []
        self.row_count, self.depth = 0, 0
        self.has_list = self.has_brackets = self.has_bare_rows = False
        self.flaw: FormatError | None = None
        self.doubt: FormatError | None = None
        self._rows: list[str] = []
        self._lines = array("i")
        # The rows that have counters, and the text of those.
        self.counted_rows = array("i")
        self._counters: list[str] = []
        self._counter_blocks: list[str] = []
        self.counting = Counting.UNKNOWN
        # The first row outside any bracket, and the rows that may go on with a number begun in the row before.
        self._outside: FormatError | None = None
        self._seams = array("i")
        self._bracketed_seams = array("i")
        self._last_body, self._is_labelled = "", False
        # The numbers of the first and of the latest heading.
        self._headings: tuple[tuple[int, ...], tuple[int, ...]] | None = None

    def add(self, part: Part, line: str, number: int, is_bare: bool) -> None:
        spans, counters = part.spans, part.label.counters
        body = (line[spans[0]] if len(spans) == 1 else " ".join(map(line.__getitem__, spans))).rstrip()
        if counters:
            self.counted_rows.append(self.row_count)
            self._counters += map(line.__getitem__, counters)
            self.counting = part.label.counting
        elif is_bare:
            self.has_bare_rows = True
            self._note_seam(self.row_count, self._last_body, body)
        self._is_labelled |= not is_bare
        if part.flaw is not None and self.flaw is None:
            self.flaw = fault(number, why_flawed(line[part.flaw :].strip()))
        echo = _ECHO.search(line, spans[0].start) if spans and "(" in line else None
        if echo and self.flaw is None and not _is_one_value(*echo.groups()):
            self.flaw = fault(number, f"{echo[0]!r:.40} is ambiguous, as the number in brackets is not the same value")
        if part.has_brackets:
            self.has_brackets, self.depth = True, self.depth + part.opens
            if self.depth < 0 and self.flaw is None:
                self.flaw = fault(number, "this bracket was never opened: the start of the list is missing")
        elif self._outside is None and not self.depth and any(map(str.isdigit, body)):
            self._outside = fault(number, f"{body!r:.40} is ambiguous, as it stands outside the list's brackets")
        self.has_list |= part.is_list
        self._rows.append(body)
        self._lines.append(number)
        self.row_count, self.last_line, self._last_body = self.row_count + 1, number, body

    def add_alike(self, forms: Sequence[Form], lines: Sequence[str]) -> None:
        """The lines after the last one added, whose forms are of its kind."""
        parts = [form.parts[0] for form in forms]
        bodies = [line[part.spans[0]].rstrip() for part, line in zip(parts, lines, strict=True)]
        rows = range(self.row_count, self.row_count + len(lines))
        if parts[0].label.counters:
            self.counted_rows.extend(rows)
            self._counters += [line[c] for part, line in zip(parts, lines, strict=True) for c in part.label.counters]
        elif not parts[0].label.template and (parts[0].is_list or self.depth or self.has_list):
            for row, before, body in zip(rows, [self._last_body, *bodies], bodies, strict=False):
                self._note_seam(row, before, body)
        self._rows += bodies
        self._lines.extend(range(self.last_line + 1, self.last_line + 1 + len(lines)))
        self.row_count, self.last_line, self._last_body = rows.stop, self._lines[-1], bodies[-1]

    def _note_seam(self, row: int, before: str, body: str) -> None:
        if body[:1].isdigit() and before[-1:] in _NUMBER_ENDS:
            (self._bracketed_seams if self.depth > 0 or before[-1] == "-" else self._seams).append(row)

    def follow_heading(self, counters: Sequence[str], number: int) -> None:
        """Rows are taken as they come, so the numbers of the headings above them may only rise, or start again."""
        place = tuple(map(_counter, counters))
        first, last = self._headings or (place, place)
        if place < last and place != first and len(place) == len(last) and self.flaw is None:
            self.flaw = fault(number, "this heading's number is out of order: print the parts in their order")
        self._headings = first, place

    def add_block(self, block: Block) -> None:
        """Rows without labels or brackets."""
        self.flush()
        self.blocks.append(block)
        self.row_count, self.last_line, self._last_body = self.row_count + len(block.lines), block.lines[-1], ""
        self.has_bare_rows = True

    def flush(self) -> None:
        if self._rows:
            self.blocks.append(Block("\n".join(self._rows), self._lines))
            self._counter_blocks.append("\n".join(self._counters))
            self._rows, self._lines, self._counters = [], array("i"), []

    def words(self, request: Request) -> Words:
        self.flush()
        if self.flaw:
            raise self.flaw
        if self.has_brackets and self._outside:
            raise self._outside
        words = Words(self._mended(request), doubt=self.doubt)
        if self._says_hex and words.consist_of("0123456789abcdef"):
            words.radix = 16
        if pairs := _ENUMERATED.search(words.blocks[0].text, 0, 200):
            cause = (
                "is ambiguous, pairs of values or of an index and a value: give the shape, or print the values alone"
            )
            words.doubt = fault(words.blocks[0].line_at(pairs.start()), cause)
        for block in words.blocks:
            if (",," in block.text or " ," in block.text) and (gap := _MISSING_VALUE.search(block.text)):
                raise fault(block.line_at(gap.start()), "a value is missing")
        words = _with_commas_settled(self._up_to_cut(words), request)
        if self.counted_rows and not words.cut:
            return self._arranged(words)
        return words if self.has_brackets or not self.has_list else _without_index_column(words, request)

    def _mended(self, request: Request) -> list[Block]:
        """Join the halves of a number that a line break has split, where nothing else can be meant."""
        has_commas = (self._seams or self._bracketed_seams) and any("," in block.text for block in self.blocks)
        if not has_commas and not any("-\n" in f"{block.text}\n" for block in self.blocks):
            return self.blocks
        lengths = _row_lengths(self.blocks)
        may_be_split = has_commas and request.count != lengths.sum()
        if may_be_split and self._seams:
            is_ragged = len(set(lengths[:-1].tolist())) > 1 or lengths[-1] > lengths[0]
            is_wrapped = any(",\n" in block.text or "\n," in block.text for block in self.blocks)
            if is_ragged or is_wrapped or (self._is_labelled and lengths[0] != lengths[1]):
                line = int(_row_lines(self.blocks)[self._seams[0] - 1])
                raise fault(line, "is ambiguous, as it may be broken inside a number: join it to the next line")
        if not self._bracketed_seams:
            return self.blocks
        rows = [row for block in self.blocks for row in block.text.split("\n")]
        for seam in self._bracketed_seams:
            if rows[seam - 1].endswith("-") or may_be_split:
                whole = rows[seam - 1].rstrip("-.0123456789")
                rows[seam - 1 : seam + 1] = whole, rows[seam - 1][len(whole) :] + rows[seam]
        return [Block("\n".join(rows), _row_lines(self.blocks).tolist())]

    def _up_to_cut(self, words: Words) -> Words:
        for index, block in enumerate(words.blocks):
            if (position := block.text.find("...")) >= 0:
                cut = fault(block.line_at(position), f"{ELISION}: print them all (NumPy: threshold=sys.maxsize)")
                return replace(
                    words, blocks=[*words.blocks[:index], Block(block.text[:position], block.lines)], cut=cut
                )
        if not self.depth:
            return words
        *blocks, last = words.blocks
        whole = last.text[: max(map(last.text.rfind, " \n\t,;|[](){}")) + 1]  # The last word may have lost digits.
        cut = fault(self.last_line, "the list is cut short: its bracket is never closed")
        return replace(words, blocks=[*blocks, Block(whole, last.lines)], cut=cut)

    def _arranged(self, words: Words) -> Words:
        """A row without counters goes with the one before it."""
        text, starts = " ".join(self._counter_blocks).replace(",", " "), np.array(self.counted_rows)
        if re.fullmatch(r"[0-9 \n]++", text):
            counters = np.fromstring(text, np.int64, sep=" ")
        else:
            counters = np.array([_counter(word) for word in text.split()], np.int64)
        if starts[0] or not counters.size or counters.size % len(starts) or counters.max() > 2**48:
            doubt = fault(self.first_line, "its lines are not all numbered in one way")
            return words if self.counting is Counting.UNKNOWN else replace(words, doubt=doubt)
        lengths = np.add.reduceat(_row_lengths(words.blocks), starts)
        found = arrange(counters.reshape(len(starts), -1), lengths, _row_lines(words.blocks)[starts], self.counting)
        order = None if found.rows is None else word_order(found.rows, lengths)
        return replace(words, order=order, doubt=words.doubt or found.doubt)


def _is_one_value(first: str, second: str) -> bool:
    """Signed and unsigned, or decimal and hex."""
    return any((int(first, ours) - int(second, theirs)) % 256 == 0 for ours, theirs in ((10, 10), (10, 16), (16, 10)))


def _counter(word: str) -> int:
    """What cannot be an index is given a size that no index has."""
    match = re.fullmatch(r"-?\d{1,15}|(0x[\da-f]{1,12})", word.strip(";|()").lower(), re.ASCII)
    return int(match[0], 16 if match[1] else 10) if match else 2**62


def _row_lengths(blocks: Sequence[Block]) -> Array:
    return np.concatenate([block.row_lengths() for block in blocks])


def _row_lines(blocks: Sequence[Block]) -> Array:
    return np.concatenate([np.asarray(block.lines, np.int32) for block in blocks])


def _rows(words: Words) -> Iterator[str]:
    """Those that are not empty."""
    return filter(str.strip, (row for block in words.blocks for row in block.bare.split("\n")))


def _cell(column: int, row: str) -> str:
    """Of the first two, without taking a long row apart. A row of one cell gives that."""
    return row.split(maxsplit=2)[: column + 1][-1]


def _with_commas_settled(words: Words, request: Request) -> Words:
    """A comma between two digits may be a decimal point, or mark thousands, where other marks part the numbers."""
    first = words.blocks[0]
    joint = re.search(r"\d,\d", first.text[:10_000])
    if not joint or any("." in block.text or "[" in block.text for block in words.blocks):
        return words
    is_float = request.dtype.kind == "f"
    number = r"[-+]?\d+(?:,\d+(?:[eE][-+]?\d+)?)?" if is_float else r"[-+]?\d{1,3}(?:,\d{3})*+"
    if not all(re.fullmatch(rf"(?:[\s;]*+(?>{number})(?![^\s;]))++[\s;]*+", block.text) for block in words.blocks):
        return words
    whole = sum(len(block.text.replace(";", " ").split()) for block in words.blocks)
    if is_float and request.count == whole:
        return replace(words, blocks=[Block(block.text.replace(",", "."), block.lines) for block in words.blocks])
    is_table = whole == len(_row_lengths(words.blocks)) and len(set(_row_lengths(words.blocks).tolist())) == 1
    if whole == 1 or (is_table and not is_float):
        return words
    meaning = "decimal commas" if is_float else "thousands separators"
    doubt = fault(
        first.line_at(joint.start()), f"is ambiguous, two numbers or {meaning}: give the shape, or remove them"
    )
    return replace(words, doubt=words.doubt or doubt)


def _without_index_column(words: Words, request: Request) -> Words:
    """A table may number its rows, pandas numbers the columns too, and a first row may give the sizes."""
    rows = _rows(words)
    top, second = next(rows, ""), next(rows, "")
    top_length, second_length = map(int, block_at(f"{top}\n{second}", 1).row_lengths())
    has_header = second_length == top_length + 1 and count_up(top.split())
    if 0 < top_length < second_length and (sizes := as_counters(top.split())) is not None:
        size = int(_row_lengths(words.blocks).sum()) - top_length
        if sizes.prod(dtype=float) == size and request.count != size + top_length:
            doubt = fault(words.blocks[0].lines[0], "is ambiguous, values or the sizes of those below: give the shape")
            return replace(words, order=np.arange(size) + top_length, doubt=doubt)
    if second_length < 2 or as_counters(_cell(0, row) for row in (top, second, *islice(rows, _SAMPLE_ROWS))) is None:
        return words
    lengths = _row_lengths(words.blocks)
    filled = np.flatnonzero(lengths)[has_header:]
    width = int(lengths[filled[0]])
    if (lengths[filled[:-1]] != width).any() or lengths[filled[-1]] > width or request.count == lengths.sum():
        return words

    def cells(column: int) -> Iterator[str]:
        return (_cell(column, row) for row in islice(_rows(words), has_header, None))

    if has_header and len(filled) > 1 and count_up(cells(0)):
        return replace(words, order=word_order(filled, lengths, skip=1))
    # The last row may be short.
    count = None if request.count is None else request.count + width - int(lengths[filled[-1]])
    order = index_column(cells(0), cells(1), width - 1, count, words.blocks[0].lines[0])
    return words if order is None else replace(words, order=word_order(filled[order], lengths, skip=1))
