"""The bias of a FULLY_CONNECTED or a convolution, and what the runtimes ask of the way a file writes it."""

from typing import Any

import numpy as np

from qarith.errors import UnsupportedError
from qarith.runtimes.lookup import arithmetic_for
from qarith.runtimes.record import Runtime
from qarith.tflite import schema
from qarith.tflite.contents import Tensor
from qarith.tflite.operands import Operands

BIAS = 2
# How far the bias's scale may be from that of the products, in output steps.
_SCALE_TOLERANCE = 0.02


def _single_scale(tensor: Tensor) -> float:
    """The runtimes read 0 where there are many scales, or none."""
    return tensor.qparams.scale.item() if tensor.qparams and tensor.qparams.scale.size == 1 else 0.0


def _check_scale(operands: Operands, runtime: Runtime) -> None:
    x, weights, bias, output = map(_single_scale, (*map(operands.tensor, range(3)), operands.output))
    dtype = operands.tensor(0).dtype
    is_checked = weights and (operands.operator.name == "FULLY_CONNECTED" or dtype == np.uint8)
    is_delegated = runtime.delegate and dtype.itemsize == 1
    if is_checked and not is_delegated and abs(x * weights - bias) > _SCALE_TOLERANCE * output:
        raise UnsupportedError(f"its bias has scale {bias:g}, not the input's times the weights', {x * weights:g}")


def read_bias(operands: Operands, runtime: Runtime) -> Any:
    name, dtype = operands.operator.name, operands.tensor(0).dtype

    def require_lenience(detail: str) -> None:
        arithmetic_for(runtime, "model", ".tflite", f"whose {name} {detail}", lambda record: not record.checks_bias)

    option = operands.options.get("quantized_bias_type", 0) if dtype == np.int16 else 0
    stated = schema.TYPE_NAMES.get(option, "unknown") if option else None
    if stated not in (None, "int32", "int64"):
        raise UnsupportedError(f"its quantized_bias_type is {stated}")
    if not operands.has(BIAS):
        if name != "FULLY_CONNECTED":
            require_lenience("has no bias")
        if name == "DEPTHWISE_CONV_2D" and len(operands.operator.inputs) > BIAS:
            raise UnsupportedError("the runtimes fail on a bias input of -1; leave that input out")
        return np.zeros(operands.array(1).shape[:1], stated) if stated else None
    bias = operands.tensor(BIAS)
    if bias.dtype.name not in {"float32": ["float32"], "int16": ["int32", "int64"]}.get(dtype.name, ["int32"]):
        raise UnsupportedError(f"a bias of {bias.dtype} does not go with {dtype} input")
    if bias.qparams and np.any(bias.qparams.zero_point):
        raise UnsupportedError("its bias has a zero point")
    if stated not in (None, bias.dtype.name):
        require_lenience(f"has a bias of {bias.dtype} but quantized_bias_type {stated}")
    _check_scale(operands, runtime)
    return operands.weights(BIAS)
