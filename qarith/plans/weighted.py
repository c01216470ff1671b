"""A sum of products with weights, then the output stage. On rows, that is FULLY_CONNECTED."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from qarith._support.arguments import Array, Shape, extremes, name_of, type_range
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.plans import routes
from qarith.plans.accumulator import USUAL, Accumulator
from qarith.plans.faults import Fault
from qarith.plans.protocol import Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import (
    EndsInRequantize,
    Requantize,
    Rescale,
    float_range,
    require_symmetric_int16,
    scale_ratio,
    vector_body,
)
from qarith.plans.routes import Route
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, Selection, arithmetic_for, select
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
        if bits == 64 and (largest_bias := max(map(abs, extremes(bias)))) + weights.shape[1] * 2**24 >= 2**47:
            raise UnsupportedError(f"a bias of {largest_bias} can take the accumulator beyond its defined 48 bits")
        return cls(weights, weight_zero_point, input_zero_point, bias, bits)

    @cached_property
    def centred_weights(self) -> Array:
        """Less their zero point, in a narrow type that holds them exactly. All time steps share them."""
        if not self.weight_zero_point:
            return self.weights
        return np.subtract(self.weights, self.weight_zero_point, dtype=np.result_type(self.weights, np.float32))

    def _weight_sums(self) -> tuple[Array, Array]:
        """Of each unit's centred weights: the positive ones, and the negative ones."""
        zero, offset = self.weight_zero_point, self.weight_zero_point * self.weights.shape[1]
        above, below = (side(self.weights, zero).sum(axis=1, dtype=np.float64) for side in (np.maximum, np.minimum))
        return above - offset, below - offset

    def span(self, input_type: np.dtype[Any]) -> Span:
        """Of each unit's accumulator, were it wide enough."""
        positive, negative = self._weight_sums()
        low, high = Span.of_codes(input_type, self.input_zero_point)
        return Span(self.bias + positive * low + negative * high, self.bias + positive * high + negative * low)

    def stage_span(self, stage: str, input_type: np.dtype[Any], rescale: Rescale) -> StageSpan:
        return StageSpan(stage, self.span(input_type), self.accumulator.narrowest(self.bits), rescale)

    def reach(self, input_type: np.dtype[Any]) -> Array:
        """A bound on the magnitude of each unit's accumulator."""
        largest_input = max(abs(code - self.input_zero_point) for code in type_range(input_type))
        positive, negative = self._weight_sums()
        return np.minimum((positive - negative) * largest_input + np.abs(self.bias), 2.0 ** (self.bits - 1))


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
class FloatWeighted(Plan):
    """weights @ x + bias, limited to [low, high]. Weights are [units, depth]."""

    weights: Array
    bias: Array
    low: float
    high: float
    output_shape: Shape

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.output_shape, inputs[0].dtype),)


@dataclass(frozen=True, eq=False)
class FloatFullyConnected(FloatWeighted):
    locality: ClassVar[Locality] = "row"


class Layer(NamedTuple):
    """What an operator with weights is given, beside its input and its geometry.

    A float layer has an array for `weights`, and no `output`.
    """

    operator: str
    weights: Any
    bias: Any
    output: QParams | None
    activation: str
    weight_bits: int
    runtime: RuntimeLike | None


def _matrix(weights: Array, bias: Array | None, route: Route) -> Array:
    """The weights as [units, depth]."""
    units = weights.shape[route.unit_axis]
    if bias is not None and bias.shape != (units,):
        raise DomainError(f"bias must have shape ({units},), not {bias.shape}")
    return weights.reshape(-1, units).T if route.depthwise else weights.reshape(units, -1)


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
    if np.count_nonzero(qparams.zero_point) or qparams.dtype != np.int8:
        raise UnsupportedError("per-channel weights must be int8 with zero points of 0")
    return 0


def _check_types(x: QParams, layer: Layer, output: QParams) -> None:
    weights, weight_type = layer.weights, "uint8" if x.dtype == np.uint8 else "int8"
    if weights.dtype != weight_type or output.dtype != x.dtype:
        given = f"{weights.dtype} weights and {output.dtype} output"
        raise UnsupportedError(f"{x.dtype} input needs {weight_type} weights and {x.dtype} output, not {given}")
    if layer.weight_bits == 4 and (weights.dtype != np.int8 or weights.data.min() < -8 or weights.data.max() > 7):
        raise DomainError("4-bit weights must be held as int8 codes from -8 to 7")
    require_symmetric_int16(layer.operator, x, output)


def _select(layer: Layer, types: str, route: Route) -> Selection:
    qparams = layer.weights.qparams
    is_uncentred = qparams.dtype == np.int8 and np.count_nonzero(qparams.zero_point) > 0
    traits = {
        "weight_zero_point": bool(is_uncentred),
        "per_channel": qparams.scale.size > 1,
        "has_bias": layer.bias is not None,
        "int4": layer.weight_bits == 4,
    }
    chosen = select(layer.runtime, layer.operator, types, **traits, **route.traits)
    if is_uncentred:
        detail = "with a zero point on int8 weights"
        arithmetic_for(
            chosen.runtime, layer.operator, types, detail, lambda r: types != WIDE and r.weight_zero_point != "refused"
        )
    return chosen


def integer_parts(x: QParams, layer: Layer, output: QParams, route: Route, shape: Shape) -> dict[str, Any]:
    """The fields of `Weighted`, for an output of this shape."""
    operator, weights, bias = layer.operator, layer.weights, layer.bias
    wide = x.dtype == np.int16 and (
        arithmetic_for(layer.runtime, operator, WIDE).without_bias if bias is None else bias.dtype == np.int64
    )
    types, zero_point = WIDE if wide else name_of(x.dtype), _weight_zero_point(weights, route.unit_axis)
    runtime, record = _select(layer, types, route)
    if zero_point and weights.dtype == np.int8 and record.weight_zero_point != "honoured":
        zero_point = 0
    _check_types(x, layer, output)
    matrix = _matrix(weights.data, bias, route)
    product = Product.of(matrix, zero_point, x.zero_point, bias, 64 if wide else 32)
    arithmetic = record.scale_arithmetic
    if not wide and weights.qparams.scale.size == 1:
        arithmetic = record.per_tensor_scale_arithmetic or arithmetic
    scale = scale_ratio(x.scale, weights.qparams.scale, output.scale, arithmetic)
    if wide:
        rescale, fault = Rescale.by(record.rule, scale), route.wide_fault(record, matrix)
    else:
        if not record.large_multipliers and np.count_nonzero(scale >= 256):
            detail = f"with a multiplier of {scale.max():g}"
            arithmetic_for(runtime, operator, types, detail, lambda record: record.large_multipliers)
        vector = vector_body(record.vector_rule, record.lanes, prod(shape) if record.flat_vectors else shape[-1])
        rescale = Rescale.by(route.rule(record, scale), scale, vector)
        if layer.weight_bits == 4 and record.shifts_int4 and product.span(x.dtype).peak() >= 2**27:
            product = replace(product, accumulator=Accumulator(28))
        fault = route.fault(record, matrix, zero_point, x.zero_point)
    if rescale.rule == "float64" and (reach := (product.reach(x.dtype) * scale).max()) >= 2**31 - 2**15:
        raise UnsupportedError(f"the result can be {reach:.3g} output steps; its conversion to int32 is undefined")
    stage = Requantize.to(output, rescale, layer.activation if record.applies_activation else "none")
    return {"product": replace(product, fault=fault) if fault else product, "output": stage, "output_shape": shape}


def float_parts(layer: Layer, route: Route, shape: Shape) -> dict[str, Any]:
    """The fields of `FloatWeighted`."""
    matrix, (low, high) = _matrix(layer.weights, layer.bias, route), float_range(layer.activation)
    bias = np.zeros(len(matrix), np.float32) if layer.bias is None else layer.bias
    return {"weights": matrix, "bias": bias, "low": low, "high": high, "output_shape": shape}


def plan_fully_connected(x: Any, layer: Layer, keep_num_dims: bool) -> Plan:
    shape = _dense_shape(x.shape, layer.weights.shape, keep_num_dims)
    route = routes.of_dense(layer.weights.shape, shape)
    if layer.output is None:
        return FloatFullyConnected(**float_parts(layer, route, shape))
    return FullyConnected(**integer_parts(x.qparams, layer, layer.output, route, shape))
