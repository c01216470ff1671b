"""Reductions over axes. A QTensor gives a QTensor, floats give float32, and an int32 array gives int32."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, element_type
from qarith.errors import DomainError, UnsupportedError
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.reduction import extreme_case, position_case, product_case, sum_case
from qarith.ops.operands import signal_values, tied_output
from qarith.ops.quantizing import ADDING, ON_FLOATS
from qarith.ops.spec import operator
from qarith.plans import reduction as plans
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


def _reduce(
    name: plans.Function,
    x: QTensor | ArrayLike,
    axes: ArrayLike,
    output: QParams | None,
    keep_dims: bool,
    runtime: RuntimeLike | None,
    backend: Backend,
) -> Call[Any]:
    values, output = signal_values(x, backend), tied_output(name, x, output)
    over = plans.plan_axes(values.shape, axes, keep_dims)
    if isinstance(x, QTensor) and output is not None:
        return Call(plans.plan_on_codes(name, over, x.qparams, output, runtime), (values,), output)
    if runtime is not None:
        plans.record_for(runtime, name, values.dtype.name, over)
    elif name == "mean" and values.dtype == np.int32:
        raise UnsupportedError("MEAN of plain integers is not supported: give floats, or a QTensor")
    return Call(plans.Reduction(over, values.dtype, name), (values,))


@operator(cases=sum_case, quantizing=ADDING)
def mean(
    x: QTensor | ArrayLike,
    axes: ArrayLike,
    output_qparams: QParams | None = None,
    *,
    keep_dims: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The mean over `axes`: a 32-bit sum, rescaled to `output_qparams`, which default to those of x.

    >>> x = QTensor([[-1, -2], [3, 4]], QParams(0.5, 0))
    >>> mean(x, 1, runtime="tflm").data
    array([-1,  4], dtype=int8)
    >>> mean(x, 1, runtime="litert_xnnpack").data
    array([-2,  4], dtype=int8)
    """
    return _reduce("mean", x, axes, output_qparams, keep_dims, runtime, backend)


@operator(cases=sum_case, quantizing=ADDING)
def sum_(
    x: QTensor | ArrayLike,
    axes: ArrayLike,
    output_qparams: QParams | None = None,
    *,
    keep_dims: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The sum over `axes`. The arguments are those of `mean`."""
    return _reduce("sum", x, axes, output_qparams, keep_dims, runtime, backend)


@operator(cases=extreme_case, output_qparams="tied")
def reduce_max(
    x: QTensor | ArrayLike,
    axes: ArrayLike,
    output_qparams: QParams | None = None,
    *,
    keep_dims: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The largest value over `axes`. Nothing is rescaled."""
    return _reduce("reduce_max", x, axes, output_qparams, keep_dims, runtime, backend)


@operator(cases=extreme_case, output_qparams="tied")
def reduce_min(
    x: QTensor | ArrayLike,
    axes: ArrayLike,
    output_qparams: QParams | None = None,
    *,
    keep_dims: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The smallest value over `axes`. Nothing is rescaled."""
    return _reduce("reduce_min", x, axes, output_qparams, keep_dims, runtime, backend)


@operator(cases=product_case, quantizing=ON_FLOATS, output_qparams=None, types=("int32",))
def reduce_prod(
    x: ArrayLike,
    axes: ArrayLike,
    *,
    keep_dims: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Array]:
    """The product over `axes`, of floats or of an int32 array such as a shape. It takes no codes."""
    return _reduce("reduce_prod", x, axes, None, keep_dims, runtime, backend)


def _locate(
    name: str, x: QTensor | ArrayLike, axis: ArrayLike, dtype: DTypeLike, runtime: RuntimeLike | None, backend: Backend
) -> Call[Array]:
    values, index_type = signal_values(x, backend), element_type(dtype, "dtype", ("int32", "int64"))
    over = plans.plan_axes(values.shape, axis, False)
    if over.listed != 1:
        raise DomainError(f"{name.upper()} takes one axis of x, which has shape {values.shape}, not {axis!r:.40}")
    if runtime is not None:
        plans.record_for(runtime, name, values.dtype.name, over, output_type=index_type.name)
    return Call(plans.ExtremePosition(over, index_type, of_largest=name == "arg_max"), (values,))


@operator(cases=position_case, output_qparams=None, types=("int8", "uint8"))
def arg_max(
    x: QTensor | ArrayLike,
    axis: ArrayLike,
    *,
    dtype: DTypeLike = "int32",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Array]:
    """The first position of the largest value along `axis`. The runtimes differ only in the types that they take.

    >>> arg_max(QTensor([[3, 7, 7], [-1, -5, -2]], QParams(0.5, 0)), -1)
    array([1, 0], dtype=int32)
    """
    return _locate("arg_max", x, axis, dtype, runtime, backend)


@operator(cases=position_case, output_qparams=None, types=("int8", "uint8"))
def arg_min(
    x: QTensor | ArrayLike,
    axis: ArrayLike,
    *,
    dtype: DTypeLike = "int32",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Array]:
    """The first position of the smallest value along `axis`."""
    return _locate("arg_min", x, axis, dtype, runtime, backend)
