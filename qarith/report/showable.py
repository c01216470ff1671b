"""The base of results that can show themselves."""

from abc import ABC, abstractmethod
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING

from qarith._support.files import PathLike, write_bytes
from qarith.errors import UnsupportedError
from qarith.report.blocks import Chart, Document
from qarith.report.terminal import plain_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Showable(ABC):
    @abstractmethod
    def document(self) -> Document:
        """This result as blocks of plain data."""

    def __str__(self) -> str:
        return plain_text(self.document())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: print it for the report>"

    def plot(self) -> "Figure":
        """The charts, one above the other, in a Matplotlib figure that pyplot does not manage."""
        _require_plot_extra()
        from qarith.report.charts import draw

        charts = [block for block in self.document().blocks if isinstance(block, Chart)]
        if not charts:
            raise UnsupportedError("this result has nothing to plot: print it instead")
        return draw(charts)

    def save_html(self, path: PathLike) -> None:
        """Write one page that needs no other file and no network."""
        _require_plot_extra()
        from qarith.report.page import render

        write_bytes(path, render(self.document(), standalone=True).encode())

    def _repr_html_(self) -> str:
        if not _has_plot_extra():
            return f"<pre>{escape(str(self))}</pre>"
        from qarith.report.page import render

        return render(self.document(), standalone=False)


def _has_plot_extra() -> bool:
    return all(map(find_spec, ("matplotlib", "jinja2")))


def _require_plot_extra() -> None:
    if not _has_plot_extra():
        raise UnsupportedError('plots and pages need Matplotlib and Jinja: run pip install ".[plot]" in the checkout')
