"""Compares two functions on every input."""

from collections.abc import Callable
from functools import lru_cache
from inspect import isfunction
from typing import Any

import numpy as np
from numba import cuda

from qarith.cuda import lowering, memory
from qarith.cuda.launching import SIMULATED, for_each, launch, require_device
from qarith.cuda.memory import Buffer
from qarith.errors import UnsupportedError
from qarith.fixedpoint.words import widen

_INPUTS_A_THREAD = 2048
_COUNT, _RANK = range(2)


def _for_device(function: Any) -> Any:
    if isfunction(function):
        return cuda.jit(function, device=True)
    if not hasattr(function, "py_func"):
        raise UnsupportedError(f'the GPU runs only Python and Numba functions, not {function!r:.60}: use backend="cpu"')
    return function


@lru_cache(maxsize=8)
def _sweep(first_function: Any, second_function: Any, bits: int) -> Any:
    f, g = _for_device(first_function), _for_device(second_function)
    lowest, length = -(2 ** (bits - 1)), min(_INPUTS_A_THREAD, 2**bits)

    @cuda.jit(**({} if SIMULATED else {"lto": False}))  # The linker would optimize it again, and fuse.
    def sweep(threads: int, found: Buffer) -> None:
        """Inputs are ranked 0, -1, 1, -2, 2 and so on."""
        thread = cuda.grid(1)
        if thread >= threads:
            return
        count, best, first = 0, -2 * lowest, lowest + thread * length
        for offset in range(length):
            x = widen(first + offset)
            if f(x) != g(x):
                count, best = count + 1, min(best, -2 * x - 1 if x < 0 else 2 * x)
        if count:
            cuda.atomic.add(found, _COUNT, count)
            cuda.atomic.min(found, _RANK, best)

    return sweep


def _compile(sweep: Any, found: Buffer) -> None:
    """By a launch with no inputs. The compiler's errors have no common class: some are a KeyError."""
    try:
        with lowering.without_fusing():
            launch(sweep, 1, 1, 0, found)
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.200}"
        advice = 'write them with @numba.njit, no signature and the math module, or use backend="cpu"'
        raise UnsupportedError(f"the functions do not compile for the GPU ({cause}): {advice}") from error


def count_mismatches(f: Callable[[int], Any], g: Callable[[int], Any], bits: int) -> tuple[int, int | None]:
    """On how many signed inputs of `bits` bits f and g differ, and the smallest: by magnitude, then the negative."""
    require_device()
    sweep, found = _sweep(f, g, bits), memory.send(np.array([0, 2**bits], np.int64))
    if not SIMULATED:
        _compile(sweep, found)
    for_each(sweep, max(2**bits // _INPUTS_A_THREAD, 1), found)
    count, rank = memory.receive(found).tolist()
    return count, (rank // 2 if rank % 2 == 0 else -(rank + 1) // 2) if count else None
