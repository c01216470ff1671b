"""A file's text, and the parts of it whose digits are never data. Removing those keeps every line in its place."""

import re
from collections.abc import Iterator

import webencodings

from qarith.dumps._words import fault
from qarith.errors import FormatError

# Whole lines, about a megabyte to a piece, so that no step needs a second copy of a large log.
Pieces = list[str]

_PIECE_BYTES = 2**20
_TYPOGRAPHY = {"\r\n": "\n", "\r": "\n", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{NO-BREAK SPACE}": " "}
_TYPOGRAPHY |= {"\N{HORIZONTAL ELLIPSIS}": "..."}
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\([0-9A-Z])")
# A serial line gives these when a board resets. Between two digits they may stand for a third.
_NULLS = re.compile(r"(?<![\d\0-])\0++|\0++(?!\d)")
_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_CLOCK = r"(?:\d{2,4}[-/.]\d\d[-/.]\d{2,4}[T ])?\d{1,2}:\d\d:\d\d(?:[.,:]\d{3,9}|\.\d+)?(?:Z|[-+]\d\d:\d\d| [AP]M)?"
LOG_PREFIX = re.compile(
    rf"""^(?:[ \t]*+(?:
        [EWIDV]\ \([\d:.]+\)                                          # ESP-IDF
      | (?:DEBUG|INFO|WARNING|ERROR):[\w.]++:                         # Python's logging
      | <(?:err|wrn|inf|dbg)>                                         # Zephyr
      | [-\d.]++\ ?[fpnum]?s\ ++(?:TRACE|DEBUG|INFO|WARNING|ERROR|CRITICAL)\ ++\S++   # cocotb
        (?:\ ++\S+:\d++\ ++in\ \S++)?
      | \[[^][\n]{{0,24}}\d:\d\d[^][\n]{{0,24}}\] (?!\ *=)            # a clock in brackets
      | (?-x:{_CLOCK}) (?:\ *(?:->|>|\||-(?=\ )|[:,;]))?              # Arduino, PlatformIO, Python's logging
      | \[\ *+[\d.]++\ ?[mun]?s\] :?
      | \[\ *+(?!nan|inf\b|[\w.]++\(-?[\d.]|[a-f][\da-f][\ ,])        # a tag, but not [np.int8(5)] or [fb 11]
        (?P<tag>[A-Za-z][^][\n]{{0,60}})\] :?
      | \[\ *+(?:(?P<count>\d++)|[\d.]++)\]                           # uptime, since something else follows
        (?=\ *+(?:[-+\w<{{(]|\[[A-Za-z])(?!>)|\ ++\[[^]\n]*[\ ,])
      | \d\d-\d\d\ [\d:.]++\ ++\d++\ ++\d++\ [VDIWEF]\b               # Android
      | \d\d:\d\d(?:\.\d++)?(?=\ )(?!\ ++\d++:)(?:\ ->)?              # minutes and seconds
      | \d\d>                                                         # SEGGER RTT
    ))+""",
    re.VERBOSE | re.MULTILINE,
)


def _whole_lines(data: bytes) -> Iterator[str]:
    chunks = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    unfinished: list[str] = []
    for text in webencodings.iter_decode(chunks, "utf-8")[0]:
        lines, line_end, rest = text.rpartition("\n")
        if line_end:
            yield "".join([*unfinished, lines, line_end])
            unfinished.clear()
        unfinished.append(rest)
    yield "".join(unfinished)


def _tidied(text: str) -> str:
    for typed, plain in _TYPOGRAPHY.items():
        text = text.replace(typed, plain)
    text = _TERMINAL_CODE.sub("", text) if "\x1b" in text else text
    return _NULLS.sub("", text) if "\0" in text else text


def pieces_of(data: bytes) -> Pieces:
    """There is always a first piece."""
    pieces: Pieces = []
    for text in _whole_lines(data):
        sample = "" if pieces else text[:4096]
        # A serial line may start with some noise, but not this much.
        if 4 * sum(not " " <= char <= "~" and not char.isspace() for char in sample) > len(sample) + 3:
            advice = 'save it so, or if it holds raw bytes, name it .bin or use format "raw"'
            raise FormatError(f"is not text in UTF-8, or in UTF-16 with a byte-order mark: {advice}")
        pieces.append(_tidied(text))
    if len(pieces) > 1:
        pieces[-2:] = ["".join(pieces[-2:])]
    return pieces


def without_comments(text: str, first_line: int = 1) -> str:
    """`text` less its C and Verilog comments."""

    def blank(match: re.Match[str]) -> str:
        found = match.group()
        if found.startswith("/*") and not found[2:].endswith("*/"):
            raise fault(first_line + text.count("\n", 0, match.start()), "this /* comment never ends")
        return found if found.startswith('"') else " " + "\n" * found.count("\n")

    return _COMMENT.sub(blank, text) if "/" in text else text


def without_log_prefixes(text: str) -> str:
    return LOG_PREFIX.sub("", text)
