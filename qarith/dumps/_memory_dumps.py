"""Memory as xxd, hexdump, od, debuggers and loggers print it: an address, words, and often the bytes as text."""

import re
from collections.abc import Iterator
from functools import partial

from qarith.dumps._labels import label_of
from qarith.dumps._memory_words import Row, as_text, content_of
from qarith.dumps._request import Content, Entry, Request
from qarith.dumps._text import without_log_prefixes
from qarith.dumps._words import AS_ZEROS, NUMBER, fault, shared
from qarith.errors import FormatError

_ROW = re.compile(
    r"\s*+(?:(?P<label>(?:[A-Za-z_][\w./-]*+:? )+?) *+)??"
    r"(?:(?P<address>(?:0x)?[0-9a-f]{4,16}|0x[0-9a-f]++(?= <))"
    r"(?: <(?P<symbol>[^>+]++)(?:\+\d++)?>)?(?P<mark>:\s*+| = |\s++|$)"
    r"|(?=[0-9a-f]{2}\s))(?P<body>.{0,2000})",
    re.I,
)
_NUMBERS = re.compile(rf"(?:\s*+(?:[0-9a-f]++(?!\S)|{NUMBER}(?!\S)))*+\s*+", re.I)
_HEX_WORDS = re.compile(r"(?: *+(?:[0-9a-f]{2})++)++", re.I)
_CHARACTER = re.compile(r" '(?:\\\d{3}|\\.|[^\\])'")


def _at_wide_gaps(body: str) -> Iterator[tuple[str, str, bytes]]:
    """Each way in which it could be hex words and then their bytes as text, with those bytes."""
    for gap in re.finditer(r"(?<=\S) {2,}+", body):
        words, shown = body[: gap.start()], body[gap.end() :]
        if shown and _HEX_WORDS.fullmatch(words) and len(shown) <= len(data := bytes.fromhex(words)):
            if re.fullmatch(r"(?: *+[01]{8})++", words) and len(shown) <= len(data) // 4:  # xxd -b
                data = bytes(int(word, 2) for word in words.split())
            yield words, shown, data


def _split_off_text(body: str) -> tuple[str, str | None]:
    """The text may hold any character, so first comes a text that does show the bytes, and only then a frame."""
    for words, shown, data in _at_wide_gaps(body):
        if sorted(shown.replace(" ", "")) == sorted(as_text(data)):
            return words, shown
    framed = re.search(r"\s[|>]", body)
    if framed and _NUMBERS.fullmatch(body[: framed.start()]):
        return body[: framed.start()], body[framed.end() :]
    for words, shown, _ in _at_wide_gaps(body):
        if not (_NUMBERS.fullmatch(shown) or _HEX_WORDS.fullmatch(shown.split("  ")[0])):
            return words, shown
    return body, None


def _row(match: re.Match[str], line: int) -> Row | None:
    body = match["body"].rstrip()
    body, shown = _split_off_text(_CHARACTER.sub("", body) if "\t" in match[0] else body)
    if not _NUMBERS.fullmatch(body):
        return None
    address, words = (match["address"] or "").lower(), tuple(map(shared, body.lower().split()))
    has_colon = (match["mark"] or "").startswith(":") and not address.startswith("0x")
    # Beside a text, hex words may stand in groups, but only decimal ones are all padded.
    gaps = set(re.findall(r"\s+", body.strip()))
    return Row(line, address, words, shown, has_colon, gaps <= {" "} or (shown is not None and " " in gaps))


def is_shown_bytes(text: str, position: int) -> bool:
    """Whether the two characters there, such as /*, stand beside a row of a memory dump that holds their codes."""
    start, end = text.rfind("\n", 0, position) + 1, text.find("\n", position)
    match = _ROW.fullmatch(without_log_prefixes(text[start : end if end >= 0 else None]))
    row, mark = _row(match, 0) if match else None, text[position : position + 2]
    if row is None or mark.strip() not in (row.shown or ""):
        return False
    return all(f"{ord(char):02x}" in " ".join(row.words) or str(ord(char)) in row.words for char in mark.strip())


def _starts_a_dump(row: Row, mark: str) -> bool:
    widths = set(map(len, row.words[:-1] or row.words))
    are_hex = widths in ({2}, {4}, {8}, {16}) and bool(_HEX_WORDS.fullmatch(" ".join(row.words)))
    if not row.words or row.shown is not None:
        shown = (row.shown or "").rstrip("|<")
        is_table = _NUMBERS.fullmatch(shown.replace("|", " ")) and (not row.address or shown.startswith(" "))
        return are_hex and not is_table
    if row.address.startswith("0x"):
        return mark.startswith(":")
    if mark.strip():
        return are_hex and len(row.address) >= 8 and (len(row.words) >= 4 or not int(row.address, 16))
    return row.address in ("000000", "0000000") and len(row.address) not in widths  # od and hexdump


class MemoryDumps:
    """The dumps in a log, by name: the label or the symbol of their rows, or else the line above them."""

    def __init__(self) -> None:
        self._rows: dict[str, list[Row]] = {}
        self._flaws: dict[str, FormatError] = {}
        self._name = ""
        self._label: str | None = None
        self.is_open = False

    def take(self, text: str, line: int, above: str) -> bool:
        """Whether the line is part of a dump."""
        match = _ROW.fullmatch(text)
        row = _row(match, line) if match else None
        if self.is_open and text.strip() == "*":
            self._rows[self._name].append(Row(line))
            return True
        last = next((row for row in reversed(self._rows[self._name]) if row.words), None) if self.is_open else None
        goes_on = bool(last and match and last.address and len(match["address"] or "") == len(last.address))
        if match and (goes_on or (row and _starts_a_dump(row, match["mark"] or ""))):
            label = match["symbol"] or match["label"]
            if not self.is_open or label != self._label:
                heading = without_log_prefixes(above)
                is_heading = not label or (label.strip().rstrip(":") in heading and not match["symbol"])
                self._name, self._label = _name_of(heading if is_heading else label), label
            if row is None:
                self._flaws.setdefault(
                    self._name, fault(line, f"{text.strip()!r:.40} is no sound row of a memory dump")
                )
            self._rows.setdefault(self._name, []).extend([row] if row else [])
            self.is_open = True
        else:
            self.is_open = False
        return self.is_open

    def first_lines(self) -> dict[str, int]:
        return {name: rows[0].line for name, rows in self._rows.items() if rows}

    def entries(self) -> dict[str, Entry]:
        return {name: Entry(partial(self._load, name)) for name in self.first_lines()}

    def _load(self, name: str, request: Request) -> Content:
        if name in self._flaws:
            raise self._flaws[name]
        return content_of(self._rows[name], request)


def _name_of(heading: str) -> str:
    if heading.lstrip().startswith(("$", "#", "(gdb)")):
        return ""
    return label_of(heading.translate(AS_ZEROS), 0, len(heading)).name_in(heading)
