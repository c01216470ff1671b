"""Which operators of a file a delegate declines for the way they are written. Plans see to the ratios of scales."""

import numpy as np

from qarith.runtimes.lookup import declined, route
from qarith.runtimes.record import Delegate, Runtime
from qarith.tflite.contents import ABSENT
from qarith.tflite.operands import Operands

_WEIGHTED = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")


def _takes_weights(operands: Operands) -> bool:
    name, weights = operands.operator.name, operands.tensor(1)
    if name == "DEPTHWISE_CONV_2D":
        multiplier = operands.options.get("depth_multiplier", 0)
        if multiplier < 1 or len(weights.shape) != 4 or weights.shape[3] % multiplier:
            return False
    if not operands.has(2):
        return weights.data is not None
    bias = operands.tensor(2)
    return weights.data is not None and bias.data is not None and (bias.qparams is not None or bias.dtype.kind == "f")


def _takes_slice(operands: Operands) -> bool:
    bounds = [operands.tensor(slot).data for slot in (1, 2, 3)]
    changes_rank = any(operands.options.get(f"{name}_mask") for name in ("ellipsis", "new_axis", "shrink_axis"))
    is_plain = np.array_equal(bounds[2], np.ones(operands.array(0).ndim))  # type: ignore[arg-type]
    return is_plain and not changes_rank and all(bound is not None for bound in bounds)


def _takes(delegate: Delegate, operands: Operands) -> bool:
    operator, name = operands.operator, operands.operator.name
    tensors = [operands.graph.tensors[index] for index in (*operator.inputs, *operator.outputs) if index != ABSENT]
    free_axis = operands.tensor(1) if name in _WEIGHTED and operands.tensor(1).dtype == np.int8 else None
    if any(tensor.declared_axis is not None and tensor is not free_axis for tensor in tensors):
        return False
    if name in _WEIGHTED:
        return _takes_weights(operands)
    if any(len(tensor.shape) > delegate.max_rank for tensor in tensors):
        return False
    return name != "STRIDED_SLICE" or _takes_slice(operands)


def runtime_for(operands: Operands, runtime: Runtime) -> Runtime:
    """The runtime itself, or its fallback."""
    if operands.operator.name in _WEIGHTED and operands.has(1):
        zero_weights, zero_bias = (operands.has(slot) and operands.tensor(slot).has_zero_scale for slot in (1, 2))
        name, dtype = operands.operator.name.lower(), operands.tensor(0).dtype.name
        runtime = route(runtime, name, dtype, zero_weights_scale=zero_weights, zero_bias_scale=zero_bias)
    return runtime if runtime.delegate is None or _takes(runtime.delegate, operands) else declined(runtime)
