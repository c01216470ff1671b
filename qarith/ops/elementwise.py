"""Functions of two values, broadcast. QTensors give a QTensor; floats, int32 and int64 give an array of their type."""

from typing import Any

import numpy as np

from qarith._support.arguments import flag
from qarith.errors import DomainError
from qarith.ops import elementwise_hazards as hazards
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases import elementwise as cases
from qarith.ops.operands import Values, per_tensor, quantized
from qarith.ops.plain import INTEGERS, call_on_raw_codes, plain_call
from qarith.ops.quantizing import ADDING, ON_FLOATS, Quantizing
from qarith.ops.spec import Domains, operator
from qarith.plans.binary import plan_add, plan_mul
from qarith.plans.newton import plan_div
from qarith.plans.slopes import plan_prelu
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor

_PAIR = ("a", "b")
_DIVISOR: Domains = {"b": "non_zero"}
_SIGNED = ("int8", "int16", "int32", "int64")


def _sum(
    name: str,
    a: Any,
    b: Any,
    output: QParams | None,
    activation: str,
    pot_scale_int16: bool,
    runtime: RuntimeLike | None,
) -> Call[Signal]:
    shifts = flag(pot_scale_int16, "pot_scale_int16")
    if not isinstance(a, QTensor):
        return plain_call(name, {"a": a, "b": b}, output, runtime, activation)
    output = per_tensor(output)
    plan = plan_add(name, quantized(a, "a"), quantized(b, "b"), output, activation, shifts, runtime)
    return Call(plan, (a.data, b.data), output)


@operator(signals=_PAIR, cases=cases.add_case, quantizing=ADDING, hazards=hazards.ignored_activation)
def add(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    activation: str = "none",
    pot_scale_int16: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """a + b. With `pot_scale_int16`, LiteRT only shifts int16 operands whose scales are powers of two."""
    return _sum("add", a, b, output_qparams, activation, pot_scale_int16, runtime)


@operator(signals=_PAIR, cases=cases.add_case, quantizing=ADDING)
def sub(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    activation: str = "none",
    pot_scale_int16: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """a - b, with the options of `add`."""
    return _sum("sub", a, b, output_qparams, activation, pot_scale_int16, runtime)


@operator(signals=_PAIR, cases=cases.squared_difference_case, types=("int8", "int16"))
def squared_difference(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """(a - b) ** 2."""
    return _sum("squared_difference", a, b, output_qparams, "none", False, runtime)


@operator(signals=_PAIR, cases=cases.mul_case)
def mul(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    activation: str = "none",
    same_tensor: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """a * b. `same_tensor` says that a model gives one tensor as both, which XNNPACK then squares by a table."""
    is_square = flag(same_tensor, "same_tensor")
    if not isinstance(a, QTensor):
        return plain_call("mul", {"a": a, "b": b}, output_qparams, runtime, activation)
    output, a, b = per_tensor(output_qparams), quantized(a, "a"), quantized(b, "b")
    if is_square and not (a.qparams == b.qparams and np.array_equal(a.data, b.data)):
        raise DomainError("with same_tensor, a and b must be equal")
    plan = plan_mul(a, b, output, activation, is_square, runtime)
    return Call(plan, (a.data, b.data)[: len(plan.operands())], output)


@operator(signals=_PAIR, cases=cases.div_case, quantizing=ON_FLOATS, domains=_DIVISOR, hazards=hazards.oversized_shift)
def div(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    activation: str = "none",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """a / b; of integers, toward zero. As in the runtimes, a quotient of under half an output step is wrong."""
    if not isinstance(a, QTensor):
        return plain_call("div", {"a": a, "b": b}, output_qparams, runtime, activation)
    output, b = per_tensor(output_qparams), quantized(b, "b")
    return Call(plan_div(quantized(a, "a"), b, output, activation, runtime), (a.data, b.data), output)


@operator(signals=("x", "alpha"), cases=cases.prelu_case, quantizing=Quantizing(types={"alpha": "int8"}))
def prelu(
    x: Values,
    alpha: Values,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """x, or alpha * x where x is negative. With int16 codes, alpha is int8."""
    if not isinstance(x, QTensor):
        return plain_call("prelu", {"x": x, "alpha": alpha}, output_qparams, runtime, types=())
    output, alpha = per_tensor(output_qparams), quantized(alpha, "alpha")
    return Call(plan_prelu(quantized(x), alpha, output, runtime), (x.data, alpha.data), output)


@operator(signals=_PAIR, cases=cases.extremum_case, output_qparams="tied", hazards=hazards.raw_comparison)
def maximum(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The greater of a and b. Codes are compared and passed on as they are, whatever their scales."""
    return call_on_raw_codes("maximum", {"a": a, "b": b}, output_qparams, runtime, INTEGERS)


@operator(signals=_PAIR, cases=cases.extremum_case, output_qparams="tied", hazards=hazards.raw_comparison)
def minimum(
    a: Values,
    b: Values,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The lesser of a and b, as for `maximum`."""
    return call_on_raw_codes("minimum", {"a": a, "b": b}, output_qparams, runtime, INTEGERS)


_floor_operator = operator(
    signals=_PAIR,
    cases=cases.floor_division_case,
    quantizing=ON_FLOATS,
    domains=_DIVISOR,
    output_qparams=None,
    types=_SIGNED[:3],
)


@_floor_operator
def floor_div(a: Values, b: Values, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu") -> Call[Signal]:
    """a // b, of floats or plain signed integers."""
    return plain_call("floor_div", {"a": a, "b": b}, None, runtime, types=_SIGNED)


@_floor_operator
def floor_mod(a: Values, b: Values, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu") -> Call[Signal]:
    """a % b, of floats or plain signed integers. It has b's sign."""
    return plain_call("floor_mod", {"a": a, "b": b}, None, runtime, types=_SIGNED)
