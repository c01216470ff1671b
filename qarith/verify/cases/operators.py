"""The positional arguments of each operator, for one directed case."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qarith import ops
from qarith._support.arguments import Array, Shape, integer, reals
from qarith._support.domains import multipliers, shifts
from qarith.errors import DomainError
from qarith.limits import check_shape
from qarith.plans import activation, softmax
from qarith.plans.window import pair
from qarith.reference import quantize_multiplier
from qarith.tensor import QParams, QTensor
from qarith.verify.cases.recurrent import layer_norm_case, lstm_case
from qarith.verify.cases.values import Draw
from qarith.verify.trial import MULTIPLY, Op

Arguments = tuple[Any, ...]


def _drawn_scale(draw: Draw) -> Any:
    if draw.has_channel_scales:
        return np.array([draw.scale(turn) for turn in range(draw.width)])
    return draw.scale(draw.turn)


def _accumulators(draw: Draw, scale: Any, zero_point: int) -> Array:
    return draw.accumulators((11, *scale.shape) if scale.size > 1 else (11 * draw.width,), scale, zero_point)


def _zero_point(draw: Draw) -> int:
    wide = int(draw.rng.integers(-99, 100)) * (draw.turn % 2)
    drawn = draw.zero_point() if draw.dtype.itemsize == 1 else wide
    return integer(draw.options.get("zero_point", drawn), "zero_point")


def _requantize(draw: Draw) -> Arguments:
    scale, zero_point = draw.options.get("scale", _drawn_scale(draw)), _zero_point(draw)
    return _accumulators(draw, reals(scale, "scale"), zero_point), scale, zero_point, draw.dtype.name


def _fixed(draw: Draw, zero_point: int) -> Arguments:
    is_free = not draw.options.keys() & {"multiplier", "shift"}
    multiplier, shift = quantize_multiplier(_drawn_scale(draw) if is_free else draw.scale(draw.turn))
    if draw.turn % 8 == 7 and np.ndim(multiplier) == 0:
        multiplier = 2**31 - 1
    multiplier, shift = draw.options.get("multiplier", multiplier), draw.options.get("shift", shift)
    if len({np.size(multiplier), np.size(shift)} - {1}) > 1:
        raise DomainError("multiplier and shift must have one value each, or equally many")
    scale = multipliers(multiplier) * 2.0 ** (shifts(shift, "double") - 31)
    return _accumulators(draw, scale, zero_point), multiplier, shift


def _requantize_fixed(draw: Draw) -> Arguments:
    zero_point = _zero_point(draw)
    return *_fixed(draw, zero_point), zero_point, draw.dtype.name


def _multiply(draw: Draw) -> Arguments:
    return _fixed(replace(draw, per_channel=False, dtype=np.dtype("int8" if draw.turn % 3 else "int32")), 0)


def _image(draw: Draw, size: Any, channels: int) -> Shape:
    spacing = pair(draw.options.get("dilation", 1), "dilation")
    extents = [(taps - 1) * step + 1 for taps, step in zip(pair(size, "size"), spacing, strict=True)]
    shape = 2, extents[0] + 2 + draw.turn % 2, extents[1] + 3, channels
    check_shape(shape, "an image for this window")
    return shape


def _weighted_shapes(op: Op, draw: Draw) -> tuple[Shape, Shape, int]:
    """Those of the input and the weights, and the weights' axis of units."""
    size = ((3, 3), (1, 1), (2, 3))[draw.turn // 2 % 3]
    if op is ops.fully_connected:
        depth = (21, 5, 35)[draw.turn // 2 % 3]
        return (5, depth), (draw.width, depth), 0
    if op is ops.conv_2d:
        return _image(draw, size, 3), (draw.width, *size, 3), 0
    return _image(draw, size, draw.width), (1, *size, draw.width * (2 if draw.turn % 5 == 4 else 1)), 3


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
    return QTensor(np.maximum(codes, -127), qparams)  # The runtimes' int8 weights are symmetric.


def _weighted(op: Op, draw: Draw) -> Arguments:
    """Small operands at powers of two meet many ties. The bias takes one row of any case to directed values."""
    x_shape, weight_shape, axis = _weighted_shapes(op, draw)
    units = weight_shape[axis]
    if draw.turn % 2:
        x, weight_scale = draw.near_zero(x_shape, draw.qparams(2.0**-3), 12), 2.0**-4
        ratio = (0.25, 2.0**-3, 0.75, 0.5, 1.7, 2.0**-4)[draw.turn // 2 % 6]
    else:
        x, weight_scale = draw.tensor(x_shape, draw.log_uniform(-6, -3)), draw.log_uniform(-4, -2)
        ordinary = draw.log_uniform(-8, -6) * (units / np.prod(weight_shape)) ** 0.5
        ratio = draw.log_uniform(-22, -20) if draw.turn % 8 == 6 else ordinary
    weights, output = (
        _weights(draw, weight_shape, axis, weight_scale),
        draw.qparams(x.qparams.scale * weight_scale / ratio),
    )
    options = {
        name: value for name, value in draw.options.items() if name not in ("x", "weights", "bias", "output_qparams")
    }
    first_row = ops.trace(op, x, weights, None, output, **options)["acc"].reshape(-1, units)[0]
    scale = np.float64(x.qparams.scale) * weights.qparams.scale / output.scale
    target = draw.accumulators((units,), scale, output.zero_point)
    bias = np.where(np.abs(target / 2) < 2**29, target - first_row, 0)
    return x, weights, bias.astype(np.int64 if draw.dtype == np.int16 else np.int32), output


def _near_a_tie(draw: Draw, a: QTensor, b: QTensor, scale: float) -> float:
    """ADD keeps 20 spare bits, so its roundings show only under a scale that takes some sum that close to a tie."""
    sums = np.abs(a.dequantize() + b.dequantize()).ravel()
    chosen = sums[np.abs(sums / scale - 2.5).argmin()]
    return float(chosen / (2.5 + draw.rng.uniform(-1, 1) * 2.0**-20)) if 1 < chosen / scale < 5 else scale


def _binary(op: Op, draw: Draw) -> Arguments:
    shape, gain = (9, draw.width), 256 ** (draw.dtype.itemsize - 1)
    other = shape[1:] if draw.turn % 4 == 2 and draw.per_channel else shape
    if draw.turn % 2:
        a, b, ratio = 2.0**-4, 2.0 ** -int(draw.rng.integers(3, 7)), 2.0 ** int(draw.rng.integers(1, 3))
    else:
        a, b, ratio = draw.log_uniform(-6, -3), draw.log_uniform(-6, -3), draw.log_uniform(0, 1.5)
    if op is ops.add:
        operands = draw.tensor(shape, a), draw.tensor(other, b)
        return *operands, draw.qparams(
            max(a, b) * ratio if draw.turn % 2 else _near_a_tie(draw, *operands, max(a, b) * ratio)
        )
    if draw.turn % 4 == 1:
        operands = draw.near_zero(shape, draw.qparams(a), 20), draw.near_zero(other, draw.qparams(b), 20)
        return *operands, draw.qparams(a * b * 2 * ratio)
    return draw.tensor(shape, a), draw.tensor(other, b), draw.qparams(a * b * 32 * gain * ratio)


def _pool(draw: Draw) -> Arguments:
    x = draw.tensor(_image(draw, draw.options.get("size", 1), draw.width), draw.log_uniform(-5, -3))
    return x, x.qparams


def _activation(function: str, draw: Draw) -> Arguments:
    exponent = 4 - 8 * draw.dtype.itemsize
    scale = 2.0 ** (exponent + draw.turn // 2 % 2) if draw.turn % 2 else draw.log_uniform(exponent - 3, exponent + 1)
    if function == "softmax":
        return draw.tensor((5, draw.width), scale), softmax.usual_output(draw.dtype, draw.dtype)
    every_byte = np.arange(259).astype(draw.dtype)
    codes = every_byte if draw.dtype.itemsize == 1 else np.append(every_byte - 129, draw.codes((2000,)))
    return QTensor(codes, draw.qparams(scale)), activation.usual_output(function, draw.dtype)


def _convert(draw: Draw, source: Draw) -> Arguments:
    """Odd turns have ratios that make exact ties. Going to a narrower type, the ratio shrinks to suit."""
    ratio = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0**-4)[draw.turn // 2 % 6] if draw.turn % 2 else draw.log_uniform(-4, 2)
    narrowing = 256 if source.dtype.itemsize > draw.dtype.itemsize and draw.turn % 4 < 2 else 1
    codes = np.append(np.arange(-129, 130).astype(source.dtype), source.codes((11 * draw.width + 1,)))
    return QTensor(codes, source.qparams(2.0**-4 * ratio / narrowing)), draw.qparams(2.0**-4)


def _quantize(draw: Draw) -> Arguments:
    if draw.input_dtype is not None:
        return _convert(draw, replace(draw, dtype=draw.input_dtype))
    output, shape = draw.qparams(2.0**-3 if draw.turn % 2 else draw.log_uniform(-8, 2)), (11 * draw.width,)
    ties = ((draw.steps(shape, output.zero_point) + 0.5) * output.scale).astype(np.float32)
    beside = np.nextafter(ties, draw.rng.choice((-np.inf, np.inf), shape).astype(np.float32))
    anywhere = (ties + draw.rng.uniform(-1, 1, shape) * output.scale).astype(np.float32)
    return draw.mixed(shape, (ties, beside, anywhere), (0.5, 0.25, 0.25)), output


CASES: dict[str, Callable[[Draw], Arguments]] = {
    "requantize": _requantize,
    "requantize_fixed": _requantize_fixed,
    MULTIPLY: _multiply,
    **{op.__name__: partial(_weighted, op) for op in (ops.fully_connected, ops.conv_2d, ops.depthwise_conv_2d)},
    **{op.__name__: partial(_binary, op) for op in (ops.add, ops.mul)},
    **dict.fromkeys(("average_pool_2d", "max_pool_2d"), _pool),
    **{function: partial(_activation, function) for function in ("logistic", "tanh", "softmax")},
    "quantize": _quantize,
    "dequantize": lambda draw: (draw.tensor((11 * draw.width,), draw.log_uniform(-12, 2)),),
    "qlstm_layer_norm": layer_norm_case,
    "lstm": lstm_case,
}
