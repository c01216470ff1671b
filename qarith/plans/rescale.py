"""The requantizing stage that most operators end in."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, choice, name_of, type_range
from qarith._support.domains import FLOAT_RULES, highest_shift
from qarith.errors import UnsupportedError
from qarith.fixedpoint.rescaling import quantize_multipliers
from qarith.plans.protocol import Constants, Operand, Plan, TensorType
from qarith.tensor import QParams, nearest_ties_away

FUSED_ACTIVATIONS = {"none": (None, None), "relu": (0, None), "relu6": (0, 6), "relu_n1_to_1": (-1, 1)}
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class VectorBody:
    """In each run of `run` consecutive values, those that fill whole vectors of `lanes` take another `rule`."""

    rule: str
    lanes: int
    run: int

    @property
    def length(self) -> int:
        return self.run - self.run % self.lanes

    def holds(self, positions: Array) -> Array:
        """Whether each of these flat positions lies in it."""
        return positions % self.run < self.length


def vector_body(rule: str | None, lanes: int, run: int) -> VectorBody | None:
    return VectorBody(rule, lanes, run) if rule is not None and run >= lanes else None


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplication by `scale`. The arrays hold one value, or one for each channel of the last axis."""

    rule: str
    multiplier: Array
    shift: Array
    scale: Array
    vector: VectorBody | None = None

    @classmethod
    def fixed(cls, rule: str, multiplier: ArrayLike, shift: ArrayLike, vector: VectorBody | None = None) -> Self:
        multiplier, shift = np.broadcast_arrays(np.array(multiplier, np.int64), np.array(shift, np.int64))
        return cls(rule, multiplier, shift, np.asarray(np.ldexp(multiplier, shift.astype(np.int32) - 31)), vector)

    @classmethod
    def by(cls, rule: str, scale: ArrayLike, vector: VectorBody | None = None) -> Self:
        scales = np.array(scale, np.float64)
        if np.count_nonzero(scales <= _LARGEST_FLOAT32) < scales.size:
            raise UnsupportedError(f"the scales give a multiplier of {scales.max():g}, beyond float32")
        multiplier, shift = quantize_multipliers(scales)
        for used in {rule, vector.rule if vector else rule}.difference(FLOAT_RULES):
            if np.count_nonzero(shift > highest_shift(used)):
                limit = f"2**{highest_shift(used)}"
                raise UnsupportedError(f"the scales give a multiplier of {scales.max():g}; rule {used} ends at {limit}")
        return cls(rule, multiplier, shift, scales, vector)

    @property
    def word_gain(self) -> Array:
        """The rule holds its operand times this in a 32-bit word, which can wrap. 0 where nothing wraps."""
        if self.rule in (*FLOAT_RULES, "double_16"):
            return np.zeros_like(self.scale)
        if self.rule == "single_shifted":
            return np.asarray(2.0 ** (self.shift + 1))
        if self.rule == "reduced_31":
            return np.asarray(2 * self.scale)
        return np.asarray(2.0**self.shift if self.rule.startswith("double") else self.scale)

    def throughout(self, rule: str) -> Self:
        return replace(self, rule=rule, vector=None)

    def constants(self) -> Constants:
        values = {name: getattr(self, name).tolist() for name in ("multiplier", "shift", "scale")}
        vector = {"vector_rule": self.vector.rule, "lanes": self.vector.lanes} if self.vector else {}
        return {"rule": self.rule, **values, **vector}


@dataclass(frozen=True, eq=False)
class Requantize(Plan):
    """Rescale an accumulator, add the zero point, and clamp to [low, high]."""

    rescale: Rescale
    zero_point: int
    low: int
    high: int
    dtype: np.dtype[Any]

    @classmethod
    def to(cls, output: QParams, rescale: Rescale, activation: str = "none") -> Self:
        return cls(rescale, output.zero_point, *activation_range(output, activation), output.dtype)

    def stage(self) -> Constants:
        return {**self.rescale.constants(), "zero_point": self.zero_point, "low": self.low, "high": self.high}

    def constants(self) -> dict[str, Constants]:
        return {"output": self.stage()}

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("acc", axes=("channel",)),)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(inputs[0].shape, self.dtype),)

    @property
    def output_stage(self) -> "Requantize":
        return self


@dataclass(frozen=True, eq=False)
class EndsInRequantize(Plan):
    """A plan whose accumulator goes through `output`. Both fields are given by name."""

    output: Requantize = field(kw_only=True)
    output_shape: Shape = field(kw_only=True)

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(self.output_shape, self.output.dtype),)

    @property
    def output_stage(self) -> Requantize:
        return self.output


def scale_ratio(a: ArrayLike, b: ArrayLike, divisor: ArrayLike, arithmetic: str) -> Array:
    """a * b / divisor, from float32 scales."""
    with np.errstate(over="ignore"):
        product = np.multiply(a, b, dtype=np.float64)
        if arithmetic != "float64":
            product = product.astype(np.float32)
        quotient = np.divide(product, divisor, dtype=np.float64)
        return np.asarray(quotient.astype(np.float32) if arithmetic == "float32" else quotient, np.float64)


def activation_range(output: QParams, activation: str) -> tuple[int, int]:
    """The codes that a fused activation lets through."""
    return codes_between(output, *FUSED_ACTIVATIONS[choice(activation, "activation", FUSED_ACTIVATIONS)])


def codes_between(output: QParams, low: int | None, high: int | None) -> tuple[int, int]:
    """The codes of two real bounds. None leaves an end open."""
    lowest, highest = type_range(output.dtype)

    def code(bound: int | None, open_end: int) -> int:
        if bound is None:
            return open_end
        if bound == 0:
            return output.zero_point
        steps = float(scale_ratio(bound, 1, output.scale, "float32"))
        if abs(steps) >= 2**31:
            raise UnsupportedError(f"the activation's bound {bound} is beyond int32 at scale {output.scale}")
        return min(max(output.zero_point + int(nearest_ties_away(steps)), lowest), highest)

    return code(low, lowest), code(high, highest)


def float_range(activation: str) -> tuple[float, float]:
    """The real values that a fused activation lets through."""
    low, high = FUSED_ACTIVATIONS[choice(activation, "activation", FUSED_ACTIVATIONS)]
    return -np.inf if low is None else float(low), np.inf if high is None else float(high)


def power_of_two_exponent(scale: float) -> int | None:
    """The exponent of a scale that the runtimes take for a power of two."""
    exponent = np.log2(np.float64(scale))
    return round(exponent) if abs(exponent - round(exponent)) < 0.001 else None


def require_one_type(operator: str, *tensors: QParams) -> None:
    """With zero points of 0, if it is int16."""
    *others, last = (name_of(qparams.dtype) for qparams in tensors)
    if set(others) != {last}:
        raise UnsupportedError(f"{operator.upper()} needs one type, not {', '.join(others)} and {last}")
    if tensors[0].dtype.itemsize > 2:
        raise UnsupportedError(f"no runtime rescales {last} in {operator.upper()}: give plain integers, with no scale")
    require_symmetric_int16(operator, *tensors)


def require_symmetric_int16(operator: str, *tensors: QParams) -> None:
    for qparams in tensors:
        if qparams.dtype == np.int16 and qparams.zero_point != 0:
            raise UnsupportedError(f"int16 {operator.upper()} needs zero points of 0, not {qparams.zero_point}")
