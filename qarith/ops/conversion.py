"""Between floats and codes, and between types."""

from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, as_array, element_type
from qarith.ops.calls import Backend, Call
from qarith.ops.cases.elementwise import cast_case
from qarith.ops.cases.requantization import dequantize_case, quantize_case
from qarith.ops.operands import floats, per_tensor, quantized, within_limits
from qarith.ops.quantizing import ON_FLOATS
from qarith.ops.spec import operator
from qarith.plans.conversion import plan_convert, plan_dequantize, plan_quantize
from qarith.plans.plain import plan_cast
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor

_CAST_TYPES = ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool")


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


@operator(cases=cast_case, quantizing=ON_FLOATS, output_qparams=None)
def cast(
    x: QTensor | ArrayLike, output_type: DTypeLike, *, runtime: RuntimeLike | None = None, backend: Backend = "cpu"
) -> Call[Array]:
    """x in another type; of a QTensor, its codes. Integers wrap, and a float goes toward zero and saturates.

    >>> cast([-1.5, 300.0], "int8")
    array([ -1, 127], dtype=int8)
    """
    values = within_limits(as_array(x.data if isinstance(x, QTensor) else x, "x"), "x")
    values = floats(values) if values.dtype == "float64" else values
    source = element_type(values.dtype, "x's type", _CAST_TYPES)
    target = element_type(output_type, "output_type", _CAST_TYPES)
    return Call(plan_cast(source, target, runtime), (values,))
