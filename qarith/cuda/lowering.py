"""Teaches Numba's CUDA compiler the three float operations that the shared bodies need from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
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
    ):
        cudaimpl.lower(ufunc, types.float32)(partial(_call, single))
        cudaimpl.lower(ufunc, types.float64)(partial(_call, double))

    @overload(rounded_product, target="cuda", strict=False)
    def unfused(a: Any, b: Any) -> Callable[..., Any]:
        multiply = libdevice.fmul_rn if a == b == types.float32 else libdevice.dmul_rn
        return lambda a, b: multiply(a, b)
