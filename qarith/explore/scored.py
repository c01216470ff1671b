"""One set of parameters for a tensor, with its errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.wording import percent
from qarith.explore.measures import brief, in_db, in_range, real_range
from qarith.report import Table
from qarith.tensor import QParams


@dataclass(frozen=True)
class Scored:
    """The measures are those of a `Sweep`. Per axis, `codes_used` is the most that any one index uses."""

    qparams: QParams
    sqnr_db: float
    bias: float
    clipped: float
    codes_used: int
    rounding_mse: float
    clipping_mse: float

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready data."""
        parameters = {
            name: np.asarray(getattr(self.qparams, name)).tolist() for name in ("scale", "zero_point", "axis")
        }
        return parameters | {name: value for name, value in vars(self).items() if name != "qparams"}


def tables(entries: Mapping[str, Scored], highlight: int | None = None) -> tuple[Table, Table]:
    """Two, so that each fits a terminal and a page."""
    parameters, errors = [], []
    for label, entry in entries.items():
        qparams = entry.qparams
        own = [qparams.scale, qparams.zero_point] if qparams.axis is None else ["-", "-"]
        parameters.append([label, *own, in_range(*real_range(qparams)), in_db(entry.sqnr_db)])
        parts = brief(entry.rounding_mse), brief(entry.clipping_mse)
        errors.append([label, brief(entry.bias), percent(entry.clipped), entry.codes_used, *parts])
    return (
        Table("", ("", "scale", "zero point", "range", "SQNR"), parameters, highlight),
        Table(
            "Where the error comes from",
            ("", "bias", "clipped", "codes used", "rounding MSE", "clipping MSE"),
            errors,
            highlight,
        ),
    )
