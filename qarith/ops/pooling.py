"""The pools. A QTensor gives a QTensor, and floats give float32."""

from numpy.typing import ArrayLike

from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.spec import operator
from qarith.ops.weighted import Spacing
from qarith.plans.pooling import plan_float_pool, plan_pool
from qarith.plans.window import plan_window
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


def _pool_case(draw: Draw) -> Positional:
    x = draw.tensor(draw.image(draw.options.get("size", 1), draw.width), draw.log_uniform(-5, -3))
    return x, x.qparams


def _pool(
    name: str,
    x: QTensor | ArrayLike,
    output: QParams | None,
    size: Spacing,
    stride: Spacing | None,
    padding: str,
    activation: str,
    runtime: RuntimeLike | None,
) -> Call[Signal]:
    values = quantized(x).data if isinstance(x, QTensor) else floats(x)
    window = plan_window(values.shape, size, size if stride is None else stride, 1, padding)
    if not isinstance(x, QTensor):
        check_float_call(name, output, runtime)
        return Call(plan_float_pool(name, values.shape, window, activation), (values,))
    output = per_tensor(x.qparams if output is None else output)
    return Call(plan_pool(name, x, output, window, activation, runtime), (values,), output)


@operator(cases=_pool_case, output_qparams="tied")
def average_pool_2d(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    size: Spacing,
    stride: Spacing | None = None,
    padding: str = "valid",
    activation: str = "none",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The mean of the raw codes in each window, over the cells inside the image, with ties away from zero.

    The stride defaults to the size. Nothing is rescaled, even where `output_qparams` differ from those of x.
    """
    return _pool("average_pool_2d", x, output_qparams, size, stride, padding, activation, runtime)


@operator(cases=_pool_case, output_qparams="tied")
def max_pool_2d(
    x: QTensor | ArrayLike,
    output_qparams: QParams | None = None,
    *,
    size: Spacing,
    stride: Spacing | None = None,
    padding: str = "valid",
    activation: str = "none",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """The largest value in each window. The options are those of `average_pool_2d`."""
    return _pool("max_pool_2d", x, output_qparams, size, stride, padding, activation, runtime)
