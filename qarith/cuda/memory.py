"""Flat buffers on the device. Only here does the simulator, whose device is the host, need code of its own."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike

from qarith._support.arguments import Array
from qarith.cuda.launching import SIMULATED

# One of Numba's device arrays, with one axis and no gaps.
Buffer = Any


def allocate(count: int, dtype: DTypeLike) -> Buffer:
    return cuda.device_array(count, dtype=np.dtype(dtype))


def send(constants: Any) -> Any:
    """An array as a flat buffer, a plain tuple with each of its arrays so, and anything else as it is."""
    if type(constants) is tuple:
        return tuple(map(send, constants))
    return cuda.to_device(np.ravel(constants)) if isinstance(constants, np.ndarray) else constants


def receive(buffer: Buffer) -> Array:
    return buffer.copy_to_host()


def wait() -> None:
    """Until the work on every stream is done."""
    cuda.synchronize()


def interface_of(array: Any) -> dict[str, Any]:
    return getattr(array, "__cuda_array_interface__", None) or array.__array_interface__


def borrow(address: int, count: int, dtype: np.dtype[Any], owner: object) -> Buffer:
    """A buffer over memory that `owner` keeps alive."""
    interface = {"shape": (count,), "typestr": dtype.str, "data": (address, False), "version": 3}
    if SIMULATED:
        return cuda.devicearray.FakeCUDAArray(np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)))
    return cuda.from_cuda_array_interface(interface, owner=owner)
