"""Values as gdb's print shows them. Its x command gives a memory dump."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from qarith.dumps._request import Entry, Request
from qarith.dumps._words import ELISION, NUMBER, Words, fault, shared
from qarith.limits import MAX_TENSOR_ELEMENTS

# With the command before it, if that was echoed. A value goes on in indented lines, and ends with a closing brace.
_VALUE = re.compile(
    r"^(?:\(gdb\) p(?:rint)?(?: ?/\w)? (.++)\n)?"
    r"(\$\d++(?= = )|\w*+(?=(?: = )?\{.*<repeats))(?: = )?(.*+(?:\n[ }].*+)*+)",
    re.MULTILINE,
)
_ESCAPE = r"\\[0-7]{3}|\\[abefnrtv\\'\"]"
_TOKEN = re.compile(
    rf"""(?:[\s,]++|\[\d++\]\ =)*+(?:
        (?P<open>\{{) | (?P<close>\}}) | <repeats\ (?P<times>\d{{1,9}})\ times> | (?P<elision>\.\.\.)
      | (?P<number>(?i:{NUMBER}))(?![\w.]\w)(?:\ '(?:{_ESCAPE}|[^\\])')?
      | '(?P<character>{_ESCAPE}|[^\\])' | "(?P<string>(?:{_ESCAPE}|[^\\"])*+)"
      | (?P<other>\S.*)
    )""",
    re.VERBOSE,
)
_LETTERS = dict(zip("abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))
_MOST_WORDS = MAX_TENSOR_ELEMENTS // 16


def is_gdb_output(text: str) -> bool:
    return ("$" in text or "<repeats" in text) and bool(_VALUE.search(text))


def _byte_words(quoted: str) -> Iterator[str]:
    for piece in re.findall(rf"{_ESCAPE}|.", quoted, re.DOTALL):
        if piece[0] != "\\":
            yield from map(hex, piece.encode(errors="replace"))
        else:
            yield hex(int(piece[1:], 8) if piece[1].isdigit() else _LETTERS.get(piece[1], ord(piece[1])))


def _words(text: str, line: int, request: Request) -> Words:
    texts: list[str] = []
    # Where each open brace began, and where the last item did, which a repeat mark applies to.
    opened: list[int] = []
    last, kind, cut = 0, None, None
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "open":
            opened.append(len(texts))
        elif kind == "close" and opened:
            last = opened.pop()
        elif kind == "times" and (len(texts) - last) * int(token[kind]) + last <= _MOST_WORDS:
            texts[last:] = texts[last:] * int(token[kind])
        elif kind in ("number", "character", "string"):
            last = len(texts)
            texts += map(shared, [token[kind]] if kind == "number" else _byte_words(token[kind]))
        elif kind == "elision":
            cut = fault(line, f"{ELISION}: set print elements unlimited")
            break
        elif "<incomplete" in token[0]:
            raise fault(line, "gdb may lose a byte before an incomplete sequence: use print/d")
        else:
            raise fault(line, f"{token[0].strip(' ,')!r:.40} is no number of a plain array, or repeats too often")
    if opened and not cut:
        cut, texts = fault(line, "the list is cut short: its brace is never closed"), texts[:-1]
    words = Words.of([" ".join(texts)], [line], cut=cut)
    if not re.search(r"""^['"]|\{\s*['"]""", text):
        return words
    # Of an array of characters, gdb leaves out a last one that is 0.
    if "{" in text:
        raise fault(line, "gdb leaves the last zero out of each row that it shows as a string: use print/d")
    if request.count == len(texts) + 1 and not cut:
        return Words.of([" ".join([*texts, "0"])], [line])
    return replace(words, doubt=fault(line, "gdb leaves a last zero out of a string: give the shape, or use print/d"))


def gdb_entries(text: str) -> dict[str, Entry]:
    """By the expression that was printed or, where that is unknown or comes again, by gdb's number."""
    entries: dict[str, Entry] = {}
    line, position = 1, 0
    for value in _VALUE.finditer(text):
        line, position = line + text.count("\n", position, value.start(2)), value.start(2)
        name = value[1].strip() if value[1] and value[1].strip() not in entries else value[2]
        entries[name] = Entry(partial(_words, value[3], line), is_aside=not value[3].startswith(("{", '"', "'")))
    return entries
