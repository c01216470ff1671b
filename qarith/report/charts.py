"""Charts as Matplotlib figures. Nothing here touches pyplot, the back end or the global settings."""

from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from qarith._support.arguments import Array
from qarith.report.blocks import Axis, Bars, Chart, HeatMap, Histogram, Lines
from qarith.report.terminal import printable

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "font.size": 9,
    "text.usetex": False,
}
# Rows and columns at which a cell still covers whole pixels; a lone mismatch needs several to be seen.
_DENSE_CELLS = (256, 512)
_SPARSE_CELLS = (48, 128)
# No pale middle: a difference of 1 must show beside one of 255.
_DIFFERENCE_COLOURS = ListedColormap(["#08306b", "#1f62b0", "#3f97e0", "#f07f2e", "#d1361f", "#7f0a14"])


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=144)
        return image.getvalue()


def draw(charts: Sequence[Chart], is_narrow: bool = False) -> NotebookFigure:
    """A narrow figure keeps its text readable on a phone."""
    heights = [min(1 + 0.24 * len(chart.labels), 40) if isinstance(chart, Bars) else 3.6 for chart in charts]
    with rc_context(_STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = NotebookFigure(
            figsize=(5.6, 0.7 * sum(heights)) if is_narrow else (8.5, sum(heights)), layout="constrained"
        )
        # Subfigures, so that one chart's long labels do not squeeze the others.
        panels = figure.subfigures(len(charts), height_ratios=heights, squeeze=False)
        for chart, panel in zip(charts, panels.flat, strict=True):
            axes = panel.subplots()
            axes.set_title(_literal(chart.title, 80))
            match chart:
                case Histogram():
                    _histogram(axes, chart)
                case HeatMap():
                    _heat_map(axes, chart)
                case Lines():
                    _lines(axes, chart)
                case Bars():
                    _bars(axes, chart)
    return figure


def _literal(text: str, limit: int = 48) -> str:
    """`text` with no mathtext. A long name loses its middle, which would leave the chart no room."""
    text = printable(text)
    if len(text) > limit:
        text = f"{text[: limit // 3]}…{text[-2 * limit // 3 :]}"
    return text.replace("$", r"\$")


def _legend(axes: Axes, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    # Labels are set afterwards because Matplotlib drops those that start with an underscore.
    legend = axes.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(_literal(label, 36))


def _positions(axis: Axis, length: int) -> Array:
    return np.arange(length) if axis.values is None else np.asarray(axis.values)


def _histogram(axes: Axes, chart: Histogram) -> None:
    counts = np.asarray(chart.counts)
    axes.stairs(counts, chart.edges, fill=True, color="#a9b8c9")
    axes.set(xlabel=_literal(chart.x_label), ylabel="count")
    if chart.log and counts.any():
        axes.set(yscale="log", ylim=(0.5, None))
    ends = np.abs(
        [*np.asarray(chart.edges)[[0, -1]], *(end for marked in chart.ranges for end in (marked.low, marked.high))]
    )
    if chart.linear_within and ends.max() > 4 * chart.linear_within:
        axes.set_xscale("symlog", linthresh=chart.linear_within, linscale=2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    for index, marked in enumerate(chart.ranges):
        # Dashes out of phase, so that ranges which share an end both show there.
        dashes = (4 * index, (4, 4 * len(chart.ranges) - 4)) if len(chart.ranges) > 1 else "solid"
        for end in (marked.low, marked.high):
            axes.axvline(end, color=f"C{index}", linestyle=dashes, linewidth=1.8)
            axes.axvline(end, color=f"C{index}", linewidth=0.8, alpha=0.5)
    if chart.ranges:
        handles = [axes.plot([], color=f"C{index}")[0] for index in range(len(chart.ranges))]
        _legend(axes, handles, (marked.label for marked in chart.ranges))


def _coarsened(values: Array, cells: tuple[int, int]) -> tuple[Array, list[int]]:
    """At most `cells` blocks, each as its value of greatest magnitude; and a block's height and width."""
    steps = [-(-size // limit) for size, limit in zip(values.shape, cells, strict=True)]
    highest = lowest = values
    for axis, step in enumerate(steps):
        starts = np.arange(0, values.shape[axis], step)
        highest, lowest = np.fmax.reduceat(highest, starts, axis), np.fmin.reduceat(lowest, starts, axis)
    highest, lowest = highest.astype(float), lowest.astype(float)
    return np.where(-lowest > highest, lowest, highest), steps


def _heat_map(axes: Axes, chart: HeatMap) -> None:
    values = np.atleast_2d(chart.values)
    if not values.size:
        return
    rows, columns = values.shape
    cells, (height, width) = _coarsened(values, _SPARSE_CELLS if chart.sparse else _DENSE_CELLS)
    cells = np.ma.masked_invalid(cells)
    extent = (-0.5, cells.shape[1] * width - 0.5, -0.5, cells.shape[0] * height - 0.5)
    image = axes.imshow(cells, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5), facecolor="#f2f4f7")
    if chart.sparse:
        reach = np.abs(cells.filled(0)).max() or 1
        image.set(data=np.ma.masked_equal(cells, 0), cmap=_DIFFERENCE_COLOURS, clim=(-reach, reach))
        # The last block may be nearly empty: cut to the data, it would be too thin to see.
        axes.set(xlim=extent[:2], ylim=extent[:1:-1])
        axes.spines[:].set_visible(False)
    if values.dtype != bool:
        ticks = MaxNLocator(7, integer=values.dtype.kind in "iu")
        axes.figure.colorbar(image, ax=axes, label=_literal(chart.colour_label), pad=0.02, ticks=ticks)
    _label_cells(axes.xaxis, chart.x, columns)
    _label_cells(axes.yaxis, chart.y, rows)
    if chart.mark is not None:
        for colour, thickness in (("white", 3.5), ("black", 1.5)):
            axes.plot(*chart.mark[::-1], "o", ms=11, mfc="none", mec=colour, mew=thickness, clip_on=False)


def _label_cells(target: PlotAxis, axis: Axis, length: int) -> None:
    """Cells are drawn evenly and labelled with their values, so a grid may have any spacing."""
    positions = _positions(axis, length)
    style = ".3g" if positions.dtype.kind == "f" else ""

    def label(index: float, _: int) -> str:
        return _literal(format(positions[round(index)], style)) if 0 <= round(index) < length else ""

    target.set_label_text(_literal(axis.label))
    target.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    target.set_major_formatter(FuncFormatter(label))


def _lines(axes: Axes, chart: Lines) -> None:
    series = [np.asarray(values) for values in chart.series.values()]
    for values in series:
        positions = _positions(chart.x, len(values))
        axes.plot(positions, values, marker="o" if len(values) <= 40 else "", markersize=3.5)
        if positions.dtype.kind in "iu":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=_literal(chart.x.label), ylabel=_literal(chart.y_label))
    axes.grid(color="#e6eaee")
    if chart.log_x:
        axes.set_xscale("log")
    if chart.log_y and any((values > 0).any() for values in series):
        axes.set_yscale("log")
    if len(series) > 1:
        _legend(axes, axes.get_lines(), chart.series)


def _bars(axes: Axes, chart: Bars) -> None:
    values = np.asarray(chart.values, dtype=float)
    places = np.arange(len(values))
    # An exact tensor has an infinite SQNR: it gets its label and no bar.
    bars = axes.barh(places, np.where(np.isfinite(values), values, 0), color="#4c86c6", height=0.7)
    axes.bar_label(bars, [f"{value:.4g}" for value in values], padding=3)
    axes.set_yticks(places, [_literal(label) for label in chart.labels])
    axes.set(xlabel=_literal(chart.value_label), xmargin=0.1, ylim=(len(values) - 0.4, -0.6))
