"""A histogram that stays readable beside an outlier."""

import numpy as np

from qarith._support.arguments import Array
from qarith.report import Histogram

_BULK_BINS, _TAIL_BINS = 48, 12


def histogram_of(values: Array, title: str, label: str) -> Histogram:
    """Even bins cover 99% of the values. Beyond those the bins grow, and the axis is squeezed."""
    least, low, high, most = np.percentile(values, [0, 0.5, 99.5, 100])
    if low == high:
        high = low + (most - least or abs(low) or 1)
    width = (high - low) / _BULK_BINS

    def tail(length: float) -> Array:
        count = int(np.clip(length // width, 0, _TAIL_BINS))
        return np.append(np.geomspace(width, max(length, width), count, endpoint=False), max(length, 0))

    bulk = np.linspace(low, high, _BULK_BINS + 1)
    edges = np.unique([*(low - tail(low - least)), *bulk, *(high + tail(most - high))])
    counts = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0]
    return Histogram(title, counts, edges, label, linear_within=float(np.abs(bulk).max()))
