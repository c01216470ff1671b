"""Movements of blocks between an image's space and its depth or its batch. Each is a transpose between two reshapes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, integer
from qarith.errors import DomainError
from qarith.plans.layout import Movement, margins_of, moving, plan_pad
from qarith.plans.movement import integer_list


def _regrouping(factors: Sequence[int], order: Sequence[int], shape: Shape) -> Movement:
    """The array with its axes split into `factors`, those in another order, and then joined into `shape`."""
    return moving(lambda array: np.reshape(array, factors).transpose(order).reshape(shape), shape)


def _image(shape: Shape) -> Shape:
    if len(shape) != 4:
        raise DomainError(f"x must have shape [batch, height, width, channels], not {shape}")
    return shape


def plan_space_to_depth(shape: Shape, block_size: int) -> Movement:
    (batch, height, width, channels), block = _image(shape), integer(block_size, "block_size", 1)
    if height % block or width % block:
        raise DomainError(f"an image of {height} by {width} does not split into blocks of {block}")
    rows, columns = height // block, width // block
    factors = batch, rows, block, columns, block, channels
    return _regrouping(factors, (0, 1, 3, 2, 4, 5), (batch, rows, columns, block * block * channels))


def plan_depth_to_space(shape: Shape, block_size: int) -> Movement:
    (batch, height, width, depth), block = _image(shape), integer(block_size, "block_size", 1)
    if depth % (block * block):
        raise DomainError(f"{depth} channels do not fill blocks of {block} by {block}")
    channels = depth // (block * block)
    factors = batch, height, width, block, block, channels
    return _regrouping(factors, (0, 1, 3, 2, 4, 5), (batch, height * block, width * block, channels))


def _blocks(shape: Shape, block_shape: ArrayLike) -> list[int]:
    blocks = integer_list(block_shape, "block_shape")
    if len(shape) not in (3, 4) or len(blocks) != len(shape) - 2 or min(blocks) < 1:
        raise DomainError(f"x {shape} needs one or two spatial axes, and block_shape {blocks} a positive size for each")
    return blocks


def _interleaved(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [item for pair in zip(first, second, strict=True) for item in pair]


def plan_space_to_batch(shape: Shape, block_shape: ArrayLike, paddings: ArrayLike, fill: Any) -> Movement:
    blocks = _blocks(shape, block_shape)
    pad = plan_pad(shape, [(0, 0), *margins_of(paddings, len(blocks), "paddings"), (0, 0)], fill)
    batch, *space, channels = pad.shapes[0]
    if any(size % block for size, block in zip(space, blocks, strict=True)):
        raise DomainError(f"the padded image {space} does not split into blocks of {blocks}")
    counts, last = [size // block for size, block in zip(space, blocks, strict=True)], 2 * len(blocks) + 1
    # The place within a block becomes the outermost part of the batch.
    order = *range(2, last, 2), 0, *range(1, last, 2), last
    factors = batch, *_interleaved(counts, blocks), channels
    regroup = _regrouping(factors, order, (prod(blocks) * batch, *counts, channels))
    return moving(lambda array: regroup.move(pad.move(array)), regroup.shapes[0])


def plan_batch_to_space(shape: Shape, block_shape: ArrayLike, crops: ArrayLike) -> Movement:
    blocks, (batches, *counts, channels) = _blocks(shape, block_shape), shape
    margins, rank = margins_of(crops, len(blocks), "crops"), len(blocks)
    space = [count * block for count, block in zip(counts, blocks, strict=True)]
    kept = [range(before, size - after) for size, (before, after) in zip(space, margins, strict=True)]
    if batches % prod(blocks) or any(part.stop < part.start for part in kept):
        raise DomainError(f"x {shape} does not make whole blocks of {blocks} with room for the crops {margins}")
    batch = batches // prod(blocks)
    order = rank, *_interleaved(range(rank + 1, 2 * rank + 1), range(rank)), 2 * rank + 1
    regroup = _regrouping((*blocks, batch, *counts, channels), order, (batch, *space, channels))
    index = slice(None), *(slice(part.start, part.stop) for part in kept)

    def move(array: Array) -> Array:
        return regroup.move(array)[index]

    return moving(move, (batch, *map(len, kept), channels))
