"""Constant expressions of C. One whose value depends on the target, or that C leaves undefined, is not evaluated."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import type_range
from qarith.dumps._formats import TYPES

TYPE = re.compile(
    r"\b(?:(u?int(?:8|16|32|64))_t|q(7|15|31|63)_t|(unsigned\s+|signed\s+)?(char|short|int|long|float|double)|(unsigned))\b"
)
_BASIC_TYPES = {"char": "int8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"}
_TOKEN = re.compile(
    rf"\(\s*+(?:const\s++)?(?:{TYPE.pattern})\s*+\)|static_cast\s*+<[\w\s:]++>|\.?\d(?:[eEpP][-+]|[\w.'])*+|\w++|<<|>>|\S"
)
_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)")
_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+|0x[\da-f.]+p[-+]?\d+)(f?)")
_LIMITS = {
    f"{name.upper()}_{end}": bound
    for name in TYPES
    if "int" in name
    for end, bound in zip(("MIN", "MAX"), type_range(np.dtype(name)), strict=True)
}
# From the loosest to the tightest.
_PRECEDENCE = {
    mark: level for level, marks in enumerate(["|", "^", "&", "<< >>", "+ -", "* / %"]) for mark in marks.split()
}
_MAX_TOKENS = 400


class Inexact(Exception):
    """The expression is beyond us."""


class _Value(NamedTuple):
    number: Any
    # The type in which C would go on computing, taking int as 32 bits.
    dtype: np.dtype[Any]


def element_type(declaration: str) -> np.dtype[Any] | None:
    """None where it is unknown, or is `long`, whose width depends on the target."""
    match = TYPE.search(declaration)
    if not match or match[4] == "long":
        return None
    exact, fraction_bits, sign, basic, unsigned = match.groups("")
    if basic or unsigned:
        name = _BASIC_TYPES[basic or "int"]
        return np.dtype(f"u{name}" if (sign or unsigned).startswith("u") and "int" in name else name)
    return np.dtype(exact or f"int{int(fraction_bits) + 1}")


def _whole(number: int, unsigned: bool = False, wide: bool = False) -> _Value:
    dtype = np.dtype("u" * unsigned + ("int64" if wide or not -(2**31) <= number < 2 ** (31 + unsigned) else "int32"))
    return _Value(number, np.dtype("uint64") if number >= 2**63 else dtype)


def _literal(token: str) -> _Value:
    text = token.lower().replace("'", "")
    if match := _INTEGER.fullmatch(text):
        digits, suffix = match.groups()
        number = int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
        unsigned = "u" in suffix or (digits[0] == "0" and 2**31 <= number < 2**32 and "ll" not in suffix)
        return _whole(number, unsigned, "ll" in suffix)
    if match := _FLOAT.fullmatch(text):
        real = float.fromhex(match[1]) if "x" in text else float(match[1])
        return _cast(_Value(real, np.dtype("float64")), np.dtype("float32" if match[2] else "float64"))
    if token in _LIMITS:
        return _whole(_LIMITS[token], token.startswith(("UINT32", "UINT64")), "64" in token)
    if token in ("NAN", "INFINITY"):
        return _Value(float(token), np.dtype("float32"))
    raise Inexact


def _cast(value: _Value, dtype: np.dtype[Any] | None) -> _Value:
    if dtype is None:
        if value.dtype.kind == "f" or not 0 <= value.number < 2**31:
            raise Inexact
        return value
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return _Value(float(dtype.type(value.number)), dtype)
    low, high = type_range(dtype)
    if value.dtype.kind == "f" and not low - 1 < value.number < high + 1:
        raise Inexact
    return _Value(
        (int(value.number) - low) % (high - low + 1) + low, dtype if dtype.itemsize >= 4 else np.dtype("int32")
    )


def _quotient(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
}


def _combined(mark: str, left: _Value, right: _Value) -> _Value:
    if mark in ("<<", ">>"):
        if not 0 <= right.number < 8 * left.dtype.itemsize:
            raise Inexact
        right = _Value(right.number, left.dtype) if right.dtype.kind != "f" else right
    dtype = max(left.dtype, right.dtype, key=lambda kind: (kind.kind == "f", kind.itemsize, kind.kind == "u"))
    if dtype.kind == "f" and mark not in "+-*/":
        raise Inexact
    result = _Value(_OPERATIONS[mark](_cast(left, dtype).number, _cast(right, dtype).number), dtype)
    kept = _cast(result, dtype)
    if dtype.kind != "f" and kept.number != result.number:  # A signed type overflows, or the width of int decides.
        raise Inexact
    return kept


class _Parser:
    """Takes its tokens from the end of the list."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = ["", *reversed(tokens)]

    def expression(self, loosest: int = 0) -> _Value:
        value = self.operand()
        while _PRECEDENCE.get(self.tokens[-1], -1) >= loosest:
            mark = self.tokens.pop()
            value = _combined(mark, value, self.expression(_PRECEDENCE[mark] + 1))
        return value

    def operand(self) -> _Value:
        token = self.tokens.pop()
        if token == "(":
            value = self.expression()
            if self.tokens.pop() != ")":
                raise Inexact
            return value
        if token.startswith(("(", "static_cast")):
            value = self.operand()
            if re.fullmatch(r"\(\s*char\s*\)", token) and not 0 <= value.number < 128:  # It is unsigned on Arm.
                raise Inexact
            return _cast(value, element_type(token))
        if re.fullmatch(r"U?INT\d+_C", token):
            return _whole(self.operand().number, token[0] == "U" and token[4] in "36", "64" in token)
        if token in ("+", "-", "~"):
            value = self.operand()
            if token == "-" and value.dtype.kind == "f":
                return _Value(-value.number, value.dtype)
            return _combined("^", value, _whole(-1)) if token == "~" else _combined(token, _whole(0), value)
        return _literal(token)


def _expanded(text: str, macros: Mapping[str, str]) -> list[str]:
    """As the preprocessor does it, token by token, so that 2 * N with N as 3 + 4 is 10."""
    tokens: list[str] = []
    pending = [match[0] for match in _TOKEN.finditer(text[: 100 * _MAX_TOKENS])][::-1]
    for _ in range(_MAX_TOKENS):
        if not pending:
            return tokens
        if (token := pending.pop()) in macros:
            pending += [match[0] for match in _TOKEN.finditer(macros[token][: 100 * _MAX_TOKENS])][::-1]
        else:
            tokens.append(token)
    raise Inexact


def evaluate(text: str, macros: Mapping[str, str]) -> int | float | None:
    try:
        parser = _Parser(_expanded(text, macros))
        value = parser.expression()
    except (Inexact, ArithmeticError, IndexError, RecursionError, TypeError, ValueError):
        return None

    return value.number if parser.tokens == [""] else None
