"""Functions of one code that a runtime evaluates in float32, through the C library."""

from dataclasses import dataclass

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.plans.protocol import Constants, Operand, Plan
from qarith.runtimes.measured.unary import EluSampling, Sampling
from qarith.tensor import QParams


def refuse_negative(operator: str, x: Array, zero_point: int) -> None:
    if (least := int(np.asarray(x).min())) < zero_point:
        raise UnsupportedError(
            f"{operator.upper()} of a negative value is an error on every runtime: "
            f"x holds the code {least}, below its zero point {zero_point}"
        )


@dataclass(frozen=True)
class Sampled(Plan):
    """`function` of the real value, in float32 steps. `method` says how the result becomes a code:

    - float32_away: times the reciprocal of the scale, with ties away from zero;
    - float32_even: the same plus the zero point, with ties to even;
    - truncated: divided by the scale, toward zero;
    - interpolated: by straight lines between 513 samples, for int16.
    """

    function: str
    input: QParams
    output: QParams
    method: str
    # Each a * b + c rounds once.
    fused: bool = False

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.input.zero_point),)

    def constants(self) -> dict[str, Constants]:
        sides = {"input": self.input, "output": self.output}
        return {side: {"scale": float(q.scale), "zero_point": q.zero_point} for side, q in sides.items()}

    @property
    def at_pole(self) -> float:
        """What LOG and RSQRT take for their value at 0 and below: that of the lowest and of the highest code."""
        lowest, highest = type_range(self.output.dtype)
        with np.errstate(over="ignore"):
            return float(
                self.output.scale * np.float32((lowest if self.function == "log" else highest) - self.output.zero_point)
            )

    @property
    def least_code(self) -> int:
        """For which the function is defined."""
        return self.input.zero_point if self.function in ("sqrt", "rsqrt") else type_range(self.input.dtype)[0]

    def refuse_undefined(self, x: Array) -> None:
        if self.function in ("sqrt", "rsqrt"):
            refuse_negative(self.function, x, self.least_code)


def plan_sampled(function: str, x: QParams, output: QParams, record: Sampling) -> Sampled:
    if (record.method == "interpolated") and x.dtype != np.int16:
        raise UnsupportedError(f"{function.upper()} has no interpolated method for {x.dtype}")
    if not all(2.0**-100 < side.scale < 2.0**100 for side in (x, output)):
        raise UnsupportedError(f"{function.upper()} was not measured at scales beyond 2**-100 and 2**100")
    if isinstance(record, EluSampling) and not record.has_expm1:
        function = "elu_by_exp"
    return Sampled(function, x, output, record.method, record.fused)
