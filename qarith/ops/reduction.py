"""Reductions over axes. A QTensor gives a QTensor, and floats give float32."""

from numpy.typing import ArrayLike

from qarith._support.arguments import Shape
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.spec import operator
from qarith.plans.reduction import Reduction, plan_axes, plan_sum, record_for
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


def _layout(draw: Draw) -> tuple[Shape, tuple[int, ...]]:
    """A shape and its axes: an image's pixels, the last axis or a middle one. Odd turns have 4 terms, and so ties."""
    rows, columns = (2, 2) if draw.turn % 2 else (3, 5)
    layouts = (
        ((3, rows, columns, draw.width), (1, 2)),
        ((3, draw.width, rows * columns), (2,)),
        ((3, rows * columns, draw.width), (1,)),
    )
    return layouts[draw.turn % len(layouts)]


def _mean_case(draw: Draw) -> Positional:
    shape, axes = _layout(draw)
    if draw.turn % 2:
        scale, gain = 2.0**-4, 2.0 ** (draw.turn // 2 % 2)
    else:
        scale, gain = draw.log_uniform(-6, -3), draw.log_uniform(-0.5, 2)
    return draw.tensor(shape, scale), axes, draw.qparams(scale / gain)


@operator(cases=_mean_case)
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
    if not isinstance(x, QTensor):
        values = floats(x, "x", backend)
        over = plan_axes(values.shape, axes, keep_dims)
        check_float_call("mean", output_qparams, None)
        if runtime is not None:
            record_for(runtime, "mean", "float32", over)
        return Call(Reduction("mean", over), (values,))
    over = plan_axes(quantized(x, "x", backend).shape, axes, keep_dims)
    output = per_tensor(x.qparams if output_qparams is None else output_qparams)
    return Call(plan_sum("mean", over, x.qparams, output, runtime), (x.data,), output)
