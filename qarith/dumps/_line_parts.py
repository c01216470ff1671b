"""Gives each number in a line's outline its role: part of a name, a counter, a value, or a remark."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from qarith.dumps._labels import Label, label_of
from qarith.dumps._words import AS_ZEROS, GARBLED, NUMBER

# Stands for text that is accounted for.
_BLANK = "\x02"
_MARKS = rf"\s,;|\[\](){{}}{_BLANK}"
_ITEM = re.compile(rf"\.{{3,}}|{NUMBER}", re.I)
_RUN = re.compile(rf"(?:[{_MARKS}]++|\.{{3,}}+|(?>{NUMBER})(?=[{_MARKS}]|\.\.\.|$)|-$)*+", re.I)
_HEX_RUN = re.compile(rf"[{_MARKS}]*+(?:[0a-f]++(?:[{_MARKS}]++|$))++", re.I)
_ACCOUNTED = re.compile(
    r"^\s*+(?:#|>>> |\$ |In \[0+\]: |\((?:gdb|lldb)\) |J-Link>|> md).*|\s#\s.*|//.*"  # Comments and commands.
    r"|^\s*+\*\*.*\*\*$|^0++\t.*[A-Za-z].*[;{}]$"  # A banner, and a line of source in a debugger.
    r"|\b(?:np\.|numpy\.|torch\.|tf\.)?(?:array|tensor|u?int0+|float0+)(?=\((?:\[|[-0.e]++[,)]))|<?\btf\.Tensor:?"
    r"|\b(?:dtype|device|grad_fn|requires_grad)=[\w.:'<>]++|\b(?:shape|size)=\([0, ]*+\)|\bnumpy="
    r"|\bLogicArray\('|', Range\(-?0+, '\w+', -?0+\)|torch\.Size.*|^\((?:0++,|0++(?:, 0++)++)\)$"
    r"|'(?=-?0x[0a-f]+')|(?<=[0a-f])'(?=[],])"  # As Python prints the results of hex().
)
_REMARK = re.compile(
    rf"(?<=[0a-fA-F]) ?\((?i:{NUMBER})\)"  # The same value in another form: -5 (0xfb).
    r"|(?<=[0a-fA-F\].])\s++\((?![x*] ?0|0+ ?(?:x|times)\)|repeat|[-0., ]*\))[^()]*+\)$"  # Words: (3 ms).
)
_FACTOR = re.compile(r"[x\xd7*] ?[0.]++[e^][-+]?0++")
_DELIMITER = re.compile(r"(?<=[\w\]])(?:\[[0 ,:]*+\]|\([0 ,:]*+\))|(?<=[A-Za-z_]):0(?= ?[:=])|::|(=>|->|[:=])")
_WORD = re.compile(rf"[^{_MARKS}]++(?:\[0++\])*+")
_UNKNOWN_VALUE = re.compile(r"[xz?]+|[0a-f]*[xz][0a-fxz]*", re.I)
_COUNT_OR_UNIT = r"(?:[mun\xb5]?s|%|[km]i?b|[km]hz|bytes|cycles|values|elements|items|samples|outputs|[\xd7x/]0++)\W*"
_MEASURE = re.compile(rf"\s*+[0.]++ ?{_COUNT_OR_UNIT}(?!\w)", re.I)
_LOST_VALUES = re.compile(r"^\*$|\b(?:repeated|repeats|dropped|truncated|omitted)\b", re.I)
_STRAY_VALUE = re.compile(r"[-+\[]?\.?0.*|(?:ovf|err|null|none|n/a|na|[xz?]+)\W*", re.I)


class Role(Enum):
    VALUES = auto()
    # A label with nothing after it. The rows below are its own.
    HEADING = auto()
    # Words alone, which may be the title of the rows below.
    PROSE = auto()
    # Not a value, but perhaps a damaged one.
    DOUBT = auto()


class Part(NamedTuple):
    role: Role
    label: Label
    # Where the values lie, with their punctuation.
    spans: tuple[slice, ...] = ()
    # Brackets opened, less those closed.
    opens: int = 0
    is_list: bool = False
    has_brackets: bool = False
    # Where the text begins that makes these values unreadable, if any does.
    flaw: int | None = None


def why_flawed(text: str) -> str:
    is_unknown = _UNKNOWN_VALUE.fullmatch(text.translate(AS_ZEROS).split(",")[0].split(" ")[0]) and "?" not in text
    return f"{text!r:.40} {'is unknown: the simulation never set it' if is_unknown else 'is not a number'}"


class Line:
    """Positions are those of the whole line. `text` has what is accounted for blanked out."""

    def __init__(self, text: str, start: int) -> None:
        rest, self.end = text[start:].rstrip(), len(text.rstrip())
        for accounted in (_ACCOUNTED, _REMARK):
            rest = accounted.sub(lambda match: _BLANK * len(match[0]), rest)
        self.text = (_BLANK * start + rest).rstrip(f"{_BLANK} \t")
        self._spaced = self.text.replace(_BLANK, " ")
        self.start = min(start, len(self.text))

    def label(self, start: int, end: int) -> Label:
        return label_of(self._spaced, start, end)

    def values(self, label: Label, start: int, end: int, flaw: int | None = None) -> Part:
        body = self.text[start:end]
        spans = [
            slice(*run.span())
            for run in re.compile(rf"[^{_BLANK}\s](?:[^{_BLANK}]*[^{_BLANK}\s])?").finditer(self.text, start, end)
        ]
        if spans and spans[-1].stop == self.end:  # The line may be longer than its outline.
            spans[-1] = slice(spans[-1].start, None)
        opened, closed = body.count("[") + body.count("{"), body.count("]") + body.count("}")
        is_list = opened > 0 or len(_WORD.findall(body)) > 1
        if flaw is None:
            flaw = start if "[," in body else label.flaw  # As R numbers its columns.
        return Part(Role.VALUES, label, tuple(spans), opened - closed, is_list, opened + closed > 0, flaw)

    def run_end(self, start: int, end: int) -> int:
        """Of the numbers and punctuation at `start`. In "[1 2] 3 values" the last number belongs to the words."""
        match = _RUN.match(self.text, start, end)
        stop = match.end() if match else start
        aside = re.compile(r"(?<=[0\]}])\s++\([^()\[]*+$|(?<=[\]}])[^][{}]*+$").search(self.text, start, stop)
        return aside.start() if aside and stop < end else stop

    def items(self, start: int, end: int) -> list[re.Match[str]]:
        return list(_ITEM.finditer(self.text, start, end))

    def parts(self) -> Iterator[Part]:
        delimiters = [match for match in _DELIMITER.finditer(self.text) if match[1]]
        label_start, start = self.start, self.start
        for delimiter in delimiters:
            end = delimiter.start()
            stop = self.run_end(start, end)
            items, is_first = self.items(start, stop), start == self.start
            if stop == end and len(items) > 1 and not is_first and self.label(label_start, start).counters:
                stop = items.pop().start()  # In "0: 5, 1: 6" it is the next counter.
            if is_first and stop < end and items:  # Another message broke into a list, or a time leads the line.
                is_broken = len(items) > 1 and "[" not in self.text[start:stop]
                no_label = self.label(start, start)
                yield self.values(no_label, start, stop, stop) if is_broken else Part(Role.DOUBT, no_label)
            elif stop < end and items:
                is_apart = self.text[stop - 1] in f" \t,;|]}}){_BLANK}"
                yield self.values(self.label(label_start, start), start, stop, None if is_apart else stop)
                label_start = stop
            start = delimiter.end()
        yield self.last_part(label_start, start)

    def is_hex(self, start: int) -> bool:
        words = _WORD.findall(self.text, start)
        is_numeric = any("0" in word for word in words) or all(len(word) in (2, 4, 8) for word in words)
        return is_numeric and bool(_HEX_RUN.fullmatch(self.text, start))

    def last_part(self, label_start: int, start: int) -> Part:
        """The text after the last delimiter, or a whole line that has none."""
        label, end = self.label(label_start, start), len(self.text)
        stop = self.run_end(start, end)
        run, rest, items = (
            self.text[start:stop].strip(f" \t{_BLANK}"),
            self.text[stop:].strip(),
            self.items(start, stop),
        )
        if not run and not rest:
            return Part(Role.HEADING if start > self.start else Role.PROSE, label)
        if not rest or (len(items) > 1 and "..." in run):
            return self.values(label, start, stop)
        if self.is_hex(start):
            return self.values(label, start, end)
        if items and run[-1] in "]}":  # Words may follow the list, but no factor, transposition or second list.
            return self.values(
                label, start, stop, stop if re.match(r"[-+*/x] ?\(?[0.]|.*\[.*0|'|\.T\b", rest) else None
            )
        if len(items) > 1 or (items and label.is_subscripted):
            return self.values(label, start, stop, None if re.fullmatch(r"(?i)done\W*|end|ok", rest) else stop)
        is_garbled = start == self.start and (GARBLED.fullmatch(rest) or _FACTOR.fullmatch(rest)) and not items
        if is_garbled or (re.fullmatch(r"(?i)[xz]+|-?0+(?![0.])\S+", rest) and not _MEASURE.match(rest)):
            return self.values(label, stop, end, stop)
        return self.words_then_values(label_start, start, stop)

    def words_then_values(self, label_start: int, start: int, stop: int) -> Part:
        """A label without a delimiter, as in "layer 2 out 1 2 3", or else prose."""
        end = len(self.text)
        if "," in self.text[start:] and (trailer := re.compile(r"(?<=[\]}])[^][{}]++$").search(self.text, start)):
            end = trailer.start()
        words = [
            word for word in _WORD.finditer(self.text, start, end) if word[0] == "-" or not _RUN.fullmatch(word[0])
        ]
        tail = words[-1].end() if words else start
        if bracket := re.compile(r"[\[{]").search(self.text, tail, end):  # "tensor 0 [1 2 3]"
            tail = bracket.start()
        tail += len(self.text[tail:end]) - len(self.text[tail:end].lstrip(")]"))
        items, whole = self.items(tail, end), self.label(label_start, len(self.text))
        if not items or items[0][0].startswith("...") or (len(items) == 1 and whole.ends_in_name):
            return self.prose(label_start, start)
        if re.fullmatch(r"(?i)[\s\[]*(?:[-+]?0\S*|[xz]+|\W+)(?:[\s,]+\S+)?\s*", self.text[start:tail].lstrip()[:200]):
            return self.values(self.label(label_start, start), start, end, stop)
        return self.values(self.label(label_start, tail), tail, end)

    def prose(self, label_start: int, start: int) -> Part:
        rest = self.text[start:].strip(f" \t{_BLANK}")
        label = self.label(label_start, start)
        is_stray = _STRAY_VALUE.fullmatch(rest) and not _MEASURE.match(rest)
        if is_stray or label.is_subscripted or _LOST_VALUES.search(rest):
            return Part(Role.DOUBT, label)
        return Part(Role.PROSE, self.label(start, len(self.text)) if start == self.start else Label())
