"""Scales and integers aimed at the places where arithmetics part: ties, rails and the edges of the shift."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith.errors import DomainError
from qarith.limits import check_shape
from qarith.plans.window import pair
from qarith.tensor import QParams, QTensor

if TYPE_CHECKING:
    from qarith.ops.spec import OperatorSpec

# An operator's positional arguments.
Positional = tuple[Any, ...]
OUTPUT = "output"

# Powers of two make exact ties. Then come shifts of 0 and more, multipliers that round up to 2**31, and tiny scales.
_EDGE_SCALES = (0.25, 2.0**-7, 0.75, 1.7, 0.5, 1 - 2.0**-33, 2.0**-31, 1.0, 5.3, 2.0**-5 - 2.0**-39, 1.3 * 2.0**-34)
# None is a multiple of 4, and their tails after 4, 8, 16 and 32 differ.
_WIDTHS = (31, 19, 47, 13, 37, 7, 63, 3)


@dataclass(frozen=True)
class Draw:
    """What one case is made from. `turn` counts the cases, and `options` are the operator's."""

    spec: OperatorSpec
    rng: np.random.Generator
    turn: int
    dtype: np.dtype[Any]
    per_channel: bool
    options: dict[str, Any]
    # The integers that QUANTIZE reads, if it does not read floats.
    input_dtype: np.dtype[Any] | None = None
    # What the user's hardware has, by argument or for the output. A case that passes over them is resized.
    shapes: Mapping[str, Shape] = field(default_factory=dict)

    def shape(self, name: str, usual: Shape) -> Shape:
        """That of an argument, if the user has stated it or fixed the argument."""
        fixed = self.options.get(name)
        shape = fixed.shape if isinstance(fixed, QTensor | np.ndarray) else self.shapes.get(name, usual)
        if len(shape) != len(usual):
            raise DomainError(f"{name} must have {len(usual)} axes, not the shape {list(shape)}")
        return shape

    @property
    def usual_width(self) -> int:
        return _WIDTHS[self.turn % len(_WIDTHS)]

    @property
    def width(self) -> int:
        """The length of the last axis, for an operator that keeps it."""
        names = (OUTPUT, *self.spec.signals, *self.spec.parameters)
        fixed = {name: value.shape for name, value in self.options.items() if isinstance(value, QTensor | np.ndarray)}
        stated = {**self.shapes, **fixed}
        return next((stated[name][-1] for name in names if stated.get(name)), self.usual_width)

    @property
    def units(self) -> int:
        """The length of the output's last axis, where it is not that of the input's."""
        return self.shapes[OUTPUT][-1] if self.shapes.get(OUTPUT) else self.usual_width

    @property
    def has_channel_scales(self) -> bool:
        return self.per_channel and self.turn % 3 == 2

    def log_uniform(self, low: float, high: float, size: Any = None) -> Any:
        """Between two powers of two."""
        return 2.0 ** self.rng.uniform(low, high, size)

    def scale(self, turn: int) -> float:
        """Ordinary, edge and small scales in turn. Only a small one shows the multiplier's last bits."""
        if turn % 2:
            return _EDGE_SCALES[turn // 2 % len(_EDGE_SCALES)]
        return float(self.log_uniform(-25, -22) if turn % 4 else self.log_uniform(-10, -2))

    def zero_point(self) -> int:
        """Never 0 in eight bits, and sometimes at a rail. The runtimes' int16 has none."""
        if self.dtype.itemsize > 1:
            return 0
        lowest, highest = type_range(self.dtype)
        if self.rng.random() < 0.1:
            return int(self.rng.choice((lowest, highest)))
        return lowest + 128 + int(self.rng.choice((-1, 1)) * self.rng.integers(2, 60))

    def qparams(self, scale: float) -> QParams:
        return QParams(scale, self.zero_point(), self.dtype)

    def mixed(self, shape: Shape, kinds: Any, shares: Any = None) -> Array:
        return np.choose(self.rng.choice(len(kinds), shape, p=shares), kinds)

    def codes(self, shape: Shape, dtype: Any = None) -> Array:
        """Uniform, with a tenth at each rail."""
        dtype = np.dtype(dtype or self.dtype)
        low, high = type_range(dtype)
        uniform = self.rng.integers(low, high, shape, endpoint=True)
        return self.mixed(shape, (low, high, uniform), (0.1, 0.1, 0.8)).astype(dtype)

    def tensor(self, shape: Shape, scale: float) -> QTensor:
        return QTensor(self.codes(shape), self.qparams(scale))

    def near_zero(self, shape: Shape, qparams: QParams, reach: int) -> QTensor:
        codes = qparams.zero_point + self.rng.integers(-reach, reach, shape, endpoint=True)
        return QTensor(np.clip(codes, *type_range(qparams.dtype)), qparams)

    def image(self, size: Any, channels: int) -> Shape:
        """A shape on which a window of this size has a few positions."""
        spacing = pair(self.options.get("dilation", 1), "dilation")
        extents = [(taps - 1) * step + 1 for taps, step in zip(pair(size, "size"), spacing, strict=True)]
        shape = 2, extents[0] + 2 + self.turn % 2, extents[1] + 3, channels
        check_shape(shape, "an image for this window")
        return shape

    def steps(self, shape: Shape, zero_point: int) -> Array:
        """Output codes less the zero point: around zero, anywhere, and on either side of each rail."""
        low, high = (np.clip(end, -(2**20), 2**20) - zero_point for end in type_range(self.dtype))
        near = self.rng.integers(-3, 3, shape)
        anywhere, beyond = self.rng.integers(low, high, shape), self.rng.integers(2 * low - 9, 2 * high + 9, shape)
        kinds = near, anywhere, low + near, high + near, beyond
        return self.mixed(shape, kinds, (0.2, 0.6, 0.06, 0.06, 0.08))

    def accumulators(self, shape: Shape, scale: Any, zero_point: int) -> Array:
        """On and next to ties, of the exact product and of the high multiply. No left shift overflows."""
        if not np.size(scale):
            raise DomainError("there must be at least one scale or multiplier")
        scale = np.maximum(scale, 2.0**-40)
        shift = np.frexp(scale)[1]
        half_step = 2.0 ** np.minimum(shift, 0) / 2
        offsets = 0.5, 0.5 - half_step, 0.5 + half_step, self.rng.random(shape)
        target = self.steps(shape, zero_point) + self.mixed(shape, offsets)
        acc = np.rint(target / scale) + self.rng.choice((-1, 0, 0, 0, 1), shape)
        limit = np.where(scale < 0.5, 2.0**31, 2.0 ** (29 - shift))
        edges = 0, 1, -1, -limit, limit - 1, self.rng.uniform(-limit, limit, shape)
        is_edge = (self.rng.random(shape) < 0.03) | (np.abs(acc) >= limit)
        return np.where(is_edge, self.mixed(shape, edges), acc).astype(np.int32)
