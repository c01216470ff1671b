"""The checks on tensors that the operators share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import Array, as_array, instance, integers, reals
from qarith._support.device import on_device
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import MAX_RANK, MAX_TENSOR_ELEMENTS, check_shape
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QParams, QTensor

Values = QTensor | ArrayLike


def per_tensor(qparams: object, name: str = "output_qparams") -> QParams:
    checked = instance(qparams, name, QParams)
    if checked.axis is not None:
        raise UnsupportedError(f"{name} has a scale per channel; only weights may")
    return checked


def within_limits(array: Array, name: str) -> Array:
    if not 0 < array.size <= MAX_TENSOR_ELEMENTS or array.ndim > MAX_RANK:
        check_shape(array.shape, name)
    return array


def quantized(x: object, name: str = "x", backend: object = "cpu") -> QTensor:
    tensor = instance(x, name, QTensor)
    per_tensor(tensor.qparams, name)
    if type(within_limits(tensor.data, name)) is not np.ndarray:
        on_device(tensor.data, name, backend)
    return tensor


def raw_codes(value: object, name: str, dtype: DTypeLike, backend: object) -> Array:
    """Integers as `dtype`, on the host or the device where they are."""
    device = on_device(value, name, backend)
    return integers(value, name, dtype) if device is None else device.integers(name, dtype)


def raw_floats(value: object, name: str, backend: object) -> Array:
    """Numbers as float32, on the host or the device where they are."""
    device = on_device(value, name, backend)
    if device is None:
        return reals(value, name, np.float32, finite=False)
    return device if device.dtype == np.float32 else device.copy(np.float32)


def floats(x: object, name: str = "x", backend: object = "cpu") -> Array:
    """A float operand as float32. Integers are refused, since they are probably codes that lack their QParams."""
    if isinstance(x, QTensor):
        raise UnsupportedError(f"{name} is quantized but the call is float: hybrid arithmetic is not supported")
    array = on_device(x, name, backend) or as_array(x, name)
    if array.dtype.kind != "f":
        raise DomainError(f"{name} must be a QTensor or hold floats, not {array.dtype.name} values")
    return within_limits(array if array.dtype == np.float32 else raw_floats(array, name, backend), name)


def check_float_call(operator: str, output_qparams: Any, runtime: RuntimeLike | None) -> None:
    if output_qparams is not None:
        raise DomainError(f"float {operator.upper()} has no output_qparams; for codes, make x a QTensor")
    if runtime is not None:
        arithmetic_for(runtime, operator, "float32")


def signal_values(x: object, backend: object) -> Array:
    """The codes of a QTensor, floats as float32, or an int32 array, which is the type of shapes and indices."""
    if isinstance(x, QTensor):
        return quantized(x, "x", backend).data
    if isinstance(x, np.ndarray) and x.dtype == np.int32:
        return within_limits(x, "x")
    return floats(x, "x", backend)


def tied_output(operator: str, x: object, output_qparams: QParams | None) -> QParams | None:
    """The parameters of an output of x's type, which default to those of x. Plain numbers have none."""
    if not isinstance(x, QTensor):
        check_float_call(operator, output_qparams, None)
        return None
    output = per_tensor(x.qparams if output_qparams is None else output_qparams)
    if output.dtype != x.dtype:
        raise UnsupportedError(f"{operator.upper()} cannot turn {x.dtype} into {output.dtype}")
    return output
