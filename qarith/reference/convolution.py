"""The convolutions: each window of the image becomes a row of a product."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.backend import formula
from qarith.reference.exact import Real
from qarith.reference.requantize import requantize
from qarith.reference.stages import Stages
from qarith.reference.weighted import accumulate, float_output, float_product, windows

if TYPE_CHECKING:
    from qarith.plans.convolution import (
        Convolution,
        FloatConvolution,
        FloatTransposedConvolution,
        TransposedConvolution,
    )


def _groups(stages: Stages, plan: Convolution | FloatConvolution, x: Real, fill: int) -> Iterator[tuple[Real, slice]]:
    """For each group: its windows as [batch, row, column, depth], and its units."""
    patches, units = np.moveaxis(windows(stages, x, plan.window, fill), 3, -1), plan.output_shape[3] // plan.groups
    for group, own in enumerate(np.split(patches, plan.groups, axis=-1)):
        yield own.reshape(*own.shape[:3], prod(own.shape[3:])), slice(group * units, (group + 1) * units)
        stages.settle()


def _rows_by_unit(stages: Stages, plan: Convolution | FloatConvolution, x: Real, fill: int) -> Real:
    """[batch, row, column, unit, tap]: the window of each unit's own channel."""
    patches, units = windows(stages, x, plan.window, fill), plan.output_shape[3]
    channel = stages.tap("input channel of each unit", np.arange(units) // (units // plan.input_channels))
    by_channel = patches.reshape(*patches.shape[:4], prod(plan.window.size))
    return by_channel.take(channel.astype(np.intp), axis=3, mode="wrap")


def _spread(plan: TransposedConvolution | FloatTransposedConvolution, x: Real, fill: int) -> Real:
    image = np.full((len(x), *plan.window.image, plan.input_channels), float(fill))
    image[:, :: plan.spacing[0], :: plan.spacing[1]] = x
    return image


@formula("Convolution")
def convolution(stages: Stages, plan: Convolution, x: Real) -> Real:
    product = plan.product
    sums = [
        accumulate(stages, rows, replace(product, weights=product.weights[units], bias=product.bias[units]), False)
        for rows, units in _groups(stages, plan, x, product.input_zero_point)
    ]
    return requantize(stages, plan.output, np.concatenate(sums, axis=-1))


@formula("DepthwiseConvolution")
def depthwise_convolution(stages: Stages, plan: Convolution, x: Real) -> Real:
    rows = _rows_by_unit(stages, plan, x, plan.product.input_zero_point)
    return requantize(stages, plan.output, accumulate(stages, rows, plan.product, True))


@formula("TransposedConvolution")
def transposed_convolution(stages: Stages, plan: TransposedConvolution, x: Real) -> Real:
    return convolution(stages, plan, _spread(plan, x, plan.product.input_zero_point))


@formula("FloatConvolution")
def float_convolution(stages: Stages, plan: FloatConvolution, x: Real) -> Real:
    groups = _groups(stages, plan, x, 0)
    sums = [float_product(stages, rows, plan.weights[units], plan.bias[units], False) for rows, units in groups]
    return float_output(stages, plan, np.concatenate(sums, axis=-1))


@formula("FloatDepthwiseConvolution")
def float_depthwise_convolution(stages: Stages, plan: FloatConvolution, x: Real) -> Real:
    rows = _rows_by_unit(stages, plan, x, 0)
    return float_output(stages, plan, float_product(stages, rows, plan.weights, plan.bias, True))


@formula("FloatTransposedConvolution")
def float_transposed_convolution(stages: Stages, plan: FloatTransposedConvolution, x: Real) -> Real:
    return float_convolution(stages, plan, _spread(plan, x, 0))
