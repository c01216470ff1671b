"""Where a plan's integers can leave their width, for these weights and any input."""

from collections.abc import Iterator
from math import ceil, log2, sqrt
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.ops.calls import Call
from qarith.ops.spec import Finding
from qarith.plans.binary import Mul
from qarith.plans.conversion import Convert
from qarith.plans.integer_lstm import GatePlan, IntegerLstm
from qarith.plans.layer_norm import LayerNorm
from qarith.plans.rescale import Rescale
from qarith.plans.weighted import Product

_LIMIT = 2**31


class Span(NamedTuple):
    """The least and the greatest value that a stage can take: one pair, or one for each channel."""

    low: Any
    high: Any

    @classmethod
    def centred(cls, dtype: np.dtype[Any], zero_point: int) -> "Span":
        return cls(*(float(rail - zero_point) for rail in type_range(dtype)))

    def times(self, other: "Span") -> "Span":
        corners = np.array([a * b for a in self for b in other])
        return Span(corners.min(axis=0), corners.max(axis=0))

    def overflows(self) -> Array:
        return np.atleast_1d((self.low < -_LIMIT) | (self.high >= _LIMIT))

    def peak(self) -> float:
        return float(np.abs(self).max())

    def bits_over(self) -> int:
        return max(1, ceil(log2(self.peak() / _LIMIT)))


def _sum_span(product: Product, dtype: np.dtype[Any]) -> Span:
    weights = product.weights.astype(np.int16) - np.int16(product.weight_zero_point)
    positive, negative = (part.sum(axis=1, dtype=np.float64) for part in (weights.clip(min=0), weights.clip(max=0)))
    low, high = Span.centred(dtype, product.input_zero_point)
    return Span(product.bias + positive * low + negative * high, product.bias + positive * high + negative * low)


def _channels(where: Array) -> str:
    return f" in {where.sum()} of {where.size} channels (first: {where.argmax()})" if where.size > 1 else ""


def _left_shift(stage: str, span: Span, rescale: Rescale) -> Iterator[Finding]:
    if rescale.rule.startswith("float"):
        return
    # Double rounding shifts before it multiplies. The other rules wrap only their result.
    gain = 2.0**rescale.shift if rescale.rule.startswith("double") else rescale.scale
    shifted = Span(span.low * gain, span.high * gain)
    if (where := shifted.overflows() & (rescale.shift > 0)).any():
        yield Finding(
            "left_shift_wrap",
            f"The left shift of {stage}, by up to {rescale.shift.max()} bits, can wrap{_channels(where)}: "
            "a large value then changes its sign instead of saturating.",
            f"Make the scale of its result {2 ** shifted.bits_over():,} times as large, or more.",
        )


def _rescaled_sum(stage: str, span: Span, bits: int, rescale: Rescale) -> Iterator[Finding]:
    if bits == 32 and (where := span.overflows()).any():
        yield Finding(
            "accumulator_overflow",
            f"The 32-bit accumulator of {stage} can overflow{_channels(where)}: it can reach {span.peak():,.0f}.",
            f"Make the scale of the weights or of the input {2 ** span.bits_over():,} times as large, or split the "
            "sum. With int16 input, an int64 bias gives a wider accumulator.",
        )
    yield from _left_shift(stage, span, rescale)


def _weighted(stage: str, product: Product, dtype: np.dtype[Any], rescale: Rescale) -> Iterator[Finding]:
    return _rescaled_sum(stage, _sum_span(product, dtype), product.bits, rescale)


def _normalized_span(norm: LayerNorm) -> Span:
    """No value of a row lies more than sqrt(width - 1) deviations from its mean."""
    reach = sqrt(norm.weight.size - 1) * np.abs(norm.weight.astype(np.float64))
    return Span(norm.bias / 1024 - reach, norm.bias / 1024 + reach)


def _gate(name: str, gate: GatePlan, dtype: np.dtype[Any], is_joint: bool) -> Iterator[Finding]:
    if is_joint:
        both = Span(*np.add(_sum_span(gate.input, dtype), _sum_span(gate.recurrent, dtype)))
        yield from _rescaled_sum(name, both, gate.input.bits, gate.input_rescale)
        return
    yield from _weighted(f"{name}.input", gate.input, dtype, gate.input_rescale)
    yield from _weighted(f"{name}.recurrent", gate.recurrent, dtype, gate.recurrent_rescale)
    if gate.peephole is not None:
        weights = gate.peephole.weights.astype(np.float64)
        products = Span(weights, weights).times(Span.centred(np.dtype(np.int16), 0))
        yield from _left_shift(f"{name}.peephole", products, gate.peephole.rescale)
    if gate.layer_norm is not None:
        yield from _left_shift(f"{name}.layer_norm", _normalized_span(gate.layer_norm), gate.layer_norm.rescale)


def _lstm(plan: IntegerLstm, dtype: np.dtype[Any]) -> Iterator[Finding]:
    for name, gate in plan.gates.items():
        yield from _gate(name, gate, dtype, plan.joint_accumulator)
    yield from _left_shift("hidden", Span(-(2.0**30), 2.0**30 - 1), plan.hidden.rescale)
    if plan.projection is not None and plan.projection_output is not None:
        yield from _weighted("the projection", plan.projection, dtype, plan.projection_output.rescale)


def overflow_hazards(call: Call) -> Iterator[Finding]:
    plan: Any = call.plan
    dtype = call.inputs[0].dtype
    if isinstance(plan, IntegerLstm):
        yield from _lstm(plan, dtype)
    elif isinstance(getattr(plan, "product", None), Product):
        yield from _weighted("the output", plan.product, dtype, plan.output.rescale)
    elif isinstance(plan, Mul):
        a, b = (Span.centred(dtype, zero_point) for zero_point in plan.zero_points)
        yield from _left_shift("the output", a.times(b), plan.output.rescale)
    elif isinstance(plan, Convert):
        yield from _left_shift("the output", Span.centred(dtype, plan.input_zero_point), plan.output.rescale)
