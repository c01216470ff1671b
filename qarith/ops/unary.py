"""Functions of one value. A QTensor gives a QTensor, and floats give float32."""

from typing import Any

import numpy as np

from qarith._support.arguments import as_array, flag, real
from qarith._support.device import on_device
from qarith.errors import DomainError
from qarith.ops import elementwise_hazards as hazards
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.elementwise import float_case, neg_case, one_code_case, root_case
from qarith.ops.operands import Values, check_float_call, floats, per_tensor, quantized
from qarith.ops.plain import call_on_raw_codes, plain_call
from qarith.ops.quantizing import ON_FLOATS
from qarith.ops.spec import operator
from qarith.plans.activation import FloatActivation
from qarith.plans.slopes import CLAMPS
from qarith.plans.unary import plan_function
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor

_EIGHT_BITS, _SIGNED = ("int8", "uint8"), ("int8", "int16")


def _call(
    name: str,
    x: Any,
    output: QParams | None,
    runtime: RuntimeLike | None,
    backend: Backend,
    function: FloatActivation | None = None,
) -> Call[Signal]:
    """`function` is needed where options make it more than the operator's name."""
    function = function or FloatActivation(name)
    if not isinstance(x, QTensor):
        values = floats(x, "x", backend)
        check_float_call(name, output, runtime)
        return Call(function, (values,))
    output = per_tensor(x.qparams if output is None and name in CLAMPS else output)
    return Call(plan_function(name, function, quantized(x, "x", backend), output, runtime), (x.data,), output)


def _holds_floats(x: Any, backend: Backend) -> bool:
    return not isinstance(x, QTensor) and (on_device(x, "x", backend) or as_array(x, "x")).dtype.kind == "f"


@operator(cases=one_code_case)
def relu(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """max(x, 0). `output_qparams` default to those of x, as for the other kinds of `relu`."""
    return _call("relu", x, output_qparams, runtime, backend)


# Tied, because TFLM clamps the codes without rescaling them.
@operator(cases=one_code_case, hazards=hazards.unscaled_relu6, output_qparams="tied")
def relu6(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """x within [0, 6]. TFLM clamps the input's codes and never rescales them."""
    return _call("relu6", x, output_qparams, runtime, backend)


@operator(cases=one_code_case, types=_EIGHT_BITS)
def relu_n1_to_1(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """x within [-1, 1]."""
    return _call("relu_n1_to_1", x, output_qparams, runtime, backend)


@operator(cases=one_code_case, types=_EIGHT_BITS)
def relu_0_to_1(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """x within [0, 1]."""
    return _call("relu_0_to_1", x, output_qparams, runtime, backend)


@operator(cases=one_code_case, hazards=hazards.lost_sign)
def leaky_relu(
    x: Values,
    output_qparams: QParams | None = None,
    *,
    alpha: float = 0.2,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """x, or alpha * x where x is negative."""
    if not abs(real(alpha, "alpha")) <= float(np.finfo(np.float32).max):
        raise DomainError(f"alpha must fit float32, unlike {alpha}")
    function = FloatActivation("leaky_relu", float(np.float32(alpha)))
    return _call("leaky_relu", x, output_qparams, runtime, backend, function)


@operator(cases=one_code_case, types=_EIGHT_BITS)
def hard_swish(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """x * relu6(x + 3) / 6."""
    return _call("hard_swish", x, output_qparams, runtime, backend)


@operator(cases=one_code_case, types=("int8",), hazards=hazards.last_bit_of_c_library("elu"))
def elu(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """x, or exp(x) - 1 where x is negative."""
    return _call("elu", x, output_qparams, runtime, backend)


@operator(cases=one_code_case, hazards=hazards.last_bit_of_c_library("gelu"))
def gelu(
    x: Values,
    output_qparams: QParams | None = None,
    *,
    approximate: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """x times the normal distribution's share below x. With `approximate`, that share is taken from tanh."""
    function = FloatActivation("gelu_by_tanh" if flag(approximate, "approximate") else "gelu")
    return _call("gelu", x, output_qparams, runtime, backend, function)


@operator(cases=one_code_case, types=_SIGNED, hazards=hazards.last_bit_of_c_library("exp"))
def exp(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """e to the power of x. Codes go through a table."""
    return _call("exp", x, output_qparams, runtime, backend)


@operator(cases=root_case, domains={"x": "non_negative"}, types=_SIGNED, hazards=hazards.last_bit_of_c_library("log"))
def log(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """The natural logarithm. A code at or below the zero point gives the lowest code."""
    return _call("log", x, output_qparams, runtime, backend)


@operator(cases=root_case, domains={"x": "non_negative"}, types=_SIGNED)
def sqrt(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """The square root. Its code is rounded toward zero. A code below the zero point is refused."""
    return _call("sqrt", x, output_qparams, runtime, backend)


@operator(cases=root_case, domains={"x": "non_negative"}, types=_SIGNED)
def rsqrt(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """1 / sqrt(x). The zero point gives the highest code, and a code below it is refused."""
    return _call("rsqrt", x, output_qparams, runtime, backend)


@operator(cases=float_case, output_qparams=None, types=("float32",))
def square(x: Values, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu") -> Call[Signal]:
    """x * x, of floats."""
    return _call("square", floats(x, "x", backend), None, runtime, backend)


@operator(cases=one_code_case, types=_SIGNED)
def abs_(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """|x|, also of plain int32."""
    if isinstance(x, QTensor) or _holds_floats(x, backend):
        return _call("abs", x, output_qparams, runtime, backend)
    return plain_call("abs", {"x": x}, output_qparams, runtime)


@operator(cases=neg_case, quantizing=ON_FLOATS, output_qparams="tied", types=_SIGNED, hazards=hazards.raw_negation)
def neg(
    x: Values, output_qparams: QParams | None = None, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Signal]:
    """-x, also of plain signed integers. Codes are negated as they are, and the lowest stays the lowest."""
    if _holds_floats(x, backend):
        return _call("neg", x, output_qparams, runtime, backend)
    return call_on_raw_codes("neg", {"x": x}, output_qparams, runtime, (*_SIGNED, "int32", "int64"))
