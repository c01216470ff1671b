"""Finds the GPU and starts kernels on it."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import config, cuda

from qarith.cuda import lowering
from qarith.errors import UnsupportedError

SIMULATED = bool(config.ENABLE_CUDASIM)
THREADS = 256
_INSTALL = 'pip install ".[cuda]" in the checkout'


def _obstacle() -> str | None:
    if cuda.implementation != "NVIDIA":
        return f"needs the package numba-cuda: {_INSTALL}"
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        return f"needs NumPy below 2.5, not {np.__version__}: {_INSTALL}"
    if not cuda.is_available():
        cause = " ".join(str(cuda.cuda_error() or "CUDA's compiler library, NVVM, is missing").split()).rstrip(".")
        return f"found no GPU that it can use ({cause}): install an NVIDIA driver and {_INSTALL}"
    return None


@cache
def require_device() -> None:
    if SIMULATED:
        return
    if obstacle := _obstacle():
        raise UnsupportedError(f'the cuda back end {obstacle}, or use backend="cpu"')
    lowering.register()


def groups_of(size: int, count: int) -> int:
    return -(-count // size)


def launch(kernel: Any, blocks: int, threads: int | tuple[int, int], *arguments: Any, shared_bytes: int = 0) -> None:
    if blocks:
        with warnings.catch_warnings(action="ignore"):  # Numba warns of every small grid.
            configured = kernel[blocks, threads, 0, shared_bytes]
        configured(*arguments)


def for_each(kernel: Any, count: int, *arguments: Any) -> None:
    """Launch at least `count` threads. The kernel takes the count first, and leaves any further threads idle."""
    launch(kernel, groups_of(THREADS, count), min(THREADS, count), count, *arguments)


def parallel(work: Callable[..., None]) -> Any:
    """The kernel for `for_each` in which each thread runs the body `work(index, arguments)`."""

    @cuda.jit
    def kernel(count: int, arguments: Any) -> None:
        index = cuda.grid(1)
        if index < count:
            work(index, arguments)

    return kernel
