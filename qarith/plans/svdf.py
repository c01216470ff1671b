"""SVDF: each filter takes one feature from the input, and each unit weighs the latest features of its filters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qarith._support.arguments import Array, Shape, type_range
from qarith.errors import DomainError, UnsupportedError
from qarith.plans.protocol import Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import EndsInRequantize, Requantize, Rescale, scale_ratio
from qarith.plans.spans import StageSpan
from qarith.plans.weighted import FloatFullyConnected, FullyConnected, Product
from qarith.runtimes.lookup import RuntimeLike, route, select
from qarith.runtimes.measured.svdf import NARROW
from qarith.tensor import QParams, QTensor

_INT16 = np.dtype(np.int16)


def _operands(input_zero_point: int = 0, state_zero_point: int = 0) -> tuple[Operand, ...]:
    return (
        Operand("x", input_zero_point, axes=("batch", "depth")),
        Operand("state", state_zero_point, "state", ("batch", "memory")),
    )


@dataclass(frozen=True, eq=False)
class Svdf(EndsInRequantize):
    """The state holds the last `memory` features of each filter, the oldest first.

    A feature enters it with `time`'s input zero point added, and wraps if that takes it out of `state_bits`. The depth
    of `time` runs over a unit's filters, and then over their memories.
    """

    features: FullyConnected
    time: Product
    memory: int
    state_bits: int

    locality: ClassVar[Locality] = "whole"

    def operands(self) -> tuple[Operand, ...]:
        return _operands(self.features.product.input_zero_point, self.time.input_zero_point)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return TensorType(self.output_shape, self.output.dtype), TensorType(inputs[1].shape, inputs[1].dtype)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        yield self.features.product.stage_span("feature.acc", inputs[0].dtype, self.features.output.rescale)
        yield self.time.stage_span("acc", inputs[1].dtype, self.output.rescale)

    def constants(self) -> dict[str, Constants]:
        feature = {"input_zero_point": self.features.product.input_zero_point, **self.features.output.stage()}
        state = {"zero_point": self.time.input_zero_point, "bits": self.state_bits}
        return {"feature": feature, "state": state, **self.output.constants()}


@dataclass(frozen=True, eq=False)
class FloatSvdf(Plan):
    features: FloatFullyConnected
    time_weights: Array
    bias: Array
    memory: int
    activation: str

    locality: ClassVar[Locality] = "whole"

    def operands(self) -> tuple[Operand, ...]:
        return _operands()

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        x, state = inputs
        return TensorType((len(x), len(self.bias)), x.dtype), TensorType(state.shape, state.dtype)


def count_units(x: Shape, weights: Shape, time_weights: Shape, bias: Array | None, state: Shape, rank: int) -> int:
    """The width of the output, after a check of every shape."""
    if len(weights) != 2 or len(time_weights) != 2 or weights[0] != time_weights[0] or 0 in weights + time_weights:
        layouts = "weights must be [filters, depth] and time_weights [filters, memory], and neither empty"
        raise DomainError(f"{layouts}, not {weights} and {time_weights}")
    (filters, depth), memory = weights, time_weights[1]
    if filters % rank:
        raise DomainError(f"{filters} filters do not make whole units of rank {rank}")
    if x[1:] != (depth,):
        raise DomainError(f"x must have shape [batch, {depth}], not {x}")
    if state != (x[0], filters * memory):
        raise DomainError(f"state must have shape {(x[0], filters * memory)}, not {state}")
    if bias is not None and bias.shape != (filters // rank,):
        raise DomainError(f"bias must have shape ({filters // rank},), not {bias.shape}")
    return filters // rank


def plan_float_svdf(
    batch: int,
    weights: Array,
    time_weights: Array,
    bias: Array | None,
    units: int,
    activation: str,
    runtime: RuntimeLike | None,
) -> FloatSvdf:
    if runtime is not None:
        route(runtime, "svdf", "float32", no_bias=bias is None)
    filters, memory = time_weights.shape
    features = FloatFullyConnected(weights, np.zeros(filters, np.float32), -np.inf, np.inf, (batch, filters))
    bias = np.zeros(units, np.float32) if bias is None else bias
    return FloatSvdf(features, time_weights.reshape(units, -1), bias, memory, activation)


def plan_svdf(
    x: QTensor,
    weights: QTensor,
    time_weights: QTensor,
    bias: Array | None,
    state: QParams,
    output: QParams,
    units: int,
    activation: str,
    runtime: RuntimeLike | None,
) -> Svdf:
    """No runtime applies the activation, or reads a zero point of the weights."""
    if state.dtype not in (np.int8, np.int16) or time_weights.dtype != state.dtype:
        given = f"{state.dtype} and {time_weights.dtype}"
        raise UnsupportedError(f"the state and time_weights must both be int16 or both int8, not {given}")
    if weights.dtype != x.dtype or output.dtype != x.dtype:
        raise UnsupportedError(f"SVDF does not take {x.dtype} by {weights.dtype} to {output.dtype}")
    types = NARROW if x.dtype == state.dtype == np.int8 else x.dtype.name
    has_both = x.qparams.zero_point != 0 and state.zero_point != 0
    record = select(
        runtime, "svdf", types, relu=activation == "relu", no_bias=bias is None, both_zero_points=has_both
    ).record
    batch, (filters, memory) = x.shape[0], time_weights.shape

    def rescale(a: QParams, b: QParams, divisor: QParams) -> Rescale:
        return Rescale.by(record.rule, scale_ratio(a.scale, b.scale, divisor.scale, record.scale_arithmetic))

    rails = type_range(state.dtype if record.saturates_to_state else _INT16)
    features = FullyConnected(
        Product.of(weights.data, 0, x.qparams.zero_point, None, 32),
        output=Requantize(rescale(x.qparams, weights.qparams, state), 0, *rails, _INT16),
        output_shape=(batch, filters),
    )
    zero_point = state.zero_point if record.uses_state_zero_point else 0
    time = Product.of(time_weights.data.reshape(units, -1), 0, zero_point, bias, 32)
    stage = Requantize.to(output, rescale(state, time_weights.qparams, output))
    return Svdf(features, time, memory, 8 * state.dtype.itemsize, output=stage, output_shape=(batch, units))
