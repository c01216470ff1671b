"""Sums over weights and windows: fully connected and the pools."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.reference.backend import formula
from qarith.reference.exact import Real, real, saturate, wrap
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import dot, largest, of_whole_rows, total

if TYPE_CHECKING:
    from qarith.plans.accumulator import Accumulator
    from qarith.plans.faults import Fault
    from qarith.plans.pooling import FloatPool, OverWindows, Pool
    from qarith.plans.weighted import FloatWeighted, FullyConnected, Product
    from qarith.plans.window import Window


def refuse_fault(stages: Stages, fault: Fault | None, x: Real) -> None:
    """`x` holds codes, or counts."""
    if fault is not None and of_whole_rows(stages, fault.strikes, saturate(x, 16).astype(np.int16)):
        raise UnsupportedError(f"the runtime has no one result for this input: {fault.reason}. {fault.advice}")


class _SaturatingSum(NamedTuple):
    acc: Real
    has_saturated: Real


def _saturated_after_each_term(stages: Stages, x: Real, weights: Array, bias: Real, depthwise: bool, bits: int) -> Real:
    """From the bias, and then in the order in which the weights are stored."""

    def advance(so_far: _SaturatingSum) -> _SaturatingSum:
        acc, has_saturated = so_far
        for at in range(weights.shape[-1]):
            exact = acc + (x[..., at] if depthwise else x[..., at, None]) * weights[:, at]
            acc = saturate(exact, bits)
            has_saturated = has_saturated | (acc != exact)
        return _SaturatingSum(acc, has_saturated)

    start = saturate(bias, bits)
    result = stages.fold(advance, _SaturatingSum(start, start != bias))
    stages.note("saturated", result.has_saturated)
    return result.acc


def sum_of_products(
    stages: Stages, x: Real, weights: Array, bias: Real, depthwise: bool, accumulator: Accumulator, word_bits: int
) -> Real:
    """`dot` in the accumulator, and then in the word of 32 or 64 bits that the rescaling reads."""
    bits = min(accumulator.width(word_bits), 53)  # A float64 holds no more, and no sum comes near that.
    if accumulator.overflow == "saturate_each" and weights.shape[-1]:
        acc = _saturated_after_each_term(stages, x, weights, bias, depthwise, bits)
    else:
        acc = dot(stages, "sum of products", x, weights, bias, depthwise)
        if accumulator.overflow != "wrap":
            acc = stages.saturate(acc, bits)
        elif accumulator.bits is not None:
            exact, acc = acc, wrap(acc, bits)
            stages.note("wrapped", acc != exact)
    return stages.wrap(acc) if word_bits == 32 else acc


@replaceable
def accumulate(stages: Stages, x: Real, product: Product, depthwise: bool) -> Real:
    """The shapes are those of `dot`."""
    refuse_fault(stages, product.fault, x)
    centred = stages.tap("centred input", x - product.input_zero_point)
    weights = product.centred_weights
    return sum_of_products(stages, centred, weights, real(product.bias), depthwise, product.accumulator, product.bits)


@replaceable
def windows(stages: Stages, image: Real, window: Window, fill: float) -> Real:
    """A view [batch, row, column, channel, window row, window column] of the image, padded with `fill`."""
    sides = zip(window.leading, window.padded, image.shape[1:3], strict=True)
    margins = [(before, padded - before - length) for before, padded, length in sides]
    padded = np.pad(image, [(0, 0), *margins, (0, 0)], constant_values=fill)
    extent = [(size - 1) * spacing + 1 for size, spacing in zip(window.size, window.dilation, strict=True)]
    view = sliding_window_view(padded, tuple(extent), axis=(1, 2))
    return view[:, :: window.stride[0], :: window.stride[1], :, :: window.dilation[0], :: window.dilation[1]]


@formula("FullyConnected")
def fully_connected(stages: Stages, plan: FullyConnected, x: Real) -> Real:
    rows = x.reshape(*plan.output_shape[:-1], plan.product.weights.shape[1])
    return requantize(stages, plan.output, accumulate(stages, rows, plan.product, False))


def float_product(stages: Stages, x: Real, weights: Array, bias: Real, depthwise: bool) -> Real:
    return dot(stages, "sum of products", x, weights, real(bias), depthwise)


def float_output(stages: Stages, plan: FloatWeighted, acc: Real) -> Real:
    return stages.clamp(stages.keep("acc", acc), plan.low, plan.high)


@formula("FloatFullyConnected")
def float_fully_connected(stages: Stages, plan: FloatWeighted, x: Real) -> Real:
    rows = x.reshape(*plan.output_shape[:-1], plan.weights.shape[1])
    return float_output(stages, plan, float_product(stages, rows, plan.weights, plan.bias, False))


@replaceable
def cells_inside(stages: Stages, window: Window) -> Real:
    """[1, row, column, 1]: how many cells of each window lie in the image."""
    is_inside = windows(Stages(), np.ones((1, *window.image, 1)), window, 0)
    return stages.fold(lambda so_far: so_far + is_inside.sum(axis=(4, 5)), 0)


@replaceable
def average(stages: Stages, acc: Real, cells: Real) -> Real:
    """To nearest, ties away from zero. The half that does the rounding is added in 32 bits, so it too can wrap."""
    half = np.floor(cells / 2)
    return np.trunc(stages.wrap(np.where(acc > 0, acc + half, acc - half)) / cells)


def _cells(stages: Stages, plan: OverWindows, x: Real) -> Real:
    """Each window along the last axis. Padding counts for nothing."""
    patches = windows(stages, x, plan.window, 0 if plan.averages else -np.inf)
    return patches.reshape(*patches.shape[:4], prod(plan.window.size))


@formula("FloatPool")
def float_pool(stages: Stages, plan: FloatPool, x: Real) -> Real:
    terms = _cells(stages, plan, x)
    if plan.averages:
        pooled = total(stages, "sum", terms) / cells_inside(stages, plan.window)
    else:
        pooled = largest(stages, "maximum", np.where(np.isnan(terms), -np.inf, terms))
    return stages.clamp(pooled, plan.low, plan.high)


@formula("Pool")
def pool(stages: Stages, plan: Pool, x: Real) -> Real:
    terms = _cells(stages, plan, x)
    if plan.averages:
        acc = stages.keep("acc", stages.wrap(total(stages, "sum", terms)))
        pooled = average(stages, acc, stages.tap("number of cells", cells_inside(stages, plan.window)))
    else:
        pooled = stages.tap("maximum", largest(stages, "maximum", terms))
    return stages.clamp(pooled, plan.low, plan.high)
