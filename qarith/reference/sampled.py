"""Functions of one code in float32, each step rounded as the runtime's C code rounds it."""

from __future__ import annotations

from collections.abc import Callable
from math import pi, sqrt
from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.activation import GELU_CUBIC, REAL_FUNCTIONS, erfc
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, multiply_add, saturate, to_float32, wrap
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import divide

if TYPE_CHECKING:
    from qarith.plans.sampled import Sampled

_INTERVALS = 512


@replaceable
def c_library(stages: Stages, function: Callable[[Real], Real], v: Real) -> Real:
    """A float32 function of the C library. qarith rounds it correctly; a real one may miss the last bit."""
    return to_float32(function(v))


def _gelu(stages: Stages, plan: Sampled, v: Real) -> Real:
    return v / 2 * c_library(stages, erfc, to_float32(v * to_float32(-sqrt(0.5))))


def _gelu_by_tanh(stages: Stages, plan: Sampled, v: Real) -> Real:
    cubic = multiply_add(to_float32(to_float32(to_float32(GELU_CUBIC) * v) * v), v, v, plan.fused)
    return v / 2 * to_float32(1 + c_library(stages, np.tanh, to_float32(to_float32(sqrt(2 / pi)) * cubic)))


def _logistic(stages: Stages, plan: Sampled, v: Real) -> Real:
    if plan.method == "float32_even":
        return REAL_FUNCTIONS["logistic"](v)
    return 1 / to_float32(1 + c_library(stages, np.exp, -v))


# Each gives a value that is yet to be rounded to float32.
_FUNCTIONS: dict[str, Callable[[Stages, Sampled, Real], Real]] = {
    "logistic": _logistic,
    "tanh": lambda stages, plan, v: c_library(stages, np.tanh, v),
    "elu": lambda stages, plan, v: np.where(v < 0, c_library(stages, np.expm1, v), v),
    "elu_by_exp": lambda stages, plan, v: np.where(v < 0, c_library(stages, np.exp, v) - 1, v),
    "gelu": _gelu,
    "gelu_by_tanh": _gelu_by_tanh,
    "exp": lambda stages, plan, v: c_library(stages, np.exp, v),
    "log": lambda stages, plan, v: np.where(v > 0, c_library(stages, np.log, v), plan.at_pole),
    "square": lambda stages, plan, v: v * v,
    "sqrt": lambda stages, plan, v: np.sqrt(v),
    "rsqrt": lambda stages, plan, v: np.where(v > 0, 1 / to_float32(np.sqrt(v)), plan.at_pole),
}


@np.errstate(divide="ignore")
def _value(stages: Stages, plan: Sampled, v: Real) -> Real:
    return to_float32(_FUNCTIONS[plan.function](stages, plan, v))


def _int16_range(scale: float) -> tuple[Real, Real, Real]:
    """The lowest real value, the highest, and the distance between them."""
    lowest, highest = to_float32(-32768 * scale), to_float32(32767 * scale)
    return lowest, highest, to_float32(highest - lowest)


def _samples(stages: Stages, plan: Sampled) -> Real:
    """In output codes, each less half of the error that a straight line makes midway to the next."""
    first, last, length = _int16_range(float(plan.input.scale))
    step, gain = length / _INTERVALS, to_float32(65536 / _int16_range(float(plan.output.scale))[2])
    points = multiply_add(np.arange(_INTERVALS + 1.0), step, first, plan.fused)
    values = _value(stages, plan, points)
    samples = away(to_float32(values[:-1] * gain))
    on_the_line = away(multiply_add(values[1:], gain, samples, plan.fused) / 2)
    on_the_curve = away(to_float32(_value(stages, plan, to_float32(points[:-1] + step / 2)) * gain))
    corrected = samples - away(to_float32(on_the_line - on_the_curve) / 2)
    # Where the function overflows float32, the correction is NaN, which the runtimes convert to 0.
    return np.nan_to_num(saturate(np.append(corrected, away(to_float32(_value(stages, plan, last) * gain))), 16))


def _interpolated(stages: Stages, plan: Sampled, centred: Real) -> Real:
    """An interval spans 128 codes. Its rise is held in 16 bits, and so is the result."""
    samples, position = _samples(stages, plan), saturate(centred, 16) + 32768
    interval = (position // 128).astype(np.intp)
    below, rise = stages.keep("sample", samples[interval]), np.diff(samples)[interval]
    stages.note("wrapped", wrap(rise, 16) != rise)
    return wrap(below + divide(stages, "interpolation", wrap(rise, 16) * (position % 128), 128, "half_up"), 16)


@formula("Sampled")
def sampled(stages: Stages, plan: Sampled, x: Real) -> Real:
    if plan.domain:
        plan.domain.check(x)
    centred = stages.tap("centred input", x - plan.input.zero_point)
    if plan.method == "interpolated":
        return _interpolated(stages, plan, centred)
    value = _value(stages, plan, to_float32(centred * float(plan.input.scale)))
    scale, zero_point, name = float(plan.output.scale), plan.output.zero_point, "conversion to an integer"
    if plan.method == "float32_even":
        codes = divide(stages, name, multiply_add(value, to_float32(1 / scale), zero_point, plan.fused), 1, "half_even")
    elif plan.method == "truncated":
        codes = divide(stages, name, to_float32(value / scale), 1, "trunc") + zero_point
    else:
        codes = divide(stages, name, to_float32(value * to_float32(1 / scale)), 1, "half_away") + zero_point
    return stages.clamp(codes, *plan.output_range)
