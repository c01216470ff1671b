"""Values of any width in the words of a memory. The first value of a word lies in its lowest bits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array, integer
from qarith.errors import DomainError

MAX_WORD_BITS = 4096
# As Python objects, values take some hundred bytes each, so only about so many are written at a time.
_VALUES_A_RUN = 2**15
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


def runs_of(array: Array, multiple: int = 1) -> Iterator[Array]:
    """Its flat values, in runs whose length is a `multiple`, but for the last."""
    values, length = array.ravel(), _VALUES_A_RUN // multiple * multiple
    return (values[start : start + length] for start in range(0, values.size, length))


@dataclass(frozen=True, eq=False)
class Memory:
    values: Array
    bits: int
    per_word: int

    @classmethod
    def of(cls, array: Array, bits: int | None, per_word: int) -> Self:
        packing = Packing.checked(bits, per_word, array.dtype)
        bits = packing.bits or 8 * array.itemsize
        if array.dtype.kind != "f" and array.size:
            low, high = code_range(bits, array.dtype)
            for extreme in (int(array.min()), int(array.max())):
                if not low <= extreme <= high:
                    raise DomainError(f"{extreme} does not fit {bits} bits, which hold {low} to {high}")
        return cls(array, bits, packing.per_word)

    @property
    def word_bits(self) -> int:
        return self.bits * self.per_word

    @property
    def depth(self) -> int:
        return -(-self.values.size // self.per_word)

    @property
    def statement(self) -> str:
        """How the words hold the values, for a comment. Empty where each is a value in its own type."""
        is_plain = self.bits == 8 * self.values.itemsize and self.per_word == 1
        return "" if is_plain else f"{self.values.size} values of {self.bits} bits, {self.per_word} to a word"

    def _words(self, run: Array) -> list[int]:
        patterns = run.astype(run.dtype.newbyteorder("=")).view(f"u{run.itemsize}") & (2**self.bits - 1)
        words: list[int] = patterns[:: self.per_word].tolist()
        for place in range(1, self.per_word):
            for address, pattern in enumerate(patterns[place :: self.per_word].tolist()):
                words[address] |= pattern << self.bits * place
        return words

    def digits(self, radix: int) -> Iterator[str]:
        """Each word in binary or in hex, at its full width."""
        style = f"0{self.word_bits}b" if radix == 2 else f"0{(self.word_bits + 3) // 4}x"
        return (format(word, style) for run in runs_of(self.values, self.per_word) for word in self._words(run))
