"""Movements that pick or repeat values by their indices, and SHAPE."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, choice, integer
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.plans.layout import Movement, axis_list, indexing, margins_of, moving, one_axis
from qarith.plans.movement import integer_list
from qarith.plans.protocol import Operand

MIRROR_MODES = ("reflect", "symmetric")
_WITH_INDICES = Operand("x"), Operand("indices", role="index")
OUT_OF_RANGE = "out of range: LiteRT fails on it, and TFLM may read past the tensor"


@dataclass(frozen=True, eq=False, kw_only=True)
class Gathering(Movement):
    """x is taken as [batches, outer, *sizes, inner]. Each batch has its own list of coordinates within `sizes`."""

    batches: int = 1
    outer: int = 1
    sizes: Shape
    inner: int


def _gathering(move: Callable[..., Array], shape: Shape, **layout: Any) -> Gathering:
    check_shape(shape, "the output")
    return Gathering(move, (shape,), _WITH_INDICES, only_moves=False, **layout)


def _positions(indices: Array, sizes: int | Shape) -> Array:
    """Indices may be computed as a model runs, so they are checked at each use."""
    positions = np.asarray(indices, np.int64)
    if (outside := (positions < 0) | (positions >= sizes)).any():
        raise UnsupportedError(f"the index {positions[outside][0]} is {OUT_OF_RANGE}")
    return positions


def plan_gather(shape: Shape, indices: Shape, axis: int, batch_dims: int) -> Movement:
    along = one_axis(axis, len(shape))
    shared = integer(batch_dims, "batch_dims", -len(indices), len(indices))
    if shared < 0:
        shared += len(indices)
    if shared > along or shape[:shared] != indices[:shared]:
        raise DomainError(f"x {shape} and indices {indices} must share their first {shared} axes, before axis {along}")
    gathered = (*shape[:along], *indices[shared:], *shape[along + 1 :])
    batches, outer, inner = prod(shape[:shared]), prod(shape[shared:along]), prod(shape[along + 1 :])

    def move(x: Array, given: Array) -> Array:
        positions = _positions(given, shape[along]).reshape(batches, 1, prod(indices[shared:]), 1)
        blocks = np.reshape(x, (batches, outer, shape[along], inner))
        if batches == 1:
            return blocks.take(positions.ravel(), axis=2).reshape(gathered)
        return np.take_along_axis(blocks, positions, axis=2).reshape(gathered)

    return _gathering(move, gathered, batches=batches, outer=outer, sizes=(shape[along],), inner=inner)


def plan_gather_nd(shape: Shape, indices: Shape) -> Movement:
    if not indices or not 0 < indices[-1] <= len(shape):
        raise DomainError(f"the last axis of indices {indices} must address from 1 to {len(shape)} axes of x")
    addressed = indices[-1]

    def move(x: Array, given: Array) -> Array:
        coordinates = np.moveaxis(_positions(given, shape[:addressed]), -1, 0)
        return np.asarray(np.asarray(x)[tuple(coordinates)])

    return _gathering(move, (*indices[:-1], *shape[addressed:]), sizes=shape[:addressed], inner=prod(shape[addressed:]))


def plan_reverse(shape: Shape, axes: ArrayLike) -> Movement:
    flipped = axis_list(axes, len(shape), "axes")
    if len(set(flipped)) < len(flipped):
        raise DomainError(f"axes must name each axis once at most, not {flipped}")
    return indexing(shape, (*(slice(None, None, -1 if axis in flipped else 1) for axis in range(len(shape))), ...))


def plan_mirror_pad(shape: Shape, paddings: ArrayLike, mode: str) -> Movement:
    margins = margins_of(paddings, len(shape), "paddings")
    skipped = 1 if choice(mode, "mode", MIRROR_MODES) == "reflect" else 0
    if any(max(sides) > max(size - skipped, 0) for size, sides in zip(shape, margins, strict=True)):
        raise DomainError(f"the paddings {margins} are more than mode {mode} can mirror of {shape}")
    padded = tuple(before + size + after for size, (before, after) in zip(shape, margins, strict=True))
    if 0 in shape or not shape:
        return moving(lambda array: np.reshape(array, padded), padded)
    return moving(lambda array: np.pad(array, margins, "reflect" if skipped else "symmetric"), padded)


def plan_tile(shape: Shape, multiples: ArrayLike) -> Movement:
    counts = integer_list(multiples, "multiples")
    if len(counts) != len(shape) or min(counts, default=0) < 0:
        raise DomainError(f"multiples must give a count for each of the {len(shape)} axes, not {counts}")
    return moving(lambda array: np.tile(array, counts), tuple(map(int.__mul__, shape, counts)))


def plan_broadcast(shape: Shape, wanted: ArrayLike) -> Movement:
    sizes = tuple(integer_list(wanted, "shape"))
    trailing = zip(reversed(shape), reversed(sizes), strict=False)
    if len(sizes) < len(shape) or any(size not in (1, target) for size, target in trailing):
        raise DomainError(f"the shape {shape} does not broadcast to {sizes}")
    return moving(lambda array: np.broadcast_to(array, sizes).copy(), sizes)


def plan_shape(shape: Shape, dtype: np.dtype[np.signedinteger]) -> Movement:
    return Movement(
        lambda _: np.array(shape, dtype), ((len(shape),),), (Operand("x", role="shape"),), dtype, only_moves=False
    )
