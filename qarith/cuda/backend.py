"""Executes a plan on the GPU."""

from collections.abc import Callable
from typing import Any

from qarith import plans
from qarith.cuda import elementwise, float_lstm, integer_lstm, layer_norm, requantize, softmax, weighted
from qarith.cuda.arrays import for_either_side
from qarith.cuda.launching import require_device
from qarith.errors import UnsupportedError
from qarith.kernels.buffers import Step
from qarith.plans.rescale import Plan

_PREPARERS: dict[type, Callable[[Any], Step]] = {
    plans.rescale.Requantize: requantize.prepare_requantize,
    plans.weighted.FullyConnected: weighted.prepare_fully_connected,
    plans.weighted.FloatFullyConnected: weighted.prepare_float_fully_connected,
    plans.conversion.Convert: elementwise.prepare_convert,
    plans.conversion.Quantize: elementwise.prepare_quantize,
    plans.conversion.Dequantize: elementwise.prepare_dequantize,
    plans.activation.Activation16: elementwise.prepare_lookup,
    plans.activation.FixedPointActivation8: elementwise.prepare_lookup,
    plans.activation.FloatActivation8: elementwise.prepare_lookup,
    plans.activation.FloatActivation: elementwise.prepare_float_activation,
    plans.softmax.FixedPointSoftmax: softmax.prepare_softmax,
    plans.softmax.Float32Softmax: softmax.prepare_softmax,
    plans.softmax.TableSoftmax: softmax.prepare_softmax,
    plans.softmax.FloatSoftmax: softmax.prepare_softmax,
    plans.layer_norm.LayerNorm: layer_norm.prepare_layer_norm,
    plans.integer_lstm.IntegerLstm: integer_lstm.prepare_integer_lstm,
    plans.lstm.FloatLstm: float_lstm.prepare_float_lstm,
}


def prepare(plan: Plan, dtype: Any) -> Step:
    if type(plan) not in _PREPARERS:
        raise UnsupportedError(f'the cuda back end has no {type(plan).__name__} operator: use backend="cpu"')
    require_device()
    return for_either_side(_PREPARERS[type(plan)](plan))
