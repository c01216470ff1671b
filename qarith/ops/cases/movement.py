"""Directed cases for the operators that only move data. No two axes of a tensor are equally long."""

import numpy as np

from qarith._support.arguments import integer
from qarith.ops.cases.draw import Draw, Positional
from qarith.tensor import QTensor

_SHAPES = ((2, 3, 5, 7), (3, 7, 5), (5, 3, 2, 9), (7, 11))


def drawn_tensor(draw: Draw, shape: tuple[int, ...] | None = None) -> QTensor:
    return draw.tensor(shape or _SHAPES[draw.turn % len(_SHAPES)], 2.0**-4)


def drawn_axis(draw: Draw, rank: int) -> int:
    return int(draw.rng.integers(-rank, rank))


def reshape_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw)
    return x, [-1, x.shape[0]]


def strided_slice_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw)
    strides = draw.rng.choice((1, 1, 2, -1, -2), len(x.shape))
    first, last = draw.rng.integers(0, 2, len(x.shape)), np.array(x.shape)
    if draw.turn % 3 == 2:
        # Both ends are counted from the other side, and the last cell is left out.
        first, last = first * (last > 2) - last, np.full_like(last, -1)
    return x, np.where(strides > 0, first, -1 - first), np.where(strides > 0, last, -1 - last), strides


def transpose_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw)
    return x, draw.rng.permutation(len(x.shape))


def squeeze_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (1, 3, 1, 5)), ([], [0], [-2])[draw.turn % 3]


def expand_dims_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (3, 7, 5)), drawn_axis(draw, 4)


def pad_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw)
    return x, draw.rng.integers(0, 3, (len(x.shape), 2))


def concatenation_case(draw: Draw) -> Positional:
    """Half of the cases join tensors of unequal lengths."""
    x, axis = drawn_tensor(draw), draw.options.get("axis", 0)
    is_joined = np.arange(len(x.shape)) == integer(axis, "axis", -4, 3) % len(x.shape)
    longer = is_joined if draw.turn % 8 >= 4 else 0
    shapes = (tuple(np.add(x.shape, longer * more).tolist()) for more in (3, 1)[: 1 + draw.turn % 2])
    return [x, *(QTensor(draw.codes(shape), x.qparams) for shape in shapes)], x.qparams


def slice_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw)
    begin = draw.rng.integers(0, 2, len(x.shape))
    return x, begin, draw.rng.integers(1, x.shape - begin, endpoint=True)


def split_case(draw: Draw) -> Positional:
    axis = draw.turn % 3
    return drawn_tensor(draw, (4, 6, 10)), (2, 3, 2)[axis], axis


def split_v_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (5, 7, 9)), [2, -1, 1], drawn_axis(draw, 3)


def unpack_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (3, 2, 5)), drawn_axis(draw, 3)


def pack_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw, (2, 7, 5))
    return [x, *(QTensor(draw.codes(x.shape), x.qparams) for _ in range(2))], drawn_axis(draw, 4)


def gather_case(draw: Draw) -> Positional:
    x, axis = drawn_tensor(draw), drawn_axis(draw, 2)
    return x, draw.rng.integers(0, x.shape[axis], (4,), np.int32), axis


def gather_nd_case(draw: Draw) -> Positional:
    x, addressed = drawn_tensor(draw), 1 + draw.turn % 2
    return x, draw.rng.integers(0, x.shape[:addressed], (6, addressed), np.int32)


def reverse_case(draw: Draw) -> Positional:
    x = drawn_tensor(draw)
    return x, [int(draw.rng.integers(len(x.shape)))]


def mirror_pad_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (3, 7, 5)), draw.rng.integers(0, 3, (3, 2))


def tile_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (3, 2, 5)), draw.rng.integers(1, 4, 3)


def broadcast_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, ((3, 1, 5), (7, 1), (5,))[draw.turn % 3]), [2, 3, 7, 5]


def fill_case(draw: Draw) -> Positional:
    return draw.tensor((), 2.0**-4), [3, draw.width]


def shape_case(draw: Draw) -> Positional:
    return (drawn_tensor(draw),)


def space_to_depth_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (2, 6, 12, 5)), 2 + draw.turn % 2


def depth_to_space_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (2, 3, 5, 36)), 2 + draw.turn % 2


def space_to_batch_case(draw: Draw) -> Positional:
    """Without padding, which TFLM leaves undefined."""
    return drawn_tensor(draw, (2, 6, 12, 5)), draw.rng.permutation([2, 3]), np.zeros((2, 2), int)


def batch_to_space_case(draw: Draw) -> Positional:
    return drawn_tensor(draw, (12, 3, 4, 5)), draw.rng.permutation([2, 3]), draw.rng.integers(0, 3, (2, 2))
