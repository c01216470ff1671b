"""Settles a file's format, and lists its tensors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from io import BytesIO

from qarith.dumps._c_files import ArrayParser, c_arrays, is_c_source
from qarith.dumps._gdb import gdb_entries, is_gdb_output
from qarith.dumps._logs import Progress, log_listing
from qarith.dumps._matlab import is_matlab_display, matlab_entries
from qarith.dumps._memory_files import coe_words, memory_format, mif_words, readmem_words, record_bytes
from qarith.dumps._numpy_files import MAGIC, npy_array, npz_arrays
from qarith.dumps._request import Content, Entry, Listing, Request
from qarith.dumps._tables import has_index_heading, table_listing
from qarith.dumps._text import Pieces, pieces_of, without_comments, without_log_prefixes
from qarith.dumps._words import Words, shared

# Simulators and Xilinx's tools give these suffixes to files of several formats.
_OPEN_SUFFIX_FORMATS = (None, "text", "hex", "mif")
_BINARY_LINES = re.compile(rb"(?:[01]{4,}+\r?\n){2,}+[01]*+")
_PLAIN_XXD = re.compile(r"(?:[0-9a-f]{60}\n)++(?:[0-9a-f]{2})*+\n?", re.IGNORECASE)


def _format_by_content(sample: str, suffix_format: str | None) -> str:
    if found := memory_format(sample):
        return found
    if suffix_format == "mif":
        return "mif" if "=" in sample else "memb"
    if is_c_source(sample):
        return "c"
    if _PLAIN_XXD.fullmatch(sample) and suffix_format != "hex":
        return "xxd"
    if (
        suffix_format == "hex"
        or re.search(r"(?m)^@[0-9a-fA-F]+\s", sample)
        or (sample.startswith("//") and _is_readmem(sample))
    ):
        return "hex"
    return "csv" if has_index_heading(sample) else "text"


def _is_readmem(sample: str) -> bool:
    """Whether the comments show it: $writememh gives an address, and qarith the width."""
    return bool(re.search(r"(?m)^// (?:0x[0-9a-f]+|\d+ values of \d+ bits.*)$", sample[:1000]))


def _has_labels(sample: str) -> bool:
    bare = without_log_prefixes(without_comments(f"{sample} */"))  # The sample may end within a comment.
    return bool(re.search(r"(?m)^[^#\n]*[:=|]", bare) or re.match(r"\s*+0{7} ++\S{1,6}\s", bare))


def _converting(listing: Listing, convert: Callable[[Words], Content]) -> Listing:
    def load(loader: Callable[[Request], Content], request: Request) -> Content:
        content = loader(request)
        return convert(content) if isinstance(content, Words) else content

    @cache
    def entries() -> Mapping[str, Entry]:
        return {name: entry._replace(load=partial(load, entry.load)) for name, entry in listing.entries().items()}

    return replace(listing, entries=entries, unnamed=listing.unnamed and partial(load, listing.unnamed))


def _as_bytes(words: Words) -> bytes:
    """Hex digits, in words of any even length."""
    if refusal := words.cut or words.doubt:
        raise refusal
    if words.find(no_bytes := r"(?!(?:0x)?(?:[0-9a-f]{2})++(?!\S))\S+"):
        raise words.fault(no_bytes, "is not bytes in hex")
    if words.order is None:
        return b"".join(bytes.fromhex(re.sub(r"0x|\s", "", block.bare)) for block in words.parts())
    digits = [shared(word.removeprefix("0x")) for word in words]
    return bytes.fromhex("".join([digits[position] for position in words.order]))


def _c_entry(parse: ArrayParser) -> Entry:
    return Entry(lambda request: parse(not request.prefix))


def _text_listing(format: str, pieces: Pieces, progress: Progress | None) -> Listing:
    radix = {"hex": 16, "memb": 2}.get(format)
    if radix and _has_labels(pieces[0]):
        return _converting(log_listing(pieces, progress), partial(replace, radix=radix))
    if format == "xxd":
        return _converting(log_listing(pieces, progress), _as_bytes)
    if format == "csv":
        is_column = len(pieces) > 1 and not any(re.search(r"[^-\d\n]", piece) for piece in pieces)
        return log_listing(pieces, progress) if is_column else table_listing(pieces)
    if format == "text" and not is_gdb_output(pieces[0]) and not is_matlab_display(pieces[0]):
        return log_listing(pieces, progress)
    if radix:
        return Listing(unnamed=lambda request: readmem_words(pieces, radix))
    text = "".join(pieces)
    if format == "c":
        return Listing(cache(lambda: {name: _c_entry(parse) for name, parse in c_arrays(text).items()}))
    if format == "text":
        return Listing(cache(partial(gdb_entries if is_gdb_output(text) else matlab_entries, text)))
    loaders: dict[str, Callable[[Request], Content]] = {
        "coe": lambda request: coe_words(text),
        "mif": lambda request: mif_words(text, request.packing.per_word),
        "ihex": lambda request: record_bytes(text),
    }
    return Listing(unnamed=loaders[format])


def listing_of(
    read: Callable[[], bytes], format: str | None, suffix_format: str | None, progress: Progress | None
) -> tuple[str, Listing]:
    """The content settles the format where the suffix leaves a choice. The bytes are let go once they are text."""
    data = read()
    if format is None:
        format = next((kind for kind, magic in MAGIC.items() if data.startswith(magic)), None)
    if format is None and suffix_format not in _OPEN_SUFFIX_FORMATS:
        format = "memb" if suffix_format == "raw" and _BINARY_LINES.fullmatch(data) else suffix_format
    if format == "npz":
        entries = {name: Entry(partial(lambda load, request: load(), load)) for name, load in npz_arrays(data).items()}
        return format, Listing(lambda: entries)
    if format in ("npy", "raw"):
        content = npy_array(BytesIO(data)) if format == "npy" else data
        return format, Listing(unnamed=lambda request: content)
    pieces = pieces_of(data)
    del data
    format = format or _format_by_content(pieces[0], suffix_format)
    return format, _text_listing(format, pieces, progress)
