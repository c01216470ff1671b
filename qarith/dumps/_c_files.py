"""The initialized arrays of a C or C++ file."""

import ast
import operator
import re
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import type_range
from qarith.dumps._comments import without_comments
from qarith.dumps._formats import TYPES
from qarith.dumps._words import NUMBER, Words, fault

_DECLARATION = re.compile(
    r"\b(?P<name>[A-Za-z_]\w*+)\s*+(?P<sizes>(?:\[[^][;]{0,200}\]\s*+)++)(?:(?:\w[\w\s()\".]{0,200}+)?=\s*+)?\{"
    r"|\b(?:array|vector)\s*<(?P<element>[\w\s:]++)(?:,(?P<size>[^<>;]++))?>\s*(?P<object>\w++)\s*=?\s*\{"
    r"|#[ \t]*define[ \t]+(?P<macro>\w++)[\s\\]++\{"
)
_DEFINITION = re.compile(
    r"^[ \t]*+#[ \t]*define[ \t]+(\w++)[ \t]+(.+)|\b(?:int|size_t|\w+\d_t)[ \t]+(\w++)[ \t]*=([^;\n]+);", re.MULTILINE
)
_TYPE = re.compile(
    r"\b(?:(u?int(?:8|16|32|64))_t|q(7|15|31|63)_t|(unsigned\s+|signed\s+)?(char|short|int|long|float|double))\b"
)
_BASIC_TYPES = {"char": "int8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"}
_CAST = re.compile(rf"\(\s*(?:{_TYPE.pattern})\s*\)")
_PLAIN = re.compile(rf"(?![-+]?0\d){NUMBER}", re.IGNORECASE)
_LITERAL = re.compile(r"(?<![\w.])(0x[\da-f.]++(?:p[-+]?\d++)?|0b[01]++|[\d.]++(?:e[-+]?\d++)?)[ulf]*", re.IGNORECASE)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_STANDARD_MACROS = {"NAN": "nan", "INFINITY": "inf"} | {
    f"{name.upper()}_{end}": str(bound)
    for name in TYPES
    if "int" in name
    for end, bound in zip(("MIN", "MAX"), type_range(np.dtype(name)), strict=True)
}
_MAX_EXPANSIONS = 8
_MAX_EXPRESSION = 400


def is_c_source(text: str) -> bool:
    return "{" in text and any(_TYPE.search(_type_text(text, match)) for match in _DECLARATION.finditer(text))


def c_arrays(text: str) -> dict[str, Callable[[], Words]]:
    """A parser for each array, so that one beyond us does not spoil the others."""
    source = _Source(without_comments(text))
    arrays: dict[str, list[re.Match[str]]] = {}
    for match in _DECLARATION.finditer(source.text):
        arrays.setdefault(match["name"] or match["object"] or match["macro"], []).append(match)
    if not arrays:  # an initializer alone, made for #include
        return {"": lambda: source.items(source.text.rstrip().removesuffix(";"), 1)}
    return {name: partial(source.array, name, matches) for name, matches in arrays.items()}


def _type_text(text: str, match: re.Match[str]) -> str:
    return match["element"] or re.split(r"[;}\n]", text[max(0, match.start() - 200) : match.start()].rstrip())[-1]


def _element_type(declaration: str) -> np.dtype[Any] | None:
    match = _TYPE.search(declaration)
    if not match or match[4] == "long":  # its width depends on the target
        return None
    exact, fraction_bits, sign, basic = match.groups("")
    if basic:
        unsigned = sign.startswith("u") and "int" in _BASIC_TYPES[basic]
        return np.dtype("u" * unsigned + _BASIC_TYPES[basic])
    return np.dtype(exact or f"int{int(fraction_bits) + 1}")


class _Source:
    def __init__(self, text: str) -> None:
        self.text = text
        definitions: dict[str, set[str]] = {}
        for macro, body, constant, value in _DEFINITION.findall(text):
            definitions.setdefault(macro or constant, set()).add((body or value).strip())
        # A name defined in two ways depends on an #if, so it stays unknown.
        self.macros = _STANDARD_MACROS | {name: min(bodies) for name, bodies in definitions.items() if len(bodies) == 1}

    def array(self, name: str, matches: list[re.Match[str]]) -> Words:
        match = matches[-1]
        line = self.text.count("\n", 0, match.end()) + 1
        if len(matches) > 1:
            raise fault(line, f"{name} is defined more than once: keep one definition")
        body, closed = self._body(match.end())
        words = self.items(body if closed else body.rpartition(",")[0], line)
        words.declared = _element_type(_type_text(self.text, match))
        if not closed:
            words.cut = words.cut or fault(line, f"{name} is cut short: its {{ is never closed")
        elif len({len(row.replace(",", " ").split()) for row in self._plain_rows(body)}) > 1:
            raise fault(line, f"the rows of {name} differ in length")
        length = self._declared_length(name, match)
        if length is not None and length != len(words.texts):
            disagreement = fault(line, f"{name} is declared with {length:,} values, but lists {len(words.texts):,}")
            if length < len(words.texts):
                raise disagreement
            words.cut = words.cut or disagreement
        return words

    def items(self, body: str, line: int) -> Words:
        words = Words()
        pieces = re.sub(r"[{}\\]", " ", body).split(",")
        for piece in pieces if pieces[-1].strip() else pieces[:-1]:
            item = piece.strip()
            start = line + piece[: piece.find(item)].count("\n")
            line += piece.count("\n")
            if item.startswith("..."):
                words.cut = fault(start, "... marks values that were left out")
                break
            number = item if _PLAIN.fullmatch(item) else self._constant(item)
            if number is None:
                raise fault(start, f"{item!r:.40} is not a number, nor a macro that this file defines as one")
            words.add([number], start)
        return words

    def _body(self, start: int) -> tuple[str, bool]:
        depth = 1
        for brace in re.compile("[{}]").finditer(self.text, start):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                return self.text[start : brace.start()], True
        return self.text[start:], False

    @staticmethod
    def _plain_rows(body: str) -> list[str]:
        """The innermost braces, with each item shrunk to one letter."""
        return [re.sub(r"[^,\s\\][^,]*", "v", row).replace("\\", "") for row in re.findall(r"\{([^{}]*+)\}", body)]

    def _declared_length(self, name: str, match: re.Match[str]) -> int | None:
        sizes = re.findall(r"\[([^]]*)\]", match["sizes"] or f"[{match['size'] or ''}]")
        if not "".join(sizes).strip():
            sizes = [f"{name}_len"]  # as xxd -i writes it
        numbers = [self._constant(size) or "" for size in sizes]
        known = len(numbers) <= _MAX_EXPANSIONS and all(re.fullmatch(r"\d+|0x[\da-f]+", size) for size in numbers)
        return prod(int(size, 0) for size in numbers) if known else None

    def _constant(self, expression: str) -> str | None:
        """The value of literals, casts and macros joined by + - *, in the form of NUMBER."""
        for _ in range(_MAX_EXPANSIONS):
            if len(expression) > _MAX_EXPRESSION:
                return None
            expression, before = re.sub(r"\b[A-Za-z_]\w*", self._expand, expression), expression
            if expression == before:
                break
        try:
            expression = _LITERAL.sub(_python_literal, re.sub(r"\bU?INT\d+_C\b", "", _CAST.sub("", expression)))
            bare = expression.strip("() \t\n").lower()
            if _PLAIN.fullmatch(bare):
                return bare
            if not re.fullmatch(r"(?:0x[\da-f]++\b|\de|[-+*()\d.\s])++", expression):
                return None
            return str(_evaluate(ast.parse(" ".join(expression.split()), mode="eval").body))
        except (SyntaxError, ValueError, KeyError, OverflowError, RecursionError, MemoryError):
            return None

    def _expand(self, name: re.Match[str]) -> str:
        return self.macros.get(name[0], name[0])[: _MAX_EXPRESSION + 1]


def _python_literal(match: re.Match[str]) -> str:
    text = match[1].lower()
    if "p" in text:
        return repr(float.fromhex(text))
    if text.startswith("0b"):
        return hex(int(text, 2))
    return str(int(text, 8)) if re.fullmatch(r"0\d+", text) else text


def _evaluate(node: ast.expr) -> int | float:
    match node:
        case ast.Constant(int() | float() as value):
            return value
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, operation, right):
            return _OPERATORS[type(operation)](_evaluate(left), _evaluate(right))
    raise ValueError("not arithmetic")
