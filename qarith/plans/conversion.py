"""QUANTIZE and DEQUANTIZE."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array, name_of
from qarith.plans.protocol import Constants, Operand, Plan, TensorType
from qarith.plans.rescale import EndsInRequantize, Requantize, Rescale, VectorBody, scale_ratio, vector_body
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for, select
from qarith.tensor import QParams, QTensor


@dataclass(frozen=True)
class Quantize(Plan):
    """float32 to codes. The vector body's `rule` is another `method`."""

    output: QParams
    method: str
    vector: VectorBody | None
    saturates: bool
    conversion_saturates: bool = False

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(inputs[0].shape, self.output.dtype),)

    def constants(self) -> dict[str, Constants]:
        return {"output": _described(self.output, self.method)}


@dataclass(frozen=True)
class Dequantize(Plan):
    input: QParams
    method: str
    vector: VectorBody | None

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input.zero_point),)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(inputs[0].shape, np.dtype(np.float32)),)

    def constants(self) -> dict[str, Constants]:
        return {"input": _described(self.input, self.method)}


@dataclass(frozen=True, eq=False)
class Convert(EndsInRequantize):
    """Codes to other codes."""

    input_zero_point: int

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input_zero_point),)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        yield StageSpan("acc", Span.of_codes(inputs[0].dtype, self.input_zero_point), rescale=self.output.rescale)

    def constants(self) -> dict[str, Constants]:
        return {"input": {"zero_point": self.input_zero_point}, **self.output.constants()}


def _described(qparams: QParams, method: str) -> Constants:
    return {"method": method, "scale": float(qparams.scale), "zero_point": qparams.zero_point}


def zero_point_record(runtime: RuntimeLike | None, operator: str, types: str, *sides: QParams) -> Any:
    """The record of an operator that some runtimes have for symmetric tensors only."""
    detail = "with a zero point" if any(side.zero_point for side in sides) else ""
    return arithmetic_for(runtime, operator, types, detail, lambda record: not detail or record.accepts_zero_points)


def plan_quantize(x: Array, output: QParams, runtime: RuntimeLike | None) -> Quantize:
    record = arithmetic_for(runtime, "quantize", f"float32->{output.dtype}")
    vector = vector_body(record.vector_method, record.lanes, x.size)
    return Quantize(output, record.method, vector, record.saturates, record.conversion_saturates)


def plan_dequantize(x: QTensor, runtime: RuntimeLike | None) -> Dequantize:
    record = zero_point_record(runtime, "dequantize", name_of(x.dtype), x.qparams)
    return Dequantize(x.qparams, record.method, vector_body(record.vector_method, record.lanes, x.data.size))


def plan_convert(x: QTensor, output: QParams, runtime: RuntimeLike | None) -> Convert:
    types = f"{x.dtype}->{output.dtype}"
    runtime = select(runtime, "quantize", types, ratio=scale_ratio(x.qparams.scale, 1, output.scale, "float32")).runtime
    record = zero_point_record(runtime, "quantize", types, x.qparams, output)
    ratio = scale_ratio(x.qparams.scale, 1, output.scale, record.scale_arithmetic)
    if record.ratio_bits:
        ratio = np.ldexp(np.rint(np.ldexp(ratio, record.ratio_bits)), -record.ratio_bits)
    rescale = Rescale.by(record.rule, ratio, vector_body(record.vector_rule, record.lanes, x.data.size))
    return Convert(x.qparams.zero_point, output=Requantize.to(output, rescale), output_shape=x.shape)
