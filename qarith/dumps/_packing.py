"""Values of any width in the words of a memory. The first value of a word lies in its lowest bits."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array, integer
from qarith.errors import DomainError

MAX_WORD_BITS = 4096
_STATEMENT = re.compile(r"^(?://|;|--) (\d{1,10}) values of (\d{1,2}) bits, (\d{1,4}) to a word *$", re.MULTILINE)


class Packing(NamedTuple):
    """`bits` is the width of one value, and `size` the number of values. None is not stated."""

    bits: int | None = None
    per_word: int = 1
    size: int | None = None

    @classmethod
    def checked(cls, bits: Any, per_word: Any, dtype: np.dtype[Any]) -> Self:
        full = 8 * dtype.itemsize
        width = None if bits is None else integer(bits, f"bits, for {dtype.name},", 1, full)
        if dtype.kind == "f" and width not in (None, full):
            raise DomainError(f"a {dtype.name} has {full} bits, not {width}")
        return cls(width, integer(per_word, "per_word", 1, MAX_WORD_BITS // (width or full)))

    @classmethod
    def stated_in(cls, text: str) -> Self:
        """What `Memory.statement` says in a file's comments."""
        match = _STATEMENT.search(text)
        if not match or not 0 < int(match[2]) * int(match[3]) <= MAX_WORD_BITS:
            return cls()
        return cls(bits=int(match[2]), per_word=int(match[3]), size=int(match[1]))


def code_range(bits: int, dtype: np.dtype[Any]) -> tuple[int, int]:
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if dtype.kind == "i" else (0, 2**bits - 1)


def unpacked(word: int, bits: int, per_word: int, dtype: np.dtype[Any]) -> list[int]:
    low = code_range(bits, dtype)[0]
    return [((word >> bits * place) - low) % 2**bits + low for place in range(per_word)]


@dataclass(frozen=True)
class Memory:
    words: list[int]
    word_bits: int
    # How the words hold the values, for a comment. Empty where each is a value in its own type.
    statement: str

    @classmethod
    def of(cls, array: Array, bits: int | None, per_word: int) -> Self:
        packing = Packing.checked(bits, per_word, array.dtype)
        bits, per_word = packing.bits or 8 * array.itemsize, packing.per_word
        values = array.astype(array.dtype.newbyteorder("=")).ravel()
        if values.dtype.kind != "f" and values.size:
            low, high = code_range(bits, values.dtype)
            for extreme in (int(values.min()), int(values.max())):
                if not low <= extreme <= high:
                    raise DomainError(f"{extreme} does not fit {bits} bits, which hold {low} to {high}")
        patterns = values.view(f"u{values.itemsize}") & (2**bits - 1)
        words = patterns[::per_word].tolist()
        for place in range(1, per_word):
            for address, pattern in enumerate(patterns[place::per_word].tolist()):
                words[address] |= pattern << bits * place
        is_plain = bits == 8 * array.itemsize and per_word == 1
        statement = "" if is_plain else f"{values.size} values of {bits} bits, {per_word} to a word"
        return cls(words, bits * per_word, statement)

    def digits(self, radix: int) -> list[str]:
        """Each word in binary or in hex, at its full width."""
        style = f"0{self.word_bits}b" if radix == 2 else f"0{(self.word_bits + 3) // 4}x"
        return [format(word, style) for word in self.words]
