"""What goes wrong, without an error, in functions of one value and of two."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qarith._support.arguments import type_range
from qarith.errors import QarithError
from qarith.ops.spec import SPECS, Arguments, Finding
from qarith.plans.newton import Div
from qarith.plans.sampled import Sampled
from qarith.plans.slopes import TwoSlopes
from qarith.reference.backend import evaluate
from qarith.reference.exact import Real, to_float32
from qarith.reference.stages import Stages
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor


def _plan(operator: str, arguments: Arguments, runtime: Runtime) -> Any:
    """None if the runtime refuses the call, which is then no silent fault."""
    try:
        return SPECS[operator].call(**{**arguments, "runtime": runtime}).plan
    except QarithError:
        return None


def _output(arguments: Arguments, signal: str) -> QParams:
    return arguments.get("output_qparams") or arguments[signal].qparams


def ignored_activation(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    activation = arguments.get("activation", "none")
    is_asked = activation != "none" and not isinstance(arguments["a"], QTensor)
    if is_asked and (plan := _plan("add", arguments, runtime)) and plan.low == -np.inf:
        problem = f"The fused {activation} is not applied to {plan.dtype}."
        yield Finding("activation_ignored", problem, "Write it as MAXIMUM and MINIMUM.")


def oversized_shift(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    if isinstance(plan := _plan("div", arguments, runtime), Div) and plan.has_oversized_shift():
        problem = (
            "For a quotient far below one output step, the last shift is 32 places or more. "
            "Such a quotient can come out at a rail, and 0 / b one code too high."
        )
        yield Finding("oversized_shift", problem, "Multiply by the reciprocal, or divide in float32.")


def lost_sign(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    plan = _plan("leaky_relu", arguments, runtime)
    if isinstance(plan, TwoSlopes) and plan.sign < 0 and plan.negative.multiplier < 0:
        problem = (
            "Alpha's multiplier rounds to -2**31, whose negation overflows, so negative inputs get the wrong sign."
        )
        yield Finding("multiplier_sign", problem, "Change alpha or a scale in its last digit.")


def raw_comparison(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    a, b = arguments["a"], arguments["b"]
    if isinstance(a, QTensor) and isinstance(b, QTensor) and not a.qparams == b.qparams == _output(arguments, "a"):
        problem = "The three tensors are quantized differently, but codes are compared and passed on as they are."
        yield Finding("unequal_quantization", problem, "Give all three one scale and zero point.")


def raw_negation(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    if isinstance(x := arguments["x"], QTensor):
        output, problem = _output(arguments, "x"), f"The code {type_range(x.dtype)[0]} is negated to itself."
        if (output.scale, output.zero_point) != (x.qparams.scale, -x.qparams.zero_point):
            problem += " All codes are negated as they are, which does not suit the output's scale and zero point."
        yield Finding("raw_negation", problem, "Use MUL by -1.")


def unscaled_relu6(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    if isinstance(x := arguments["x"], QTensor) and x.qparams != _output(arguments, "x"):
        record = runtime.operators.get("relu6", {}).get(x.dtype.name)
        if record is not None and not record.rescales:
            problem = "The input's codes are clamped and never rescaled, but the output is quantized differently."
            advice = "Give the output the input's scale and zero point, or fuse RELU6 into the operator before it."
            yield Finding("unequal_quantization", problem, advice)


def codes_that_hang_on_the_last_bit(plan: Sampled) -> Real:
    """The input codes whose output changes if each inexact result of the C library is one float32 step up, or down."""

    def rounded_toward(direction: float) -> Callable[..., Real]:
        def c_library(stages: Stages, function: Callable[[Real], Real], v: Real) -> Real:
            true = function(v)
            moved = np.nextafter(true.astype(np.float32), np.float32(direction))
            return np.where(to_float32(true) == true, true, moved)

        return c_library

    lowest, highest = type_range(plan.input.dtype)
    codes = np.arange(lowest, highest + 1)
    usual = evaluate(Stages(), plan, codes)
    below, above = (evaluate(Stages({"c_library": rounded_toward(end)}), plan, codes) for end in (-np.inf, np.inf))
    return codes[(below != usual) | (above != usual)]


def last_bit_of_c_library(operator: str) -> Callable[[Arguments, Runtime], Iterator[Finding]]:
    def find(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
        plan = _plan(operator, arguments, runtime)
        if isinstance(plan, Sampled) and (count := len(codes_that_hang_on_the_last_bit(plan))):
            problem = f"At {count} input codes, the output depends on the last bit of a function of the C library."
            yield Finding("c_library", problem, "Allow a difference of one code there, or change a scale a little.")

    return find
