"""One tensor's error over a grid of scales and zero points."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, element_type, integers_within, reals, type_range
from qarith.errors import DomainError
from qarith.explore.calibration import CODE_TYPES, calibrate
from qarith.explore.grid import Errors, SortedValues
from qarith.explore.histograms import histogram_of
from qarith.explore.measures import decibels, real_range
from qarith.explore.samples import real_values
from qarith.explore.scored import Scored, tables
from qarith.limits import check_shape
from qarith.report import Axis, Document, HeatMap, Histogram, Range, Showable
from qarith.tensor import QParams

_USUAL_OCTAVES = np.arange(-80, 17) / 16
_VALUES_SHOWN = 2**16
# The map's colours go to the choices that are worth a look.
_DECIBELS_SHOWN = 25


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Showable):
    """The error of a tensor at each point of a grid. Each measure is an array [scales, zero points].

    scales, zero_points, dtype: the grid, and the type of the codes.
    sqnr_db: the power of the values over that of the error, in decibels.
    bias: the mean of dequantized less real.
    clipped: the share of values whose nearest code is beyond the type.
    clipping_mse, rounding_mse: the parts of the mean squared error that come from those values, and from the others.
    codes_used: how many different codes occur.
    """

    dtype: np.dtype[Any]
    scales: Array
    zero_points: Array
    sqnr_db: Array
    bias: Array
    clipped: Array
    codes_used: Array
    rounding_mse: Array
    clipping_mse: Array
    _values: Histogram = field(kw_only=True)

    @property
    def best(self) -> QParams:
        """The point of the grid with the least squared error."""
        row, column = self._best_place()
        return QParams(self.scales[row], self.zero_points[column], self.dtype)

    def _best_place(self) -> tuple[int, int]:
        mse = self.rounding_mse + self.clipping_mse
        rows, columns = np.nonzero(mse == mse.min())
        # Where nothing is clipped many zero points tie. The middle one leaves room at both ends.
        columns = columns[rows == rows[0]]
        return int(rows[0]), int(columns[len(columns) // 2])

    def _histogram(self, ranges: Mapping[str, QParams]) -> Histogram:
        marks = [Range(label, *real_range(qparams)) for label, qparams in ranges.items()]
        return replace(self._values, ranges=marks)

    def _heat_map(self) -> HeatMap:
        finite = self.sqnr_db[np.isfinite(self.sqnr_db)]
        top = finite.max() if finite.size else 0
        shown = self.sqnr_db.clip(top - _DECIBELS_SHOWN, top)
        axes = Axis("zero point", self.zero_points), Axis("scale", self.scales)
        return HeatMap("SQNR by scale and zero point", shown, *axes, "SQNR (dB)", self._best_place())

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        names = "scales", "zero_points", "sqnr_db", *Errors._fields
        return {"dtype": self.dtype.name, **{name: getattr(self, name).tolist() for name in names}}

    def document(self) -> Document:
        measures = [getattr(self, name)[self._best_place()] for name in ("sqnr_db", *Errors._fields)]
        best = tables({"best": Scored(self.best, *measures)})
        title = f"{self.dtype}: {len(self.scales)} scales by {len(self.zero_points)} zero points"
        return Document(title, [*best, *charts(self, {"best": self.best})])


def charts(grid: Sweep, ranges: Mapping[str, QParams]) -> tuple[Histogram, HeatMap]:
    """The values with `ranges` marked on them, and the map of the grid."""
    return grid._histogram(ranges), grid._heat_map()


def _grid_axis(values: Array, name: str) -> Array:
    if values.ndim > 1 or not values.size:
        raise DomainError(f"{name} must be one number or a list that is not empty, not of shape {values.shape}")
    return values.flatten()


def _scales(scales: ArrayLike | None, values: Array, dtype: np.dtype[Any]) -> Array:
    if scales is None:
        limits = np.finfo(np.float32)
        scales = np.clip(float(calibrate(values, dtype).scale) * 2**_USUAL_OCTAVES, limits.tiny, limits.max)
    return QParams(_grid_axis(reals(scales, "scales"), "scales"), axis=0).scale


def _zero_points(zero_points: ArrayLike | None, dtype: np.dtype[Any]) -> Array:
    lowest, highest = type_range(dtype)
    if zero_points is None:
        zero_points = np.union1d(np.arange(lowest, highest, (highest - lowest + 1) // 256), highest)
    return _grid_axis(integers_within(zero_points, "zero_points", lowest, highest), "zero_points").astype(np.int64)


def sweep(
    real: ArrayLike, dtype: DTypeLike = "int8", scales: ArrayLike | None = None, zero_points: ArrayLike | None = None
) -> Sweep:
    """What `QParams(scale, zero_point, dtype).quantize(real)` would cost, for each scale and each zero point.

    By default the scales run from 1/32 of the min/max scale to twice it, and the zero points over the whole type.

    >>> result = sweep([-1.0, 0.5, 63.0], scales=[0.25, 0.5], zero_points=[-124, 0])
    >>> result.clipped.round(2).tolist()
    [[0.33, 0.33], [0.0, 0.0]]
    """
    values, kind = real_values(real, "real"), element_type(dtype, "dtype", CODE_TYPES)
    rows, columns = _scales(scales, values, kind), _zero_points(zero_points, kind)
    check_shape((len(rows), len(columns)), "the grid")
    ordered = SortedValues(values, kind)
    errors = ordered.errors(rows, columns)
    sqnr_db = decibels(np.square(values).mean(), errors.mse)
    # An even spread of the ordered values, with both ends, has their shape.
    shown = ordered.ordered[np.linspace(0, values.size - 1, min(values.size, _VALUES_SHOWN)).astype(np.int64)]
    return Sweep(kind, rows, columns, sqnr_db, *errors, _values=histogram_of(shown, "Values and range", "value"))
