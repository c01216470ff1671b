"""LOGISTIC and TANH in fixed point, and every function of one float."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qarith._support.arguments import name_of
from qarith._support.domains import TABLE_SCALES
from qarith.errors import UnsupportedError
from qarith.fixedpoint.tables import table_input_scaling
from qarith.plans.protocol import Constants, Operand, Plan
from qarith.plans.rescale import Rescale, power_of_two_exponent, require_symmetric_int16
from qarith.plans.sampled import Sampled
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QParams


@dataclass(frozen=True)
class Activation16(Plan):
    """int16 in, Q0.15 out. `function` is logistic, tanh or identity.

    The polynomial method reads its input with `integer_bits`. The table method first takes it to units of 1 / 12288,
    as up(x * multiplier / 2**places).
    """

    function: str
    method: str
    integer_bits: int = 0
    multiplier: int = 0
    places: int = 0

    def stage(self) -> Constants:
        used = ("integer_bits",) if self.method == "polynomial" else ("multiplier", "places")
        return {name: getattr(self, name) for name in ("function", "method", *used)}

    def constants(self) -> dict[str, Constants]:
        return {"output": self.stage()}


def activation_at_power_of_two(function: str, method: str, exponent: int) -> Activation16:
    if method == "polynomial":
        return Activation16(function, method, integer_bits=15 + exponent)
    return Activation16(function, method, multiplier=3 << max(exponent + 12, 0), places=max(-12 - exponent, 0))


@dataclass(frozen=True, eq=False)
class FixedPointActivation8(Plan):
    """The input is rescaled to Q4.27. At `radius` from its zero point and beyond, the output is at a rail."""

    function: str
    zero_point: int
    rescale: Rescale
    radius: int

    def operands(self) -> tuple[Operand, ...]:
        return (Operand("x", self.zero_point),)

    def constants(self) -> dict[str, Constants]:
        return {"input": {"zero_point": self.zero_point, **self.rescale.constants(), "radius": self.radius}}


@dataclass(frozen=True)
class FloatActivation(Plan):
    function: str
    # The slope below 0 of LEAKY_RELU.
    alpha: float = 0.0


def usual_output(function: str, dtype: np.dtype[Any]) -> QParams:
    if dtype == np.int16:
        return QParams(2.0**-15, 0, dtype)
    lowest = 0 if dtype == np.uint8 else -128
    return QParams(1 / 256, lowest, dtype) if function == "logistic" else QParams(1 / 128, lowest + 128, dtype)


def _accepts(record: Any, output: QParams, usual: QParams) -> bool:
    if output.dtype == np.int16:
        return not record.exact_output_scale
    return (output.scale == usual.scale or record.unusual_output != "refused") and (
        output.zero_point == usual.zero_point or record.unusual_zero_point != "refused"
    )


def _plan_int16(function: str, x: QParams, output: QParams, polynomial: bool) -> Activation16:
    require_symmetric_int16(function, x, output)
    if power_of_two_exponent(output.scale) != -15:
        raise UnsupportedError(f"int16 {function.upper()} needs an output scale of 2**-15, not {output.scale}")
    if not TABLE_SCALES[0] <= x.scale < TABLE_SCALES[1]:
        raise UnsupportedError(f"int16 {function.upper()} is not defined for an input scale of {x.scale}")
    exponent = power_of_two_exponent(x.scale)
    if polynomial and exponent is not None and exponent in ((-12, -11) if function == "tanh" else (-12,)):
        return activation_at_power_of_two(function, "polynomial", exponent)
    multiplier, places = table_input_scaling(x.scale, function == "tanh")
    return Activation16(function, "table", multiplier=int(multiplier), places=int(places))


def plan_activation(
    function: str, x: QParams, output: QParams, runtime: RuntimeLike | None
) -> Activation16 | FixedPointActivation8 | Sampled:
    record = arithmetic_for(runtime, function, name_of(x.dtype))
    if output.dtype != x.dtype:
        raise UnsupportedError(f"{function.upper()} cannot turn {x.dtype} into {output.dtype}")
    usual = usual_output(function, x.dtype)
    if output != usual:
        detail = f"with an output other than {usual}"
        arithmetic_for(runtime, function, name_of(x.dtype), detail, lambda record: _accepts(record, output, usual))
    if x.dtype == np.int16:
        return _plan_int16(function, x, output, record.polynomial_at_powers_of_two)
    if record.method != "fixed_point":
        scale = (usual if record.unusual_output == "ignored" else output).scale
        zero_point = (usual if record.unusual_zero_point == "ignored" else output).zero_point
        return Sampled(function, x, QParams(scale, zero_point, x.dtype), record.method)
    rescale = Rescale.by(record.rule, float(x.scale) * 2**27)
    if x.dtype != np.int8 or rescale.shift < 0:
        raise UnsupportedError(f"fixed-point {function.upper()} needs int8 at a scale of 2**-28 or more, not {x}")
    return FixedPointActivation8(function, x.zero_point, rescale, (15 << 27) >> int(rescale.shift))
