"""Sums, products and conversions, element by element."""

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, flag
from qarith.ops.calls import Backend, prepare
from qarith.ops.operands import floats, per_tensor, quantized
from qarith.plans.binary import plan_add, plan_mul
from qarith.plans.conversion import plan_convert, plan_dequantize, plan_quantize
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor, adopt


def add(
    a: QTensor,
    b: QTensor,
    output_qparams: QParams,
    *,
    activation: str = "none",
    pot_scale_int16: bool = False,
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> QTensor:
    """a + b, broadcast. With `pot_scale_int16`, LiteRT only shifts int16 operands whose scales are powers of two."""
    output = per_tensor(output_qparams)
    plan = plan_add(
        quantized(a, "a"), quantized(b, "b"), output, activation, flag(pot_scale_int16, "pot_scale_int16"), runtime
    )
    return adopt(prepare(plan, output.dtype, backend)(a.data, b.data), output)


def mul(
    a: QTensor,
    b: QTensor,
    output_qparams: QParams,
    *,
    activation: str = "none",
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> QTensor:
    """a * b, broadcast."""
    output = per_tensor(output_qparams)
    plan = plan_mul(quantized(a, "a"), quantized(b, "b"), output, activation, runtime)
    return adopt(prepare(plan, output.dtype, backend)(a.data, b.data), output)


def quantize(
    x: QTensor | ArrayLike, output_qparams: QParams, *, runtime: RuntimeLike, backend: Backend = "cpu"
) -> QTensor:
    """The runtime's QUANTIZE, from float32 or from other codes. `QParams.quantize` is the mathematical one.

    >>> quantize([2.5] * 9, QParams(1), runtime="litert_opt").data
    array([2, 2, 2, 2, 2, 2, 2, 2, 3], dtype=int8)
    """
    output = per_tensor(output_qparams)
    if isinstance(x, QTensor):
        plan = plan_convert(quantized(x, "x", backend), output, runtime)
        return adopt(prepare(plan, output.dtype, backend)(x.data), output)
    values = floats(x, "x", backend)
    return adopt(prepare(plan_quantize(values, output, runtime), output.dtype, backend)(values), output)


def dequantize(x: QTensor, *, runtime: RuntimeLike, backend: Backend = "cpu") -> Array:
    """The runtime's DEQUANTIZE, to float32. `QTensor.dequantize` is the mathematical one."""
    return prepare(plan_dequantize(quantized(x, "x", backend), runtime), np.float32, backend)(x.data)
