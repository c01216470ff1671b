"""Lists printed on a console or a serial line: sorts the lines by label, and finds the list that is wanted."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice, zip_longest
from operator import attrgetter

from qarith.dumps._indices import Counting
from qarith.dumps._line_forms import Form, form_of, outlines
from qarith.dumps._line_parts import Part, Role
from qarith.dumps._memory_dumps import MemoryDumps, is_shown_bytes
from qarith.dumps._request import Content, Entry, Listing, Request
from qarith.dumps._series import Series
from qarith.dumps._text import Pieces, without_comments
from qarith.dumps._words import FLOAT_ADVICE, Words, block_at, fault
from qarith.errors import FormatError

Progress = Callable[[int, int], None]

_COMMENT = re.compile(r"/\*")
_DICTIONARY = re.compile(r"""\{\s*+(?:["']|\d++: )""")
_SOUNDS_LIKE_VALUES = re.compile(r"(?:\bout|output|result|logits|data|values|\by)s?$", re.IGNORECASE)
_SOUNDS_LIKE_A_TIME = re.compile(r"t|time|cycle|step", re.IGNORECASE)
_SAYS_HEX = re.compile(r"(?<![a-z])hex", re.IGNORECASE)
_LEVELS = re.compile(r"[ewidv]|info|inf|debug|dbg|warn|warning|trace|log", re.IGNORECASE)
_MAX_TITLE_WORDS = 4
_BULK_CHARACTERS = 2**16
_FEWEST_IN_BULK = 8
_MARKS_EXAMINED = 32


def _stray(number: int, text: str) -> FormatError:
    return fault(number, f"{text.strip()!r:.40} is ambiguous, as it may hold a value: give the shape, or remove it")


def _is_bare_column(piece: str) -> bool:
    """Whether there is nothing in a large piece but numbers, none of which a line break can have split."""
    if len(piece) < _BULK_CHARACTERS or piece.encode(errors="replace").translate(None, b"0123456789-+.e, \t\n"):
        return False
    return "-\n" not in piece and ("," not in piece or piece.count(",\n") + piece.count(", \n") == piece.count("\n"))


def _has_markup(piece: str, opening: re.Pattern[str]) -> bool:
    """It has none where a memory dump shows bytes as these very characters."""
    marks = [mark.start() for mark in islice(opening.finditer(piece), _MARKS_EXAMINED)]
    return bool(marks) and not any(is_shown_bytes(piece, position) for position in marks)


def _is_aside(series: Series, most_rows: int) -> bool:
    """A shape, or a status line such as "heap: 1234", which comes no more often than a list's rows."""
    is_scalar = not series.has_list and series.counting is not Counting.SUBSCRIPT
    return series.describes_a_tensor or bool(series.name and is_scalar and series.row_count <= most_rows)


class _Log:
    """With `by_titles`, words above bare rows name them. Otherwise those rows are one list: prose may be anything."""

    def __init__(self, pieces: Pieces, by_titles: bool, progress: Progress | None) -> None:
        self.by_titles = by_titles
        self.lists: dict[str, Series] = {}
        self.memory = MemoryDumps()
        # The list that a bare row would go on with, and the last that had one or could have.
        self._current = ""
        self._open: Series | None = None
        self._title = ""
        self._heading_numbers: list[str] = []
        self._heading_line = -1
        self._first_title: str | None = None
        self.has_titles = self.is_dequantized = False
        # By label, the first line that has something else where a value should be.
        self._doubts: dict[str, FormatError] = {}
        self._last_doubt: tuple[int, str] = (-1, "")
        is_transcript = not re.search(r"^[^#\n]", pieces[0], re.MULTILINE)  # ModelSim's
        first_line, done, total = 1, 0, sum(map(len, pieces))
        for piece in pieces:
            self._read(re.sub(r"(?m)^#", "", piece) if is_transcript else piece, first_line)
            first_line, done = first_line + piece.count("\n"), done + len(piece)
            if progress:
                progress(done, total)

    def _read(self, piece: str, first_line: int) -> None:
        if self._current in self.lists and self.lists[self._current].has_bare_rows and _is_bare_column(piece):
            self.lists[self._current].add_block(block_at(piece.removesuffix("\n"), first_line))
            return
        self.is_dequantized |= "quantization_scheme=" in piece
        if _has_markup(piece, _COMMENT):
            piece = without_comments(piece, first_line)
        if _has_markup(piece, _DICTIONARY):  # JSON, whose braces hold no list
            piece = re.sub(r"""[{}"]|'(?=\w+':)|'(?=:)""", " ", piece)
        lines, forms = piece.split("\n"), list(map(form_of, outlines(piece)))
        start = 0
        for kind, group in groupby(map(attrgetter("kind"), forms)):
            end = start + len(list(group))
            for index in range(start, end):
                series = self._line(forms[index], lines[index], first_line + index, lines[index - 1] if index else "")
                if kind and series and end - index > _FEWEST_IN_BULK:
                    series.add_alike(forms[index + 1 : end], lines[index + 1 : end])
                    break
            start = end
        for series in self.lists.values():
            series.flush()

    def _line(self, form: Form, line: str, number: int, above: str) -> Series | None:
        """Returns the list that the line's last values went to."""
        if (form.may_be_memory or self.memory.is_open) and self.memory.take(line[form.start :], number, above):
            return None
        series = None
        for part in form.parts:
            if part.role is Role.VALUES:
                series = self._values(part, line, number)
            else:
                self._other(part, line, number)
        return series

    def _values(self, part: Part, line: str, number: int) -> Series | None:
        label = part.label
        name = label.name_in(line) if label.template else self._bare_name(part, line, number)
        series = self.lists.get(name)
        if series is None:
            if not label.template and not any(line[span].strip(". ") for span in part.spans):  # Dots show progress.
                return None
            says_hex = bool(_SAYS_HEX.search(name or self._title))
            series = self.lists[name] = Series(name, number, label.is_delimited, says_hex)
        series.add(part, line, number, not label.template)
        if not label.template:
            if self._heading_numbers and self._heading_line == number - 1:
                series.follow_heading(self._heading_numbers, self._heading_line)
            if self._last_doubt[0] == number - 1 and not series.has_brackets:
                series.doubt = series.doubt or _stray(*self._last_doubt)
            self._current = "" if series.describes_a_tensor and series.depth <= 0 else self._current
            self._open = series
        elif series.depth > 0 or (not series.describes_a_tensor and (part.is_list or line.endswith((",", ", ")))):
            self._current, self._open = name, series
        else:
            self._current = ""
            if label.names_an_index:  # "channel 3" is a heading if bare rows follow.
                self._heading_numbers, self._heading_line = [line[span].strip() for span in part.spans], number
            if (
                series.row_count == 1 and label.is_delimited and _SOUNDS_LIKE_VALUES.search(name)
            ):  # "out: 5" above a bare 6
                self._last_doubt = number, line
        return series

    def _bare_name(self, part: Part, line: str, number: int) -> str:
        if self._current:
            return self._current
        tag = part.label.tag.name_in(line) if part.label.tag else ""
        title = self._title if not tag or _LEVELS.fullmatch(tag) else tag
        self.has_titles |= bool(title)
        if self.by_titles:
            return title
        if self._first_title is None:
            self._first_title = title
        elif title != self._first_title and title and (self._first_title or " " not in title or title[-1].isdigit()):
            cause = (
                f"{title!r:.40} above this row is ambiguous, as it may start another list: name one, or give the shape"
            )
            self._doubts.setdefault("", fault(number, cause))
        return ""

    def _other(self, part: Part, line: str, number: int) -> None:
        name = part.label.name_in(line)
        is_inside = self._current in self.lists and self.lists[self._current].depth > 0
        if part.role is Role.DOUBT and name:
            if name not in self._doubts:
                self._doubts[name] = _stray(number, line)
        elif part.role is Role.DOUBT:
            self._last_doubt = number, line
            if self._open and not self._open.doubt and (is_inside or not self._open.has_brackets):
                is_near = self._open.last_line >= number - 1 or "dropped" in line
                self._open.doubt = _stray(number, line) if is_near else None
            return
        if is_inside:
            return
        self._current = name if part.role is Role.HEADING else ""
        if len(name.split()) <= _MAX_TITLE_WORDS:
            self._heading_numbers, self._heading_line = [line[place] for place in part.label.counters], number
        if part.role is Role.PROSE and name:
            self._title = name if len(name.split()) <= _MAX_TITLE_WORDS else ""

    def _lost_row(self, series: Series) -> FormatError | None:
        """A lone line among those of `series` that has nearly its label, or is a message that ran into a value."""
        for other in self.lists.values():
            is_among = other.row_count == 1 and series.first_line < other.first_line < series.last_line
            if not is_among or other.describes_a_tensor:
                continue
            differences = sum(a != b for a, b in zip_longest(reversed(other.name), reversed(series.name)))
            is_alike = differences == 1 and not other.has_list and not re.search(r"\d", series.name)
            if is_alike or (series.has_bare_rows and not series.has_list and not other.is_delimited):
                return _stray(other.first_line, other.name)
        return None

    def _load(self, series: Series, request: Request) -> Words:
        if self.is_dequantized and request.dtype.kind != "f":
            raise fault(series.first_line, f"PyTorch prints a quantized tensor's real values: {FLOAT_ADVICE}")
        words = series.words(request)
        if series.has_list and not series.counted_rows and _SOUNDS_LIKE_A_TIME.fullmatch(series.name):
            cause = f"the first number after {series.name!r} is ambiguous, a time or a value: give the shape"
            words.doubt = words.doubt or fault(series.first_line, cause)
        note = "look for a lost line, a line broken inside a number, or a stray number" * (series.row_count > 1)
        if len(self.lists) > 1:
            note = f"that is the list {series.name!r}, from line {series.first_line}; to read another, name it"
        return replace(words, note=note, doubt=words.doubt or self._doubts.get(series.name) or self._lost_row(series))

    def entries(self) -> dict[str, Entry]:
        rows = max((series.row_count for series in self.lists.values() if series.has_list), default=1)
        lists = {
            name: Entry(partial(self._load, series), _is_aside(series, rows)) for name, series in self.lists.items()
        }
        return lists | self.memory.entries()

    def only_list(self, request: Request) -> Content:
        entries = self.entries()
        names = [name for name, entry in entries.items() if not entry.is_aside] or list(entries)
        if len(names) > 1:
            lines = {name: series.first_line for name, series in self.lists.items()} | self.memory.first_lines()
            places = ", ".join(f"{name!r:.60} (line {lines[name]})" for name in names[:8])
            raise FormatError(f"is ambiguous, with {len(names)} lists of numbers: name one of {places}")
        return entries[names[0]].load(request) if names else Words()


def log_listing(pieces: Pieces, progress: Progress | None = None) -> Listing:
    log = _Log(pieces, by_titles=False, progress=progress)
    titled_pieces = pieces if log.has_titles else None

    @cache
    def entries() -> Mapping[str, Entry]:
        named = log if titled_pieces is None else _Log(titled_pieces, by_titles=True, progress=progress)
        return {name: entry for name, entry in named.entries().items() if name}

    return Listing(entries, log.only_list, "list")
