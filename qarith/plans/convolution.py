"""CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV: a product with weights on each window of an image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.errors import DomainError
from qarith.limits import check_shape
from qarith.plans import routes
from qarith.plans.protocol import IMAGE_AXES, Locality, Operand, Plan
from qarith.plans.spans import Span, StageSpan
from qarith.plans.weighted import FloatWeighted, Layer, Weighted, float_parts, integer_parts
from qarith.plans.window import Pair, Window, plan_window
from qarith.tensor import QTensor


class Geometry(NamedTuple):
    stride: Pair
    dilation: Pair
    padding: str


@dataclass(frozen=True, eq=False)
class Convolution(Weighted):
    """The product's depth runs over the window's rows, then its columns, then the channels of a group.

    The input's channels and the units are each split into `groups` equal runs.
    """

    window: Window
    input_channels: int
    groups: int = 1

    locality: ClassVar[Locality] = "window"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.product.input_zero_point, axes=IMAGE_AXES),)


@dataclass(frozen=True, eq=False)
class DepthwiseConvolution(Convolution):
    """The depth runs over the window alone. Consecutive output channels share an input channel."""


@dataclass(frozen=True, eq=False)
class TransposedConvolution(Convolution):
    """The convolution of an image whose pixels have been spread `spacing` apart, with real zeros between them.

    `window` lies on that image, and the product has the kernel turned by half a circle.
    """

    spacing: Pair = (1, 1)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        """An output meets pixels only at taps that are `spacing` apart."""
        weights, (down, across) = self.product.weights, self.spacing
        kernels = weights.reshape(len(weights), *self.window.size, -1)
        met = (kernels[:, row::down, column::across] for row, column in first_taps(self.window, self.spacing))
        spans = [replace(self.product, weights=taps.reshape(len(weights), -1)).span(inputs[0].dtype) for taps in met]
        span = Span(np.min([span.low for span in spans], axis=0), np.max([span.high for span in spans], axis=0))
        yield next(super().spans(*inputs))._replace(span=span)


@dataclass(frozen=True, eq=False)
class FloatConvolution(FloatWeighted):
    window: Window
    input_channels: int
    groups: int = 1

    locality: ClassVar[Locality] = "window"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", axes=IMAGE_AXES),)


@dataclass(frozen=True, eq=False)
class FloatDepthwiseConvolution(FloatConvolution):
    pass


@dataclass(frozen=True, eq=False)
class FloatTransposedConvolution(FloatConvolution):
    spacing: Pair = (1, 1)


def first_taps(window: Window, spacing: Pair) -> Iterator[tuple[int, ...]]:
    """Each (row, column) of a window at which it can first meet a pixel of a spread image."""
    return product(*(range(min(taps, step)) for taps, step in zip(window.size, spacing, strict=True)))


def _kernel_size(weights: Shape, layout: str) -> Pair:
    if len(weights) != 4 or 0 in weights:
        raise DomainError(f"weights must have shape {layout} and not be empty, not {weights}")
    return weights[1], weights[2]


def _output_shape(x: Shape, window: Window, units: int) -> Shape:
    shape = x[0], *window.output, units
    check_shape(shape, "the output")
    return shape


def plan_convolution(x: Any, layer: Layer, geometry: Geometry) -> Plan:
    weights, layout = layer.weights.shape, "[units, height, width, channels / groups]"
    window = plan_window(x.shape, _kernel_size(weights, layout), *geometry)
    channels, units = x.shape[3], weights[0]
    if channels % weights[3]:
        raise DomainError(f"weights must have shape {layout} for {channels} channels, not {weights}")
    groups, shape = channels // weights[3], _output_shape(x.shape, window, units)
    if units % groups:
        raise DomainError(
            f"weights of shape {weights} make {groups} groups of {channels} channels, but not of {units} units"
        )
    route = routes.of_convolution(window, channels, groups, shape)
    sliding: dict[str, Any] = {"window": window, "input_channels": channels, "groups": groups}
    if layer.output is None:
        return FloatConvolution(**float_parts(layer, route, shape), **sliding)
    return Convolution(**integer_parts(x.qparams, layer, layer.output, route, shape), **sliding)


def plan_depthwise_convolution(x: Any, layer: Layer, geometry: Geometry) -> Plan:
    weights, layout = layer.weights.shape, "[1, height, width, channels * multiplier]"
    window = plan_window(x.shape, _kernel_size(weights, layout), *geometry)
    channels = x.shape[3]
    if weights[0] != 1 or weights[3] % channels:
        raise DomainError(f"weights must have shape {layout} for {channels} channels, not {weights}")
    shape = _output_shape(x.shape, window, weights[3])
    route = routes.of_depthwise(window, channels, shape)
    sliding: dict[str, Any] = {"window": window, "input_channels": channels}
    if layer.output is None:
        return FloatDepthwiseConvolution(**float_parts(layer, route, shape), **sliding)
    return DepthwiseConvolution(**integer_parts(x.qparams, layer, layer.output, route, shape), **sliding)


def transposed_size(image: Shape, kernel: Shape, stride: Pair, padding: str) -> Pair:
    """The usual height and width of the output."""
    sides = zip(image, kernel, stride, strict=True)
    height, width = (count * step if padding == "same" else (count - 1) * step + taps for count, taps, step in sides)
    return height, width


def _spread_window(forward: Window) -> Window:
    """`forward` is the window of the convolution that would take the output back to the input."""
    sides = zip(forward.output, forward.stride, forward.size, forward.leading, forward.image, strict=True)
    axes = [((count - 1) * step + 1, taps - 1 - pad, length + taps - 1) for count, step, taps, pad, length in sides]
    image, leading, padded = zip(*axes, strict=True)
    return Window(image, forward.size, (1, 1), (1, 1), leading, padded, forward.image)


def plan_transposed_convolution(x: Any, layer: Layer, stride: Pair, padding: str, size: Pair | None) -> Plan:
    weights, layout = layer.weights.shape, "[units, height, width, channels]"
    kernel = _kernel_size(weights, layout)
    if len(x.shape) != 4 or 0 in x.shape[1:] or x.shape[3] != weights[3]:
        raise DomainError(f"x must have shape [batch, height, width, {weights[3]}] with no empty image, not {x.shape}")
    size = size or transposed_size(x.shape[1:3], kernel, stride, padding)
    shape = x.shape[0], *size, weights[0]
    check_shape(shape, "the output")
    forward = plan_window(shape, kernel, stride, 1, padding)
    if forward.output != x.shape[1:3]:
        raise DomainError(f"an output of size {size} comes from an input of size {forward.output}, not {x.shape[1:3]}")
    check_shape((*size, *kernel, weights[3]), "the set of windows on one image")
    spread: dict[str, Any] = {"window": _spread_window(forward), "input_channels": weights[3], "spacing": stride}
    if layer.output is None:
        turned = layer._replace(weights=layer.weights[:, ::-1, ::-1])
        return FloatTransposedConvolution(**float_parts(turned, routes.Route(), shape), **spread)
    turned = layer._replace(weights=QTensor(layer.weights.data[:, ::-1, ::-1], layer.weights.qparams))
    route = routes.of_transposed(forward, weights[3], padding)
    return TransposedConvolution(**integer_parts(x.qparams, turned, layer.output, route, shape), **spread)
