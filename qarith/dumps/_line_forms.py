"""The form of a log's line. It depends on the outline alone, where every digit is 0, so a million lines share few."""

import re
from functools import lru_cache
from typing import NamedTuple

from qarith.dumps._indices import INDEX_WORDS
from qarith.dumps._labels import label_of
from qarith.dumps._line_parts import Line, Part, Role
from qarith.dumps._text import LOG_PREFIX
from qarith.dumps._words import AS_ZEROS

# After two words, a long list says nothing more about its line. Its words are checked when they are converted.
_LIST_START, _IN_A_LIST = r"[0a-f][ ,;\t]++[-\w.]++[ ,;\t]++", r"[-+0 ,;\t.xa-fA-F]"
_LAST_LIST = re.compile(rf"({_LIST_START})(?=-?0|[0a-f]{{2}}\b){_IN_A_LIST}{{12,}}+([\]}})]*+\n)?")
_INNER_LIST = re.compile(rf"({_LIST_START})(?=-?0)({_IN_A_LIST}{{16,}}0)(?![\w.']| ?[:=])")
_SHORT_LINE, _LONG_LINE = 80, 2000
_INDEX_REMARK = re.compile(rf"\((?:{INDEX_WORDS})[ =:]*+(0++)\)\s*$", re.I)
_MAY_BE_MEMORY = re.compile(
    r"[0a-f]{2}\s+\||^\s*0{6,7}\s|(?<![\w.-])(?:0x[0a-f]++(?::| <|  )|[0a-f]{4,}(?::| =|  ) *+(?:[0a-f]{2})++(?!\S))",
    re.I,
)


class Form(NamedTuple):
    parts: tuple[Part, ...]
    # Where the line's prefix ends.
    start: int
    may_be_memory: bool
    # Lines in a row that have the same do the same to one list, and can be added together. None for any other line.
    kind: tuple[object, ...] | None


def outlines(text: str) -> list[str]:
    """Of each line. A list that ends its line is cut short, and all before it keeps its place."""
    outline = f"{text}\n".translate(AS_ZEROS)
    return _LAST_LIST.sub(lambda match: f"{match[1]}0 0{match[2]}" if match[2] else match[0], outline).split("\n")[:-1]


def _form(text: str) -> Form:
    prefix = LOG_PREFIX.match(text)
    start = prefix.end() if prefix else 0
    line = Line(text, start)
    parts = list(line.parts()) if line.text.strip() else []
    if prefix and parts and parts[0].role is Role.VALUES and not parts[0].label.template:
        label = parts[0].label
        if prefix["tag"]:  # "[conv1] 1 2 3"
            label = label._replace(tag=label_of(text, *prefix.span("tag")))
        if prefix["count"] and prefix.end("count") + 1 == start and not label.counters:  # "[3] 127"
            label = label._replace(counters=(slice(*prefix.span("count")),))
        parts[0] = parts[0]._replace(label=label)
    if parts and (remark := _INDEX_REMARK.search(text)) and not parts[-1].is_list:  # "127 (class 3)"
        parts[-1] = parts[-1]._replace(label=parts[-1].label.indexed_by((slice(*remark.span(1)),)))
    joined, may_be_memory = _with_indices_joined(parts), bool(_MAY_BE_MEMORY.search(text[start:]))
    return Form(joined, start, may_be_memory, _kind(joined[0]) if len(joined) == 1 and not may_be_memory else None)


def _kind(part: Part) -> tuple[object, ...] | None:
    label = part.label
    if len(part.spans) != 1 or part.opens or part.flaw is not None or label.digits or label.tag:
        return None
    return label.template, len(label.counters), label.counting, part.is_list, part.has_brackets


def _with_indices_joined(parts: list[Part]) -> tuple[Part, ...]:
    """In "i=3 y=127" the first number is the index of the others."""
    counters: tuple[slice, ...] = ()
    joined = []
    for part in parts:
        if part.role is Role.VALUES and part.label.names_an_index and not part.is_list and part is not parts[-1]:
            counters += part.spans[:1]
        else:
            joined.append(part._replace(label=part.label.indexed_by(counters)) if counters else part)
    return tuple(joined)


_remembered_form = lru_cache(2**14)(_form)


def form_of(outline: str) -> Form:
    if len(outline) > _SHORT_LINE:
        outline = _INNER_LIST.sub(lambda match: f"{match[1]}0{'0':>{len(match[2]) - 1}}", outline)
    return _remembered_form(outline) if len(outline) < _LONG_LINE else _form(outline)
