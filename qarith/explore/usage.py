"""How a tensor's ideal values use its codes, gathered in a fixed amount of memory."""

from dataclasses import dataclass, field

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith._support.pieces import pieces_of
from qarith.tensor import QParams

_KEPT_VALUES = 2**13


@dataclass
class Usage:
    qparams: QParams
    low: float = np.inf
    high: float = -np.inf
    count: int = 0
    clipped: int = 0
    rounding_error: float = 0.0
    clipping_error: float = 0.0
    # A uniform sample of the values: those that drew the smallest keys.
    kept: Array = field(default_factory=lambda: np.empty(0))
    _keys: Array = field(default_factory=lambda: np.empty(0))
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    _is_used: Array = field(init=False)

    def __post_init__(self) -> None:
        self._is_used = np.zeros(256**self.qparams.dtype.itemsize if self.qparams.dtype.itemsize <= 2 else 1, bool)

    def add(self, values: Array) -> Array:
        """Gives the values back, so that it can watch a stage."""
        for piece in pieces_of(values, *self.qparams._spread_over(values.shape)):
            self._count(*piece)
        return values

    def _count(self, values: Array, scale: Array, zero_point: Array) -> None:
        steps, (lowest, highest) = values / scale + zero_point, type_range(self.qparams.dtype)
        codes = np.clip(np.rint(steps), lowest, highest)
        errors, is_clipped = np.square((steps - codes) * scale), np.abs(steps - codes) > 1
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        self.count, self.clipped = self.count + values.size, self.clipped + int(is_clipped.sum())
        clipping = float(errors[is_clipped].sum())
        self.clipping_error += clipping
        self.rounding_error += float(errors.sum()) - clipping
        self._is_used[(np.nan_to_num(codes) - lowest).astype(np.int64) % self._is_used.size] = True
        self._keep(values)

    def _keep(self, values: Array) -> None:
        keys = self._rng.random(values.size)
        is_candidate = keys < (self._keys.max() if self._keys.size == _KEPT_VALUES else 1)
        keys, values = np.append(self._keys, keys[is_candidate]), np.append(self.kept, values[is_candidate])
        chosen = np.argpartition(keys, _KEPT_VALUES - 1)[:_KEPT_VALUES] if keys.size > _KEPT_VALUES else slice(None)
        self._keys, self.kept = keys[chosen], values[chosen]

    @property
    def codes_used(self) -> int:
        return int(self._is_used.sum())

    @property
    def codes(self) -> int:
        return 256**self.qparams.dtype.itemsize
