"""Checks the real data that ranges are chosen from."""

from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, element_type, instance, reals
from qarith.errors import DomainError, UnsupportedError
from qarith.layers import LSTM
from qarith.tensor import QTensor


def real_values(value: Any, name: str) -> Array:
    """Finite float64 values, at least one, within the reach of a float32 scale."""
    values = reals(value.dequantize() if isinstance(value, QTensor) else value, name)
    if not values.size:
        raise DomainError(f"{name} is empty")
    reals([values.min(), values.max()], name, np.float32)
    return values


def signal_type(dtype: Any) -> np.dtype[Any]:
    """The type of a quantized layer's inputs and outputs."""
    return element_type("int16" if isinstance(dtype, str) and dtype == "16x8" else dtype, "dtype", ("int8", "int16"))


def float_layer(layer: LSTM) -> LSTM:
    if instance(layer, "layer", LSTM).quantization is not None:
        raise DomainError(f"the layer must be float, but is already quantized to {layer.dtype}")
    if layer.activation != "tanh":
        raise UnsupportedError(f"no runtime's integer LSTM has the activation {layer.activation}: only tanh will do")
    return layer


def sequences(samples: Any, layer: LSTM) -> Array:
    values, inputs = real_values(samples, "samples"), float_layer(layer).inputs
    if values.ndim != 3 or values.shape[2] != inputs:
        raise DomainError(f"samples must have shape [batch, time, {inputs}], not {list(values.shape)}")
    return values


def invocations(samples: Any, shape: Shape, name: str) -> Array:
    return in_invocations(real_values(samples, name), shape, name)


def in_invocations(values: Array, shape: Shape, name: str) -> Array:
    """Values for an input of `shape`, as [invocations, *shape]. The first two axes may come as one."""
    is_stacked = values.shape[1:] == shape
    is_joined = values.ndim == len(shape) and values.shape[1:] == shape[1:] and values.size % max(prod(shape), 1) == 0
    if not (is_stacked or is_joined) or 0 in shape:
        rest = "".join(f", {size}" for size in shape[1:])
        forms = f"[n, {shape[0]}{rest}] or [{'' if shape[0] == 1 else f'{shape[0]} * '}n{rest}]" if shape else "[n]"
        raise DomainError(f"{name} must have shape {forms} for n invocations, not {list(values.shape)}")
    return values.reshape(-1, *shape)
