"""From the rows of a memory dump to its bytes. The addresses show the radix and the size of the words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from qarith.dumps._request import Request
from qarith.dumps._words import Words, fault
from qarith.errors import FormatError
from qarith.limits import MAX_TENSOR_ELEMENTS

_SIZES = (1, 2, 4, 8)
_OCTAL_SIZES = {3: 1, 6: 2, 11: 4, 22: 8}


class Row(NamedTuple):
    """A row without words is a repeat mark or, with an address, the end."""

    line: int
    address: str = ""
    words: tuple[str, ...] = ()
    shown: str | None = None
    # As xxd has it, whose groups of bytes are in the order of the file, and are no numbers.
    has_colon: bool = False
    # With single spaces between its words, as hex is printed.
    is_dense: bool = False


class _Reading(NamedTuple):
    radix: int
    size: int


def as_text(data: bytes) -> str:
    return "".join(chr(byte) if 32 < byte < 127 else "." * (byte != 32) for byte in data)


def _readings(rows: Sequence[Row]) -> Iterator[_Reading]:
    """Each way in which the words could be meant."""
    words = [word for row in rows for word in row.words]
    digits, widths = set("".join(words)), {len(word) for word in words[:-1] or words}
    width = max(widths) if len(widths) == 1 and len(words[-1]) <= max(widths) else 0
    if all(word.startswith("0x") for word in words):
        yield from (_Reading(16, size) for size in _SIZES if width in (0, 2 + 2 * size))
        return
    is_padded = any(re.fullmatch(r"0\w+", word) for word in words)
    is_dense = all(row.is_dense for row in rows if row.words)
    if width in (8, 16, 32) and digits <= set("01"):
        yield _Reading(2, width // 8)
    looks_like_hex = (is_padded or is_dense or digits & set("abcdef")) and digits <= set("0123456789abcdef")
    if looks_like_hex and width and width % 2 == 0 and (width // 2 in _SIZES or rows[0].has_colon):
        yield _Reading(16, width // 2)
        return
    if width in _OCTAL_SIZES and digits <= set("01234567"):
        yield _Reading(8, _OCTAL_SIZES[width])
    if not is_padded or width == 5:  # hexdump -d pads.
        yield from (_Reading(10, size) for size in _SIZES)


def _byte_count(row: Row, reading: _Reading) -> int:
    if reading.radix == 16 and not row.words[0].startswith("0x"):
        return sum(map(len, row.words)) // 2
    return len(row.words) * reading.size


def _laid_out(rows: Sequence[Row], reading: _Reading, address_radix: int) -> tuple[list[tuple[Row, int]], int]:
    """Each row with the number of times that it stands, and the bytes by which the last word passes the end."""
    layout: list[tuple[Row, int]] = []
    origin = due = None
    spare, total, mark = 0, 0, None
    for row in rows:
        if not row.address and not row.words:
            mark = row
            continue
        if row.address:
            address = int(row.address.removeprefix("0x"), address_radix)
            origin = address if origin is None else origin
            if (
                mark
                and due is not None
                and address > due
                and (address - due) % _byte_count(layout[-1][0], reading) == 0
            ):
                layout.append((layout[-1][0], (address - due) // _byte_count(layout[-1][0], reading)))
                total, due, mark = total + address - due, address, None
            if not row.words and due is not None and 0 <= due - address < reading.size:
                spare = due - address
            elif due is not None and address != due and (address != origin or not row.words):  # The next invocation's.
                raise fault(row.line, f"offset {row.address.lstrip('0x') or 0} skips or repeats bytes")
            due = address + (_byte_count(row, reading) if row.words else 0)
        if mark or total > MAX_TENSOR_ELEMENTS:
            break
        layout += [(row, 1)] if row.words else []
    if mark or total > MAX_TENSOR_ELEMENTS:
        raise fault((mark or rows[-1]).line, "* stands for lines that were left out, and no address says how many")
    return layout, spare


def _in_file_order(rows: Sequence[Row], size: int) -> bool:
    """xxd prints groups of bytes as they lie, and with -e as numbers. The text beside them may tell which."""
    if size == 1 or not rows[0].has_colon:
        return False
    for row in rows:
        groups = [bytes.fromhex(word) for word in row.words]
        plain, swapped = as_text(b"".join(groups)), as_text(b"".join(group[::-1] for group in groups))
        if plain != swapped and (row.shown or "").replace(" ", "") in (plain, swapped):
            return (row.shown or "").replace(" ", "") == plain
    if size > 2 and any(bytes.fromhex(word) != bytes.fromhex(word)[::-1] for row in rows for word in row.words):
        raise fault(rows[0].line, "is ambiguous, groups of bytes or little-endian words: use xxd without -e and -g")
    return True


def _decoded(rows: Sequence[Row], reading: _Reading, address_radix: int, request: Request) -> Words | bytes:
    layout, spare = _laid_out(rows, reading, address_radix)
    count = sum(len(row.words) * times for row, times in layout)
    if reading.radix == 10:
        is_sized = len(rows) > 1 and all(word.lstrip("-").isdigit() for row in rows for word in row.words)
        if not is_sized or request.dtype.kind == "f" or request.count == count:
            texts = [f"{' '.join(row.words)} " * times for row, times in layout]
            return Words.of(texts, [row.line for row, _ in layout], radix=10)
    is_plain = reading.radix == 16 and _in_file_order(rows, reading.size)

    def word_bytes(word: str) -> bytes:
        if reading.radix == 16 and not word.startswith("0x"):
            return bytes.fromhex(word)[:: 1 if is_plain else -1]
        number = int(word, reading.radix)
        return number.to_bytes(reading.size, "little", signed=number < 0)

    data = b"".join(b"".join(map(word_bytes, row.words)) * times for row, times in layout)
    return data[: len(data) - spare]


def content_of(rows: Sequence[Row], request: Request) -> Words | bytes:
    """Only one reading should agree with the addresses. With 7 digits they are octal from od, or hex from hexdump."""
    found: list[tuple[_Reading, Words | bytes]] = []
    refusals: list[FormatError] = []
    address_radixes = (16, 8, 10) if len(rows[0].address) == 7 else (16,)
    for reading in _readings(rows):
        for address_radix in address_radixes:
            with suppress(ValueError, OverflowError):  # A digit or a value that this reading cannot have.
                try:
                    found.append((reading, _decoded(rows, reading, address_radix, request)))
                except FormatError as refusal:
                    refusals.append(refusal)
    usual = [content for reading, content in found if _byte_count(rows[0], reading) == 16]
    contents = usual or [content for _, content in found]
    contents = [content for place, content in enumerate(contents) if content not in contents[:place]]
    if len(contents) > 1 and request.size is not None:
        size = request.size * request.dtype.itemsize
        contents = [content for content in contents if isinstance(content, bytes) and len(content) == size] or contents
    if len(contents) == 1:
        return contents[0]
    if refusals and not contents:
        raise refusals[0]
    raise fault(rows[0].line, "is ambiguous, as the radix or the size of its words is unclear: print bytes in hex")
