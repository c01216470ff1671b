"""QSYMM16 layer normalization."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from qarith._support.arguments import Array, integer
from qarith._support.domains import highest_shift
from qarith.errors import DomainError, UnsupportedError
from qarith.plans.protocol import Constants, Locality, Operand, Plan
from qarith.plans.rescale import Rescale, vector_body
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QTensor

OUTPUT_FRACTION_BITS = 12


@dataclass(frozen=True, eq=False)
class LayerNorm(Plan):
    """In the first `exact_columns`, z * weight + bias does not wrap. In the first `wrapping_columns`, each four
    squares do. `variance_guard` stands in for a variance below 1. In the vector body of `rescale`, the product's
    ties go up."""

    weight: Array
    bias: Array
    rescale: Rescale
    product_rounding: str
    variance_guard: int
    exact_columns: int
    wrapping_columns: int

    locality: ClassVar[Locality] = "row"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", axes=("channel",)),)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        # No value of a row lies more than sqrt(width - 1) deviations from its mean.
        reach = math.sqrt(self.weight.size - 1) * np.abs(self.weight.astype(np.float64))
        yield StageSpan("acc", Span(self.bias / 1024 - reach, self.bias / 1024 + reach), rescale=self.rescale)

    def parts(self) -> list[tuple[range, Self]]:
        """The columns of the vector body and those of the rest, each with a plan that has one rule throughout."""
        vector, width = self.rescale.vector, self.weight.size
        if vector is None:
            return [(range(width), self)]
        body = replace(self, rescale=self.rescale.throughout(vector.rule), product_rounding="half_up")
        tail = replace(self, rescale=self.rescale.throughout(self.rescale.rule))
        return [(range(vector.length), body), (range(vector.length, width), tail)]

    def stage(self) -> Constants:
        return {**self.rescale.constants(), "variance_guard": self.variance_guard, "low": -32768, "high": 32767}

    def constants(self) -> dict[str, Constants]:
        return {"output": self.stage()}


def _output_rescale(scale: float, rule: str, flushes_tiny_scale: bool) -> Rescale:
    if not 2.0**-44 <= scale < 2.0**18:
        raise DomainError(f"the layer-norm weight's scale must lie in [2**-44, 2**18), but is {scale:g}")
    if flushes_tiny_scale and scale < 2.0**-32:
        return Rescale.fixed(rule, 0, 0)
    fraction, exponent = math.frexp(scale)
    if exponent + OUTPUT_FRACTION_BITS > highest_shift(rule):
        raise UnsupportedError(f"rule {rule} does not reach a layer-norm weight scale of {scale:g}")
    return Rescale.fixed(rule, int(fraction * 2**31), exponent + OUTPUT_FRACTION_BITS)


def plan_layer_norm(weight: QTensor, bias: Array, variance_guard: int | None, runtime: RuntimeLike | None) -> LayerNorm:
    record = arithmetic_for(runtime, "qlstm_layer_norm", "int16")
    if weight.dtype != np.int16 or weight.qparams.axis is not None or weight.qparams.zero_point != 0:
        raise DomainError(f"the layer-norm weight must be int16 with one scale and no zero point, not {weight.qparams}")
    width = weight.data.size
    if weight.shape != (width,) or bias.shape != (width,) or not 1 <= width <= 2**20:
        raise DomainError(
            f"weight and bias must be vectors of one length up to 2**20, not {weight.shape}, {bias.shape}"
        )
    scale = weight.qparams.scale
    rescale = _output_rescale(float(scale), record.rule, record.flushes_tiny_scale)
    if variance_guard is not None:
        arithmetic_for(runtime, "qlstm_layer_norm", "int16", "with a variance guard", lambda r: r.variance_guard)
        guard = integer(variance_guard, "variance_guard", 0, 2**31 - 1)
    elif record.variance_guard:
        guard = min(max(1, int(np.float32(10000) * scale)), 2**31 - 1)
    else:
        guard = 1
    in_vectors = width - width % record.lanes
    exact = in_vectors if record.exact_vector_products else 0
    rescale = replace(rescale, vector=vector_body(record.vector_rule, record.lanes, width))
    summed_in_vectors = width - width % max(record.lanes // 2, 1) if record.half_vector_squares else in_vectors
    wrapping = summed_in_vectors - summed_in_vectors % 4 if record.wrapping_vector_squares else 0
    return LayerNorm(weight.data, np.array(bias), rescale, record.product_rounding, guard, exact, wrapping)
