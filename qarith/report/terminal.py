"""Documents and progress as text."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from qarith._support.wording import printable as printable
from qarith.report.blocks import Document, Table, Text

_RICH_STYLES = {"heading": "bold", "good": "bold green", "bad": "bold red", "columns": "cyan", "highlight": "bold"}
_NUMERIC = re.compile(r"[-+]?(\d[\d,.]*(e[-+]?\d+)?|inf|nan) ?(%|dB|LSB)?|-?")


def printable_lines(text: str) -> list[str]:
    return [printable(line) for line in text.split("\n")]


def table_cells(table: Table) -> tuple[list[list[str]], list[bool]]:
    """Every row as text, the headings first, and which columns hold numbers."""
    rows = [[_cell(value) for value in row] for row in (table.columns, *table.rows)]
    numeric = [all(map(_NUMERIC.fullmatch, column[1:])) for column in zip(*rows, strict=True)]
    return rows, numeric


def plain_text(document: Document) -> str:
    return "\n".join(line for line, _ in _styled_lines(document))


def print_document(document: Document) -> None:
    """Print to standard output, in colour on a terminal. No line is cut or folded, whatever the width."""
    from rich.console import Console

    console = Console(highlight=False)
    for line, style in _styled_lines(document):
        console.out(line, style=_RICH_STYLES.get(style))


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback `(done, total)` that draws a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:])
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    return "" if value is None else printable(str(value))


def _styled_lines(document: Document) -> Iterator[tuple[str, str]]:
    yield printable(document.title), "heading"
    for block in document.blocks:
        if isinstance(block, Text):
            yield "", "plain"
            yield from ((line, block.style) for line in printable_lines(block.text))
        elif isinstance(block, Table):
            yield "", "plain"
            yield from _table_lines(block)


def _table_lines(table: Table) -> Iterator[tuple[str, str]]:
    if table.title:
        yield printable(table.title), "heading"
    rows, numeric = table_cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, row in enumerate(rows, start=-1):
        cells = zip(row, widths, numeric, strict=True)
        line = "  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip()
        if index == table.highlight:
            yield f"* {line}", "highlight"
        else:
            yield f"  {line}", "columns" if index < 0 else "plain"
