"""Fully connected layers and convolutions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, choice, flag, instance, integers, reals
from qarith.ops.calls import Backend, Call, Signal, remembered
from qarith.ops.cases.weighted import conv_2d_case, depthwise_conv_2d_case, fully_connected_case
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.runtime_hazards import fully_connected_hazards
from qarith.ops.spec import Arguments, operator
from qarith.plans.protocol import Plan
from qarith.plans.rescale import FUSED_ACTIVATIONS
from qarith.plans.weighted import plan_convolution, plan_float_fully_connected, plan_fully_connected
from qarith.plans.window import pair
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QParams, QTensor, on_host

Bias = QTensor | ArrayLike | None
Spacing = int | tuple[int, int]


def _bias_codes(bias: Bias, x: QTensor) -> Array | None:
    """int32, or for int16 input the width that it comes in."""
    if bias is None:
        return None
    codes = bias.data if isinstance(bias, QTensor) else bias
    is_wide = x.qparams.dtype == np.int16 and getattr(codes, "dtype", np.dtype(np.int64)).itemsize == 8
    return integers(codes, "bias", np.int64 if is_wide else np.int32)


def _packed_once(
    planner: Callable[..., Plan], x: QTensor, weights: Any, bias: Bias, output: Any, backend: Backend, **options: Any
) -> Call[Any]:
    """The plan and its packed weights are kept on the weights. The options must be checked, and so hashable."""
    x, weights = quantized(x, "x", backend), instance(weights, "weights", QTensor)
    output, codes = per_tensor(output), _bias_codes(bias, x)
    options["activation"] = choice(options["activation"], "activation", FUSED_ACTIVATIONS)
    options["runtime"] = get(options["runtime"])
    key = x.data.shape, x.qparams, output, options, None if codes is None else (codes.shape, codes.tobytes())
    known = remembered(weights, key, lambda: planner(x, on_host(weights), codes, output, **options))
    return Call(known.plan, (x.data,), output, known.steps)


def _product_scale(arguments: Arguments) -> Any:
    return arguments["x"].qparams.scale * arguments["weights"].qparams.scale


_weighted = partial(operator, parameters=("weights", "bias"), bias_scale=_product_scale)


@_weighted(cases=fully_connected_case, hazards=fully_connected_hazards)
def fully_connected(
    x: QTensor | ArrayLike,
    weights: QTensor | ArrayLike,
    bias: Bias = None,
    output_qparams: QParams | None = None,
    *,
    activation: str = "none",
    keep_num_dims: bool = False,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """x @ weights.T + bias, with weights [units, depth]. A QTensor gives a QTensor, and floats give float32.

    `x` is split into rows of `depth`; the output is [rows, units], or keeps the leading axes with `keep_num_dims`.
    The bias has the scale of x times the weights. It is int32; with int16 `x`, an int64 bias or none picks the 64-bit
    accumulator. `activation` is none, relu, relu6 or relu_n1_to_1. Only a float call may omit `runtime`.

    >>> x, weights = QTensor([[1], [-2], [2]], QParams(0.5)), QTensor([[1]], QParams(0.5))
    >>> [fully_connected(x, weights, None, QParams(1), runtime=r).data.ravel().tolist() for r in ("tflm", "litert_ref")]
    [[1, -1, 1], [0, -1, 1]]
    """
    if isinstance(x, QTensor):
        options = {"keep_num_dims": flag(keep_num_dims, "keep_num_dims"), "activation": activation, "runtime": runtime}
        return _packed_once(plan_fully_connected, x, weights, bias, output_qparams, backend, **options)
    values, matrix = floats(x, "x", backend), np.asarray(floats(weights, "weights", backend))
    check_float_call("fully_connected", output_qparams, runtime)
    offsets = None if bias is None else reals(bias, "bias", np.float32, finite=False)
    plan = plan_float_fully_connected(values, matrix, offsets, flag(keep_num_dims, "keep_num_dims"), activation)
    return Call(plan, (values,))


def _geometry(stride: Spacing, dilation: Spacing, padding: str) -> tuple[Any, Any, str]:
    return pair(stride, "stride"), pair(dilation, "dilation"), choice(padding, "padding", ("same", "valid"))


@_weighted(cases=conv_2d_case)
def conv_2d(
    x: QTensor,
    weights: QTensor,
    bias: Bias,
    output_qparams: QParams,
    *,
    stride: Spacing = 1,
    dilation: Spacing = 1,
    padding: str = "valid",
    activation: str = "none",
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """Convolve x [batch, height, width, channels] with weights [units, height, width, channels].

    `stride` and `dilation` are one integer or (height, width). `padding` is valid, or same, which pads with real
    zeros. The bias and the activation are those of `fully_connected`.
    """
    options = {"geometry": _geometry(stride, dilation, padding), "activation": activation, "runtime": runtime}
    return _packed_once(plan_convolution, x, weights, bias, output_qparams, backend, operator="conv_2d", **options)


@_weighted(cases=depthwise_conv_2d_case)
def depthwise_conv_2d(
    x: QTensor,
    weights: QTensor,
    bias: Bias,
    output_qparams: QParams,
    *,
    stride: Spacing = 1,
    dilation: Spacing = 1,
    padding: str = "valid",
    activation: str = "none",
    runtime: RuntimeLike,
    backend: Backend = "cpu",
) -> Call[QTensor]:
    """Like `conv_2d`, with weights [1, height, width, channels * multiplier].

    Output channel c reads input channel c // multiplier.
    """
    options = {"geometry": _geometry(stride, dilation, padding), "activation": activation, "runtime": runtime}
    return _packed_once(
        plan_convolution, x, weights, bias, output_qparams, backend, operator="depthwise_conv_2d", **options
    )
