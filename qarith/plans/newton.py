"""DIV and RSQRT in fixed point, which take a reciprocal or an inverse root by Newton's method."""

from dataclasses import dataclass

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.plans.binary import Binary
from qarith.plans.plain import broadcast_shape
from qarith.plans.protocol import Constants, Operand
from qarith.plans.rescale import EndsInRequantize, Requantize, Rescale, require_one_type, scale_ratio
from qarith.plans.sampled import Domain
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.unary import FixedPointFunction
from qarith.tensor import QParams, QTensor

# 1 / sqrt(x) has this many fraction bits before it is rescaled.
_ROOT_BITS = 20


@dataclass(frozen=True, eq=False)
class InverseRoot(EndsInRequantize):
    """1 / sqrt(x), with `fraction_bits`, is requantized. The zero point gives the highest code."""

    input_zero_point: int
    fraction_bits: int = _ROOT_BITS

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input_zero_point),)

    def constants(self) -> dict[str, Constants]:
        return {"input": {"zero_point": self.input_zero_point}, **self.output.constants()}

    @property
    def domain(self) -> Domain:
        return Domain("rsqrt", self.input_zero_point)


@dataclass(frozen=True, eq=False)
class Div(Binary):
    """a, shifted left to fill 32 bits, times the reciprocal of b and the output's multiplier.

    The last shift undoes all that, so it differs for each pair, and for a small quotient it is 32 places or more.
    """

    # Otherwise such a shift has no one result, and is refused.
    counts_modulo_32: bool

    def places(self, a: Array, b: Array) -> Array:
        """The last shift of each pair of codes."""
        numerator, divisor = (
            np.subtract(x, z, dtype=np.float64) for x, z in zip((a, b), self.zero_points, strict=True)
        )
        signed = numerator * np.sign(divisor)
        spare_bits = 31 - np.frexp(np.where(signed < 0, signed + 1, signed))[1]
        return np.asarray(np.frexp(divisor)[1] - 1 + spare_bits - self.output.rescale.shift)

    def has_oversized_shift(self) -> bool:
        """It is longest for a numerator of 0 and the largest divisor."""
        rails = np.array(type_range(self.output.dtype))
        return bool(self.places(np.array(self.zero_points[0]), rails).max() > 31)

    @property
    def refusal(self) -> str:
        return f"DIV by 0 is an error or undefined, and b holds its zero point {self.zero_points[1]}"

    def refuse_undefined(self, a: Array, b: Array) -> None:
        if (b == self.zero_points[1]).any():
            raise UnsupportedError(self.refusal)
        if self.counts_modulo_32:
            return
        places = self.places(a, b)
        # Processors agree on 0 shifted by up to 63 places.
        if ((places < 0) | (places > np.where(a == self.zero_points[0], 63, 31))).any():
            raise UnsupportedError(
                "a quotient of DIV is so far from one output step that the last shift leaves 32 bits. "
                "A Cortex-M and a desktop then give different codes"
            )


def plan_inverse_root(x: QTensor, output: QParams, record: FixedPointFunction) -> InverseRoot:
    is_single = record.scale_arithmetic == "float32"
    root = np.sqrt(x.qparams.scale, dtype=np.float32 if is_single else np.float64)
    step = float(scale_ratio(root, output.scale, 1, record.scale_arithmetic))
    if not 0 < step < 2.0 ** (32 - _ROOT_BITS):
        raise UnsupportedError(f"RSQRT is not defined for an output scale of {output.scale:g} with this input scale")
    stage = Requantize.to(output, Rescale.by(record.rule, 2.0**-_ROOT_BITS / step))
    return InverseRoot(x.qparams.zero_point, output=stage, output_shape=x.shape)


def plan_div(a: QTensor, b: QTensor, output: QParams, activation: str, runtime: RuntimeLike | None) -> Div:
    record = select(runtime, "div", a.dtype.name).record
    require_one_type("div", a.qparams, b.qparams, output)
    divisor = scale_ratio(b.qparams.scale, output.scale, 1, record.scale_arithmetic)
    with np.errstate(divide="ignore"):
        rescale = Rescale.by("double", scale_ratio(a.qparams.scale, 1, divisor, record.scale_arithmetic))
    zero_points, shape = (a.qparams.zero_point, b.qparams.zero_point), broadcast_shape(a.shape, b.shape)
    stage = Requantize.to(output, rescale, activation)
    return Div(zero_points, record.counts_modulo_32, output=stage, output_shape=shape)
