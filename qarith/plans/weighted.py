"""FULLY_CONNECTED, CONV_2D and DEPTHWISE_CONV_2D: a sum of products, then the requantizing stage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, Self

import numpy as np

from qarith._support.arguments import Array, Shape, choice, type_range
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.plans import routes
from qarith.plans.accumulator import USUAL, Accumulator
from qarith.plans.faults import Fault
from qarith.plans.protocol import IMAGE_AXES, Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import (
    FUSED_ACTIVATIONS,
    EndsInRequantize,
    Requantize,
    Rescale,
    require_symmetric_int16,
    scale_ratio,
    vector_body,
)
from qarith.plans.routes import Route
from qarith.plans.spans import Span, StageSpan
from qarith.plans.window import Window, plan_window
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for, select
from qarith.runtimes.measured.weighted import WIDE
from qarith.tensor import QParams, QTensor


@dataclass(frozen=True, eq=False)
class Product:
    """(weights - weight_zero_point) @ (x - input_zero_point) + bias, in `bits` bits. Weights are [units, depth]."""

    weights: Array
    weight_zero_point: int
    input_zero_point: int
    bias: Array
    bits: int
    fault: Fault | None = None
    accumulator: Accumulator = USUAL

    @classmethod
    def of(cls, weights: Array, weight_zero_point: int, input_zero_point: int, bias: Any, bits: int) -> Self:
        bias = np.zeros(len(weights), np.int64) if bias is None else np.array(bias, np.int64)
        largest_bias = max(int(bias.max()), -int(bias.min()))
        if bits == 64 and largest_bias + weights.shape[1] * 2**24 >= 2**47:
            raise UnsupportedError(f"a bias of {largest_bias} can take the accumulator beyond its defined 48 bits")
        return cls(weights, weight_zero_point, input_zero_point, bias, bits)

    def span(self, input_type: np.dtype[Any]) -> Span:
        """Of each unit's accumulator, were it wide enough."""
        weights = self.weights.astype(np.int16) - np.int16(self.weight_zero_point)
        positive, negative = (part.sum(axis=1, dtype=np.float64) for part in (weights.clip(min=0), weights.clip(max=0)))
        low, high = Span.of_codes(input_type, self.input_zero_point)
        return Span(self.bias + positive * low + negative * high, self.bias + positive * high + negative * low)

    def stage_span(self, stage: str, input_type: np.dtype[Any], rescale: Rescale) -> StageSpan:
        return StageSpan(stage, self.span(input_type), self.accumulator.narrowest(self.bits), rescale)

    def reach(self, input_type: np.dtype[Any]) -> Array:
        """A bound on the magnitude of each unit's accumulator."""
        largest_input = max(abs(code - self.input_zero_point) for code in type_range(input_type))
        weight_sums = np.abs(self.weights.astype(np.int16) - self.weight_zero_point).sum(axis=1, dtype=np.float64)
        return np.minimum(weight_sums * largest_input + np.abs(self.bias), 2.0 ** (self.bits - 1))


@dataclass(frozen=True, eq=False)
class Weighted(EndsInRequantize):
    product: Product

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        yield self.product.stage_span("acc", inputs[0].dtype, self.output.rescale)

    def faults(self) -> tuple[Fault, ...]:
        return (self.product.fault,) if self.product.fault else ()

    def constants(self) -> dict[str, Constants]:
        zero_points = {name: getattr(self.product, name) for name in ("input_zero_point", "weight_zero_point")}
        word = self.product.accumulator.constants(self.product.bits)
        return {"acc": {**zero_points, **word}, **self.output.constants()}


@dataclass(frozen=True, eq=False)
class FullyConnected(Weighted):
    locality: ClassVar[Locality] = "row"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.product.input_zero_point, axes=("depth",)),)


@dataclass(frozen=True, eq=False)
class Convolution(Weighted):
    """The product's depth runs over the window's rows, then its columns, then the channels."""

    window: Window
    input_channels: int

    locality: ClassVar[Locality] = "window"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.product.input_zero_point, axes=IMAGE_AXES),)


@dataclass(frozen=True, eq=False)
class DepthwiseConvolution(Convolution):
    """The depth runs over the window alone. Consecutive output channels share an input channel."""


@dataclass(frozen=True, eq=False)
class FloatFullyConnected(Plan):
    weights: Array
    bias: Array
    low: float
    high: float
    output_shape: Shape

    locality: ClassVar[Locality] = "row"

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.output_shape, inputs[0].dtype),)


def _check_bias(bias: Array | None, units: int) -> None:
    if bias is not None and bias.shape != (units,):
        raise DomainError(f"bias must have shape ({units},), not {bias.shape}")


def _dense_shape(x: Shape, weights: Shape, keep_num_dims: bool) -> Shape:
    if len(weights) != 2 or 0 in weights:
        raise DomainError(f"weights must have shape [units, depth] and not be empty, not {weights}")
    units, depth = weights
    if prod(x) % depth or (keep_num_dims and x[-1:] != (depth,)):
        raise DomainError(f"x has shape {x}, which does not split into rows of {depth}, the depth of the weights")
    shape = (*x[:-1], units) if keep_num_dims else (prod(x) // depth, units)
    check_shape(shape, "the output")
    return shape


def _weight_zero_point(weights: QTensor, unit_axis: int) -> int:
    qparams = weights.qparams
    if qparams.axis is None:
        return qparams.zero_point
    if qparams.axis % len(weights.shape) != unit_axis:
        raise DomainError(f"per-channel weights need their scales along axis {unit_axis}, not {qparams.axis}")
    if qparams.zero_point.any() or qparams.dtype != np.int8:
        raise UnsupportedError("per-channel weights must be int8 with zero points of 0")
    return 0


def _record(
    operator: str, types: str, weights: QTensor, has_bias: bool, route: Route, runtime: RuntimeLike | None
) -> Any:
    is_uncentred = weights.dtype == np.int8 and bool(np.any(weights.qparams.zero_point))
    stated = {"weight_zero_point": is_uncentred, "per_channel": weights.qparams.scale.size > 1, **route.traits}
    runtime, record = select(runtime, operator, types, has_bias=has_bias, **stated)
    if is_uncentred:
        detail = "with a zero point on int8 weights"
        arithmetic_for(runtime, operator, types, detail, lambda r: types != WIDE and r.weight_zero_point != "refused")
    return record


def _stages(
    operator: str,
    x: QParams,
    weights: QTensor,
    route: Route,
    bias: Array | None,
    output: QParams,
    activation: str,
    runtime: RuntimeLike | None,
) -> tuple[Product, Requantize]:
    wide = x.dtype == np.int16 and (
        arithmetic_for(runtime, operator, WIDE).without_bias if bias is None else bias.dtype == np.int64
    )
    unit_axis = 3 if route.depthwise else 0
    types, zero_point = WIDE if wide else x.dtype.name, _weight_zero_point(weights, unit_axis)
    record = _record(operator, types, weights, bias is not None, route, runtime)
    if zero_point and weights.dtype == np.int8 and record.weight_zero_point != "honoured":
        zero_point = 0
    weight_type = "uint8" if x.dtype == np.uint8 else "int8"
    if weights.dtype != weight_type or output.dtype != x.dtype:
        given = f"{weights.dtype} weights and {output.dtype} output"
        raise UnsupportedError(f"{x.dtype} input needs {weight_type} weights and {x.dtype} output, not {given}")
    require_symmetric_int16(operator, x, output)
    units = weights.shape[unit_axis]
    _check_bias(bias, units)
    matrix = np.moveaxis(weights.data, unit_axis, 0).reshape(units, -1)
    product = Product.of(matrix, zero_point, x.zero_point, bias, 64 if wide else 32)
    arithmetic = record.scale_arithmetic
    if not wide and weights.qparams.scale.size == 1:
        arithmetic = record.per_tensor_scale_arithmetic or arithmetic
    scale = scale_ratio(x.scale, weights.qparams.scale, output.scale, arithmetic)
    if wide:
        rescale, fault = Rescale.by(record.rule, scale), route.wide_fault(record, matrix)
    else:
        if not record.large_multipliers and scale.max() >= 256:
            detail = f"with a multiplier of {scale.max():g}"
            arithmetic_for(runtime, operator, types, detail, lambda record: record.large_multipliers)
        rescale = Rescale.by(route.rule(record, scale), scale, vector_body(record.vector_rule, record.lanes, units))
        fault = route.fault(record, matrix, zero_point, x.zero_point)
    if rescale.rule == "float64" and (reach := (product.reach(x.dtype) * scale).max()) >= 2**31 - 2**15:
        raise UnsupportedError(f"the result can be {reach:.3g} output steps; its conversion to int32 is undefined")
    return replace(product, fault=fault), Requantize.to(output, rescale, activation)


def plan_fully_connected(
    x: QTensor,
    weights: QTensor,
    bias: Array | None,
    output: QParams,
    keep_num_dims: bool,
    activation: str,
    runtime: RuntimeLike | None,
) -> FullyConnected:
    shape = _dense_shape(x.shape, weights.shape, keep_num_dims)
    route = routes.of_dense(weights.shape, shape)
    product, stage = _stages("fully_connected", x.qparams, weights, route, bias, output, activation, runtime)
    return FullyConnected(product, output=stage, output_shape=shape)


def plan_float_fully_connected(
    x: Array, weights: Array, bias: Array | None, keep_num_dims: bool, activation: str
) -> FloatFullyConnected:
    shape = _dense_shape(x.shape, weights.shape, keep_num_dims)
    _check_bias(bias, len(weights))
    low, high = FUSED_ACTIVATIONS[choice(activation, "activation", FUSED_ACTIVATIONS)]
    bias = np.zeros(len(weights), np.float32) if bias is None else bias
    return FloatFullyConnected(weights, bias, -np.inf if low is None else low, np.inf if high is None else high, shape)


def plan_convolution(
    x: QTensor,
    weights: QTensor,
    bias: Array | None,
    output: QParams,
    operator: str,
    geometry: tuple[Any, Any, str],
    activation: str,
    runtime: RuntimeLike | None,
) -> Convolution:
    """`geometry` is stride, dilation and padding."""
    depthwise = operator == "depthwise_conv_2d"
    layout = "[1, height, width, channels * multiplier]" if depthwise else "[units, height, width, channels]"
    if len(weights.shape) != 4 or 0 in weights.shape:
        raise DomainError(f"weights must have shape {layout} and not be empty, not {weights.shape}")
    window = plan_window(x.shape, weights.shape[1:3], *geometry)
    channels, unit_axis = x.shape[3], 3 if depthwise else 0
    if (weights.shape[0] != 1 or weights.shape[3] % channels) if depthwise else weights.shape[3] != channels:
        error = DomainError if depthwise or channels % weights.shape[3] else UnsupportedError
        grouped = "" if error is DomainError else "; grouped convolution is not supported"
        raise error(f"weights must have shape {layout} for {channels} channels, not {weights.shape}{grouped}")
    shape = (x.shape[0], *window.output, weights.shape[unit_axis])
    check_shape(shape, "the output")
    route = (routes.of_depthwise if depthwise else routes.of_convolution)(window, channels, shape)
    product, stage = _stages(operator, x.qparams, weights, route, bias, output, activation, runtime)
    kind = DepthwiseConvolution if depthwise else Convolution
    return kind(product, window, channels, output=stage, output_shape=shape)
