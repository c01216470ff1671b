"""LOG_SOFTMAX and L2_NORMALIZATION over the last axis. A QTensor gives a QTensor, and floats give float32."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, type_range
from qarith.errors import DomainError
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.spec import Arguments, Finding, operator
from qarith.plans import normalization as plans
from qarith.runtimes.lookup import RuntimeLike, route
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor

_BYTES = ("int8", "uint8")


def _rows(name: str, x: QTensor | ArrayLike, backend: Backend) -> Array:
    values = quantized(x, "x", backend).data if isinstance(x, QTensor) else floats(x, "x", backend)
    if values.shape[-1:] in ((), (0,)):
        raise DomainError(f"{name} needs a last axis that is not empty, but x has shape {values.shape}")
    return values


def _log_softmax_case(draw: Draw) -> Positional:
    """In odd turns one code stands so far above the rest that the logarithm is 0, and half of the rest are ties."""
    shape, highest = (9, draw.width), type_range(draw.dtype)[1]
    if draw.turn % 2:
        below = draw.rng.integers(149, 175, shape)
        below[np.arange(9), draw.rng.integers(draw.width, size=9)] = 0
        x = QTensor(highest - draw.rng.integers(80, size=(9, 1)) - below, draw.qparams(3 / 32))
    else:
        x = draw.tensor(shape, draw.log_uniform(-6, -2))
    return x, plans.log_softmax_output(draw.dtype)


@operator(cases=_log_softmax_case, output_qparams=plans.log_softmax_output, types=_BYTES)
def log_softmax(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """ln softmax(x) over the last axis. The output has scale 1/16, and its highest code stands for 0.

    >>> log_softmax(QTensor([[5, 5]], QParams(0.1, 0)), runtime="tflm").dequantize()
    array([[-0.6875, -0.6875]])
    """
    values = _rows("log_softmax", x, backend)
    if not isinstance(x, QTensor):
        check_float_call("log_softmax", output_qparams, runtime)
        return Call(plans.FloatLogSoftmax(), (values,))
    output = per_tensor(plans.log_softmax_output(x.dtype) if output_qparams is None else output_qparams)
    return Call(plans.plan_log_softmax(x, output, runtime), (values,), output)


def _l2_case(draw: Draw) -> Positional:
    """Small codes give a left shift, and now and then a row whose norm is 0 or 1."""
    shape, qparams = (9, draw.width), draw.qparams(draw.log_uniform(-6, -3))
    x = draw.near_zero(shape, qparams, 1 + draw.turn % 7) if draw.turn % 2 else QTensor(draw.codes(shape), qparams)
    return x, plans.l2_normalization_output(draw.dtype)


def _ignored_output(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    output = arguments.get("output_qparams")
    if output is not None and output != (usual := plans.l2_normalization_output(output.dtype)):
        problem = f"L2_NORMALIZATION writes codes of {usual}, but they are read as {output}"
        yield Finding("output_quantization_ignored", problem, f"Quantize the output as {usual}.")


@operator(cases=_l2_case, output_qparams=plans.l2_normalization_output, types=_BYTES, hazards=_ignored_output)
def l2_normalization(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """Each row of the last axis over its Euclidean length. The output has scale 1/128 about the middle code.

    >>> l2_normalization(QTensor([[3, -4]], QParams(0.1, 0)), runtime="tflm").data
    array([[  77, -102]], dtype=int8)
    """
    values = _rows("l2_normalization", x, backend)
    if not isinstance(x, QTensor):
        check_float_call("l2_normalization", output_qparams, runtime)
        if runtime is not None:
            route(runtime, "l2_normalization", "float32", rank=values.ndim)
        return Call(plans.FloatL2Normalization(), (values,))
    output = per_tensor(plans.l2_normalization_output(x.dtype) if output_qparams is None else output_qparams)
    return Call(plans.plan_l2_normalization(x, output, runtime), (values,), output)
