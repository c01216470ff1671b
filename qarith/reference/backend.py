"""Executes a plan by its formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import Array
from qarith.reference import activation, elementwise, layer_norm, lstm, requantize, softmax, weighted
from qarith.reference.exact import real
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.rescale import Plan

# By the name of the plan's type, since plans are imported for annotations alone.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "Requantize": requantize.requantize,
    "FullyConnected": weighted.fully_connected,
    "FloatFullyConnected": weighted.float_fully_connected,
    "Convolution": weighted.convolution,
    "DepthwiseConvolution": weighted.depthwise_convolution,
    "Pool": weighted.pool,
    "Add": elementwise.add,
    "Mul": elementwise.mul,
    "Convert": elementwise.convert,
    "Quantize": elementwise.quantize,
    "Dequantize": elementwise.dequantize,
    "Activation16": activation.activation16,
    "FixedPointActivation8": activation.fixed_point_activation8,
    "FloatActivation8": activation.float_activation8,
    "FloatActivation": activation.float_activation,
    "FixedPointSoftmax": softmax.fixed_point_softmax,
    "Float32Softmax": softmax.float32_softmax,
    "TableSoftmax": softmax.table_softmax,
    "FloatSoftmax": softmax.float_softmax,
    "LayerNorm": layer_norm.layer_norm,
    "IntegerLstm": lstm.integer_lstm,
    "FloatLstm": lstm.float_lstm,
}


def evaluate(stages: Stages, plan: Plan, *inputs: Array) -> Any:
    """The plan's output in float64. An LSTM gives its output, its output state and its cell."""
    # Float operators pass infinities and NaN through, as the runtimes do.
    with np.errstate(over="ignore", invalid="ignore"):
        result = _FORMULAS[type(plan).__name__](stages, plan, *map(real, inputs))
    return result if isinstance(result, tuple) else stages.keep("output", result)


def prepare(plan: Plan, dtype: np.dtype[Any]) -> Callable[..., Any]:
    def run(*inputs: Array) -> Any:
        result = evaluate(Stages(), plan, *inputs)
        with np.errstate(over="ignore"):
            if isinstance(result, tuple):
                return tuple(values.astype(given.dtype) for values, given in zip(result, inputs, strict=True))
            return np.array(result, dtype)

    return run
