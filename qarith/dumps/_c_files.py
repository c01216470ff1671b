"""The initialized arrays of a C or C++ file."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from qarith.dumps._c_expressions import TYPE, element_type, evaluate
from qarith.dumps._text import without_comments
from qarith.dumps._words import ELISION, Gathering, Words, block_at, fault
from qarith.errors import FormatError
from qarith.limits import MAX_RANK, MAX_TENSOR_ELEMENTS

_DECLARATION = re.compile(
    r"\b(?P<name>[A-Za-z_]\w*+)\s*+(?P<sizes>(?:\[[^][;]{0,200}\]\s*+)++)(?:(?:\w[\w\s(),\".]{0,200}+)?=\s*+)?\{"
    r"|\b(?:array|vector)\s*<(?P<element>[\w\s:]++)(?:,(?P<size>[^<>;]++))?>\s*(?P<object>\w++)\s*=?\s*\{"
    r"|#[ \t]*define[ \t]+(?P<macro>\w++)[\s\\]++\{"
)
_MACRO = re.compile(r"^[ \t]*+#[ \t]*+(?:define|undef)[ \t]++(\w++)(?!\()((?:\\\n|.)*+)", re.MULTILINE)
_CONSTANT = re.compile(
    r"\b(size_t|(?:unsigned |signed )?(?:char|short|int|long|float|double)|\w+\d_t)"
    r"[ \t]++(?:const )?(\w++)[ \t]*+=([^;{]{1,400}+);"
)
_PLAIN = r"(?>0[xX][0-9a-fA-F]++|[-+]?(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]{1,4})?)"
# The usual body, which needs no evaluation.
_PLAIN_LIST = re.compile(rf"(?:\s*+{_PLAIN}\s*+(?:,|\Z))*+\s*+")
_HEX = re.compile(r"\b0[xX][0-9a-fA-F]{1,16}\b")
# A brace, or what lies between two. A long list is parted before a comma that follows a value.
_PIECE = re.compile(r"[{}]|[^{}]{1,65536}+[^{}]*?(?:(?<=\w)(?=,)|(?![^{}]))")
_DESIGNATOR = re.compile(r"\[([^]]++)\]\s*+=\s*+")
_MOST_VALUES = MAX_TENSOR_ELEMENTS // 4

# Given whether to add the zeros that C puts after the last value.
ArrayParser = Callable[[bool], Words]


def is_c_source(text: str) -> bool:
    return "{" in text and any(TYPE.search(_type_text(text, match)) for match in _DECLARATION.finditer(text))


def c_arrays(text: str, checks_length: bool = True) -> dict[str, ArrayParser]:
    """A parser for each array, so that one beyond us does not spoil the others.

    With `checks_length`, an array must agree with the constant NAME_len that xxd -i writes after it.
    """
    source = _Source(without_comments(text), checks_length)
    arrays: dict[str, list[re.Match[str]]] = {}
    for match in _DECLARATION.finditer(source.text):
        arrays.setdefault(match["name"] or match["object"] or match["macro"], []).append(match)
    if not arrays:  # An initializer alone, made for #include.
        return {
            "": lambda fills: _Initializer(source, "the list", [None]).read(
                source.text.rstrip().removesuffix(";") + "}", 0, 1, fills
            )
        }
    return {name: partial(source.array, name, matches) for name, matches in arrays.items()}


def _type_text(text: str, match: re.Match[str]) -> str:
    return match["element"] or re.split(r"[;}\n]", text[max(0, match.start() - 200) : match.start()].rstrip())[-1]


class _Source:
    def __init__(self, text: str, checks_length: bool) -> None:
        self.text, self.checks_length = text, checks_length
        definitions: dict[str, set[str]] = {}
        for name, body in _MACRO.findall(text) if "#" in text else ():
            definitions.setdefault(name, set()).add(body.replace("\\\n", " ").strip())
        for kind, name, value in _CONSTANT.findall(text):
            definitions.setdefault(name, set()).add(f"({value})" if kind == "size_t" else f"(({kind})({value}))")
        for members in re.findall(r"\benum\b[\w\s:]{0,200}+\{([^{}]*+)\}", text) if "enum" in text else ():
            for name, value in re.findall(r"(\w++)\s*+=([^,]++)", members):
                definitions.setdefault(name, set()).add(f"({value})")
        # A name defined in two ways depends on an #if, so it stays unknown.
        self.macros = {name: min(bodies) for name, bodies in definitions.items() if len(bodies) == 1}

    def size(self, expression: str) -> int | None:
        number = evaluate(expression, self.macros)
        return number if isinstance(number, int) and number >= 0 else None

    def array(self, name: str, matches: list[re.Match[str]], fills: bool) -> Words:
        match = matches[-1]
        line = self.text.count("\n", 0, match.end()) + 1
        if len(matches) > 1:
            raise fault(line, f"{name} is defined more than once: keep one definition")
        texts = re.findall(r"\[([^]]*)\]", match["sizes"] or f"[{match['size'] or ''}]")
        sizes = list(map(self.size, texts))
        if len(sizes) > MAX_RANK or prod(filter(None, sizes)) > _MOST_VALUES:
            raise fault(line, f"{name} is declared with over {_MOST_VALUES:,} values, or over {MAX_RANK} axes")
        initializer = _Initializer(self, name, sizes)
        words = initializer.read(self.text, match.end(), line, fills)
        words.declared = element_type(_type_text(self.text, match))
        if words.declared is not None and words.declared.kind == "f":  # Here 0x10 is sixteen, and no bit pattern.
            words.blocks = [block._replace(text=_HEX.sub(_in_decimal, block.text)) for block in words.blocks]
        length = self.size(f"{name}_len") if self.checks_length and sizes == [None] else None
        if length is not None and length != initializer.length:
            disagreement = fault(line, f"{name} is declared with {length:,} values, but lists {initializer.length:,}")
            if length < initializer.length:
                raise disagreement
            words.cut = words.cut or disagreement
        if any(size is None and text.strip() for size, text in zip(sizes, texts, strict=True)):
            words.doubt = fault(line, f"C fills {name} up to a size that this file does not give: give the shape")
        return words


class _Initializer:
    """Places each value as C does: braces and designators move the position, and what they pass over is zero."""

    def __init__(self, source: _Source, name: str, sizes: list[int | None]) -> None:
        self.source, self.name, self.sizes = source, name, sizes
        self.gathered = Gathering()
        # Where each run of words belongs, in the order of the file.
        self.runs = [range(0)]
        self.position = self.length = 0
        # Where each open brace began. For a level of unknown size, the lengths that its rows turned out to have.
        self.starts = [0]
        self.row_lengths: dict[int, set[int]] = {}

    def extent(self, depth: int) -> int | None:
        """The number of values within a brace at this depth."""
        sizes = self.sizes[depth:]
        return None if None in sizes or depth >= len(self.sizes) else prod(size for size in sizes if size is not None)

    def read(self, text: str, start: int, line: int, fills: bool) -> Words:
        first_line, cut = line, None
        for piece in _PIECE.finditer(text, start):
            if piece[0] == "{":
                extent = self.extent(len(self.starts))
                if extent and self.position % extent:
                    raise fault(line, f"this brace of {self.name} opens in the middle of a row")
                self.starts.append(self.position)
            elif piece[0] == "}":
                self.close(line, fills or len(self.starts) > 1)
            else:
                cut = self.items(piece[0] if piece.end() < len(text) else piece[0].rpartition(",")[0], line)
                line += piece[0].count("\n")
            if cut or not self.starts:
                break
        else:
            cut = fault(first_line, f"{self.name} is cut short: its {{ is never closed")
        if any(len(lengths) > 1 for lengths in self.row_lengths.values()):
            raise fault(first_line, f"the rows of {self.name} differ in length")
        return replace(self.placed(), cut=cut)

    def close(self, line: int, fills: bool) -> None:
        start = self.starts.pop()
        extent, listed = self.extent(len(self.starts)), max(self.position, self.length * (not self.starts)) - start
        if extent is not None and listed > extent:
            raise fault(line, f"{self.name} is declared with {extent:,} values here, but lists {listed:,}")
        if extent is None and self.starts:
            self.row_lengths.setdefault(len(self.starts), set()).add(listed)
        elif fills:
            row = extent or self.extent(1) or 1
            self.position = start + max(-(-listed // row) * row, extent or 0)
        self.length = max(self.length, self.position)

    def add(self, text: str, count: int, line: int) -> None:
        self.gathered.add(text, line)
        start = self.runs.pop().start if self.runs[-1].stop == self.position else self.position
        self.runs.append(range(start, self.position + count))
        self.position += count
        self.length = max(self.length, self.position)

    def items(self, body: str, line: int) -> FormatError | None:
        """Adds the values between two braces. Returns why they stop early, if they do."""
        body = re.sub(r"^(\s*+),", r"\1", body.replace("\\\n", " \n"))
        if _PLAIN_LIST.fullmatch(body):
            self.add(body, len(body.replace(",", " ").split()), line)
            return None
        pieces = body.split(",")
        for piece in pieces if pieces[-1].strip() else pieces[:-1]:
            item = piece.strip()
            start, line = line + piece[: piece.find(item)].count("\n"), line + piece.count("\n")
            if item.startswith("..."):
                return fault(start, ELISION)
            if designator := _DESIGNATOR.match(item):
                item = item[designator.end() :]
                self.designate(designator[1], start)
                if not item and piece is pieces[-1]:  # A brace follows.
                    continue
            number = item if re.fullmatch(_PLAIN, item) else evaluate(item, self.source.macros)
            if number is None:
                raise fault(start, f"{item!r:.40} is not a number, nor a constant that this file settles exactly")
            self.add(_as_word(number, item), 1, start)
        return None

    def designate(self, index_text: str, line: int) -> None:
        index, depth = self.source.size(index_text), len(self.starts)
        stride = 1 if depth == len(self.sizes) else self.extent(depth)
        if index is None or stride is None or self.starts[-1] + index * stride > _MOST_VALUES:
            raise fault(line, f"the place of [{index_text.strip()!r:.40}] in {self.name} is unknown")
        self.position = self.starts[-1] + index * stride

    def placed(self) -> Words:
        """A zero is put before the words, for the gaps to take."""
        blocks = self.gathered.blocks()
        if self.runs == [range(self.length)]:
            return Words(blocks, radix=10)
        order, taken = np.zeros(self.length, np.int32), 1
        for run in self.runs:
            order[run.start : run.stop] = np.arange(taken, taken + len(run), dtype=np.int32)
            taken += len(run)
        return Words([block_at("0x0", 1), *blocks], radix=10, order=order)


def _in_decimal(literal: re.Match[str]) -> str:
    return str(int(literal[0], 16))


def _as_word(number: str | int | float, item: str) -> str:
    """A hex literal stays one, whatever its suffix, since it stands for a bit pattern."""
    is_hex = isinstance(number, int) and re.fullmatch(r"(?i)0[xb][\da-f]+[ul]*", item)
    return hex(int(number)) if is_hex else str(number)
