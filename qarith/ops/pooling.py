"""The pools."""

from qarith.ops.calls import Backend, Call
from qarith.ops.cases.draw import Draw, Positional
from qarith.ops.operands import per_tensor, quantized
from qarith.ops.spec import operator
from qarith.ops.weighted import Spacing
from qarith.plans.pooling import plan_pool
from qarith.plans.window import Window, plan_window
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


def _pool_case(draw: Draw) -> Positional:
    x = draw.tensor(draw.image(draw.options.get("size", 1), draw.width), draw.log_uniform(-5, -3))
    return x, x.qparams


def _pool(
    name: str, x: QTensor, output: QParams | None, window: Window, activation: str, runtime: RuntimeLike
) -> Call[QTensor]:
    output = per_tensor(x.qparams if output is None else output)
    return Call(plan_pool(name, x, output, window, activation, runtime), (x.data,), output)


def _window(x: QTensor, size: Spacing, stride: Spacing | None, padding: str) -> Window:
    return plan_window(quantized(x).shape, size, size if stride is None else stride, 1, padding)


@operator(cases=_pool_case, output_qparams="tied")
def average_pool_2d(
    x: QTensor,
    output_qparams: QParams | None = None,
    *,
    size: Spacing,
    stride: Spacing | None = None,
    padding: str = "valid",
    activation: str = "none",
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """The mean of the raw codes in each window, over the cells inside the image, with ties away from zero.

    The stride defaults to the size. Nothing is rescaled, even where `output_qparams` differ from those of x.
    """
    return _pool("average_pool_2d", x, output_qparams, _window(x, size, stride, padding), activation, runtime)


@operator(cases=_pool_case, output_qparams="tied")
def max_pool_2d(
    x: QTensor,
    output_qparams: QParams | None = None,
    *,
    size: Spacing,
    stride: Spacing | None = None,
    padding: str = "valid",
    activation: str = "none",
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """The largest code in each window. The options are those of `average_pool_2d`."""
    return _pool("max_pool_2d", x, output_qparams, _window(x, size, stride, padding), activation, runtime)
