"""Recognizes arrays that are on a GPU. The CUDA back end, and Numba with it, loads only when one is met."""

from importlib import import_module
from typing import Any

import numpy as np

from qarith.errors import DomainError, UnsupportedError


def cuda_arrays() -> Any:
    """The module `qarith.cuda.arrays`, once it is known that there is a GPU to use."""
    import_module("qarith.cuda.launching").require_device()
    return import_module("qarith.cuda.arrays")


def is_device_array(value: object, name: str) -> bool:
    if isinstance(value, np.ndarray):
        return False
    try:  # The arrays of Numba's simulator have only the first attribute.
        return hasattr(value, "__cuda_ndarray__") or hasattr(value, "__cuda_array_interface__")
    except (RuntimeError, TypeError) as error:
        raise DomainError(f"{name} will not share its memory: {error}") from error


def on_device(value: object, name: str, backend: object = "cuda", as_output: bool = False) -> Any:
    """`value` as a DeviceArray, or None if it is on the host."""
    if type(value) is np.ndarray or not is_device_array(value, name):
        return None
    if backend != "cuda":
        raise UnsupportedError(
            f"{name} is on the GPU, but this call computes on the host: copy it there, "
            'or give backend="cuda" to an operator that has that back end'
        )
    return cuda_arrays().wrap(value, name, as_output)
