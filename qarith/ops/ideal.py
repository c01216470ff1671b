"""Any operator in unquantized float64."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.layers import LSTM, LSTMState
from qarith.layers.dequantized import dequantized_layer, dequantized_state
from qarith.ops.formulas import as_tuple, in_slabs, unrounded
from qarith.ops.spec import Arguments, OperatorSpec
from qarith.tensor import QTensor

_OF_INTEGER_ARITHMETIC = ("output_qparams", "runtime", "backend")


def _dequantized(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(part, QTensor) for part in value):
        return list(map(_dequantized, value))
    if isinstance(value, LSTM):
        return dequantized_layer(value)
    return value.dequantize() if isinstance(value, QTensor) else value


def real_arguments(spec: OperatorSpec, arguments: Arguments) -> dict[str, Any]:
    """The arguments of the same call on floats."""
    given = spec.with_defaults(arguments)
    real = given | {name: _dequantized(given[name]) for name in (*spec.signals, *spec.parameters)}
    if isinstance(given.get("state"), LSTMState):
        real["state"] = dequantized_state(given["state"], given["layer"])
    if spec.bias_scale and real["bias"] is not None and np.asarray(real["bias"]).dtype.kind != "f":
        real["bias"] = np.asarray(real["bias"]) * spec.bias_scale(given)
    return real | {name: None for name in _OF_INTEGER_ARITHMETIC if name in real}


def ideal(spec: OperatorSpec, arguments: Arguments) -> tuple[Array, ...]:
    """The outputs and then the new states. Codes count for their real values; a signal may be given as floats."""
    real = real_arguments(spec, arguments)
    if spec.ideal is not None:
        return (np.asarray(spec.ideal(**real)),)
    call = spec.plan(**real | {"backend": "reference"} if "backend" in real else real)
    # The call has rounded its signals to float32.
    exact = {name: np.asarray(real[name]) for name in spec.signals if isinstance(real[name], np.ndarray)}
    operands = zip(call.plan.operands(), call.inputs, strict=True)
    call = replace(call, inputs=tuple(exact.get(operand.name, x).reshape(x.shape) for operand, x in operands))
    results = in_slabs(unrounded, call.plan, *call.inputs, dtype=np.float64)
    shaped = zip(as_tuple(results), call.outputs, strict=True)
    return tuple(np.reshape(values, output.shape) for values, output in shaped)
