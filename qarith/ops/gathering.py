"""Operators that pick, repeat or regroup a tensor's values. A QTensor gives a QTensor."""

from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, element_type, integers_within, signed_range
from qarith.errors import DomainError
from qarith.ops.calls import Call, Signal
from qarith.ops.cases import movement as cases
from qarith.ops.moving import moved, moves, qparams_of, raw, real_zero
from qarith.ops.spec import operator
from qarith.plans import blocks, gathering
from qarith.tensor import QTensor


def _indices(indices: ArrayLike) -> Array:
    return integers_within(indices, "indices", *signed_range(64))


@moves(signals=("x", "indices"), cases=cases.gather_case)
def gather(x: QTensor | ArrayLike, indices: ArrayLike, axis: int = 0, *, batch_dims: int = 0) -> Call[Signal]:
    """The slices of x at `indices` along `axis`. x and the indices share their first `batch_dims` axes.

    >>> gather([10, 20, 30], [2, 0, 2])
    array([30, 10, 30])
    """
    array, positions = raw(x, "cpu"), _indices(indices)
    return Call(
        gathering.plan_gather(array.shape, positions.shape, axis, batch_dims), (array, positions), qparams_of(x)
    )


@moves(signals=("x", "indices"), cases=cases.gather_nd_case)
def gather_nd(x: QTensor | ArrayLike, indices: ArrayLike) -> Call[Signal]:
    """The slices of x whose leading coordinates are listed along the last axis of `indices`.

    >>> gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]])
    array([3, 2])
    """
    array, positions = raw(x, "cpu"), _indices(indices)
    return Call(gathering.plan_gather_nd(array.shape, positions.shape), (array, positions), qparams_of(x))


@moves(cases=cases.reverse_case)
def reverse_v2(x: QTensor | ArrayLike, axes: ArrayLike) -> Call[Signal]:
    """A view of x that runs backwards along `axes`.

    >>> reverse_v2([1, 2, 3], [0])
    array([3, 2, 1])
    """
    return moved(x, lambda array: gathering.plan_reverse(array.shape, axes), "cuda")


@moves(cases=cases.mirror_pad_case)
def mirror_pad(x: QTensor | ArrayLike, paddings: ArrayLike, *, mode: str = "reflect") -> Call[Signal]:
    """x with (before, after) mirrored cells along each axis. Mode symmetric repeats the edge, and reflect does not.

    >>> mirror_pad([1, 2, 3], [(2, 1)])
    array([3, 2, 1, 2, 3, 2])
    """
    return moved(x, lambda array: gathering.plan_mirror_pad(array.shape, paddings, mode))


@moves(cases=cases.tile_case)
def tile(x: QTensor | ArrayLike, multiples: ArrayLike) -> Call[Signal]:
    """x repeated as a whole, `multiples[i]` times along axis i.

    >>> tile([1, 2], [2])
    array([1, 2, 1, 2])
    """
    return moved(x, lambda array: gathering.plan_tile(array.shape, multiples))


@moves(cases=cases.broadcast_case)
def broadcast_to(x: QTensor | ArrayLike, shape: ArrayLike) -> Call[Signal]:
    """x repeated along its axes of size 1, and along new leading ones, to fill `shape`."""
    return moved(x, lambda array: gathering.plan_broadcast(array.shape, shape))


@moves(cases=cases.fill_case)
def fill(x: QTensor | ArrayLike, shape: ArrayLike) -> Call[Signal]:
    """A tensor of `shape` that holds the one value x everywhere."""
    if (given := raw(x, "cpu").shape) != ():
        raise DomainError(f"x must be one value with no axes, not of shape {given}")
    return moved(x, lambda array: gathering.plan_broadcast((), shape))


@operator(cases=cases.shape_case, output_qparams=None)
def shape(x: QTensor | ArrayLike, dtype: DTypeLike = "int32") -> Call[Array]:
    """The sizes of the axes of x, as int32 or int64."""
    array: Array = raw(x, "cuda")
    return Call(gathering.plan_shape(array.shape, element_type(dtype, "dtype", ("int32", "int64"))), (array,))


@moves(cases=cases.space_to_depth_case)
def space_to_depth(x: QTensor | ArrayLike, block_size: int) -> Call[Signal]:
    """Each square block of the image x [batch, height, width, channels] as the channels of one pixel, row by row."""
    return moved(x, lambda array: blocks.plan_space_to_depth(array.shape, block_size))


@moves(cases=cases.depth_to_space_case)
def depth_to_space(x: QTensor | ArrayLike, block_size: int) -> Call[Signal]:
    """The inverse of `space_to_depth`."""
    return moved(x, lambda array: blocks.plan_depth_to_space(array.shape, block_size))


@moves(cases=cases.space_to_batch_case)
def space_to_batch_nd(x: QTensor | ArrayLike, block_shape: ArrayLike, paddings: ArrayLike) -> Call[Signal]:
    """x [batch, one or two spatial axes, channels], padded with real zeros, as a batch for each place in a block.

    >>> space_to_batch_nd([[[1], [2], [3]]], [2], [(0, 1)])[..., 0]
    array([[1, 3],
           [2, 0]])
    """
    return moved(x, lambda array: blocks.plan_space_to_batch(array.shape, block_shape, paddings, real_zero(x)))


@moves(cases=cases.batch_to_space_case)
def batch_to_space_nd(x: QTensor | ArrayLike, block_shape: ArrayLike, crops: ArrayLike) -> Call[Signal]:
    """The inverse of `space_to_batch_nd`, with `crops` for its paddings."""
    return moved(x, lambda array: blocks.plan_batch_to_space(array.shape, block_shape, crops))
