"""The pools."""

from typing import Any

from qarith.ops.calls import Backend, prepare
from qarith.ops.operands import per_tensor, quantized
from qarith.ops.weighted import Spacing
from qarith.plans.pooling import plan_pool
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor, adopt


def _pool(operator: str, x: QTensor, output: QParams | None, options: tuple[Any, ...], backend: Backend) -> QTensor:
    size, stride, padding, activation, runtime = options
    output = per_tensor(quantized(x).qparams if output is None else output)
    geometry = size, size if stride is None else stride, padding
    plan = plan_pool(operator, quantized(x), output, geometry, activation, runtime)
    return adopt(prepare(plan, output.dtype, backend)(x.data), output)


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
) -> QTensor:
    """The mean of the raw codes in each window, over the cells inside the image, with ties away from zero.

    The stride defaults to the size. Nothing is rescaled, even where `output_qparams` differ from those of x.
    """
    return _pool("average_pool_2d", x, output_qparams, (size, stride, padding, activation, runtime), backend)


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
) -> QTensor:
    """The largest code in each window. The options are those of `average_pool_2d`."""
    return _pool("max_pool_2d", x, output_qparams, (size, stride, padding, activation, runtime), backend)
