"""What a user gives for a graph's input."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, as_array, integers, reals
from qarith._support.device import on_device
from qarith.errors import DomainError
from qarith.graph.tensors import Tensor
from qarith.ops.calls import Backend
from qarith.tensor import QTensor


def input_array(value: Any, tensor: Tensor, name: str, backend: Backend) -> Array:
    """As in the runtimes, codes of another type are refused rather than cast. Lists and float64 are converted."""
    if isinstance(value, QTensor) and value.qparams != tensor.qparams:
        raise DomainError(f"{name} is quantized as {value.qparams}, but the model takes {tensor.qparams or 'floats'}")
    array = on_device(value.data if isinstance(value, QTensor) else value, name, backend) or as_array(value, name)
    if array.dtype == tensor.dtype:
        return array
    if not isinstance(array, np.ndarray):
        raise DomainError(f"on the device, {name} must be {tensor.dtype}, not {array.dtype}")
    has_own_type = hasattr(value, "dtype")
    if tensor.dtype.kind == "f" and (array.dtype.kind == "f" or not has_own_type):
        return reals(array, name, tensor.dtype, finite=False)
    if tensor.dtype.kind in "iu" and not has_own_type:
        return integers(value, name, tensor.dtype)
    raise DomainError(f"{name} must be {tensor.dtype}, not {array.dtype}")


def is_open_to(tensor: Tensor, shape: Shape) -> bool:
    """Whether the shape differs from the tensor's only along axes that the model leaves open."""
    signature = tensor.shape_signature or tensor.shape
    return len(signature) == len(shape) and all(
        size in (-1, given) for size, given in zip(signature, shape, strict=True)
    )
