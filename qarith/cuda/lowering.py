"""Teaches Numba's CUDA compiler the float roundings that it lacks, and to keep a product apart from a sum."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from qarith.fixedpoint.words import rounded_product


def _call(function: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_function(function, signature)(builder, values)


def register() -> None:
    # The simulator has neither module.
    from numba.cuda import cudaimpl, libdevice

    for ufunc, single, double in (
        (np.rint, libdevice.rintf, libdevice.rint),
        (np.trunc, libdevice.truncf, libdevice.trunc),
        (np.floor, libdevice.floorf, libdevice.floor),
        (np.ceil, libdevice.ceilf, libdevice.ceil),
    ):
        cudaimpl.lower(ufunc, types.float32)(partial(_call, single))
        cudaimpl.lower(ufunc, types.float64)(partial(_call, double))

    @overload(rounded_product, target="cuda", strict=False)
    def unfused(a: Any, b: Any) -> Callable[..., Any]:
        multiply = libdevice.fmul_rn if a == b == types.float32 else libdevice.dmul_rn
        return lambda a, b: multiply(a, b)


@contextmanager
def without_fusing() -> Iterator[None]:
    """Whatever compiles meanwhile rounds each float product before it adds, as a CPU does.

    It is for a user's functions, which do not call `rounded_product`. `cuda.jit` cannot pass this option on.
    """
    from numba.cuda.cudadrv import nvvm

    with global_compiler_lock:
        usual = nvvm.compile_ir
        nvvm.compile_ir = partial(usual, fma=False)
        try:
            yield
        finally:
            nvvm.compile_ir = usual
