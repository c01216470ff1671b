"""Between floats and codes."""

from numpy.typing import ArrayLike

from qarith._support.arguments import Array
from qarith.ops.calls import Backend, Call
from qarith.ops.cases.requantization import dequantize_case, quantize_case
from qarith.ops.operands import floats, per_tensor, quantized
from qarith.ops.spec import operator
from qarith.plans.conversion import plan_convert, plan_dequantize, plan_quantize
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


@operator(cases=quantize_case, ideal=lambda x, **_: x)
def quantize(
    x: QTensor | ArrayLike, output_qparams: QParams, *, runtime: RuntimeLike, backend: Backend = "cpu"
) -> Call[QTensor]:
    """The runtime's QUANTIZE, from float32 or from other codes. `QParams.quantize` is the mathematical one.

    >>> quantize([2.5] * 9, QParams(1), runtime="litert_opt").data
    array([2, 2, 2, 2, 2, 2, 2, 2, 3], dtype=int8)
    """
    output = per_tensor(output_qparams)
    if isinstance(x, QTensor):
        return Call(plan_convert(quantized(x, "x", backend), output, runtime), (x.data,), output)
    values = floats(x, "x", backend)
    return Call(plan_quantize(values, output, runtime), (values,), output)


@operator(cases=dequantize_case, ideal=lambda x, **_: x, output_qparams=None)
def dequantize(x: QTensor, *, runtime: RuntimeLike, backend: Backend = "cpu") -> Call[Array]:
    """The runtime's DEQUANTIZE, to float32. `QTensor.dequantize` is the mathematical one."""
    return Call(plan_dequantize(quantized(x, "x", backend), runtime), (x.data,))
