"""Sums over weights and windows: fully connected, the convolutions and the pools."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qarith.reference.backend import formula
from qarith.reference.exact import Real, real
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages, replaceable

if TYPE_CHECKING:
    from qarith.plans.pooling import Pool
    from qarith.plans.weighted import Convolution, DepthwiseConvolution, FloatFullyConnected, FullyConnected, Product
    from qarith.plans.window import Window


@replaceable
def accumulate(stages: Stages, x: Real, product: Product, depthwise: bool) -> Real:
    """x is [..., depth], or [..., units, depth] where each unit has its own input. No sum comes near 2**53."""
    centred, weights = x - product.input_zero_point, real(product.weights) - product.weight_zero_point
    total = (np.einsum("...ud,ud->...u", centred, weights) if depthwise else centred @ weights.T) + product.bias
    return stages.wrap(total) if product.bits == 32 else total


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


@formula("FloatFullyConnected")
def float_fully_connected(stages: Stages, plan: FloatFullyConnected, x: Real) -> Real:
    rows = x.reshape(*plan.output_shape[:-1], plan.weights.shape[1])
    return stages.clamp(stages.keep("acc", rows @ real(plan.weights).T + plan.bias), plan.low, plan.high)


@formula("Convolution")
def convolution(stages: Stages, plan: Convolution, x: Real) -> Real:
    patches = np.moveaxis(windows(stages, x, plan.window, plan.product.input_zero_point), 3, -1)
    rows = patches.reshape(*plan.output_shape[:3], plan.product.weights.shape[1])
    return requantize(stages, plan.output, accumulate(stages, rows, plan.product, False))


@formula("DepthwiseConvolution")
def depthwise_convolution(stages: Stages, plan: DepthwiseConvolution, x: Real) -> Real:
    units, taps = plan.product.weights.shape
    repeated = np.repeat(x, units // plan.input_channels, axis=3)
    rows = windows(stages, repeated, plan.window, plan.product.input_zero_point).reshape(*plan.output_shape, taps)
    return requantize(stages, plan.output, accumulate(stages, rows, plan.product, True))


@replaceable
def average(stages: Stages, total: Real, cells: Real) -> Real:
    """To nearest, ties away from zero. The half that does the rounding is added in 32 bits, so it too can wrap."""
    half = np.floor(cells / 2)
    return np.trunc(stages.wrap(np.where(total > 0, total + half, total - half)) / cells)


@formula("Pool")
def pool(stages: Stages, plan: Pool, x: Real) -> Real:
    if plan.averages:
        total = stages.keep("acc", stages.wrap(windows(stages, x, plan.window, 0).sum(axis=(4, 5))))
        pooled = average(stages, total, windows(stages, np.ones_like(x), plan.window, 0).sum(axis=(4, 5)))
    else:
        pooled = windows(stages, x, plan.window, -np.inf).max(axis=(4, 5))
    return stages.clamp(pooled, plan.low, plan.high)
