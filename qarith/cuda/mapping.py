"""The kernel of every elementwise operator."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from qarith.cuda.launching import THREADS, groups_of, launch
from qarith.cuda.memory import Buffer

# A body that gives an output from an input, its flat position and constants.
Element = Callable[[Any, int, Any], Any]

_VALUES_A_THREAD = 8
_VALUES_A_BLOCK = _VALUES_A_THREAD * THREADS


@cache
def _kernel(element: Element) -> Any:
    """A thread takes values a block's width apart, so a warp's accesses lie side by side at any alignment."""

    @cuda.jit
    def kernel(x: Buffer, out: Buffer, constants: Any) -> None:
        start = cuda.blockIdx.x * _VALUES_A_BLOCK
        first = start + cuda.threadIdx.x
        if start + _VALUES_A_BLOCK > x.size:
            for at in range(first, x.size, THREADS):
                out[at] = element(x[at], at, constants)
            return
        # All loads go out before the first store, so that their waits overlap. An unsigned index is not
        # tested for counting from the end.
        values = cuda.local.array(_VALUES_A_THREAD, x.dtype)
        for slot in range(_VALUES_A_THREAD):
            values[slot] = x[np.uint64(first + slot * THREADS)]
        for slot in range(_VALUES_A_THREAD):
            at = first + slot * THREADS
            out[np.uint64(at)] = element(values[slot], at, constants)

    return kernel


def map_into(element: Element, x: Buffer, out: Buffer, constants: Any) -> None:
    launch(_kernel(element), groups_of(_VALUES_A_BLOCK, x.size), min(THREADS, x.size), x, out, constants)
