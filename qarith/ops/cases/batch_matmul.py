"""Directed cases for BATCH_MATMUL."""

import numpy as np

from qarith._support.arguments import Shape
from qarith.ops.cases.draw import Draw, Positional
from qarith.tensor import QParams, QTensor

# The leading axes of the two sides.
_BATCHES: tuple[tuple[Shape, Shape], ...] = (((2,), (2,)), ((3,), ()), ((2, 1), (1, 3)))


def _shapes(draw: Draw) -> tuple[Shape, Shape, int]:
    """Those of `a` and `b`, and the depth. A side that the user has stated settles the depth for the other."""
    fixed = {name: value.shape for name, value in draw.options.items() if isinstance(value, QTensor)}
    stated, swaps_a, swaps_b = (
        {**draw.shapes, **fixed},
        draw.options.get("transpose_a"),
        draw.options.get("transpose_b"),
    )
    depth, (left, right) = (21, 5, 35)[draw.turn // 2 % 3], _BATCHES[draw.turn // 4 % 3]
    for name, depth_axis in (("a", -2 if swaps_a else -1), ("b", -1 if swaps_b else -2)):
        if len(stated.get(name, ())) >= 2:
            depth, left, right = stated[name][depth_axis], stated[name][:-2], stated[name][:-2]
    a = (*left, depth, 5) if swaps_a else (*left, 5, depth)
    b = (*right, draw.units, depth) if swaps_b else (*right, depth, draw.units)
    return stated.get("a", a), stated.get("b", b), depth


def batch_matmul_case(draw: Draw) -> Positional:
    """Odd turns have small codes at powers of two, which meet many ties. XNNPACK needs a `b` with no zero point."""
    a_shape, b_shape, depth = _shapes(draw)
    scales = (2.0**-3, 2.0**-4) if draw.turn % 2 else draw.log_uniform(-6, -3, 2)
    left, right = draw.qparams(scales[0]), draw.qparams(scales[1])
    if draw.turn % 4 > 1:
        right = QParams(right.scale, 0, draw.dtype)
    if draw.turn % 2:
        a, b = draw.near_zero(a_shape, left, 12), draw.near_zero(b_shape, right, 4)
        ratio = (0.25, 2.0**-3, 0.75, 0.5, 1.7, 2.0**-4)[draw.turn // 2 % 6]
    else:
        a, b = QTensor(draw.codes(a_shape), left), QTensor(draw.codes(b_shape), right)
        ratio = draw.log_uniform(-1, 1) / np.iinfo(draw.dtype).max / max(depth, 1) ** 0.5
    return a, b, draw.qparams(left.scale * right.scale / ratio)
