"""From words, whose radix is settled, to values of a type."""

import re
import warnings
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, in_narrowest_type
from qarith.dumps._packing import MAX_WORD_BITS, code_range, unpacked
from qarith.dumps._words import AS_ZEROS, FLOAT_ADVICE, HEX_ADVICE, NUMBER, Block, Words

_PLAIN_FLOAT = re.compile(r"[-+]?(?:0{1,40}(?:\.0{0,40})?|\.0{1,40})(?:e[-+]?0{1,3})?")
_NUMBER = re.compile(NUMBER)
_MARKED = re.compile(r"(?:0(?P<c>[xb])|(?P<bits>\d*)'s?(?P<verilog>[hdob]))(?P<digits>\w+)")
_RADIXES = {"x": 16, "h": 16, "d": 10, "o": 8, "b": 2}
_MAX_DECIMAL_DIGITS = 400
_STREAM_ADVICE = ': each word must be one value. For packed words state per_word, and for bytes use format "xxd"'


class _BadWord(Exception):
    """What is wrong with one word, which `_converted` then finds the line of."""


class _Pattern(NamedTuple):
    """Bits without a sign. `bits` is the width that a Verilog literal states."""

    value: int
    bits: int | None = None


def _pattern(word: str, radix: int) -> _Pattern | None:
    """None for a decimal number."""
    marked = _MARKED.fullmatch(word)
    if marked and (marked["c"] != "b" or radix != 16):
        digits, bits = marked["digits"], int(marked["bits"] or 0) or None
        radix = _RADIXES[marked["c"] or marked["verilog"]]
    elif radix == 10:
        return None
    else:
        digits, bits = word, None
    try:
        if len(digits) > MAX_WORD_BITS or not (digits.isascii() and digits.replace("_", "").isalnum()):
            raise ValueError
        return _Pattern(int(digits.replace("_", ""), radix), bits)
    except ValueError:
        raise _BadWord(f"is not a number in base {radix}") from None


def _decimal(word: str) -> str:
    if not _NUMBER.fullmatch(word):
        raise _BadWord("is not a number" + f": {HEX_ADVICE}" * bool(re.fullmatch("[0-9a-f]+", word)))
    if len(word) > _MAX_DECIMAL_DIGITS:
        raise _BadWord("has too many digits")
    return word if word.endswith("inf") else word.removesuffix("f")


def _whole_number(word: str) -> int:
    if word[0] in "+-" and (pattern := _pattern(word[1:], 10)):
        return -pattern.value if word[0] == "-" else pattern.value
    number = Decimal(_decimal(word))
    if not number.is_finite() or number != number.to_integral_value():
        raise _BadWord(f"is not an integer: {FLOAT_ADVICE}")
    if number and number.adjusted() > _MAX_DECIMAL_DIGITS:
        raise _BadWord("has too many digits")
    if "e" in word and "." in word and int(number.as_tuple().exponent) > 0:
        raise _BadWord("has lost its last digits: save the integers in full")
    return int(number)


def _narrowed(pattern: int, bits: int) -> int:
    """printf("%x") widens a negative value first, so ffffff80 is as good an int8 as 80."""
    width = pattern.bit_length()
    is_widened = width in (8, 16, 32, 64, -(-bits // 4) * 4) and width >= bits and 2**width - pattern <= 2 ** (bits - 1)
    return pattern % 2**bits if is_widened else pattern


def _integers_of(word: str, words: Words, dtype: np.dtype[Any]) -> list[int]:
    """The value or values of a word. One that does not fit its width is returned as it stands."""
    pattern, (bits, per_word, _) = _pattern(word, words.radix or 10), words.packing
    number = _whole_number(word) if pattern is None else pattern.value
    if per_word > 1:
        bits = bits or 8 * dtype.itemsize
        if not -(2 ** (bits * per_word - 1)) <= number < 2 ** (bits * per_word):
            raise _BadWord(f"does not fit a word of {per_word} values of {bits} bits")
        return unpacked(number, bits, per_word, dtype)
    if bits is None and words.declared is not None and words.declared.kind in "iu":
        dtype, bits = (dtype if pattern and words.declared.kind == "u" else words.declared), None
    elif pattern is None:
        return [number]
    bits = bits or (pattern and pattern.bits) or 8 * dtype.itemsize
    if pattern and dtype.kind == "i":
        number = _narrowed(number, bits)
    return unpacked(number, bits, 1, dtype) if -(2 ** (bits - 1)) <= number < 2**bits else [number]


def _floats_of(word: str, words: Words, dtype: np.dtype[Any]) -> list[float]:
    pattern, per_word = _pattern(word, words.radix or 10), words.packing.per_word
    if pattern is None:
        value = float(_whole_number(word) if _MARKED.search(word) else _decimal(word))
        if "inf" not in word and np.isinf(dtype.type(value)):
            raise _BadWord(f"does not fit {dtype.name}")
        return [value]
    bits, digits = 8 * dtype.itemsize, len(word.removeprefix("0x").rpartition("'h")[2].replace("_", ""))
    if pattern.value and digits * (1 if words.radix == 2 else 4) != bits * per_word:
        raise _BadWord(f"is not the {bits * per_word // 4} hex digits of a {dtype.name}")
    unsigned = np.dtype(f"u{dtype.itemsize}")
    return np.array(unpacked(pattern.value, bits, per_word, unsigned), unsigned).view(dtype).tolist()


def _converted(block: Block, convert: Callable[[str], list[Any]]) -> list[Any]:
    """Codes repeat, so each distinct word is converted once."""
    texts = block.bare.split()
    values: dict[str, list[Any]] = {}
    for word in dict.fromkeys(texts):
        try:
            values[word] = convert(word)
        except _BadWord as cause:
            raise Words([block]).fault_at(texts.index(word), str(cause)) from None
    return list(chain.from_iterable(map(values.__getitem__, texts)))


def _plain_integers(block: Block) -> Array | None:
    """The commonest large dump, read by NumPy in one call. None if any word needs a closer look."""
    bare = block.bare
    outline = bare.translate(AS_ZEROS)
    if outline.encode(errors="replace").translate(None, b"-0 \n") or "0" not in outline or "0" * 19 in outline:
        return None
    if outline.count("-") != outline.count("-0") or "0-" in outline:
        return None
    return np.fromstring(bare, np.int64, sep=" ")


def _plain_floats(block: Block, dtype: np.dtype[Any]) -> Array | None:
    bare = block.bare
    outlines = set(bare.translate(AS_ZEROS).replace("\n", " ").split(" ")) - {""}
    if not outlines or not all(map(_PLAIN_FLOAT.fullmatch, outlines)):
        return None
    values = np.fromstring(bare, np.float64, sep=" ").astype(dtype)
    return values if np.isfinite(values).all() else None


def _range_advice(words: Words, numbers: Array, high: int) -> str:
    if words.radix != 10 or words.find(r"0x\w+"):
        return _STREAM_ADVICE
    if numbers.min() < 0 and high < numbers.max() <= 2 * high + 1:
        return ", and is no unsigned bit pattern, since other values are negative"
    return ""


def _in_range(words: Words, numbers: Array, positions: Array | None, dtype: np.dtype[Any], as_written: bool) -> Array:
    target = np.dtype(np.int64) if as_written else dtype
    is_narrow = words.packing.bits is not None and not as_written
    bits = min(words.packing.bits or 64, 8 * target.itemsize) if is_narrow else 8 * target.itemsize
    low, high = code_range(bits, target)
    lowest, highest = int(numbers.min()), int(numbers.max())
    if low <= lowest and highest <= high:
        return numbers.astype(target, copy=False)
    first = int(np.argmax((numbers < low) | (numbers > high)))
    outside = (first if positions is None else int(positions[first])) // words.packing.per_word
    kind = target.name if bits == 8 * target.itemsize else f"{bits} bits"
    if as_written or lowest < 0 or highest > high - low or words.radix != 10:
        raise words.fault_at(outside, f"does not fit {kind}{_range_advice(words, numbers, high)}")
    notice = words.fault_at(outside, f"is beyond {kind}: the values are read as unsigned bit patterns")
    warnings.warn(str(notice), stacklevel=2)
    spare = 8 * dtype.itemsize - bits
    return (numbers.astype(f"u{dtype.itemsize}") << spare).view(dtype) >> spare


def _refuse_thousands(words: Words) -> None:
    thousands = r"-?[1-9]\d{0,2}\.000"
    if any("." in block.text for block in words.blocks) and words.find(thousands) and words.find(r"-?[1-9]\d*"):
        raise words.fault(thousands, "is ambiguous: save the numbers without thousands separators")


def _block_values(block: Block, words: Words, dtype: np.dtype[Any]) -> Array:
    is_plain = words.radix == 10 and words.packing.per_word == 1
    if dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            values = _plain_floats(block, dtype) if is_plain else None
            if values is None:
                values = np.array(_converted(block, partial(_floats_of, words=words, dtype=dtype)), dtype)
        return values
    numbers = _plain_integers(block) if is_plain and words.declared is None else None
    if numbers is None:
        numbers = np.array(_converted(block, partial(_integers_of, words=words, dtype=dtype)), object)
    return in_narrowest_type(numbers)  # A log may hold tens of millions.


def values_of(words: Words, dtype: np.dtype[Any], as_written: bool = False) -> Array:
    if not (parts := [_block_values(block, words, dtype) for block in words.parts()]):
        return np.empty(0, dtype)
    numbers = np.concatenate(parts)
    positions, per_word = words.order, words.packing.per_word
    if positions is not None:
        positions = positions if per_word == 1 else (positions[:, None] * per_word + np.arange(per_word)).ravel()
        numbers = numbers[positions]
    if dtype.kind == "f" or not numbers.size:
        return numbers.astype(dtype, copy=False)
    _refuse_thousands(words)
    return _in_range(words, numbers, positions, dtype, as_written)
