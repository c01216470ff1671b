"""Documents as HTML, with the charts embedded as images."""

from base64 import b64encode
from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined

from qarith.report.blocks import Bars, Chart, Document, Histogram
from qarith.report.charts import draw
from qarith.report.terminal import printable, printable_lines, table_cells

# The rest of the row is for the value.
_LONGEST_BAR = 70


def render(document: Document, standalone: bool) -> str:
    """A whole page, or a fragment for a notebook whose styles reach nothing outside it."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        printable=printable, lines=printable_lines, cells=table_cells, png=_base64_png, bars=_bars
    )
    template = environment.from_string(files("qarith.report").joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(document=document, standalone=standalone)


def _bars(chart: Bars) -> list[tuple[str, str, int]]:
    """As text, which a phone can show. Each has its label, its value, and its length in percent of its row."""
    values = np.asarray(chart.values, float)
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    lengths = np.rint(_LONGEST_BAR * sizes / (sizes.max(initial=0) or 1)).astype(int).tolist()
    return list(zip(chart.labels, (f"{value:.4g}" for value in values), lengths, strict=True))


def _base64_png(chart: Chart) -> str:
    return b64encode(draw([chart], is_narrow=isinstance(chart, Histogram))._repr_png_()).decode()
