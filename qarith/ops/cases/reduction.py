"""Directed cases for the reductions."""

import numpy as np

from qarith._support.arguments import Shape
from qarith.ops.cases.draw import Draw, Positional
from qarith.tensor import QTensor


def _layout(draw: Draw) -> tuple[Shape, tuple[int, ...]]:
    """A shape and its axes: an image's pixels, the last axis or a middle one. Odd turns have 4 terms, and so ties."""
    rows, columns = (2, 2) if draw.turn % 2 else (3, 5)
    layouts = (
        ((3, rows, columns, draw.width), (1, 2)),
        ((3, draw.width, rows * columns), (2,)),
        ((3, rows * columns, draw.width), (1,)),
    )
    return layouts[draw.turn % len(layouts)]


def sum_case(draw: Draw) -> Positional:
    """For MEAN and SUM."""
    shape, axes = _layout(draw)
    if draw.turn % 2:
        scale, gain = 2.0**-4, 2.0 ** (draw.turn // 2 % 2)
    else:
        scale, gain = draw.log_uniform(-6, -3), draw.log_uniform(-0.5, 2)
    if draw.spec.name == "sum":
        gain /= 4 if draw.turn % 2 else 15
    return draw.tensor(shape, scale), axes, draw.qparams(scale / gain)


def _crowded(draw: Draw, shape: Shape) -> QTensor:
    """Extremes that are not all at a rail, are of either sign, and sometimes occur twice."""
    qparams = draw.qparams(draw.log_uniform(-6, -3))
    if draw.turn % 4 == 3:
        return QTensor(draw.codes(shape), qparams)
    return draw.near_zero(shape, qparams, 100 if draw.turn % 4 == 1 else 6)


def extreme_case(draw: Draw) -> Positional:
    shape, axes = _layout(draw)
    x = _crowded(draw, shape)
    return x, axes, x.qparams


def position_case(draw: Draw) -> Positional:
    shape, axes = _layout(draw)
    return _crowded(draw, shape), axes[-1]


def product_case(draw: Draw) -> Positional:
    """Fifteen such factors wrap."""
    shape, axes = _layout(draw)
    return draw.rng.integers(-20, 20, shape, np.int32), axes
