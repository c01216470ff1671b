"""Functions of one code that a runtime evaluates in float32, through the C library."""

from dataclasses import dataclass

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.errors import UnsupportedError
from qarith.plans.protocol import Constants, Operand, Plan
from qarith.runtimes.measured.unary import EluSampling, Sampling
from qarith.tensor import QParams


@dataclass(frozen=True)
class Domain:
    """The codes that a root is defined for."""

    operator: str
    least_code: int

    @property
    def refusal(self) -> str:
        problem = f"{self.operator.upper()} of a negative value is an error on every runtime"
        return f"{problem}, and x holds a code below its zero point {self.least_code}"

    def check(self, x: Array) -> None:
        if np.asarray(x).min() < self.least_code:
            raise UnsupportedError(self.refusal)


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
    # Those of a fused activation.
    bounds: tuple[int, int] | None = None
    operand: str = "x"

    def operands(self) -> tuple[Operand, ...]:
        return (Operand(self.operand, self.input.zero_point),)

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
    def output_range(self) -> tuple[int, int]:
        return self.bounds or type_range(self.output.dtype)

    @property
    def domain(self) -> Domain | None:
        return Domain(self.function, self.input.zero_point) if self.function in ("sqrt", "rsqrt") else None


def plan_sampled(function: str, x: QParams, output: QParams, record: Sampling) -> Sampled:
    if record.method == "interpolated" and x.dtype != np.int16:
        raise UnsupportedError(f"{function.upper()} has no interpolated method for {x.dtype}")
    if not all(2.0**-100 < side.scale < 2.0**100 for side in (x, output)):
        raise UnsupportedError(f"{function.upper()} was not measured at scales beyond 2**-100 and 2**100")
    if isinstance(record, EluSampling) and not record.has_expm1:
        function = "elu_by_exp"
    return Sampled(function, x, output, record.method, record.fused)
