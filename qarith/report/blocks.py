"""What a report is made of. Every string is plain text: each renderer escapes it for its own medium."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Text:
    """A paragraph. `code` keeps its spacing; `good` and `bad` are verdicts."""

    text: str
    style: Literal["plain", "heading", "code", "good", "bad"] = "plain"


@dataclass(frozen=True)
class Table:
    """Floats show six significant digits and None an empty cell. `highlight` is the index of a row to stress."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    highlight: int | None = None


@dataclass(frozen=True, eq=False)
class Axis:
    """`values` are the positions along the axis: 0, 1, 2 and so on by default."""

    label: str
    values: ArrayLike | None = None


@dataclass(frozen=True)
class Range:
    label: str
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Histogram:
    """`counts` and `edges` are as `np.histogram` returns them. A log scale keeps outliers in sight.

    Beyond `linear_within` of zero the axis is logarithmic, so that an outlier or a wide range leaves room for the rest.
    """

    title: str
    counts: ArrayLike
    edges: ArrayLike
    x_label: str
    ranges: Sequence[Range] = ()
    log: bool = True
    linear_within: float | None = None


@dataclass(frozen=True, eq=False)
class HeatMap:
    """`values[row, column]`, with rows along `y`. `mark` is a (row, column) to ring.

    With `sparse`, values are differences or flags: zeros stay blank and row 0 is on top.
    A large map is drawn coarser, each cell showing its block's value of greatest magnitude.
    """

    title: str
    values: ArrayLike
    x: Axis
    y: Axis
    colour_label: str
    mark: tuple[int, int] | None = None
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class Lines:
    title: str
    x: Axis
    series: Mapping[str, ArrayLike]
    y_label: str
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True, eq=False)
class Bars:
    title: str
    labels: Sequence[str]
    values: ArrayLike
    value_label: str


Chart = Histogram | HeatMap | Lines | Bars
Block = Text | Table | Chart


@dataclass(frozen=True)
class Document:
    """A terminal shows the text and tables, `.plot()` the charts, and a page both."""

    title: str
    blocks: Sequence[Block]
