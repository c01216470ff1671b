"""The checks on tensors that the operators share."""

from typing import Any

import numpy as np

from qarith._arguments import Array, as_array, instance, reals
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import MAX_RANK, MAX_TENSOR_ELEMENTS, check_shape
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QParams, QTensor


def per_tensor(qparams: object, name: str = "output_qparams") -> QParams:
    checked = instance(qparams, name, QParams)
    if checked.axis is not None:
        raise UnsupportedError(f"{name} has a scale per channel; only weights may")
    return checked


def within_limits(array: Array, name: str) -> Array:
    if not 0 < array.size <= MAX_TENSOR_ELEMENTS or array.ndim > MAX_RANK:
        check_shape(array.shape, name)
    return array


def quantized(x: object, name: str = "x") -> QTensor:
    tensor = instance(x, name, QTensor)
    per_tensor(tensor.qparams, name)
    within_limits(tensor.data, name)
    return tensor


def floats(x: object, name: str = "x") -> Array:
    """A float operand as float32. Integers are refused, since they are probably codes that lack their QParams."""
    if isinstance(x, QTensor):
        raise UnsupportedError(f"{name} is quantized but the call is float: hybrid arithmetic is not supported")
    array = as_array(x, name)
    if array.dtype.kind != "f":
        raise DomainError(f"{name} must be a QTensor or hold floats, not {array.dtype.name} values")
    return within_limits(array if array.dtype == np.float32 else reals(array, name, np.float32, finite=False), name)


def check_float_call(operator: str, output_qparams: Any, runtime: RuntimeLike | None) -> None:
    if output_qparams is not None:
        raise DomainError(f"float {operator.upper()} has no output_qparams; for codes, make x a QTensor")
    if runtime is not None:
        arithmetic_for(runtime, operator, "float32")
