"""Bit-exact quantized arithmetic. Its parts load on first use, so importing this loads neither NumPy nor Numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qarith.errors import DomainError, FormatError, QarithError, UnsupportedError

if TYPE_CHECKING:
    from qarith import dumps as dumps
    from qarith import example as example
    from qarith import explore as explore
    from qarith import fixedpoint as fixedpoint
    from qarith import ops as ops
    from qarith import reference as reference
    from qarith import runtimes as runtimes
    from qarith import tflite as tflite
    from qarith import verify as verify
    from qarith._support.threads import get_num_threads, set_num_threads
    from qarith.tensor import QParams, QTensor

__version__ = "0.2.0"
__all__ = [
    "DomainError",
    "FormatError",
    "QParams",
    "QTensor",
    "QarithError",
    "UnsupportedError",
    "get_num_threads",
    "set_num_threads",
]

_SUBPACKAGES = ("dumps", "example", "explore", "fixedpoint", "ops", "reference", "runtimes", "tflite", "verify")
_HOMES = {
    "QParams": "tensor",
    "QTensor": "tensor",
    "get_num_threads": "_support.threads",
    "set_num_threads": "_support.threads",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBPACKAGES})


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        globals()[name] = vars(import_module(f"qarith.{_HOMES[name]}"))[name]
        return globals()[name]
    if name in _SUBPACKAGES:
        return import_module(f"qarith.{name}")
    raise AttributeError(f"module 'qarith' has no attribute {name!r}")
