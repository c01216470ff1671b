"""Each arithmetic operator of a file as a call of `qarith.ops`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from qarith import ops
from qarith.errors import FormatError, UnsupportedError
from qarith.runtimes.lookup import arithmetic_for
from qarith.runtimes.record import Runtime
from qarith.tflite import lstm_reading, schema
from qarith.tflite.bias_reading import read_bias
from qarith.tflite.operands import Operands


@dataclass(frozen=True, eq=False)
class OperatorCall:
    """`function(*args, **options, runtime=...)` does what the operator does."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)


def _output(operands: Operands) -> Any:
    return operands.qparams(operands.output)


def _fused(operands: Operands) -> str:
    if operands.activation in ("tanh", "sign_bit"):
        raise UnsupportedError(f"the fused activation {operands.activation} is not supported")
    return operands.activation


def _weighted_args(operands: Operands, runtime: Runtime) -> tuple[Any, ...]:
    if not operands.has(1):
        raise FormatError("it has no weights")
    return operands.signal(0), operands.weights(1), read_bias(operands, runtime), _output(operands)


def _fully_connected(operands: Operands, runtime: Runtime) -> OperatorCall:
    if operands.options.get("weights_format"):
        raise UnsupportedError("shuffled weights are not supported")
    x = operands.array(0)
    if runtime.delegate is not None and x.ndim > runtime.delegate.max_rank and x.dtype != np.int16:
        raise UnsupportedError(f"the delegate of {runtime.name} fails on an input of rank {x.ndim}")
    options = {"activation": _fused(operands), "keep_num_dims": operands.options.get("keep_num_dims", False)}
    return OperatorCall(ops.fully_connected, _weighted_args(operands, runtime), options)


def _pair(operands: Operands, height: str, width: str, default: int = 0) -> tuple[int, int]:
    return operands.options.get(height, default), operands.options.get(width, default)


def _window_options(operands: Operands) -> dict[str, Any]:
    padding = operands.named_option("padding", schema.PADDINGS)
    return {"stride": _pair(operands, "stride_h", "stride_w"), "padding": padding, "activation": _fused(operands)}


def _quantized_only(operands: Operands) -> None:
    if operands.tensor(0).dtype.kind == "f":
        raise UnsupportedError(f"qarith has {operands.operator.name} for quantized tensors only")


def _convolution(function: Callable[..., Any], operands: Operands, runtime: Runtime) -> OperatorCall:
    _quantized_only(operands)
    options = _window_options(operands) | {"dilation": _pair(operands, "dilation_h_factor", "dilation_w_factor", 1)}
    stated, x, weights = operands.options.get("depth_multiplier", 0), operands.array(0), operands.array(1)
    if function is ops.depthwise_conv_2d and x.ndim == weights.ndim == 4 and stated * x.shape[3] != weights.shape[3]:
        detail = f"whose depth_multiplier of {stated} does not fit the weights"
        if runtime.delegate is not None:
            raise UnsupportedError(f"the delegate of {runtime.name} fails on a model {detail}")
        arithmetic_for(runtime, "model", ".tflite", detail, lambda record: not record.reads_depth_multiplier)
    return OperatorCall(function, _weighted_args(operands, runtime), options)


def _pool(function: Callable[..., Any], operands: Operands, runtime: Runtime) -> OperatorCall:
    _quantized_only(operands)
    options = _window_options(operands) | {"size": _pair(operands, "filter_height", "filter_width")}
    return OperatorCall(function, (operands.signal(0), _output(operands)), options)


def _binary(function: Callable[..., Any], operands: Operands, runtime: Runtime) -> OperatorCall:
    _quantized_only(operands)
    a, b = operands.array(0), operands.array(1)
    if runtime.delegate and function is ops.mul and a.itemsize == 1 and len(set(operands.operator.inputs)) == 1:
        raise UnsupportedError(
            f"the delegate of {runtime.name} turns a tensor times itself into a square, which qarith lacks; "
            "litert_opt would do"
        )
    if a.shape != b.shape:
        rank = max(a.ndim, b.ndim)
        arithmetic_for(
            runtime, "model", ".tflite", f"that broadcasts {rank} axes", lambda r: rank <= r.max_broadcast_rank
        )
    options: dict[str, Any] = {"activation": _fused(operands)}
    if function is ops.add:  # The schema's default is true, but a missing table reads as all zeros.
        options["pot_scale_int16"] = operands.options.get("pot_scale_int16", bool(operands.options))
    return OperatorCall(function, (operands.signal(0), operands.signal(1), _output(operands)), options)


def _unary(function: Callable[..., Any], operands: Operands, runtime: Runtime) -> OperatorCall:
    options = {"beta": operands.options.get("beta", 0.0)} if function is ops.softmax else {}
    return OperatorCall(function, (operands.signal(0), _output(operands)), options)


def _dequantize(operands: Operands, runtime: Runtime) -> OperatorCall:
    return OperatorCall(ops.dequantize, (operands.signal(0),))


def _check_lstm_form(operands: Operands, layer: ops.LSTM, runtime: Runtime) -> None:
    def require(detail: str, allows: Callable[[Any], bool]) -> None:
        arithmetic_for(runtime, "lstm", layer.dtype.name, detail, allows)

    is_sequence, is_basic = operands.operator.name != "LSTM", lstm_reading.is_basic(operands)
    rank = 3 if is_sequence else 2
    if operands.array(0).ndim != rank:
        raise FormatError(f"its input must have {rank} axes, not shape {operands.array(0).shape}")
    if is_basic != (layer.dtype == np.uint8) and layer.quantization is not None:
        raise UnsupportedError("the basic kernel is the one for uint8, and has no other integer type")
    if not is_sequence or len(operands.operator.inputs) != lstm_reading.SLOTS:
        require("as the one-step operator, or with 20 inputs", lambda record: getattr(record, "variants", True))
    if layer.quantization is not None and layer.quantization.hidden is None and not is_basic:
        require("without five intermediates", lambda record: not record.reads_hidden_quantization)
    if not is_basic and not all(operands.tensor(slot).variable for slot in lstm_reading.state_slots(operands)):
        raise UnsupportedError("its two states must be variable tensors")


def _lstm(operands: Operands, runtime: Runtime) -> OperatorCall:
    layer = lstm_reading.read_layer(operands)
    _check_lstm_form(operands, layer, runtime)
    x, states = operands.signal(0), []
    types = layer.dtype, layer.quantization.cell.dtype if layer.quantization else layer.dtype
    for slot, width, dtype in zip(lstm_reading.state_slots(operands), (layer.outputs, layer.cells), types, strict=True):
        state = operands.feed(slot)
        if state.size % width or state.dtype != dtype:
            raise FormatError(f"input {slot} must be {dtype} rows of {width}, not {state.dtype} {state.shape}")
        states.append(state.reshape(-1, width))
    options = {"state": ops.LSTMState(*states), "time_major": operands.options.get("time_major", False)}
    return OperatorCall(ops.lstm, (x, layer), options)


ARITHMETIC_CALLS: dict[str, Callable[[Operands, Runtime], OperatorCall]] = {
    "ADD": partial(_binary, ops.add),
    "AVERAGE_POOL_2D": partial(_pool, ops.average_pool_2d),
    "CONV_2D": partial(_convolution, ops.conv_2d),
    "DEPTHWISE_CONV_2D": partial(_convolution, ops.depthwise_conv_2d),
    "DEQUANTIZE": _dequantize,
    "FULLY_CONNECTED": _fully_connected,
    "LOGISTIC": partial(_unary, ops.logistic),
    "LSTM": _lstm,
    "MAX_POOL_2D": partial(_pool, ops.max_pool_2d),
    "MUL": partial(_binary, ops.mul),
    "QUANTIZE": partial(_unary, ops.quantize),
    "SOFTMAX": partial(_unary, ops.softmax),
    "TANH": partial(_unary, ops.tanh),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
