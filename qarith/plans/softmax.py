"""SOFTMAX over the last axis."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.fixedpoint.rescaling import quantize_multiplier
from qarith.plans.protocol import Constants, Locality, Operand, Plan, TensorType
from qarith.plans.rescale import Rescale, require_symmetric_int16
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QParams, QTensor

# The int16 method's table of exp covers [-10, 0] with all 65,536 codes.
EXP_TABLE_STEP = 10 / 65535


class OverRows(Plan):
    """Each output depends on its row of the last axis."""

    locality: ClassVar[Locality] = "row"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", axes=("channel",)),)


@dataclass(frozen=True, eq=False)
class FixedPointSoftmax(OverRows):
    """Differences from the row's maximum are rescaled to Q5.26; those beyond `radius` count for nothing."""

    rescale: Rescale
    radius: int
    dtype: np.dtype[Any]
    # The runtimes abort, or overflow, once the sum of exponentials in Q12.19 reaches this.
    sum_limit: int
    refusal: str

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(inputs[0].shape, self.dtype),)

    def constants(self) -> dict[str, Constants]:
        return {"input": {**self.rescale.constants(), "radius": self.radius}}


@dataclass(frozen=True)
class Float32Softmax(OverRows):
    """Codes in and out, float32 within. `exponent_scale` is the input scale times beta."""

    exponent_scale: float
    output: QParams

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(inputs[0].shape, self.output.dtype),)

    def constants(self) -> dict[str, Constants]:
        output = {"scale": float(self.output.scale), "zero_point": self.output.zero_point}
        return {"input": {"scale": self.exponent_scale}, "output": output}


@dataclass(frozen=True)
class IntegerSumSoftmax(Float32Softmax):
    """Each exponential is rounded to 16 bits. Their sum gives a multiplier, which `rule` applies."""

    rule: str


@dataclass(frozen=True, eq=False)
class TableSoftmax(OverRows):
    """int16, through interpolated tables of exp and 1 / (1 + x) that are computed in `table_arithmetic`."""

    rescale: Rescale
    table_arithmetic: str
    # Otherwise a result of 32768 wraps.
    clamps_output: bool = True

    def constants(self) -> dict[str, Constants]:
        return {"input": self.rescale.constants()}


@dataclass(frozen=True)
class FloatSoftmax(OverRows):
    beta: float


def usual_output(input_type: np.dtype[Any], output_type: np.dtype[Any]) -> QParams:
    if input_type == np.int16:
        return QParams(2.0**-15, 0, output_type)
    return QParams(2.0 ** (-8 * output_type.itemsize), type_range(output_type)[0], output_type)


def plan_exponent(operator: str, rule: str, exponent_scale: float) -> tuple[Rescale, int]:
    """The rescaling of a difference from the row's maximum to Q5.26, and the largest difference that fits."""
    scale = min(exponent_scale * 2**26, 2**31 - 1)
    if scale <= 1:
        raise UnsupportedError(
            f"{operator} aborts where the input scale times beta, {exponent_scale:g}, is 2**-26 or less"
        )
    rescale = Rescale.fixed(rule, *quantize_multiplier(scale))
    if (rescale.shift > 7 and rule == "reduced") or (rescale.shift > 30 and rule == "single"):
        raise UnsupportedError(f"rule {rule} does not reach {operator}'s left shift of {rescale.shift}")
    return rescale, (31 << 26) >> int(rescale.shift)


def largest_sum(output_type: np.dtype[Any]) -> int:
    """Where a row's sum of exponentials leaves the fixed-point method undefined."""
    return 512 if output_type.itemsize == 1 else 4096


def _plan_fixed_point(rule: str, exponent_scale: float, dtype: np.dtype[Any]) -> FixedPointSoftmax:
    ones = largest_sum(dtype)
    refusal = (
        f"the fixed-point SOFTMAX is undefined for a row whose exponentials add up to {ones}: tflm and litert_ref "
        "abort or overflow, and CMSIS-NN's plain, DSP and Helium code each give another result; "
        "litert_opt and litert_xnnpack would do"
    )
    return FixedPointSoftmax(*plan_exponent("SOFTMAX", rule, exponent_scale), dtype, ones << 19, refusal)


def plan_softmax(
    x: QTensor, output: QParams, beta: float, runtime: RuntimeLike | None
) -> FixedPointSoftmax | Float32Softmax | TableSoftmax:
    record = arithmetic_for(runtime, "softmax", f"{x.dtype}->{output.dtype}")
    usual = usual_output(x.dtype, output.dtype)
    tolerance = 0 if record.exact_output_scale else 0.001
    if output.zero_point != usual.zero_point or abs(float(output.scale) / float(usual.scale) - 1) > tolerance:
        raise UnsupportedError(f"SOFTMAX needs the output {usual}, not {output}")
    if (record.method == "table") != (x.dtype == np.int16):
        raise UnsupportedError(f"SOFTMAX has no {record.method} method for {x.dtype}")
    exponent_scale = float(x.qparams.scale) * beta
    if record.method == "fixed_point":
        return _plan_fixed_point(record.rule, exponent_scale, output.dtype)
    if exponent_scale > 2**20:
        raise UnsupportedError(f"SOFTMAX was not measured where the input scale times beta is {exponent_scale:g}")
    if record.method == "float32":
        return Float32Softmax(float(np.float32(exponent_scale)), output)
    if record.method == "integer_sum":
        if x.shape[-1] > 32768:
            raise UnsupportedError("SOFTMAX's integer sum can overflow in rows over 32,768")
        return IntegerSumSoftmax(float(np.float32(exponent_scale)), output, record.rule)
    require_symmetric_int16("softmax", x.qparams)
    rescale = Rescale.by(record.rule, exponent_scale / EXP_TABLE_STEP)
    if rescale.shift > 15 or x.shape[-1] > 65536:
        raise UnsupportedError("int16 SOFTMAX overflows with an input scale times beta of 5, or rows over 65,536")
    return TableSoftmax(rescale, record.table_arithmetic, record.clamps_output)
