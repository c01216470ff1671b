"""The ways to calibrate one tensor, side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, flag
from qarith._support.wording import counted
from qarith.explore.calibration import METHODS, USUAL_PERCENTILE, calibrate
from qarith.explore.grid import Errors, SortedValues
from qarith.explore.measures import decibels, in_range
from qarith.explore.samples import real_values
from qarith.explore.scored import Scored, tables
from qarith.explore.tensor_sweep import Sweep, charts, sweep
from qarith.report import Block, Document, Showable, Text
from qarith.tensor import QParams

# A smaller gain is not worth a range that leans more on these very values.
_WORTHWHILE_DB = 0.5
_BULK_PERCENT, _FEW_CODES = 98, 1 / 16


@dataclass(frozen=True)
class Choice(Scored):
    """One way to quantize a tensor, with its errors.

    method, symmetric: the arguments of `calibrate`.
    label: those in words.
    qparams: the parameters that they give.
    sqnr_db, bias, clipped, clipping_mse, rounding_mse: as in a `Sweep`.
    codes_used: how many different codes occur. With an axis, the most that any one index uses.
    """

    method: str
    symmetric: bool

    @property
    def label(self) -> str:
        traits = {self.method: True, "symmetric": self.symmetric, "per axis": self.qparams.axis is not None}
        return ", ".join(trait for trait, holds in traits.items() if holds)


@dataclass(frozen=True, eq=False, repr=False)
class Choices(Showable):
    """The calibration methods side by side. Print it for the table.

    choices: each a `Choice`, the simplest first.
    recommended: the first of them within half a decibel of the best.
    count, low, high: the number of values, and the least and the greatest.
    sweep: a `Sweep` of the same values.
    """

    count: int
    low: float
    high: float
    choices: tuple[Choice, ...]
    sweep: Sweep
    # The range of nearly all the values.
    bulk: tuple[float, float] = (0.0, 0.0)

    @property
    def recommended(self) -> Choice:
        best = max(choice.sqnr_db for choice in self.choices)
        return next(choice for choice in self.choices if choice.sqnr_db >= best - _WORTHWHILE_DB)

    @property
    def warning(self) -> str | None:
        """A sentence about outliers, or None: the least squared error may keep one, at the cost of all else."""
        qparams, (low, high) = self.recommended.qparams, self.bulk
        codes = int((high - low) / float(np.median(qparams.scale))) + 1
        if low == high or codes > 256**qparams.dtype.itemsize * _FEW_CODES:
            return None
        return (
            f"An outlier stretches the recommended range: {_BULK_PERCENT}% of the values lie from {in_range(low, high)}"
            f", on {counted(codes, 'code')}. If the outlier matters little, use about that range."
        )

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        return {
            "dtype": self.sweep.dtype.name,
            "count": self.count,
            "low": self.low,
            "high": self.high,
            "choices": [choice.to_dict() for choice in self.choices],
            "recommended": self.recommended.to_dict(),
            "warning": self.warning,
        }

    def document(self) -> Document:
        chosen = self.recommended
        parameters = f". {chosen.qparams}" if chosen.qparams.axis is None else ""
        reason = f"It is the simplest within {_WORTHWHILE_DB} dB of the best for this tensor."
        caution = "What suits a layer's output may differ, most of all if there are outliers."
        others = [c for c in self.choices if (c.symmetric, c.qparams.axis) == (chosen.symmetric, None)]
        ranges = {"recommended": chosen.qparams} | {c.label: c.qparams for c in others if c is not chosen}
        blocks: tuple[Block, ...] = (
            *([Text(self.warning, "bad")] if self.warning else []),
            Text(f"Recommended: {chosen.label}{parameters}", "good"),
            Text(f"{reason}\n{caution}"),
            *charts(self.sweep, ranges),
            *tables({choice.label: choice for choice in self.choices}, self.choices.index(chosen)),
        )
        return Document(f"{self.count:,} values from {self.low:.4g} to {self.high:.4g}, as {self.sweep.dtype}", blocks)


def _measured(values: Array, method: str, symmetric: bool, qparams: QParams) -> Choice:
    channels = [values] if qparams.axis is None else np.moveaxis(values, qparams.axis, 0)
    parts = zip(channels, np.ravel(qparams.scale), np.ravel(qparams.zero_point), strict=True)
    each = Errors(*np.hstack([SortedValues(part, qparams.dtype).errors(scale, zero) for part, scale, zero in parts]))
    bias, clipped, _, rounding, clipping = (float(measure.mean()) for measure in each)
    sqnr = float(decibels(np.square(values).mean(), rounding + clipping))
    return Choice(qparams, sqnr, bias, clipped, int(each.codes_used.max()), rounding, clipping, method, symmetric)


def compare_methods(
    real: ArrayLike,
    dtype: DTypeLike = "int8",
    symmetric: bool | None = None,
    axis: int | None = None,
    *,
    percentile: float = USUAL_PERCENTILE,
) -> Choices:
    """Each method of `calibrate` with its error, and one to recommend. With `axis`, per axis as well as per tensor.

    By default 8-bit types are tried symmetric and not, and int16 symmetric alone, as the runtimes take no other.
    """
    values = real_values(real, "real")
    is_wide = calibrate(values, dtype, axis=axis, percentile=percentile).dtype == np.int16
    usual_forms = [True] if is_wide else [True, False]
    forms = usual_forms if symmetric is None else [flag(symmetric, "symmetric")]
    choices = [
        _measured(values, method, form, calibrate(values, dtype, method, form, along, percentile=percentile))
        for along in ([None] if axis is None else [None, axis])
        for method in METHODS
        for form in forms
    ]
    low, high = np.percentile(values, [50 - _BULK_PERCENT / 2, 50 + _BULK_PERCENT / 2]).tolist()
    extremes = float(values.min()), float(values.max())
    return Choices(values.size, *extremes, tuple(choices), sweep(values, dtype), (low, high))
