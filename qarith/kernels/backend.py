"""Executes a plan on the compiled kernels."""

from collections.abc import Callable
from typing import Any

from qarith import plans
from qarith.kernels import (
    activation,
    binary,
    conversion,
    convolution,
    dense,
    float_lstm,
    integer_lstm,
    layer_norm,
    pooling,
    requantize,
    softmax,
)
from qarith.kernels.buffers import Step
from qarith.plans.rescale import Plan

_PREPARERS: dict[type, Callable[[Any], Step]] = {
    plans.rescale.Requantize: requantize.prepare_requantize,
    plans.weighted.FullyConnected: dense.prepare_fully_connected,
    plans.weighted.FloatFullyConnected: dense.prepare_float_fully_connected,
    plans.weighted.Convolution: convolution.prepare_convolution,
    plans.weighted.DepthwiseConvolution: convolution.prepare_depthwise_convolution,
    plans.pooling.Pool: pooling.prepare_pool,
    plans.binary.Add: binary.prepare_add,
    plans.binary.Mul: binary.prepare_mul,
    plans.conversion.Convert: conversion.prepare_convert,
    plans.conversion.Quantize: conversion.prepare_quantize,
    plans.conversion.Dequantize: conversion.prepare_dequantize,
    plans.activation.Activation16: activation.prepare_lookup,
    plans.activation.FixedPointActivation8: activation.prepare_lookup,
    plans.activation.FloatActivation8: activation.prepare_lookup,
    plans.activation.FloatActivation: activation.prepare_float_activation,
    plans.softmax.FixedPointSoftmax: softmax.prepare_softmax,
    plans.softmax.Float32Softmax: softmax.prepare_softmax,
    plans.softmax.TableSoftmax: softmax.prepare_softmax,
    plans.softmax.FloatSoftmax: softmax.prepare_softmax,
    plans.layer_norm.LayerNorm: layer_norm.prepare_layer_norm,
    plans.integer_lstm.IntegerLstm: integer_lstm.prepare_integer_lstm,
    plans.lstm.FloatLstm: float_lstm.prepare_float_lstm,
}


def prepare(plan: Plan, dtype: Any) -> Step:
    return _PREPARERS[type(plan)](plan)
