"""Fully connected layers and convolutions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, choice, flag, instance, integer, integers, reals, type_range
from qarith.errors import DomainError
from qarith.limits import MAX_TENSOR_ELEMENTS
from qarith.ops.calls import Backend, Call, Signal, remembered
from qarith.ops.cases.weighted import conv_2d_case, depthwise_conv_2d_case, fully_connected_case, transpose_conv_case
from qarith.ops.operands import check_float_call, floats, per_tensor, quantized
from qarith.ops.quantizing import Quantizing, WeightedSum
from qarith.ops.runtime_hazards import fully_connected_hazards
from qarith.ops.spec import Arguments, Finding, operator
from qarith.plans.convolution import Geometry, plan_convolution, plan_depthwise_convolution, plan_transposed_convolution
from qarith.plans.protocol import Plan
from qarith.plans.rescale import FUSED_ACTIVATIONS, activation_range
from qarith.plans.weighted import Layer, plan_fully_connected
from qarith.plans.window import pair
from qarith.runtimes.lookup import RuntimeLike, get
from qarith.runtimes.measured.weighted import WIDE
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor, on_host

Bias = QTensor | ArrayLike | None
Spacing = int | tuple[int, int]
_PADDINGS = ("same", "valid")


def _bias_codes(bias: Bias, x: QTensor) -> Array | None:
    """int32, or for int16 input the width that it comes in."""
    if bias is None:
        return None
    codes = bias.data if isinstance(bias, QTensor) else bias
    is_wide = x.qparams.dtype == np.int16 and getattr(codes, "dtype", np.dtype(np.int64)).itemsize == 8
    return integers(codes, "bias", np.int64 if is_wide else np.int32)


def _packed_once(planner: Callable[..., Plan], x: Any, layer: Layer, backend: Backend, *geometry: Any) -> Call[Any]:
    """Checks the layer. An integer one keeps its plan, with the packed weights, on the weights."""
    activation = choice(layer.activation, "activation", FUSED_ACTIVATIONS)
    bits = choice(integer(layer.weight_bits, "weight_bits"), "weight_bits", (4, 8))
    if not isinstance(x, QTensor):
        values, matrix = floats(x, "x", backend), np.asarray(floats(layer.weights, "weights", backend))
        check_float_call(layer.operator, layer.output, layer.runtime)
        if bits != 8:
            raise DomainError("weight_bits is for quantized weights")
        offsets = None if layer.bias is None else reals(layer.bias, "bias", np.float32, finite=False)
        return Call(planner(values, layer._replace(weights=matrix, bias=offsets), *geometry), (values,))
    x, weights = quantized(x, "x", backend), instance(layer.weights, "weights", QTensor)
    output, codes, runtime = per_tensor(layer.output), _bias_codes(layer.bias, x), get(layer.runtime)
    bias = None if codes is None else (codes.shape, codes.tobytes())
    key = planner, x.data.shape, x.qparams, output, activation, bits, runtime, geometry, bias
    known = remembered(
        weights, key, lambda: planner(x, layer._replace(weights=on_host(weights), bias=codes), *geometry)
    )
    return Call(known.plan, (x.data,), output, known.steps)


def _product_scale(arguments: Arguments) -> Any:
    return arguments["x"].qparams.scale * arguments["weights"].qparams.scale


def _per_channel(axis: int) -> Quantizing:
    return Quantizing((WeightedSum(channel_axis=axis),))


_weighted = partial(operator, parameters=("weights", "bias"), bias_scale=_product_scale)


@_weighted(
    cases=fully_connected_case, quantizing=Quantizing((WeightedSum(needs_bias=False),)), hazards=fully_connected_hazards
)
def fully_connected(
    x: QTensor | ArrayLike,
    weights: QTensor | ArrayLike,
    bias: Bias = None,
    output_qparams: QParams | None = None,
    *,
    activation: str = "none",
    keep_num_dims: bool = False,
    weight_bits: int = 8,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """x @ weights.T + bias, with weights [units, depth]. A QTensor gives a QTensor, and floats give float32.

    `x` is split into rows of `depth`; the output is [rows, units], or keeps the leading axes with `keep_num_dims`.
    The bias has the scale of x times the weights. It is int32; with int16 `x`, an int64 bias or none picks the 64-bit
    accumulator. `activation` is none, relu, relu6 or relu_n1_to_1. Only a float call may omit `runtime`.
    `weight_bits=4` says that the model stores the weights as int4, which some runtimes treat otherwise than int8.

    >>> x, weights = QTensor([[1], [-2], [2]], QParams(0.5)), QTensor([[1]], QParams(0.5))
    >>> [fully_connected(x, weights, None, QParams(1), runtime=r).data.ravel().tolist() for r in ("tflm", "litert_ref")]
    [[1, -1, 1], [0, -1, 1]]
    """
    layer = Layer("fully_connected", weights, bias, output_qparams, activation, weight_bits, runtime)
    return _packed_once(plan_fully_connected, x, layer, backend, flag(keep_num_dims, "keep_num_dims"))


def _geometry(stride: Spacing, dilation: Spacing, padding: str) -> Geometry:
    return Geometry(pair(stride, "stride"), pair(dilation, "dilation"), choice(padding, "padding", _PADDINGS))


@_weighted(cases=conv_2d_case, quantizing=_per_channel(0))
def conv_2d(
    x: QTensor | ArrayLike,
    weights: QTensor | ArrayLike,
    bias: Bias = None,
    output_qparams: QParams | None = None,
    *,
    stride: Spacing = 1,
    dilation: Spacing = 1,
    padding: str = "valid",
    activation: str = "none",
    weight_bits: int = 8,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """Convolve x [batch, height, width, channels] with weights [units, height, width, channels // groups].

    `stride` and `dilation` are one integer or (height, width). `padding` is valid, or same, which pads with real
    zeros. With several groups, each run of units // groups units reads its own run of the channels. The other
    arguments are those of `fully_connected`.
    """
    layer = Layer("conv_2d", weights, bias, output_qparams, activation, weight_bits, runtime)
    return _packed_once(plan_convolution, x, layer, backend, _geometry(stride, dilation, padding))


@_weighted(cases=depthwise_conv_2d_case, quantizing=_per_channel(3))
def depthwise_conv_2d(
    x: QTensor | ArrayLike,
    weights: QTensor | ArrayLike,
    bias: Bias = None,
    output_qparams: QParams | None = None,
    *,
    stride: Spacing = 1,
    dilation: Spacing = 1,
    padding: str = "valid",
    activation: str = "none",
    weight_bits: int = 8,
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """Like `conv_2d`, with weights [1, height, width, channels * multiplier].

    Output channel c reads input channel c // multiplier.
    """
    layer = Layer("depthwise_conv_2d", weights, bias, output_qparams, activation, weight_bits, runtime)
    return _packed_once(plan_depthwise_convolution, x, layer, backend, _geometry(stride, dilation, padding))


def _ignored_activation(arguments: Arguments, runtime: Runtime) -> Iterator[Finding]:
    output, activation = arguments["output_qparams"], arguments["activation"]
    if output is None or activation_range(output, activation) == type_range(output.dtype):
        return
    record = runtime.operators.get("transpose_conv", {}).get(WIDE if output.dtype == np.int16 else output.dtype.name)
    if record is not None and not record.applies_activation:
        problem = f"TRANSPOSE_CONV does not apply its fused activation, {activation}."
        yield Finding("activation_ignored", problem, "Put the activation in an operator of its own.")


@_weighted(cases=transpose_conv_case, quantizing=_per_channel(0), hazards=_ignored_activation)
def transpose_conv(
    x: QTensor | ArrayLike,
    weights: QTensor | ArrayLike,
    bias: Bias = None,
    output_qparams: QParams | None = None,
    *,
    stride: Spacing = 1,
    padding: str = "valid",
    output_size: Spacing | None = None,
    activation: str = "none",
    runtime: RuntimeLike | None = None,
    backend: Backend = "cpu",
) -> Call[Signal]:
    """Each pixel of x, times weights [units, height, width, channels], is added into the output at its place * stride.

    `output_size` is (height, width): any that `conv_2d` with this stride and padding would take to the input's.
    By default it is input * stride with same padding, and (input - 1) * stride + kernel with valid.

    >>> transpose_conv([[[[1.0], [2.0]]]], [[[[1.0], [10.0], [100.0]]]], stride=(1, 2)).ravel().tolist()
    [1.0, 10.0, 102.0, 20.0, 200.0]
    """
    layer = Layer("transpose_conv", weights, bias, output_qparams, activation, 8, runtime)
    sides = None if output_size is None else pair(output_size, "output_size", MAX_TENSOR_ELEMENTS)
    geometry = pair(stride, "stride"), choice(padding, "padding", _PADDINGS), sides
    return _packed_once(plan_transposed_convolution, x, layer, backend, *geometry)
