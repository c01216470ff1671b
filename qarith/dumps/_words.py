"""Numbers as they are written in a text file, and their values in a given type."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import FormatError

NUMBER = r"[-+]?(?a:0x[0-9a-f]++|(?:[0-9]++(?:\.(?!\.\.)[0-9]*+)?|\.[0-9]++)(?:e[-+]?[0-9]{1,4})?|nan|inf(?:inity)?)"
# A number after line noise, such as "?5", which must not pass for a title or for prose.
GARBLED = re.compile(r"(?:[^\w\s]|[\xa1-\xff])+\d[\d.]*")
HEX_ADVICE = 'if these are hex words, use format "hex"'
FLOAT_ADVICE = "dequantized floats cannot be checked bit for bit, so dump the integer codes"
_PADDED = re.compile(r"0(\d|\d{3}|\d{6,7})")
_MAX_DIGITS = 400


def fault(line: int, cause: str) -> FormatError:
    return FormatError(f"line {line}: {cause}")


@dataclass
class Words:
    """Lower-case numbers that match NUMBER, each with its line.

    `declared` is the element type of a C array. `cut` says why the values stop early, if they are known to.
    `note` is added to the message if their count turns out wrong.
    """

    texts: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    declared: np.dtype[Any] | None = None
    cut: FormatError | None = None
    note: str = ""

    def add(self, texts: Iterable[str], line: int) -> None:
        self.texts += map(str.lower, texts)
        self.lines += [line] * (len(self.texts) - len(self.lines))

    def fault(self, index: int, cause: str) -> FormatError:
        return fault(self.lines[index], f"{self.texts[index]:.40} {cause}")

    def all_hex(self) -> bool:
        return all(text.startswith("0x") for text in self.texts)

    def refuse_unmarked_hex(self) -> None:
        """Hex words need not hold a letter; their padding gives them away."""
        if all(map(str.isdigit, self.texts)):
            for index, text in enumerate(self.texts):
                if _PADDED.fullmatch(text):
                    raise self.fault(index, f"is ambiguous, decimal or hex: drop the leading zeros or, {HEX_ADVICE}")

    def values(self, dtype: np.dtype[Any], as_written: bool = False) -> Array:
        if max(map(len, self.texts), default=0) > _MAX_DIGITS:
            raise self.fault(self.texts.index(max(self.texts, key=len)), "has too many digits")
        return self._floats(dtype) if dtype.kind == "f" else self._integers(dtype, as_written)

    def _floats(self, dtype: np.dtype[Any]) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            exact = np.array([self._float(index, dtype) for index in range(len(self.texts))], np.float64)
            values = exact.astype(dtype)
        for index in np.flatnonzero(np.isinf(values)):
            if "inf" not in self.texts[index] and "x" not in self.texts[index]:
                raise self.fault(int(index), f"does not fit {dtype.name}")
        return values

    def _float(self, index: int, dtype: np.dtype[Any]) -> float:
        text = self.texts[index]
        if "x" not in text:
            return float(text)
        if not text.startswith("0x") or (len(text) - 2 != 2 * dtype.itemsize and int(text, 16)):
            raise self.fault(index, f"is not the {2 * dtype.itemsize} hex digits of a {dtype.name}")
        return float(np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype))

    def _integers(self, dtype: np.dtype[Any], as_written: bool) -> Array:
        try:
            numbers = list(map(int, self.texts))
        except ValueError:
            pattern_type = self.declared if self.declared is not None and self.declared.kind == "i" else dtype
            numbers = [self._integer(index, pattern_type) for index in range(len(self.texts))]
            self._refuse_thousands()
        target = np.dtype(np.int64) if as_written else dtype
        low, high = type_range(target)
        lowest, highest = min(numbers, default=0), max(numbers, default=0)
        if low <= lowest and highest <= high:
            return np.array(numbers, target)
        outside = next(index for index, number in enumerate(numbers) if not low <= number <= high)
        if as_written or lowest < 0 or highest > high - low:
            raise self.fault(outside, f"does not fit {target.name}{_range_advice(self.texts[outside], numbers, high)}")
        notice = self.fault(outside, f"is beyond {dtype.name}: the values are read as unsigned bit patterns")
        warnings.warn(str(notice), stacklevel=2)
        return np.array(numbers, f"u{dtype.itemsize}").view(dtype)

    def _integer(self, index: int, dtype: np.dtype[Any]) -> int:
        text = self.texts[index]
        if text.startswith("0x"):
            return _twos_complement(int(text, 16), dtype)
        if "x" in text:
            return int(text, 16)
        number = Decimal(text)
        if not number.is_finite() or number != number.to_integral_value():
            raise self.fault(index, f"is not an integer: {FLOAT_ADVICE}")
        if number.adjusted() > 20 and number:
            raise self.fault(index, f"does not fit {dtype.name}")
        if "e" in text and int(number.as_tuple().exponent) > 0 and "." in text:
            raise self.fault(index, "has lost its last digits: save the integers in full")
        return int(number)

    def _refuse_thousands(self) -> None:
        if any(text.lstrip("-").isdigit() and int(text) for text in self.texts):
            for index, text in enumerate(self.texts):
                if re.fullmatch(r"-?[1-9]\d{0,2}\.000", text):
                    raise self.fault(index, "is ambiguous: save the numbers without thousands separators")


def one_to_a_line(text: str) -> Words | None:
    """The commonest large dump needs no search for labels and headers, which would take ten times as long."""
    if not re.fullmatch(rf"(?ai)(?: *+(?>{NUMBER}) *+(?:\n|\Z))++\s*+", text):
        return None
    texts = text.lower().split()
    words = Words(texts, list(range(1, len(texts) + 1)))
    words.refuse_unmarked_hex()
    return words


def _twos_complement(pattern: int, dtype: np.dtype[Any]) -> int:
    """printf("%x") widens a negative value first, so ffffff80 is as good an int8 as 80."""
    bits, width = 8 * dtype.itemsize, pattern.bit_length()
    if dtype.kind == "i" and width >= bits and width in (8, 16, 32, 64) and pattern - 2**width >= -(2 ** (bits - 1)):
        return pattern - 2**width
    return pattern


def _range_advice(text: str, numbers: Sequence[int], high: int) -> str:
    if text.startswith("0x"):
        return ': each hex word must be one value (for a stream of bytes, use format "xxd")'
    if min(numbers) < 0 and high < max(numbers) <= 2 * high + 1:
        return ", and is no unsigned bit pattern, since other values are negative"
    return ""
