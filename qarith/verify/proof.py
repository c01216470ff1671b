"""Compares two functions on every input."""

import ctypes
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from qarith._arguments import choice
from qarith._threads import get_num_threads, in_shares
from qarith.errors import DomainError
from qarith.report import Text, progress
from qarith.verify.report import Evidence, Report

Function = Callable[[Any], Any]
# Counts the mismatches among the inputs i and -1 - i, for i in range(start, stop).
Count = Callable[[int, int], int]
# Each thread's work between two looks at Ctrl-C.
_SHARE = 2**22


def _in_python(f: Function, g: Function) -> Count:
    return lambda start, stop: sum(bool(f(x) != g(x)) for i in range(start, stop) for x in (i, -1 - i))


def _compiled(f: Function, g: Function, bits: int) -> Count:
    import numba

    first, second = (numba.njit(function) if inspect.isfunction(function) else function for function in (f, g))
    word = np.int32 if bits == 32 else np.int16

    def count(start: int, stop: int) -> int:
        mismatches = 0
        for i in range(start, stop):
            mismatches += (first(word(i)) != second(word(i))) + (first(word(~i)) != second(word(~i)))
        return mismatches

    try:
        return numba.njit("int64(int64, int64)", nogil=True)(count)
    except numba.core.errors.NumbaError as error:
        lines = [
            line.strip() for line in str(error).splitlines() if line.strip() and "nopython mode pipeline" not in line
        ]
        raise DomainError(f"f and g must take one integer, and be jitted or ctypes functions: {lines[0]}") from error


def _smallest(count: Count, start: int, stop: int, differs: Callable[[int], bool]) -> int:
    """By bisection of a range that holds a mismatch. The inputs run 0, -1, 1, -2, 2 and so on."""
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if count(start, middle) else (middle, stop)
    return start if differs(start) else -1 - start


def _on_cpu(f: Function, g: Function, bits: int) -> tuple[int, int | None]:
    is_python = bits == 16 and any(inspect.isfunction(function) for function in (f, g))
    count = _in_python(f, g) if is_python else _compiled(f, g, bits)
    half, stride, mismatches, smallest = 2 ** (bits - 1), _SHARE * get_num_threads(), 0, None
    word = int if is_python else np.dtype(f"int{bits}").type
    with progress(f"Comparing 2^{bits} inputs") as advance:
        for start in range(0, half, stride):
            size = min(stride, half - start)
            found = sum(in_shares(partial(_from, count, start), size, nanoseconds=2 * size))
            if found and smallest is None:
                smallest = _smallest(count, start, start + size, lambda x: _value(f, word(x)) != _value(g, word(x)))
            mismatches += found
            advance(start + size, half)
    return mismatches, smallest


def _from(count: Count, origin: int, start: int, stop: int) -> int:
    return count(origin + start, origin + stop)


def _value(function: Any, x: Any) -> Any:
    return getattr(function, "ctypes", function)(int(x) if isinstance(function, ctypes._CFuncPtr) else x)


def _checked(function: Any, name: str) -> Function:
    if not callable(function):
        raise DomainError(f"{name} must be a function, not {type(function).__name__}")
    if isinstance(function, ctypes._CFuncPtr) and (len(function.argtypes or ()) != 1 or function.restype is None):
        raise DomainError(f"set the types of the C function {name}, as in {name}.argtypes = [ctypes.c_int32]")
    return function


def exhaustive(f: Function, g: Function, bits: int = 32, backend: str = "cpu") -> Report:
    """Compare two functions of one signed integer on all 2**bits inputs, for `bits` 16 or 32.

    Each is jitted by Numba or is a ctypes function with its `argtypes` set. All cores take part, so neither may keep
    state. The report's `counterexample` is the failing input of least magnitude, the negative one on a tie.

    >>> report = exhaustive(lambda x: x >> 1, lambda x: int(x / 2), bits=16)
    >>> report.mismatches, report.counterexample
    (16384, -1)
    """
    f, g, bits = _checked(f, "f"), _checked(g, "g"), int(choice(bits, "bits", (16, 32)))
    if choice(backend, "backend", ("cpu", "cuda")) == "cuda":
        from qarith.cuda.exhaustive import count_mismatches

        mismatches, smallest = count_mismatches(f, g, bits)
        text = f"The smallest counterexample is {smallest}."
    else:
        mismatches, smallest = _on_cpu(f, g, bits)
        text = (
            ""
            if smallest is None
            else f"The smallest counterexample is {smallest}: f gives {_value(f, smallest)}, g gives {_value(g, smallest)}."
        )
    names = " against ".join(getattr(function, "__name__", "a C function") for function in (f, g))
    evidence = partial(Evidence, [Text(text)] if mismatches else [])
    return Report(f"{names}, on every int{bits}", 2**bits, int(mismatches), counterexample=smallest, _gather=evidence)
