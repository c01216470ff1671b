"""Directed cases for the requantizing stage and for QUANTIZE."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, integer, reals
from qarith._support.domains import multipliers, shifts
from qarith.errors import DomainError
from qarith.ops.cases.draw import Draw, Positional
from qarith.reference import quantize_multiplier
from qarith.tensor import QTensor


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


def requantize_case(draw: Draw) -> Positional:
    scale, zero_point = draw.options.get("scale", _drawn_scale(draw)), _zero_point(draw)
    return _accumulators(draw, reals(scale, "scale"), zero_point), scale, zero_point, draw.dtype.name


def _fixed(draw: Draw, zero_point: int) -> Positional:
    is_free = not draw.options.keys() & {"multiplier", "shift"}
    multiplier, shift = quantize_multiplier(_drawn_scale(draw) if is_free else draw.scale(draw.turn))
    if draw.turn % 8 == 7 and np.ndim(multiplier) == 0:
        multiplier = 2**31 - 1
    chosen = {"multiplier": multiplier, "shift": shift, **draw.options}
    multiplier, shift = chosen["multiplier"], chosen["shift"]
    if len({np.size(multiplier), np.size(shift)} - {1}) > 1:
        raise DomainError("multiplier and shift must have one value each, or equally many")
    scale = multipliers(multiplier) * 2.0 ** (shifts(shift, "double") - 31)
    return _accumulators(draw, scale, zero_point), multiplier, shift


def requantize_fixed_case(draw: Draw) -> Positional:
    zero_point = _zero_point(draw)
    return *_fixed(draw, zero_point), zero_point, draw.dtype.name


def multiply_case(draw: Draw) -> Positional:
    return _fixed(replace(draw, per_channel=False, dtype=np.dtype("int8" if draw.turn % 3 else "int32")), 0)


def _convert(draw: Draw, source: Draw) -> Positional:
    """Odd turns have ratios that make exact ties. Going to a narrower type, the ratio shrinks to suit."""
    ratio = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0**-4)[draw.turn // 2 % 6] if draw.turn % 2 else draw.log_uniform(-4, 2)
    narrowing = 256 if source.dtype.itemsize > draw.dtype.itemsize and draw.turn % 4 < 2 else 1
    codes = np.append(np.arange(-129, 130).astype(source.dtype), source.codes((11 * draw.width + 1,)))
    return QTensor(codes, source.qparams(2.0**-4 * ratio / narrowing)), draw.qparams(2.0**-4)


def quantize_case(draw: Draw) -> Positional:
    if draw.input_dtype is not None:
        return _convert(draw, replace(draw, dtype=draw.input_dtype))
    output, shape = draw.qparams(2.0**-3 if draw.turn % 2 else draw.log_uniform(-8, 2)), (11 * draw.width,)
    ties = ((draw.steps(shape, output.zero_point) + 0.5) * output.scale).astype(np.float32)
    beside = np.nextafter(ties, draw.rng.choice((-np.inf, np.inf), shape).astype(np.float32))
    anywhere = (ties + draw.rng.uniform(-1, 1, shape) * output.scale).astype(np.float32)
    return draw.mixed(shape, (ties, beside, anywhere), (0.5, 0.25, 0.25)), output


def dequantize_case(draw: Draw) -> Positional:
    return (draw.tensor((11 * draw.width,), draw.log_uniform(-12, 2)),)
