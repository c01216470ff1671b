"""Documents as HTML, with the charts embedded as images."""

from base64 import b64encode
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from qarith.report.blocks import Chart, Document
from qarith.report.charts import draw
from qarith.report.terminal import printable, printable_lines, table_cells


def render(document: Document, standalone: bool) -> str:
    """A whole page, or a fragment for a notebook whose styles reach nothing outside it."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(printable=printable, lines=printable_lines, cells=table_cells, png=_base64_png)
    template = environment.from_string(files("qarith.report").joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(document=document, standalone=standalone)


def _base64_png(chart: Chart) -> str:
    return b64encode(draw([chart])._repr_png_()).decode()
