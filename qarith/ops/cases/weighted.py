"""Directed cases for products with weights."""

import numpy as np

from qarith._support.arguments import Shape, instance
from qarith.ops.cases.draw import Draw, Positional
from qarith.tensor import QParams, QTensor


def _weights(draw: Draw, shape: Shape, axis: int, scale: float) -> QTensor:
    """Odd turns have small codes, and their channels differ by powers of two."""
    is_small, units = draw.turn % 2, shape[axis]
    qparams = draw.qparams(scale) if draw.dtype == np.uint8 else QParams(scale)
    codes = draw.near_zero(shape, qparams, 4).data if is_small else draw.codes(shape, qparams.dtype)
    if draw.dtype == np.uint8:
        return QTensor(codes, qparams)
    if draw.has_channel_scales:
        gains = 2.0 ** -draw.rng.integers(0, 3, units) if is_small else draw.log_uniform(-2, 1, units)
        qparams = QParams(scale * gains, axis=axis)
    if draw.options.get("weight_bits") == 4 and not is_small:
        return QTensor(codes >> 4, QParams(qparams.scale * 16, axis=qparams.axis))
    return QTensor(np.maximum(codes, -127), qparams)  # The runtimes' int8 weights are symmetric.


def weighted_case(draw: Draw, x_shape: Shape, weight_shape: Shape, axis: int) -> Positional:
    """Small operands at powers of two meet many ties. The bias takes one row of any case to directed values."""
    units, fixed = weight_shape[axis], draw.options.get("weights")
    if draw.turn % 2 and fixed is None:
        x, weight_scale = draw.near_zero(x_shape, draw.qparams(2.0**-3), 12), 2.0**-4
        ratio = (0.25, 2.0**-3, 0.75, 0.5, 1.7, 2.0**-4)[draw.turn // 2 % 6]
    else:
        x, weight_scale = draw.tensor(x_shape, draw.log_uniform(-6, -3)), draw.log_uniform(-4, -2)
        ordinary = draw.log_uniform(-8, -6) * (units / np.prod(weight_shape)) ** 0.5
        ratio = draw.log_uniform(-22, -20) if draw.turn % 8 == 6 else ordinary
    if fixed is None:
        weights = _weights(draw, weight_shape, axis, weight_scale)
    else:
        weights = instance(fixed, "weights", QTensor)
        weight_scale = float(np.max(weights.qparams.scale))
    output = draw.qparams(x.qparams.scale * weight_scale / ratio)
    options = {
        name: value for name, value in draw.options.items() if name not in ("x", "weights", "bias", "output_qparams")
    }
    bias_type = np.int64 if draw.dtype == np.int16 else np.int32
    first_row = (
        draw.spec.call(x, weights, np.zeros(units, bias_type), output, **options).trace()["acc"].reshape(-1, units)[0]
    )
    scale = np.float64(x.qparams.scale) * weights.qparams.scale / output.scale
    target = draw.accumulators((units,), scale, output.zero_point)
    bias = np.where(np.abs(target / 2) < 2**29, target - first_row, 0)
    return x, weights, bias.astype(bias_type), output


def fully_connected_case(draw: Draw) -> Positional:
    depth = draw.shape("x", (5, (21, 5, 35)[draw.turn // 2 % 3]))[1]
    weights = draw.shape("weights", (draw.units, depth))
    return weighted_case(draw, draw.shape("x", (5, weights[1])), weights, 0)


def _is_large(draw: Draw) -> bool:
    """A few cases have a window that reaches two cells into the padding, and more channels than a vector holds."""
    return draw.turn % 16 in (12, 13) and not draw.shapes and not {"x", "weights"} & draw.options.keys()


def _window(draw: Draw) -> tuple[int, int]:
    if _is_large(draw):
        return (5, 4) if draw.turn % 2 else (4, 5)
    return ((3, 3), (1, 1), (2, 3))[draw.turn // 2 % 3]


def conv_2d_case(draw: Draw) -> Positional:
    channels = draw.shape("x", (1, 1, 1, 19 if _is_large(draw) else 3))[3]
    weights = draw.shape("weights", (draw.units, *_window(draw), channels))
    return weighted_case(draw, draw.shape("x", draw.image(weights[1:3], weights[3])), weights, 0)


def depthwise_conv_2d_case(draw: Draw) -> Positional:
    channels = draw.shape("x", (1, 1, 1, draw.width))[3]
    is_free = not draw.shapes and "weights" not in draw.options
    weights = draw.shape("weights", (1, *_window(draw), draw.width * (2 if draw.turn % 5 == 4 and is_free else 1)))
    return weighted_case(draw, draw.shape("x", draw.image(weights[1:3], channels)), weights, 3)


def transpose_conv_case(draw: Draw) -> Positional:
    channels = draw.shape("x", (1, 1, 1, 19 if _is_large(draw) else 3))[3]
    weights = draw.shape("weights", (draw.units, *_window(draw), channels))
    return weighted_case(draw, draw.shape("x", (2, 2 + draw.turn % 2, 3, weights[3])), weights, 0)
