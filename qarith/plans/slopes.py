"""Functions made of straight lines: RELU and its bounded kinds, LEAKY_RELU, ABS and PRELU."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.plans.conversion import Convert
from qarith.plans.plain import broadcast_shape
from qarith.plans.protocol import Constants, Operand
from qarith.plans.rescale import (
    EndsInRequantize,
    Requantize,
    Rescale,
    codes_between,
    require_one_type,
    scale_ratio,
)
from qarith.plans.spans import Span, StageSpan
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.unary import Clamping, FixedPointFunction
from qarith.tensor import QParams, QTensor

CLAMPS = {"relu": (0, None), "relu6": (0, 6), "relu_n1_to_1": (-1, 1), "relu_0_to_1": (0, 1)}


@dataclass(frozen=True, eq=False)
class TwoSlopes(EndsInRequantize):
    """From its zero point up, the input takes the output's rescaling. Below, it takes `negative` and then `sign`."""

    input_zero_point: int
    negative: Rescale
    sign: int = 1

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input_zero_point),)

    def spans(self, *inputs: Array) -> Iterator[StageSpan]:
        x = Span.of_codes(inputs[0].dtype, self.input_zero_point)
        yield StageSpan("positive_part", Span(0.0, x.high), rescale=self.output.rescale)
        yield StageSpan("negative_part", self._below_zero(Span(x.low, 0.0), *inputs), rescale=self.negative)

    def _below_zero(self, x: Span, *inputs: Array) -> Span:
        return x

    def constants(self) -> dict[str, Constants]:
        negative = {**self.negative.constants(), "sign": self.sign}
        return {"input": {"zero_point": self.input_zero_point}, "negative": negative, **self.output.constants()}


@dataclass(frozen=True, eq=False)
class Prelu(TwoSlopes):
    """Below its zero point, the input is first multiplied by alpha."""

    alpha_zero_point: int = 0

    def operands(self) -> tuple[Operand, ...]:
        return *super().operands(), Operand("alpha", self.alpha_zero_point)

    def _below_zero(self, x: Span, *inputs: Array) -> Span:
        return x.times(Span.of_codes(inputs[1].dtype, self.alpha_zero_point))

    def constants(self) -> dict[str, Constants]:
        return {"alpha": {"zero_point": self.alpha_zero_point}, **super().constants()}


def _negated(rescale: Rescale) -> Rescale:
    return replace(rescale, multiplier=np.asarray(-rescale.multiplier), scale=np.asarray(-rescale.scale))


def plan_clamp(function: str, x: QTensor, output: QParams, record: Clamping) -> Convert:
    written = output if record.rescales else x.qparams
    rescale = Rescale.by(record.rule, scale_ratio(x.qparams.scale, 1, written.scale, record.scale_arithmetic))
    stage = Requantize(rescale, written.zero_point, *codes_between(written, *CLAMPS[function]), x.dtype)
    return Convert(x.qparams.zero_point, output=stage, output_shape=x.shape)


def plan_abs(x: QTensor, output: QParams, record: FixedPointFunction) -> TwoSlopes:
    rescale = Rescale.by(record.rule, scale_ratio(x.qparams.scale, 1, output.scale, record.scale_arithmetic))
    return TwoSlopes(
        x.qparams.zero_point, _negated(rescale), output=Requantize.to(output, rescale), output_shape=x.shape
    )


def plan_leaky_relu(x: QTensor, output: QParams, alpha: float, runtime: RuntimeLike | None) -> TwoSlopes:
    ratio = float(scale_ratio(x.qparams.scale, 1, output.scale, "float32"))
    leak = float(scale_ratio(ratio, alpha, 1, "float32"))
    record = select(runtime, "leaky_relu", x.dtype.name, slope_sizes=(ratio, abs(leak)), negative_slope=leak).record
    if record.ratio_bits:
        slopes = np.ldexp(np.rint(np.ldexp([ratio, abs(leak)], record.ratio_bits)), -record.ratio_bits)
    else:
        slopes = scale_ratio(x.qparams.scale, [1, abs(alpha)], output.scale, record.scale_arithmetic)
    positive, negative = (Rescale.by(record.rule, slope) for slope in slopes)
    plan = TwoSlopes(x.qparams.zero_point, negative, output=Requantize.to(output, positive), output_shape=x.shape)
    if alpha >= 0:
        return plan
    # Unlike 2**31, a multiplier that rounds to -2**31 is not halved. It is then its own negation.
    signed = Rescale.by(record.rule, -negative.scale)
    if record.signed_multiplier:
        return replace(plan, negative=signed)
    return replace(plan, negative=signed if signed.multiplier == -(2**31) else negative, sign=-1)


def plan_prelu(x: QTensor, alpha: QTensor, output: QParams, runtime: RuntimeLike | None) -> Prelu:
    shape = broadcast_shape(x.shape, alpha.shape)
    record = select(runtime, "prelu", x.dtype.name, alpha_enlarges=shape != x.shape).record
    require_one_type("prelu", x.qparams, output)
    wanted = "uint8" if x.dtype == np.uint8 else "int8"
    if alpha.dtype != wanted:
        raise UnsupportedError(f"PRELU on {x.dtype} needs an alpha of {wanted}; the runtimes misread {alpha.dtype}")
    slopes = scale_ratio(x.qparams.scale, [1, alpha.qparams.scale], output.scale, record.scale_arithmetic)
    positive, negative = (Rescale.by(record.rule, slope) for slope in slopes)
    stage, alpha_zero_point = Requantize.to(output, positive), alpha.qparams.zero_point
    return Prelu(x.qparams.zero_point, negative, alpha_zero_point=alpha_zero_point, output=stage, output_shape=shape)
