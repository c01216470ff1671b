"""Numbers as a text file writes them, each with its line. They stay text, in bulk, until their type is known."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._packing import Packing
from qarith.errors import FormatError

_DECIMAL = r"(?:[0-9]++(?:\.(?!\.\.)[0-9]*+)?|\.[0-9]++)(?:e[-+]?[0-9]{1,4})?"
_MARKED = r"0x[0-9a-f]++|0b[01]++|[0-9]{0,4}'s?[hdob][0-9a-f_]++"
NUMBER = rf"[-+]?(?a:{_MARKED}|(?=[0-9]*+[.e]){_DECIMAL}f|{_DECIMAL}|nan|inf(?:inity)?)"
# A number after line noise, such as "?5", which must not pass for a title or for prose.
GARBLED = re.compile(r"(?:[^\w\s]|[\xa1-\xff])+\d[\d.]*")
HEX_ADVICE = 'if these are hex words, use format "hex"'
FLOAT_ADVICE = "dequantized floats cannot be checked bit for bit, so dump the integer codes"
ELISION = "... marks values that were left out"
AS_ZEROS = str.maketrans("123456789", "0" * 9)
_PUNCTUATION = ",;|[](){}\t"
_AS_SPACES = str.maketrans(_PUNCTUATION + "ABCDEFHINOSTXY", " " * len(_PUNCTUATION) + "abcdefhinostxy")
# Words take some hundred bytes each as Python objects, so only so much text is taken apart at a time.
_CHARACTERS_AT_ONCE = 2**18
_GAP = re.compile(rf"[\s{re.escape(_PUNCTUATION)}]|\Z")


@lru_cache(maxsize=2**16)
def shared(word: str) -> str:
    """An equal word that was met before, if there is one. Codes repeat, so a list of them then takes little memory."""
    return word


def fault(line: int, cause: str) -> FormatError:
    return FormatError(f"line {line}: {cause}")


def _word_fault(line: int, word: str, cause: str) -> FormatError:
    return fault(line, f"{word if word.isprintable() else ascii(word):.40} {cause}")


class Block(NamedTuple):
    """Rows of words with punctuation between them. Row i of `text` comes from line `lines[i]`."""

    text: str
    lines: Sequence[int]

    @property
    def bare(self) -> str:
        """In lower case, with spaces for the punctuation. Every character keeps its place."""
        return self.text.translate(_AS_SPACES)

    def line_at(self, position: int) -> int:
        return self.lines[self.text.count("\n", 0, position)]

    def parts(self) -> Iterator["Block"]:
        """Short blocks with the same words on the same lines. A long row may be parted."""
        start, row = 0, 0
        while start < len(self.text):
            end = next(_GAP.finditer(self.text, start + _CHARACTERS_AT_ONCE)).start()
            text = self.text[start:end]
            last_row = row + text.count("\n")
            yield Block(text, self.lines[row : last_row + 1])
            start, row = end, last_row

    def row_lengths(self) -> Array:
        characters = np.frombuffer(f" {self.bare}\n".encode(errors="replace"), np.uint8)
        is_gap = characters <= ord(" ")
        starts = np.flatnonzero(is_gap[:-1] & ~is_gap[1:])
        return np.diff(np.searchsorted(starts, np.flatnonzero(characters == ord("\n"))), prepend=0).astype(np.int32)


def block_at(text: str, first_line: int) -> Block:
    return Block(text, range(first_line, first_line + text.count("\n") + 1))


class Gathering:
    """Makes blocks of many short texts, without keeping an object for each."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._texts, self._lines, self._size = list[str](), array("I"), 0

    def add(self, text: str, first_line: int) -> None:
        self._texts.append(text)
        self._lines.extend(range(first_line, first_line + text.count("\n") + 1))
        self._size += len(text) + 1
        if self._size > _CHARACTERS_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if self._texts:
            self._blocks.append(Block("\n".join(self._texts), self._lines))
            self._texts, self._lines, self._size = [], array("I"), 0

    def blocks(self) -> list[Block]:
        self._flush()
        return self._blocks


@dataclass
class Words:
    blocks: list[Block] = field(default_factory=list)
    # Of the words that do not state their own, as 0x1f does. None is decimal, unless the words show otherwise.
    radix: int | None = None
    # The element type of a C array.
    declared: np.dtype[Any] | None = None
    packing: Packing = field(default_factory=Packing)
    # The positions of the words that are values, in the order of their indices. None is all, as they stand.
    order: Array | None = None
    # Why the values stop early, if they are known to.
    cut: FormatError | None = None
    # Something near the values that may have been one. It stands unless the shape confirms their number.
    doubt: FormatError | None = None
    # Added to the message if their number turns out wrong.
    note: str = ""

    @classmethod
    def of(cls, rows: Sequence[str], lines: Sequence[int], **fields: Any) -> Self:
        return cls([Block("\n".join(rows), lines)] if rows else [], **fields)

    def parts(self) -> Iterator[Block]:
        return (part for block in self.blocks for part in block.parts())

    def __iter__(self) -> Iterator[str]:
        for block in self.parts():
            yield from block.bare.split()

    def consist_of(self, characters: str) -> bool:
        allowed = f"{characters} \n".encode()
        return not any(block.bare.encode(errors="replace").translate(None, allowed) for block in self.parts())

    def common_width(self) -> int | None:
        """The number of digits, if every word has the same."""
        widths: set[int] = set()
        for block in self.parts():
            widths.update(len(word.removeprefix("0x")) for word in set(block.bare.split()))
            if len(widths) > 1:
                return None
        return min(widths, default=None)

    def find(self, pattern: str) -> tuple[int, str] | None:
        """The line and the text of the first word that matches."""
        whole_word = re.compile(rf"\s({pattern})(?!\S)")
        for block in self.parts():
            if match := whole_word.search(f" {block.bare}"):
                return block.line_at(match.start()), match[1]
        return None

    def fault(self, pattern: str, cause: str) -> FormatError:
        """About the first word that matches."""
        line, word = self.find(pattern) or (self.blocks[0].lines[0], "a value")
        return _word_fault(line, word, cause)

    def fault_at(self, position: int, cause: str) -> FormatError:
        for block in self.parts():
            if position < (count := len(block.bare.split())):
                word = next(islice(re.finditer(r"\S+", block.bare), position, None))
                shown = f"0x{word[0].removeprefix('0x')}" if self.radix == 16 else word[0]
                return _word_fault(block.line_at(word.start()), shown, cause)
            position -= count
        raise IndexError(position)
