"""Phrases that messages and reports share."""

from collections.abc import Mapping, Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "input"), counted(1200, "input")
    ('1 input', '1,200 inputs')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def abridged(items: Sequence[object], most: int) -> str:
    """
    >>> abridged([1, 2], 2), abridged([1, 2, 3], 2)
    ('1, 2', '1, 2, ...')
    """
    shown = ", ".join(map(str, items[:most]))
    return f"{shown}, ..." if len(items) > most else shown


def grouped(by_runtime: Mapping[str, Any]) -> list[tuple[list[str], Any]]:
    """Each distinct value, after the runtimes that have it."""
    groups: list[tuple[list[str], Any]] = []
    for value in by_runtime.values():
        if not any(value == known for _, known in groups):
            groups.append(([name for name, other in by_runtime.items() if other == value], value))
    return groups


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def printable(text: str) -> str:
    """`text` on one line, its control characters spelt out so that they cannot drive a terminal."""
    if text.isprintable():  # A printed tensor may have a billion characters.
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
