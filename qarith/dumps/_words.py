"""Numbers as a text file writes them, each with its line. They stay text, in bulk, until their type is known."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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

    def row_lengths(self) -> Array:
        characters = np.frombuffer(f" {self.bare}\n".encode(errors="replace"), np.uint8)
        is_gap = characters <= ord(" ")
        starts = np.flatnonzero(is_gap[:-1] & ~is_gap[1:])
        return np.diff(np.searchsorted(starts, np.flatnonzero(characters == ord("\n"))), prepend=0).astype(np.int32)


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

    def __iter__(self) -> Iterator[str]:
        for block in self.blocks:
            yield from block.bare.split()

    def consist_of(self, characters: str) -> bool:
        allowed = f"{characters} \n".encode()
        return not any(block.bare.encode(errors="replace").translate(None, allowed) for block in self.blocks)

    def common_width(self) -> int | None:
        """The number of digits, if every word has the same."""
        widths: set[int] = set()
        for block in self.blocks:
            widths.update(len(word.removeprefix("0x")) for word in set(block.bare.split()))
            if len(widths) > 1:
                return None
        return min(widths, default=None)

    def find(self, pattern: str) -> tuple[int, str] | None:
        """The line and the text of the first word that matches."""
        whole_word = re.compile(rf"\s({pattern})(?!\S)")
        for block in self.blocks:
            if match := whole_word.search(f" {block.bare}"):
                return block.line_at(match.start()), match[1]
        return None

    def fault(self, pattern: str, cause: str) -> FormatError:
        """About the first word that matches."""
        line, word = self.find(pattern) or (self.blocks[0].lines[0], "a value")
        return _word_fault(line, word, cause)

    def fault_at(self, position: int, cause: str) -> FormatError:
        for block in self.blocks:
            ends = np.cumsum(block.row_lengths())
            if position < ends[-1]:
                line = block.lines[int(np.searchsorted(ends, position, "right"))]
                word = block.bare.split()[position]
                return _word_fault(line, f"0x{word.removeprefix('0x')}" if self.radix == 16 else word, cause)
            position -= int(ends[-1])
        raise IndexError(position)
