"""The ranges that a plan's integers can take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qarith._support.arguments import type_range

if TYPE_CHECKING:
    from qarith.plans.rescale import Rescale


class Span(NamedTuple):
    """The least and the greatest value, as floats: one pair, or one for each channel."""

    low: Any
    high: Any

    @classmethod
    def of_codes(cls, dtype: np.dtype[Any], zero_point: int = 0) -> Span:
        """Any code of the type, less the zero point."""
        lowest, highest = type_range(dtype)
        return cls(float(lowest - zero_point), float(highest - zero_point))

    def plus(self, other: Span) -> Span:
        return Span(self.low + other.low, self.high + other.high)

    def times(self, other: Span) -> Span:
        corners = np.array(np.broadcast_arrays(*(a * b for a in self for b in other)))
        return Span(corners.min(axis=0), corners.max(axis=0))

    def scaled(self, gain: Any) -> Span:
        return self.times(Span(gain, gain))

    def peak(self) -> float:
        return float(max(np.abs(self.low).max(), np.abs(self.high).max()))


class StageSpan(NamedTuple):
    """The runtime holds `stage` in a signed word of `bits`, and then takes it through `rescale`.

    The name is that of the trace, where the trace keeps the stage.
    """

    stage: str
    span: Span
    bits: int = 32
    rescale: Rescale | None = None
