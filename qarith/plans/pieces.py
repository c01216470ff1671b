"""Cutting a tensor into pieces, and stacking pieces: SLICE, SPLIT, SPLIT_V, UNPACK and PACK."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, integer, integers_within
from qarith.errors import DomainError
from qarith.limits import MAX_TENSORS
from qarith.plans.layout import Movement, indexing, listed_operands, moving, one_axis
from qarith.plans.movement import integer_list


def plan_slice(shape: Shape, begin: ArrayLike, size: ArrayLike) -> Movement:
    starts, lengths = integer_list(begin, "begin"), integer_list(size, "size")
    if not len(starts) == len(lengths) == len(shape):
        raise DomainError(f"begin and size must have an entry for each of the {len(shape)} axes")
    index = []
    for whole, start, length in zip(shape, starts, lengths, strict=True):
        stop = whole if length == -1 else start + length
        if not 0 <= start <= stop <= whole:
            raise DomainError(f"a slice from {starts} of size {lengths} does not fit in {shape}")
        index.append(slice(start, stop))
    return indexing(shape, (*index, ...))


def _pieces(shape: Shape, axis: int, entries: Sequence[Any]) -> Movement:
    """A view for each entry of an index along `axis`."""
    if not 0 < len(entries) <= MAX_TENSORS:
        raise DomainError(f"there must be from 1 to {MAX_TENSORS:,} pieces, not {len(entries):,}")
    indices = [(*(slice(None),) * axis, entry, ...) for entry in entries]
    if len(indices) == 1:
        return indexing(shape, indices[0])
    whole = np.broadcast_to(0, shape)
    shapes = tuple(whole[index].shape for index in indices)
    return Movement(lambda array: tuple([array[index] for index in indices]), shapes)


def plan_split_v(shape: Shape, sizes: ArrayLike, axis: ArrayLike) -> Movement:
    along = one_axis(axis, len(shape))
    given = integers_within(sizes, "sizes", -1, shape[along])
    lengths = given.reshape(-1).tolist()
    if lengths.count(-1) == 1:
        rest = shape[along] - sum(length for length in lengths if length != -1)
        lengths[lengths.index(-1)] = rest
    if given.ndim != 1 or min(lengths, default=0) < 0 or sum(lengths) != shape[along]:
        raise DomainError(f"sizes must be a list that adds up to {shape[along]}, with one -1 at most: {given!s:.80}")
    return _pieces(shape, along, [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))])


def plan_split(shape: Shape, count: int, axis: ArrayLike) -> Movement:
    whole, count = shape[one_axis(axis, len(shape))], integer(count, "count", 1, MAX_TENSORS)
    if whole % count:
        raise DomainError(f"an axis of {whole} does not split into {count} equal pieces")
    return plan_split_v(shape, [whole // count] * count, axis)


def plan_unpack(shape: Shape, axis: ArrayLike) -> Movement:
    along = one_axis(axis, len(shape))
    return _pieces(shape, along, range(shape[along]))


def plan_pack(arrays: Sequence[Array], axis: ArrayLike) -> Movement:
    shape = arrays[0].shape
    if any((array.shape, array.dtype) != (shape, arrays[0].dtype) for array in arrays):
        raise DomainError("the tensors must all have one shape and one type")
    along = one_axis(axis, len(shape) + 1)
    stacked = (*shape[:along], len(arrays), *shape[along:])
    return moving(lambda *parts: np.stack(parts, along), stacked, *listed_operands("tensors", len(arrays)))
