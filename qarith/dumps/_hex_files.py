"""Hex words as $readmemh takes them, and byte dumps as xxd and hexdump -C print them."""

import re

from qarith.dumps._comments import without_comments, without_log_prefixes
from qarith.dumps._words import Words, fault

_WORD = re.compile(r"(?:0x|\d*'s?h)?([0-9a-f][0-9a-f_]*+)")
_LABEL = re.compile(r"^[ \t]*+[a-z_][^:=\n]*+[:=]", re.MULTILINE)
_BYTE_LINE = re.compile(
    r" *+(?P<offset>[0-9a-f]{4,16})(?:: (?P<xxd>(?: ?(?:[0-9a-f]{2})++)++)(?: {2,}+(?P<shown>.*))?"
    r"|  (?P<canonical>(?: {0,2}[0-9a-f]{2})++) ++\|.*) *",
    re.IGNORECASE,
)
_FIRST_BYTE_LINE = re.compile(r"^ *+0{7,8}(?::| )(?: [0-9a-f]{2,8}+)++  ++\S", re.IGNORECASE | re.MULTILINE)


def _word_lines(text: str) -> list[list[str]]:
    bare = _LABEL.sub("", without_log_prefixes(without_comments(text)).lower())
    return [line.partition("#")[0].replace(",", " ").split() for line in bare.split("\n")]


def is_hex_words(text: str) -> bool:
    """Whether the text is nothing but hex words of one width, some of which cannot be decimal."""
    if re.search("[-:=]", bare := without_comments(text)) or not re.search("[a-dfA-DF]", bare):
        return False
    words = [word for line in _word_lines(text) for word in line if not word.startswith("@")]
    digits = "".join(words)
    one_width = set(map(len, words)) in ({2}, {4}, {8}, {16})
    return one_width and bool(re.fullmatch("[0-9a-f]+", digits) and re.search("[a-df]", digits))


def hex_words(text: str) -> Words:
    words, origin = Words(), 0
    for line, items in enumerate(_word_lines(text), start=1):
        for item in items:
            match = _WORD.fullmatch(item.removeprefix("@"))
            if not match:
                raise fault(line, f"{item!r:.40} {_why_not_hex(item)}")
            digits = match[1].replace("_", "")
            if not item.startswith("@"):
                words.add([f"0x{digits}"], line)
            elif not words.texts:
                origin = int(digits, 16)
            elif int(digits, 16) != (due := origin + len(words.texts)):
                raise fault(line, f"address {item:.20} skips or repeats words: {f'@{due:x}':.20} was due")
    return words


def _why_not_hex(item: str) -> str:
    if re.fullmatch(r"[0-9a-fxz?_]+", item):
        return "has unknown (x or z) digits: the simulation never set this word"
    if item.startswith("-"):
        return 'has a sign, but hex words are two\'s complement: if the file is decimal, use format "text"'
    if item.startswith(":"):
        return "is an Intel HEX record: convert the file with objcopy -I ihex -O binary"
    return "marks values that were left out" if "..." in item else "is not a hex word"


def is_byte_dump(text: str) -> bool:
    return bool(_FIRST_BYTE_LINE.search(text))


def dumped_bytes(text: str) -> bytes:
    if re.fullmatch(r"(?:\s*+[0-9a-fA-F]{2})++\s*", text):  # xxd -p
        return bytes.fromhex("".join(text.split()))
    data, origin = bytearray(), 0
    for line, content in enumerate(map(str.strip, text.split("\n")), start=1):
        if match := _BYTE_LINE.fullmatch(content):
            offset, row = int(match["offset"], 16), bytes.fromhex(match["xxd"] or match["canonical"])
            origin = origin if data else offset
            if offset != origin + len(data):
                raise fault(line, f"offset {offset:x} skips or repeats bytes: {origin + len(data):x} was due")
            _refuse_swapped(row, match["shown"] or "", line)
            data += row
        elif content == "*":
            raise fault(line, "* stands for lines that were left out: use xxd without -a, or hexdump -Cv")
        elif content and not content.startswith(("$", "#")) and content != f"{origin + len(data):08x}":
            raise fault(line, f"{content!r:.40} is not a line of xxd or hexdump -C")
    return bytes(data)


def _refuse_swapped(row: bytes, shown: str, line: int) -> None:
    """The text column is always in file order, so it betrays xxd -e."""
    due = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row).strip()
    if shown != due and sorted(shown) == sorted(due):
        raise fault(line, "the hex is in another order than the text beside it: use xxd without -e")
