"""The files that fill a memory: for $readmemh and $readmemb, .coe, .mif, Intel HEX and S-records."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from qarith._support.arguments import Array
from qarith.dumps._indices import word_order
from qarith.dumps._packing import Packing
from qarith.dumps._text import Pieces, without_comments, without_log_prefixes
from qarith.dumps._words import Block, Gathering, Words, block_at, fault
from qarith.errors import FormatError
from qarith.limits import MAX_TENSOR_ELEMENTS

_WORDS = {16: re.compile(r"(?:0x|\d*'s?h)?[0-9a-f][0-9a-f_]*+"), 2: re.compile(r"(?:0b|\d*'s?b)?[01][01_]*+")}
_RECORD = re.compile(r"\A\s*+(?::|S\d)[0-9A-Fa-f]{8,}+\s*?$", re.MULTILINE)
_COE_SETTING = re.compile(r"(\w++)\s*+=([^;]*+)(;?)")
_COE_SETTING_OR_STRAY = re.compile(rf"{_COE_SETTING.pattern}|[^\s;]")
_MIF_RADIXES = {"bin": 2, "oct": 8, "dec": 10, "uns": 10, "hex": 16}
_MIF_ENTRY = re.compile(r"\s*+(?:\[\s*+(\w++)\s*+\.\.\s*+(\w++)\s*+\]|(\w++))\s*+:([^;:]++);")


def memory_format(text: str) -> str | None:
    """The format that the start of a file shows it to have."""
    if _RECORD.search(text[:1000]):
        return "ihex"
    if re.search(r"(?im)^\s*+(?:memory_initialization_)?radix\s*+=\s*+\d++\s*+;", text[:10_000]):
        return "coe"
    return "mif" if re.search(r"(?is)\bdepth\s*+=.*\bcontent\s++begin\b", text[:10_000]) else None


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _blanked(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: "\n" * match[0].count("\n"), text)


class _Runs:
    """Each run of words has an address. Together they must fill a stretch of memory, once."""

    def __init__(self) -> None:
        self.starts, self.lengths, self.lines = [0], [0], [1]

    def go_to(self, address: int, line: int) -> None:
        if not self.lengths[-1] or address != self.starts[-1] + self.lengths[-1]:
            self.starts.append(address)
            self.lengths.append(0)
            self.lines.append(line)

    def order(self) -> Array | None:
        starts, lengths = self.starts, self.lengths
        runs = sorted((run for run, length in enumerate(lengths) if length), key=starts.__getitem__)
        for before, run in pairwise(runs):
            if starts[run] != (due := starts[before] + lengths[before]):
                cause = f"address {f'@{starts[run]:x}':.20} skips or repeats words: {f'@{due:x}':.20} was due"
                raise fault(self.lines[run], cause)
        return None if runs == sorted(runs) else word_order(np.array(runs), np.array(lengths))


def _why_no_word(item: str, radix: int) -> str:
    if re.fullmatch(r"[0-9a-fxz?_]+" if radix == 16 else "[01xz?_]+", item):
        return "has unknown (x or z) digits: the simulation never set this word"
    if item.startswith("-"):
        return 'has a sign, but these words are two\'s complement: if the file is decimal, use format "text"'
    return "marks values that were left out" if "..." in item else f"is not a {'hex' if radix == 16 else 'binary'} word"


def _is_word(item: str, radix: int) -> bool:
    """Or an address."""
    return bool(
        _WORDS[16 if item[0] == "@" else radix].fullmatch(item.removeprefix("@")) and not re.match(r"@\d*'", item)
    )


def _follow(part: Block, radix: int, runs: _Runs) -> None:
    """Checks the words, and counts them toward their runs."""
    items = part.text.split()
    if "@" not in part.text and all(_is_word(item, radix) for item in set(items)):
        runs.lengths[-1] += len(items)
        return
    for line, row in zip(part.lines, part.text.split("\n"), strict=True):
        for item in row.split():
            if not _is_word(item, radix):
                raise fault(line, f"{item!r:.40} {_why_no_word(item, radix)}")
            if item[0] == "@":
                runs.go_to(int(item[1:].replace("_", ""), 16), line)
            else:
                runs.lengths[-1] += 1


def readmem_words(pieces: Pieces, radix: int) -> Words:
    words, runs, line = Words(radix=radix), _Runs(), 1
    # Such a comment may go on into the next piece.
    for piece in ["".join(pieces)] if any("/*" in piece for piece in pieces) else pieces:
        words.packing = words.packing if words.packing.bits else Packing.stated_in(piece)
        bare = re.sub(r"#.*", "", without_log_prefixes(without_comments(piece, line)).lower()).replace(",", " ")
        for part in block_at(bare, line).parts():
            _follow(part, radix, runs)
            words.blocks.append(part._replace(text=re.sub(r"@\S+|_", "", part.text)))
        line += piece.count("\n")
    return replace(words, order=runs.order())


def coe_words(text: str) -> Words:
    bare = _blanked(r"(?m)^[ \t]*+;.*|(?<=;).*?;.*+$(?<!;)|(?<=;)[^=\n]++$", text.lower())
    settings = {match[1].removeprefix("memory_initialization_"): match for match in _COE_SETTING.finditer(bare)}
    vector = settings.get("vector") or settings.get("coefdata")
    radix = settings["radix"][2].strip() if "radix" in settings else None
    if vector is None or radix not in ("2", "10", "16"):
        raise FormatError("needs a memory_initialization_radix of 2, 10 or 16, and a memory_initialization_vector")
    if stray := next((match for match in _COE_SETTING_OR_STRAY.finditer(bare) if not match[1]), None):
        raise fault(_line_at(bare, stray.start()), "this is no setting, and stands outside the vector")
    return Words([block_at(vector[2], _line_at(bare, vector.start(2)))], int(radix), packing=Packing.stated_in(text))


def _mif_radix(settings: dict[str, str], key: str) -> int:
    name = settings.get(key, "hex")
    if name not in _MIF_RADIXES:
        raise FormatError(f"has the {key.upper()} {name!r:.20}, not one of {', '.join(_MIF_RADIXES).upper()}")
    return _MIF_RADIXES[name]


def mif_words(text: str, per_word: int) -> Words:
    """Quartus's. A later entry overrides an earlier one, and an address that none gives holds 0."""
    bare = _blanked(r"--.*|%[^%]*+%", text.lower())
    content = re.search(r"\bcontent\s++begin\b", bare)
    settings = dict(re.findall(r"(\w++)\s*+=\s*+(\w++)\s*+;", bare[: content.start() if content else 0]))
    depth, width = (
        int(size) if re.fullmatch(r"[0-9]{1,9}", size := settings.get(key, "")) else 0 for key in ("depth", "width")
    )
    if not content or not 0 < depth <= MAX_TENSOR_ELEMENTS // 16 or not width:
        raise FormatError(f"needs a WIDTH, a DEPTH of at most {MAX_TENSOR_ELEMENTS // 16:,} and CONTENT BEGIN")
    address_radix = _mif_radix(settings, "address_radix")
    # Each address holds the position of its word. Position 0 is the zero that stands first.
    order, gathered, count = np.zeros(depth, np.int32), Gathering(), 1
    gathered.add("0", 1)
    position, line = content.end(), _line_at(bare, content.end())
    while entry := _MIF_ENTRY.match(bare, position):
        line, position, items = line + entry[0].count("\n"), entry.end(), entry[4].split()
        try:
            first = int(entry[1] or entry[3], address_radix)
            last = int(entry[2], address_radix) if entry[2] else first + len(items) - 1
        except ValueError:
            raise fault(line, f"{entry[0].strip()!r:.40} has no address in base {address_radix}") from None
        if not items or not first <= last < depth or not all(re.fullmatch(r"-?\w+", item) for item in items):
            raise fault(line, f"{entry[0].strip()!r:.40} does not give words within the DEPTH of {depth}")
        order[first : last + 1] = count if len(items) == 1 else count + np.arange(last + 1 - first) % len(items)
        gathered.add(" ".join(items), line)
        count += len(items)
    if not re.compile(r"\s*+end\s*+;?\s*+").fullmatch(bare, position):
        raise fault(line + 1, f"{bare[position:].strip()!r:.40} is neither an entry nor END")
    stated = Packing.stated_in(text)
    packing = stated if stated.bits else Packing(width // per_word or 1, per_word)
    if per_word > 1 and width % per_word:
        raise FormatError(f"has a WIDTH of {width}, which does not hold {per_word} equal values")
    return Words(gathered.blocks(), radix=_mif_radix(settings, "data_radix"), packing=packing, order=order)


def record_bytes(text: str) -> bytes:
    import bincopy  # It takes a tenth of a second to load.

    memory = bincopy.BinFile()
    is_intel = text.lstrip().startswith(":")
    try:
        (memory.add_ihex if is_intel else memory.add_srec)(text)
    except (bincopy.Error, ValueError, IndexError) as error:
        raise FormatError(f"is not sound Intel HEX or S-records: {ascii(str(error))[1:-1]:.100}") from None
    if is_intel and not text.rstrip().lower().endswith(":00000001ff"):
        raise FormatError("is cut short: it lacks the last record of Intel HEX, :00000001FF")
    if len(segments := list(memory.segments)) > 1:
        raise FormatError(f"has a gap in its addresses, before {segments[1].minimum_address:#x}")
    return bytes(memory.as_binary())
