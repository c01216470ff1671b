"""Directed cases for functions of one code and of two."""

from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Shape
from qarith.ops.cases.draw import Draw, Positional
from qarith.plans import activation, softmax
from qarith.tensor import QTensor


def _near_a_tie(draw: Draw, a: QTensor, b: QTensor, scale: float) -> float:
    """ADD keeps 20 spare bits, so its roundings show only under a scale that takes some sum that close to a tie."""
    sums = np.abs(a.dequantize() + b.dequantize()).ravel()
    chosen = sums[np.abs(sums / scale - 2.5).argmin()]
    return float(chosen / (2.5 + draw.rng.uniform(-1, 1) * 2.0**-20)) if 1 < chosen / scale < 5 else scale


class _Pair(NamedTuple):
    """Odd turns have scales that are powers of two, and so meet ties."""

    a_shape: Shape
    b_shape: Shape
    a_scale: float
    b_scale: float
    ratio: float

    @classmethod
    def drawn(cls, draw: Draw) -> "_Pair":
        shape = (9, draw.width)
        other = shape[1:] if draw.turn % 4 == 2 and draw.per_channel else shape
        if draw.turn % 2:
            return cls(shape, other, 2.0**-4, 2.0 ** -int(draw.rng.integers(3, 7)), 2.0 ** int(draw.rng.integers(1, 3)))
        return cls(shape, other, draw.log_uniform(-6, -3), draw.log_uniform(-6, -3), draw.log_uniform(0, 1.5))

    def tensors(self, draw: Draw) -> tuple[QTensor, QTensor]:
        return draw.tensor(self.a_shape, self.a_scale), draw.tensor(self.b_shape, self.b_scale)


def add_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    a, b = drawn.tensors(draw)
    scale = max(drawn.a_scale, drawn.b_scale) * drawn.ratio
    return a, b, draw.qparams(scale if draw.turn % 2 else _near_a_tie(draw, a, b, scale))


def mul_case(draw: Draw) -> Positional:
    drawn = _Pair.drawn(draw)
    scale = drawn.a_scale * drawn.b_scale
    if draw.turn % 4 == 1:
        a = draw.near_zero(drawn.a_shape, draw.qparams(drawn.a_scale), 20)
        b = draw.near_zero(drawn.b_shape, draw.qparams(drawn.b_scale), 20)
        return a, b, draw.qparams(scale * 2 * drawn.ratio)
    return *drawn.tensors(draw), draw.qparams(scale * 32 * 256 ** (draw.dtype.itemsize - 1) * drawn.ratio)


def _activation_scale(draw: Draw) -> float:
    exponent = 4 - 8 * draw.dtype.itemsize
    return 2.0 ** (exponent + draw.turn // 2 % 2) if draw.turn % 2 else draw.log_uniform(exponent - 3, exponent + 1)


def softmax_case(draw: Draw) -> Positional:
    return draw.tensor((5, draw.width), _activation_scale(draw)), softmax.usual_output(draw.dtype, draw.dtype)


def activation_case(draw: Draw) -> Positional:
    scale, every_byte = _activation_scale(draw), np.arange(259).astype(draw.dtype)
    codes = every_byte if draw.dtype.itemsize == 1 else np.append(every_byte - 129, draw.codes((2000,)))
    return QTensor(codes, draw.qparams(scale)), activation.usual_output(draw.spec.name, draw.dtype)
