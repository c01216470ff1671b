"""Integer layers with 32-bit sums, a row at a time. A streaming model is dozens of them, each too brief for blocks."""

from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.kernels.buffers import FixedTypes, Scratch, aligned_zeros, rounded_up
from qarith.kernels.inner_steps import PANEL
from qarith.kernels.lanes import LANES, load, store, sum_of
from qarith.kernels.product import Affine, pack
from qarith.kernels.requantize import Limits, limits_of, load_scaling, requantized, table_for
from qarith.kernels.staging import stage, staged_pitch
from qarith.kernels.tile import Tile, Tiling, make_sums
from qarith.plans.rescale import Requantize

_NARROW, _WIDE = 2 * LANES, 4 * LANES
_narrow_sums, _wide_sums = (make_sums(Tiling(1, units // PANEL), Tile) for units in (_NARROW, _WIDE))


class _Output(NamedTuple):
    units: int
    table: Array
    limits: Limits

    @classmethod
    def of(cls, plan: Requantize, units: int) -> "_Output":
        return cls(units, table_for(plan.rescale, units, np.arange(rounded_up(units, LANES))), limits_of(plan))


@body
def _finish(sums: Word, output: _Output, out: Array, row: int, unit: int) -> None:
    codes = requantized(sums, load_scaling(output.table, unit), output.limits)
    store(out, row * output.units + unit, min(LANES, output.units - unit), codes)


@kernel
def _in_panels(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
    (depth, starts, matrix, output), (staged, acc) = layer, work
    for row in range(start, stop):
        stage(x, row * depth, staged, 0, depth)
        unit = 0
        while unit + _NARROW < output.units:
            for (sums,) in _wide_sums(staged, starts, matrix, (0,), unit // PANEL, 0, None):
                store(acc, unit, LANES, sums)
                unit += LANES
        if unit < output.units:
            (first,), (second,) = _narrow_sums(staged, starts, matrix, (0,), unit // PANEL, 0, None)
            store(acc, unit, LANES, first)
            store(acc, unit + LANES, LANES, second)
        for unit in range(0, output.units, LANES):
            _finish(load(acc, unit, LANES), output, out, row, unit)


@kernel
def _dot_products(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
    """For so few units that a panel would be mostly idle. A row of weights ends in zeros, up to a whole vector."""
    (depth, weights, bias, output), (acc,) = layer, work
    whole = (depth - 1) // LANES * LANES
    for row in range(start, stop):
        for unit in range(output.units):
            first, own = row * depth, unit * weights.shape[1]
            total = load(x, first + whole, depth - whole) * load(weights, own + whole, LANES)
            for at in range(0, whole, LANES):
                total = total + load(x, first + at, LANES) * load(weights, own + at, LANES)
            acc[unit] = sum_of(total)
        _finish(load(acc, 0, LANES) + load(bias, 0, LANES), output, out, row, 0)


@kernel
def _depthwise(layer: Any, x: Array, out: Array, start: int, stop: int, work: Any) -> None:
    """A row is an image that one window covers. The weights are [tap, unit]."""
    weights, bias, output = layer
    (taps, width), units = weights.shape, output.units
    for row in range(start, stop):
        for unit in range(0, units, LANES):
            total, count = load(bias, unit, LANES), min(LANES, units - unit)
            for tap in range(taps):
                codes = load(x, (row * taps + tap) * units + unit, count)
                total = total + codes * load(weights, tap * width + unit, LANES)
            _finish(total, output, out, row, unit)


def _padded(values: Array, axis: int, multiple: int) -> Array:
    shape = list(values.shape)
    shape[axis] = rounded_up(shape[axis], multiple)
    padded = aligned_zeros(tuple(shape), values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def prepare_panels(affine: Affine, output: Requantize, form: np.dtype[Any]) -> tuple[FixedTypes, Scratch]:
    (units, depth), matrix = affine[0].shape, pack(*affine, form, multiple=_NARROW)
    layer = depth, np.zeros(1, np.int64), matrix, _Output.of(output, units)
    return FixedTypes(_in_panels, layer), Scratch(((staged_pitch(depth, form),), form), (matrix.bias.shape, np.int32))


def prepare_dot_products(affine: Affine, output: Requantize) -> tuple[FixedTypes, Scratch]:
    (weights, bias), (units, depth) = affine, affine[0].shape
    layer = depth, _padded(weights, 1, LANES), _padded(bias, 0, LANES), _Output.of(output, units)
    return FixedTypes(_dot_products, layer), Scratch(((LANES,), np.int32))


def prepare_whole_depthwise(affine: Affine, output: Requantize) -> tuple[FixedTypes, Scratch]:
    weights, bias = affine
    layer = _padded(weights.T, 1, LANES), _padded(bias, 0, LANES), _Output.of(output, len(bias))
    return FixedTypes(_depthwise, layer), Scratch()
