"""Directed cases for the operators that only move data. No two axes of a tensor are equally long."""

import numpy as np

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
    x = drawn_tensor(draw)
    return [x, *(QTensor(draw.codes(x.shape), x.qparams) for _ in range(1 + draw.turn % 2))], x.qparams
