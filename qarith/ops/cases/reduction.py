"""Directed cases for the reductions."""

import numpy as np

from qarith._support.arguments import Shape
from qarith.ops.cases.draw import Draw, Positional
from qarith.plans.reduction import plan_axes
from qarith.tensor import QTensor

# One sum is long enough to overflow 16 bits.
_LONG_TURN = 4


def _layout(draw: Draw) -> tuple[Shape, tuple[int, ...]]:
    """A shape and its axes: an image's pixels, the last axis or a middle one. Odd turns have 4 terms, and so ties.

    The user may state either. Axes that come without a shape are those of an image.
    """
    rows, columns = (2, 2) if draw.turn % 2 else (3, 5)
    if draw.turn == _LONG_TURN and draw.spec.name in ("mean", "sum"):
        rows, columns = 23, 25
    image = (3, rows, columns, draw.width)
    stated_shape, stated_axes = draw.shapes.get("x"), draw.options.get("axes", draw.options.get("axis"))
    if stated_axes is not None:
        shape = stated_shape or image
        return shape, plan_axes(shape, stated_axes, False).reduced
    if stated_shape:
        return stated_shape, (1, 2) if len(stated_shape) == 4 else (len(stated_shape) - 1,)
    layouts = (image, (1, 2)), ((3, draw.width, rows * columns), (2,)), ((3, rows * columns, draw.width), (1,))
    return layouts[draw.turn % len(layouts)]


def sum_case(draw: Draw) -> Positional:
    """For MEAN and SUM. The output's scale follows the spread of a sum of so many random codes."""
    shape, axes = _layout(draw)
    terms = plan_axes(shape, axes, False).terms
    spread = terms**0.5 if draw.spec.name == "sum" else terms**-0.25
    if draw.turn % 2:
        scale, ratio = 2.0**-4, 2.0 ** (round(np.log2(spread)) + draw.turn // 2 % 2)
    else:
        scale, ratio = draw.log_uniform(-6, -3), spread * draw.log_uniform(-0.5, 1.5)
    return draw.tensor(shape, scale), axes, draw.qparams(scale * ratio)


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
