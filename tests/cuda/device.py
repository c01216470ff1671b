"""What the checks share. They run in a process of their own, in the simulator or on a GPU."""

import sys

import numpy as np
from numba import config, cuda

from qarith import QTensor

SIMULATED = bool(config.ENABLE_CUDASIM)
if SIMULATED:  # The simulator polls its threads, and so holds the GIL for a whole interval at each barrier.
    sys.setswitchinterval(1e-4)


class Foreign:
    """Another library's array: a view of `base`, known by `__cuda_array_interface__` alone."""

    def __init__(self, base, view=lambda array: array, **fields):
        self._memory, seen = cuda.to_device(base.ravel()), view(base)
        start = (self._memory.__array_interface__ if SIMULATED else self._memory.__cuda_array_interface__)["data"][0]
        data = start + seen.ctypes.data - base.ctypes.data, False
        layout = {"shape": seen.shape, "strides": seen.strides, "typestr": seen.dtype.str}
        self.__cuda_array_interface__ = {**layout, "data": data, "version": 2, **fields}

    def base(self):
        return self._memory.copy_to_host()


def to_device(x):
    return QTensor(cuda.to_device(np.array(x)), x.qparams) if isinstance(x, QTensor) else cuda.to_device(x)


def is_on_device(x):
    return hasattr(x.data if isinstance(x, QTensor) else x, "__cuda_array_interface__")


def assert_same(got, want, tolerance=0):
    assert getattr(got, "qparams", None) == getattr(want, "qparams", None)
    np.testing.assert_allclose(np.asarray(got), np.asarray(want), tolerance, tolerance, strict=True)
