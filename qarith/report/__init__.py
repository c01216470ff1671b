"""Plain data as terminal tables, plots and HTML. Rich, Matplotlib and Jinja load only when something is shown."""

from qarith.report.blocks import Axis, Bars, Block, Document, HeatMap, Histogram, Lines, Range, Table, Text
from qarith.report.showable import Showable
from qarith.report.terminal import plain_text, print_document, printable, progress

__all__ = [
    "Axis",
    "Bars",
    "Block",
    "Document",
    "HeatMap",
    "Histogram",
    "Lines",
    "Range",
    "Showable",
    "Table",
    "Text",
    "plain_text",
    "print_document",
    "printable",
    "progress",
]
