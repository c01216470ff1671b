"""The words before a log's values. Their digits belong to a name, as in "conv1", or count, as in "step 1"."""

from __future__ import annotations

import re
from typing import NamedTuple

from qarith.dumps._indices import INDEX_WORDS, Counting

_MAX_LENGTH = 200
_NAMING_NUMBER = r"\b(?:tensor|layer|op|operator) ?#? ?0++(?![\w.])"
_TOKEN = re.compile(
    rf"(?P<name>{_NAMING_NUMBER}|(?<=[a-z_]):0(?= ?[:=]))"
    r"|(?P<subscript>\[[0 ,:.-]*+\]|(?<=[\w\]])\([0 ,:]++\))"
    r"|(?P<counter>(?<![\w.])-?(?:0x[0a-f]++|0[0.]*+)(?!\w))"
    r"|(?P<word>\w++|\S)",
    re.I,
)
_JOINED_BYTES = re.compile(r"\b(?:[0a-f]{2}:){3}", re.I)
_ENDS_IN_INDEX_WORD = re.compile(rf"(?:^|\W)(?:{INDEX_WORDS})\W*$", re.I)


class Label(NamedTuple):
    """`template` is the name, with {} for each of `digits`. Those and `counters` are places in the line."""

    template: str = ""
    digits: tuple[slice, ...] = ()
    counters: tuple[slice, ...] = ()
    counting: Counting = Counting.UNKNOWN
    # It ends in the number of a tensor or a layer.
    ends_in_name: bool = False
    # A colon or an equals sign parts it from the values.
    is_delimited: bool = False
    # Where something begins that shows the values not to be a plain list.
    flaw: int | None = None
    # The name in brackets before a line that has no other.
    tag: Label | None = None

    def name_in(self, line: str) -> str:
        return self.template.format(*map(line.__getitem__, self.digits)) if self.digits else self.template

    @property
    def is_subscripted(self) -> bool:
        return self.counting is Counting.SUBSCRIPT

    @property
    def names_an_index(self) -> bool:
        return bool(_ENDS_IN_INDEX_WORD.search(self.template))

    def indexed_by(self, counters: tuple[slice, ...]) -> Label:
        return self if self.is_subscripted else self._replace(counters=counters, counting=Counting.INDEX)


def label_of(outline: str, start: int, end: int) -> Label:
    """The label that lies between two positions of a line's outline."""
    start = max(start, end - _MAX_LENGTH)
    name, at = "", start
    digits: list[slice] = []
    counters: dict[Counting, list[slice]] = {counting: [] for counting in Counting}
    flaw, in_a_row, last = None, 0, None
    for token in _TOKEN.finditer(outline, start, end):
        name, at, last = name + outline[at : token.start()], token.end(), token.lastgroup
        numbers = [slice(*number.span()) for number in re.compile("0+").finditer(outline, *token.span())]
        if last == "subscript":
            # Of a range such as [4:8], the start. In y[:, 0] the values do not lie side by side.
            firsts = [
                place
                for place in numbers
                if not re.search(r"0 ?(?::|-|\.\.+) ?$", outline[token.start() : place.start])
            ]
            counters[Counting.SUBSCRIPT if token[0][0] == "[" else Counting.INDEX] += firsts
            flaw = token.start() if re.search(r"[\[(, ]: *,.*0", token[0]) else flaw
        elif last == "counter":
            in_a_row += 1
            flaw = token.start() if in_a_row > 2 and flaw is None else flaw
            if "." not in token[0]:
                counting = Counting.INDEX if _ENDS_IN_INDEX_WORD.search(name) else Counting.UNKNOWN
                counters[counting].append(slice(*token.span()))
        elif token[0] not in "{}":
            in_a_row = in_a_row if token[0] == "," else 0
            name += re.sub("0+", "{}", token[0])
            digits += numbers
    name = re.sub(r"(?: ?[:=](?!\{) ?| ?[-=]> ?)+", ": ", " ".join(name.split())).strip(" :,;|=*#-/.[(")
    counting = next((counting for counting in Counting if counters[counting]), Counting.UNKNOWN)
    if joined_bytes := _JOINED_BYTES.search(outline, start, end):
        flaw = joined_bytes.start()
    is_delimited = outline[start:end].rstrip().endswith((":", "=", ">"))
    has_words = bool(re.search(r"\w", name))
    template, places = (name, tuple(digits)) if has_words else ("", ())
    return Label(template, places, tuple(counters[counting]), counting, last == "name", is_delimited, flaw)
