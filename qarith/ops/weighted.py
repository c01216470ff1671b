"""Fully connected layers and convolutions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, choice, flag, instance, integers, reals
from qarith.ops.calls import Backend, prepare, remembered
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.plans.rescale import FUSED_ACTIVATIONS, Plan
from qarith.plans.weighted import plan_convolution, plan_float_fully_connected, plan_fully_connected
from qarith.plans.window import pair
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.tensor import QParams, QTensor, adopt, on_host

Bias = QTensor | ArrayLike | None
Spacing = int | tuple[int, int]


def _bias_codes(bias: Bias, x: QTensor) -> Array | None:
    """int32, or for int16 input the width that it comes in."""
    if bias is None:
        return None
    codes = bias.data if isinstance(bias, QTensor) else bias
    is_wide = x.qparams.dtype == np.int16 and getattr(codes, "dtype", np.dtype(np.int64)).itemsize == 8
    return integers(codes, "bias", np.int64 if is_wide else np.int32)


def _run(planner: Callable[..., Plan], tensors: tuple[Any, ...], options: tuple[Any, ...], backend: Backend) -> QTensor:
    """Plan and pack once for these weights, then run. `options` end with the activation and the runtime."""
    x, weights = quantized(tensors[0], "x", backend), instance(tensors[1], "weights", QTensor)
    output, bias = per_tensor(tensors[3]), _bias_codes(tensors[2], x)
    options = (*options[:-2], choice(options[-2], "activation", FUSED_ACTIVATIONS), get(options[-1]))
    key = x.data.shape, x.qparams, output, options, None if bias is None else (bias.shape, bias.tobytes())
    step = remembered(
        weights,
        key,
        backend,
        lambda: prepare(planner(x, on_host(weights), bias, output, *options), output.dtype, backend),
    )
    return adopt(step(x.data), output)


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
) -> Any:
    """x @ weights.T + bias, with weights [units, depth]. A QTensor gives a QTensor, and floats give float32.

    `x` is split into rows of `depth`; the output is [rows, units], or keeps the leading axes with `keep_num_dims`.
    The bias has the scale of x times the weights. It is int32; with int16 `x`, an int64 bias or none picks the 64-bit
    accumulator. `activation` is none, relu, relu6 or relu_n1_to_1. Only a float call may omit `runtime`.

    >>> x, weights = QTensor([[1], [-2], [2]], QParams(0.5)), QTensor([[1]], QParams(0.5))
    >>> [fully_connected(x, weights, None, QParams(1), runtime=r).data.ravel().tolist() for r in ("tflm", "litert_ref")]
    [[1, -1, 1], [0, -1, 1]]
    """
    if isinstance(x, QTensor):
        options = flag(keep_num_dims, "keep_num_dims"), activation, runtime
        return _run(plan_fully_connected, (x, weights, bias, output_qparams), options, backend)
    values, matrix = floats(x, "x", backend), np.asarray(floats(weights, "weights", backend))
    check_float_call("fully_connected", output_qparams, runtime)
    offsets = None if bias is None else reals(bias, "bias", np.float32, finite=False)
    plan = plan_float_fully_connected(values, matrix, offsets, flag(keep_num_dims, "keep_num_dims"), activation)
    return prepare(plan, np.float32, backend)(values)


def _geometry(stride: Spacing, dilation: Spacing, padding: str) -> tuple[Any, Any, str]:
    return pair(stride, "stride"), pair(dilation, "dilation"), choice(padding, "padding", ("same", "valid"))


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
) -> QTensor:
    """Convolve x [batch, height, width, channels] with weights [units, height, width, channels].

    `stride` and `dilation` are one integer or (height, width). `padding` is valid, or same, which pads with real
    zeros. The bias and the activation are those of `fully_connected`.
    """
    options = "conv_2d", _geometry(stride, dilation, padding), activation, runtime
    return _run(plan_convolution, (x, weights, bias, output_qparams), options, backend)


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
) -> QTensor:
    """Like `conv_2d`, with weights [1, height, width, channels * multiplier].

    Output channel c reads input channel c // multiplier.
    """
    options = "depthwise_conv_2d", _geometry(stride, dilation, padding), activation, runtime
    return _run(plan_convolution, (x, weights, bias, output_qparams), options, backend)
