"""Shapes and indices for the operators that only move data."""

from math import prod
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from qarith._support.arguments import Shape, integer, integers_within, signed_range
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import MAX_RANK, check_shape


def integer_list(values: ArrayLike, name: str) -> list[int]:
    array = integers_within(values, name, *signed_range(64))
    if array.ndim > 1 or array.size > 2 * MAX_RANK:
        raise DomainError(f"{name} must be a short list of integers, not an array of shape {array.shape}")
    return array.reshape(-1).tolist()


def resolve_shape(current: Shape, shape: ArrayLike) -> Shape:
    sizes, count = integer_list(shape, "shape"), prod(current)
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        raise DomainError(f"shape may hold one -1 and no other negative size, but is {sizes}")
    known = prod(size for size in sizes if size != -1)
    resolved = tuple(count // known if size == -1 and known else size for size in sizes)
    if prod(resolved) != count or -1 in resolved:
        raise DomainError(f"cannot reshape the {count} elements of {current} into {sizes}")
    check_shape(resolved, "the new shape")
    return resolved


class SliceMasks(NamedTuple):
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False


def _shrunk(size: int, begin: int | None, stride: int) -> int:
    index = max((begin or 0) + size * ((begin or 0) < 0), 0)
    if stride < 0 or index >= size:
        cause = "a negative stride" if stride < 0 else f"index {begin} of {size}"
        raise UnsupportedError(f"shrinking an axis with {cause} gives stale memory in every runtime")
    return index


def slice_index(
    shape: Shape, begin: ArrayLike, end: ArrayLike, strides: ArrayLike, masks: SliceMasks
) -> tuple[Any, ...]:
    """The NumPy index of a strided slice. It always holds an ellipsis, so that a result with no axes is an array."""
    lists = integer_list(begin, "begin"), integer_list(end, "end"), integer_list(strides, "strides")
    if len(set(map(len, lists))) > 1 or 0 in lists[2]:
        raise DomainError(f"begin, end and strides must be equally long, with no stride of 0: {lists}")
    open_begin, open_end, ellipsis, new_axis, shrink = (
        [integer(getattr(masks, name), name) >> entry & 1 for entry in range(len(lists[0]))]
        for name in masks._fields[:5]
    )
    addressed = sum(not (dots or new) for dots, new in zip(ellipsis, new_axis, strict=True))
    if sum(ellipsis) > 1 or addressed > len(shape):
        raise DomainError(f"the slice has several ellipses, or more entries than the {len(shape)} axes of x")
    index: list[Any] = []
    axis = 0
    for entry, (first, last, stride) in enumerate(zip(*lists, strict=True)):
        start = None if open_begin[entry] else first
        if ellipsis[entry] or new_axis[entry]:
            index.append(... if ellipsis[entry] else None)
            axis += ellipsis[entry] * (len(shape) - addressed)
            continue
        if shrink[entry]:
            index.append(_shrunk(shape[axis], start, stride))
        else:
            origin = slice(start, None, stride).indices(shape[axis])[0] if masks.offset else 0
            index.append(slice(start, None if open_end[entry] else origin + last, stride))
        axis += 1
    return tuple(index) if any(ellipsis) else (*index, ...)
