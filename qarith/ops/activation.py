"""Logistic, tanh and softmax. A QTensor gives a QTensor, and floats give float32."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import reals
from qarith.errors import DomainError
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.elementwise import activation_case, softmax_case
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.runtime_hazards import softmax_hazards
from qarith.ops.spec import operator
from qarith.plans import activation as activations
from qarith.plans import softmax as softmaxes
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


def _activate(
    function: str, x: Any, output: QParams | None, runtime: RuntimeLike | None, backend: Backend
) -> Call[Signal]:
    if not isinstance(x, QTensor):
        values = floats(x, "x", backend)
        check_float_call(function, output, runtime)
        return Call(activations.FloatActivation(function), (values,))
    output = per_tensor(activations.usual_output(function, x.dtype) if output is None else output)
    plan = activations.plan_activation(function, quantized(x, "x", backend).qparams, output, runtime)
    return Call(plan, (x.data,), output)


@operator(cases=activation_case, output_qparams=partial(activations.usual_output, "logistic"))
def logistic(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """1 / (1 + exp(-x)). The output defaults to scale 1/256 from the lowest code, or for int16 to scale 2**-15."""
    return _activate("logistic", x, output_qparams, runtime, backend)


@operator(cases=activation_case, output_qparams=partial(activations.usual_output, "tanh"))
def tanh(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """tanh(x). The output defaults to scale 1/128 about the middle code, or for int16 to scale 2**-15."""
    return _activate("tanh", x, output_qparams, runtime, backend)


@operator(
    cases=softmax_case, output_qparams=lambda dtype: softmaxes.usual_output(dtype, dtype), hazards=softmax_hazards
)
def softmax(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    beta: float = 1.0,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """softmax(beta * x) over the last axis. The output defaults as for `logistic`.

    int8 input may also give int16, with scale 2**-16 and zero point -32768.
    """
    gain = reals(beta, "beta", np.float32)
    if gain.ndim or gain <= 0:
        raise DomainError(f"beta must be one positive number, not {beta!r:.40}")
    values = quantized(x, "x", backend).data if isinstance(x, QTensor) else floats(x, "x", backend)
    if values.shape[-1:] in ((), (0,)):
        raise DomainError(f"softmax needs a last axis that is not empty, but x has shape {values.shape}")
    if not isinstance(x, QTensor):
        check_float_call("softmax", output_qparams, runtime)
        return Call(softmaxes.FloatSoftmax(float(gain)), (values,))
    output = per_tensor(softmaxes.usual_output(x.dtype, x.dtype) if output_qparams is None else output_qparams)
    return Call(softmaxes.plan_softmax(x, output, float(gain), runtime), (values,), output)
