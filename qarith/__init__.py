"""Bit-exact quantized arithmetic. Subpackages load on first use, so importing this loads no Numba."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from qarith._support.threads import get_num_threads, set_num_threads
from qarith.errors import DomainError, FormatError, QarithError, UnsupportedError
from qarith.tensor import QParams, QTensor

if TYPE_CHECKING:
    from qarith import dumps as dumps
    from qarith import explore as explore
    from qarith import fixedpoint as fixedpoint
    from qarith import ops as ops
    from qarith import reference as reference
    from qarith import runtimes as runtimes
    from qarith import tflite as tflite
    from qarith import verify as verify

__version__ = "0.1.0"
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

_SUBPACKAGES = ("dumps", "explore", "fixedpoint", "ops", "reference", "runtimes", "tflite", "verify")


def __getattr__(name: str) -> ModuleType:
    if name in _SUBPACKAGES:
        return import_module(f"qarith.{name}")
    raise AttributeError(f"module 'qarith' has no attribute {name!r}")
