"""How far two tensors are apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith._support.wording import percent
from qarith.reference.float_bound import disagree


def difference(got: Array, expected: Array, spread_of: Callable[[], Any] | None = None) -> Array:
    """got - expected, and 0 where they agree. Given their spread, floats agree within their bound."""
    if got is expected:
        return np.zeros(expected.shape, np.int8)
    if expected.dtype.kind != "f":
        wide_enough = {1: np.int16, 2: np.int32}.get(max(got.itemsize, expected.itemsize), np.int64)
        return np.asarray(np.subtract(got, expected, dtype=wide_enough))
    if spread_of is None:
        differs = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
    else:
        differs = disagree(got, expected, spread_of)
    if not differs.any():
        return np.zeros(differs.shape, np.int8)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.subtract(got, expected, out=np.zeros(differs.shape), where=differs, dtype=np.float64)
    return np.nan_to_num(apart, copy=False, nan=np.inf, posinf=np.inf, neginf=-np.inf)


def distance(a: Array, b: Array) -> Array:
    """The magnitude of the `difference` of two arrays of one type. Codes stay as narrow as they are, which is quick."""
    if a.dtype.kind not in "iu":
        return np.asarray(np.abs(difference(a, b)))
    apart = np.maximum(a, b)
    apart -= np.minimum(a, b)
    return np.asarray(apart).view(f"u{a.itemsize}")


@dataclass
class Tally:
    """Of `total` values, how many differ, and the largest difference: in codes, or real for a float tensor."""

    total: int = 0
    mismatches: int = 0
    largest: float = 0

    def add(self, differences: Array) -> "Tally":
        self.total += differences.size
        if count := int(np.count_nonzero(differences)):
            self.mismatches += count
            self.largest = max(self.largest, differences.max().item(), -differences.min().item())
        return self

    def include(self, other: "Tally") -> None:
        self.total += other.total
        self.mismatches += other.mismatches
        self.largest = max(self.largest, other.largest)

    @property
    def share(self) -> float:
        return self.mismatches / max(self.total, 1)

    @property
    def percent(self) -> str:
        return percent(self.share)

    def __str__(self) -> str:
        return f"{self.mismatches:,} of {self.total:,} values differ ({self.percent}), by up to {self.largest:g}"

    def to_dict(self) -> dict[str, Any]:
        return {"total": self.total, "mismatches": self.mismatches, "share": self.share, "largest": self.largest}
