"""Works out how unmarked words are meant: decimal, hex or binary, and how wide. What stays open is refused."""

import re
from dataclasses import replace
from itertools import islice

from qarith.dumps._request import Request
from qarith.dumps._words import HEX_ADVICE, Words
from qarith.errors import FormatError

_DIGITS = "0123456789"
_HEX_DIGITS = f"{_DIGITS}abcdef"
_WIDTH_ADVICE = "state bits, the width of a value"
_SAMPLE = 1000


def _is_binary(words: Words, request: Request) -> bool:
    """Words of 0 and 1 as wide as a value, unless they would be values in hex too."""
    word_bits = (words.packing.bits or 8 * request.dtype.itemsize) * words.packing.per_word
    if not words.consist_of("01") or (width := words.common_width()) is None:
        return False
    if width == word_bits:
        is_stated = words.packing.bits is not None
        return is_stated or any(int(word, 16) >> word_bits for word in words) or not words.find(r"\d*1\d+")
    if width > 4 and words.radix is None and words.find(r"0\d*1\d+"):
        raise words.fault(r"0\d*1\d+", f'is ambiguous, decimal or binary: use format "memb", or {_WIDTH_ADVICE}')
    return False


def _is_hex(words: Words) -> bool:
    """One word such as "dead" does not make a list hex: its words must have one width, or often hold a letter."""
    sample = list(islice(words, _SAMPLE))
    if not words.consist_of(_HEX_DIGITS) or all(word.startswith("0b") for word in sample):
        return False
    if not words.find(r"\w*[a-df]\w*|e\w*|\w*e"):
        return False
    has_letters = sum(not word.isdigit() for word in sample)
    return words.common_width() is not None or has_letters >= max(2, len(sample) / 4) or bool(words.find(r"f{4}\w{4}"))


def _refuse_padded(words: Words) -> None:
    """Hex words need not hold a letter; their padding gives them away."""
    padded = r"0\d+" if words.packing.bits else r"0(?:\d|\d{3}|\d{6,7}|\d{15})"
    if words.consist_of(_DIGITS) and words.find(padded):
        raise words.fault(padded, f"is ambiguous, decimal or hex: drop the leading zeros or, {HEX_ADVICE}")


def _two_radixes(words: Words) -> FormatError | None:
    """A line may show one value twice, as in "-5 0xfb"."""
    if any("x" in block.text for block in words.blocks) and words.find(r"-?[1-9]\d*") and words.find(r"0x\w+"):
        return words.fault(r"0x\w+", "is ambiguous, a value or its neighbour again in hex: give the shape")
    return None


def _refuse_narrow_hex(words: Words, request: Request) -> None:
    """3ffff is -1 in 18 bits and 262143 in 32. Padding shows that the words are not as wide as the type."""
    width = words.common_width() or 0
    if request.dtype.kind == "i" and 2 < width < 2 * request.dtype.itemsize and words.find(r"(?:0x)?+0\w+"):
        may_be_negative = rf"(?:0x)?+[{'1' if width % 2 else '8'}-9a-f]\w+"
        if words.find(may_be_negative):
            raise words.fault(may_be_negative, f"is ambiguous, as it may be negative: {_WIDTH_ADVICE}")


def _with_binary_width(words: Words, request: Request) -> Words:
    width, (_, per_word, size) = words.common_width(), words.packing
    if width is None or width % per_word or width // per_word >= 8 * request.dtype.itemsize:
        return words
    if request.dtype.kind == "i" and not words.find("0[01]*"):
        raise words.fault("1[01]*", f"is ambiguous, as it may be negative: {_WIDTH_ADVICE}")
    return replace(words, packing=words.packing._replace(bits=width // per_word, size=size))


def _are_bytes(words: Words, request: Request) -> bool:
    """Whether hex words of two digits are the bytes of wider values. The shape settles it, or a C array's type."""
    size = request.dtype.itemsize
    is_byte_array = words.declared == "uint8" and not words.find(r"(?!0x)\S+")
    if size == 1 or not (is_byte_array or (words.declared is None and words.common_width() == 2)):
        return False
    count = sum(1 for _ in words) if words.order is None else len(words.order)
    if request.count == count:
        return False
    if is_byte_array or request.dtype.kind == "f":
        return True
    if count % size and not request.prefix:
        return False
    if request.size is not None and request.size * size == count:
        return True
    if request.size is None and request.confirms(count) and not request.confirms(count // size):
        return False
    if request.size is not None and not request.prefix:  # Neither reading has the right length.
        return False
    advice = f'give the shape, use format "xxd" for bytes, or {_WIDTH_ADVICE}'
    raise words.fault(r"\S+", f"is ambiguous, a value or a byte of one {request.dtype.name}: {advice}")


def settled(words: Words, request: Request) -> tuple[Words, bool]:
    """The words with their radix and packing, and whether they are the bytes of the values."""
    stated, asked = words.packing, request.packing
    if asked.bits is not None or asked.per_word > 1:
        agrees = (asked.bits or stated.bits, asked.per_word if asked.per_word > 1 else stated.per_word) == stated[:2]
        words = replace(words, packing=stated if agrees else asked)
    if words.radix in (None, 16) and _is_binary(words, request):
        words = replace(words, radix=2)
    elif words.radix is None and _is_hex(words):
        words = replace(words, radix=16)
    elif words.radix is None:
        _refuse_padded(words)
        words = replace(words, radix=10, doubt=words.doubt or _two_radixes(words))
    if words.packing.bits is not None:
        return words, False
    if words.radix == 2:
        return _with_binary_width(words, request), False
    is_hex = words.radix == 16 or bool(re.match("0x", next(iter(words), "")))
    if not is_hex or words.packing.per_word > 1:
        return words, False
    if words.declared is None:
        _refuse_narrow_hex(words, request)
    return words, _are_bytes(words, request)
