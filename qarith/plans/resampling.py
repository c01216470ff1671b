"""Resizing an image. Each axis is planned by itself, as the places that the outputs take among the inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, flag, integers_within
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.plans.layout import Movement, moving
from qarith.plans.protocol import IMAGE_AXES, Constants, Locality, Operand, Plan, TensorType
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.resampling import Blending, LinearSampling
from qarith.tensor import nearest_ties_away

# Beyond this, the runtimes' positions lose the pixel in float32, or overflow in fixed point.
_LONGEST_SIDE = 2**20
_STEP_BITS = 10
_WEIGHT_BITS = 11


class Stretch(NamedTuple):
    """One axis of an image, from a length of `source` to one of `target`."""

    source: int
    target: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def step(self) -> tuple[int, int]:
        """The distance between outputs in input pixels, as a numerator and a denominator."""
        if self.align_corners and self.target > 1:
            return self.source - 1, self.target - 1
        return self.source, self.target

    @property
    def centre(self) -> float:
        return 0.5 if self.half_pixel_centers else 0.0

    def exact_positions(self) -> Array:
        span, count = self.step
        return (np.arange(self.target) + self.centre) * span / count - self.centre


class Resizing(NamedTuple):
    rows: Stretch
    columns: Stretch
    output_shape: Shape


class Taps(NamedTuple):
    """For each output along an axis, the inputs on either side of it, and the weight of the upper one."""

    lower: Array
    upper: Array
    weight: Array


@dataclass(frozen=True, eq=False)
class Picking:
    """Copies the pixel at the lower tap of each axis."""

    rows: Taps
    columns: Taps

    def __call__(self, x: Array) -> Array:
        return np.take(np.take(x, self.columns.lower, axis=2), self.rows.lower, axis=1)


@dataclass(frozen=True, eq=False)
class Bilinear(Plan):
    rows: Taps
    columns: Taps
    output_shape: Shape
    dtype: np.dtype[Any]

    locality: ClassVar[Locality] = "whole"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", axes=IMAGE_AXES),)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.output_shape, self.dtype),)

    def constants(self) -> dict[str, Constants]:
        axes = {"rows": self.rows, "columns": self.columns}
        return {axis: {name: part.tolist() for name, part in taps._asdict().items()} for axis, taps in axes.items()}


@dataclass(frozen=True, eq=False)
class FloatBilinear(Bilinear):
    pass


@dataclass(frozen=True, eq=False)
class FixedPointBilinear(Bilinear):
    """The weights are integers with `weight_bits` fraction bits, and only the whole sum is rounded."""

    weight_bits: int
    ties_away: bool

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        yield StageSpan("acc", Span.of_codes(self.dtype).scaled(4**self.weight_bits), bits=64)


@dataclass(frozen=True, eq=False)
class Float32Bilinear(Bilinear):
    """Unsigned codes in and out, float32 within."""

    multiplies_weights_first: bool
    is_fused: bool

    @property
    def order(self) -> tuple[int, ...]:
        """In which the corners are summed: top left is 0, top right 1, bottom left 2 and bottom right 3."""
        return (1, 0, 2, 3) if self.multiplies_weights_first else (2, 0, 1, 3)


def plan_resizing(shape: Shape, size: ArrayLike, align_corners: bool, half_pixel_centers: bool) -> Resizing:
    if len(shape) != 4 or 0 in shape[1:] or max(shape[1:3]) > _LONGEST_SIDE:
        wanted = f"[batch, height, width, channels], with sides from 1 to {_LONGEST_SIDE:,}"
        raise DomainError(f"x must have shape {wanted}, not {shape}")
    sides = integers_within(size, "size", 1, _LONGEST_SIDE)
    if sides.shape != (2,):
        raise DomainError(f"size must be the output's (height, width), not {size!r:.40}")
    height, width = sides.tolist()
    check_shape(output_shape := (shape[0], height, width, shape[3]), "the output")
    options = flag(align_corners, "align_corners"), flag(half_pixel_centers, "half_pixel_centers")
    return Resizing(Stretch(shape[1], height, *options), Stretch(shape[2], width, *options), output_shape)


def _nearest(stretch: Stretch, has_fixed_point_step: bool) -> Array:
    (span, count), outputs = stretch.step, np.arange(stretch.target)
    if has_fixed_point_step and not stretch.align_corners and not stretch.half_pixel_centers:
        chosen = outputs * ((span << 16) // count + 1) >> 16
    else:
        positions = (outputs + stretch.centre).astype(np.float32) * np.float32(span / count)
        chosen = nearest_ties_away(positions) if stretch.align_corners else np.floor(positions)
    return np.minimum(chosen, stretch.source - 1).astype(np.intp)


def plan_nearest(resizing: Resizing, has_fixed_point_step: bool) -> Movement:
    rows, columns = (_nearest(stretch, has_fixed_point_step) for stretch in (resizing.rows, resizing.columns))
    picking = Picking(*(Taps(chosen, chosen, np.zeros(len(chosen))) for chosen in (rows, columns)))
    return moving(picking, resizing.output_shape, Operand("x", axes=IMAGE_AXES))


def positions(stretch: Stretch, sampling: LinearSampling | None) -> Array:
    """In float64, which holds each of these sums exactly. Without a record, nothing is rounded."""
    if sampling is None:
        return stretch.exact_positions()
    (span, count), outputs = stretch.step, np.arange(stretch.target)
    if sampling.positions == "fixed_point":
        steps = ((span << _STEP_BITS) + count // 2) // count
        start = steps // 2 - 2 ** (_STEP_BITS - 1) if stretch.half_pixel_centers else 0
        return (start + outputs * steps) / 2**_STEP_BITS
    step = float(np.float32(span / count))
    if sampling.positions == "float32":
        product, offset = (outputs + stretch.centre) * step, -stretch.centre
    else:
        product, offset = outputs * step, float(np.float32(stretch.centre * (step - 1)))
    if not sampling.fuses_multiply_add:
        product = product.astype(np.float32).astype(np.float64)
    return (product + offset).astype(np.float32).astype(np.float64)


def _taps(stretch: Stretch, sampling: LinearSampling | None) -> Taps:
    places, last = positions(stretch, sampling), stretch.source - 1
    if sampling is not None and sampling.positions == "float32_offset":
        places = places.clip(0, last)
    lower, upper = np.maximum(np.floor(places), 0), np.ceil(places).clip(0, last)
    if lower[-1] > last:
        raise UnsupportedError(
            f"RESIZE_BILINEAR from {stretch.source} to {stretch.target} pixels reads beyond the image, as its step has "
            f"only {_STEP_BITS} fraction bits. Resize by a power of two, or use litert_xnnpack on 8 bits"
        )
    return Taps(lower.astype(np.int64), upper.astype(np.int64), places - lower)


def _in_fixed_point(taps: Taps) -> Taps:
    return taps._replace(weight=np.rint(taps.weight * 2**_WEIGHT_BITS).astype(np.int64))


def bilinear_record(resizing: Resizing, dtype: np.dtype[Any], requantizes: bool, runtime: RuntimeLike | None) -> Any:
    has_both = resizing.rows.align_corners and resizing.rows.half_pixel_centers
    return select(runtime, "resize_bilinear", dtype.name, has_both_options=has_both, requantizes=requantizes).record


def plan_bilinear(resizing: Resizing, dtype: np.dtype[Any], record: LinearSampling | None) -> Bilinear:
    rows, columns, shape = _taps(resizing.rows, record), _taps(resizing.columns, record), resizing.output_shape
    if not isinstance(record, Blending):
        return FloatBilinear(rows, columns, shape, dtype)
    if record.blend in ("exact_away", "exact_up"):
        taps = _in_fixed_point(rows), _in_fixed_point(columns)
        return FixedPointBilinear(*taps, shape, dtype, _WEIGHT_BITS, ties_away=record.blend == "exact_away")
    if dtype != np.uint8:
        raise UnsupportedError(f"RESIZE_BILINEAR has no {record.blend} blend for {dtype}")
    return Float32Bilinear(rows, columns, shape, dtype, record.blend == "float32_weights", record.fuses_multiply_add)
