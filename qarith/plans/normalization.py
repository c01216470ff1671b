"""LOG_SOFTMAX and L2_NORMALIZATION over the last axis."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.plans.protocol import Constants, Operand
from qarith.plans.softmax import FixedPointSoftmax, OverRows, plan_exponent
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.tensor import QParams, QTensor


@dataclass(frozen=True, eq=False)
class FixedPointLogSoftmax(FixedPointSoftmax):
    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        yield StageSpan("sum", Span(2.0**19, 2.0**19 * inputs[0].shape[-1]))


@dataclass(frozen=True)
class Float32LogSoftmax(OverRows):
    """Codes in and out, float32 within."""

    input_scale: float
    is_fused: bool
    dtype: np.dtype[Any]

    def constants(self) -> dict[str, Constants]:
        return {"input": {"scale": self.input_scale}}


@dataclass(frozen=True)
class FloatLogSoftmax(OverRows):
    pass


@dataclass(frozen=True)
class L2Normalization(OverRows):
    """Each centred code times 2**7 / sqrt(sum of squares). Of those seven places, `code_shift` go into the code."""

    input_zero_point: int
    code_shift: int
    rule: str
    zero_point: int
    dtype: np.dtype[Any]

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input_zero_point, axes=("channel",)),)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        square = Span.of_codes(self.dtype, self.input_zero_point).peak() ** 2
        yield StageSpan("squares", Span(0.0, square * inputs[0].shape[-1]))

    def constants(self) -> dict[str, Constants]:
        return {
            "input": {"zero_point": self.input_zero_point, "code_shift": self.code_shift},
            "output": {"rule": self.rule, "zero_point": self.zero_point},
        }


@dataclass(frozen=True)
class FloatL2Normalization(OverRows):
    least_norm: float = 1e-6


def log_softmax_output(dtype: np.dtype[Any]) -> QParams:
    """Logarithms from -16 to 0."""
    return QParams(1 / 16, type_range(dtype)[1], dtype)


def l2_normalization_output(dtype: np.dtype[Any]) -> QParams:
    """Values from -1 to 1."""
    return QParams(1 / 128, 128 if dtype == np.uint8 else 0, dtype)


def _record(operator: str, x: QTensor, output: QParams, usual: QParams, runtime: RuntimeLike | None) -> Any:
    record = select(runtime, operator, x.dtype.name, rank=x.data.ndim, unusual_output=output != usual).record
    if output.dtype != x.dtype:
        raise UnsupportedError(f"{operator.upper()} cannot turn {x.dtype} into {output.dtype}")
    return record


def plan_log_softmax(x: QTensor, output: QParams, runtime: RuntimeLike | None) -> OverRows:
    record = _record("log_softmax", x, output, log_softmax_output(x.dtype), runtime)
    scale = float(x.qparams.scale)
    if record.method == "fixed_point":
        refusal = (
            "the fixed-point LOG_SOFTMAX of tflm and litert_ref is undefined for a row whose exponentials add up to "
            "4096; litert_opt and litert_xnnpack would do"
        )
        return FixedPointLogSoftmax(*plan_exponent("LOG_SOFTMAX", record.rule, scale), x.dtype, 4096 << 19, refusal)
    if scale > 2**16:
        raise UnsupportedError(f"LOG_SOFTMAX was not measured at an input scale of {scale:g}")
    return Float32LogSoftmax(scale, record.fuses_multiply_add, x.dtype)


def plan_l2_normalization(x: QTensor, output: QParams, runtime: RuntimeLike | None) -> OverRows:
    """A runtime that accepts another output writes the usual codes all the same."""
    usual = l2_normalization_output(x.dtype)
    record = _record("l2_normalization", x, output, usual, runtime)
    code_shift = 7 if record.scales_codes_first else 0
    return L2Normalization(x.qparams.zero_point, code_shift, record.rule, usual.zero_point, x.dtype)
