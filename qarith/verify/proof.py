"""Compares two functions on every input."""

import ctypes
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

from qarith._support.arguments import choice
from qarith._support.threads import get_num_threads, in_shares
from qarith.errors import DomainError
from qarith.report import Text, progress
from qarith.verify.report import Evidence, Report

Function = Callable[[Any], Any]
# Counts the mismatches among the inputs i and -1 - i, for i in range(start, stop).
Count = Callable[[int, int], int]
# Each thread's work between two steps of the progress bar.
_ROUND = 2**25


def _result(function: Function, name: str, x: Any) -> Any:
    try:
        result = function(x)
    except Exception as error:
        raise DomainError(f"{name}({x}) raised {type(error).__name__}: {error}") from error
    if result is None:  # Two functions that forget to return would otherwise agree.
        raise DomainError(f"{name}({x}) returned nothing")
    return result


def _in_python(f: Function, g: Function) -> Count:
    return lambda start, stop: sum(
        bool(_result(f, "f", x) != _result(g, "g", x)) for i in range(start, stop) for x in (i, -1 - i)
    )


def _compiled(f: Function, g: Function, word: Any) -> Count:
    """Compiling takes one thread, so the loop calls each function once and runs over each sign in turn."""

    def count(start: int, stop: int) -> int:
        mismatches = 0
        for i in range(start, stop):
            x = word(i)
            mismatches += f(x) != g(x)
        return mismatches

    try:
        loop = numba.njit("int64(int64, int64)", nogil=True, no_cfunc_wrapper=True)(count)
    except numba.core.errors.NumbaError as error:
        lines = [line for line in str(error).splitlines() if line.strip() and "nopython mode pipeline" not in line]
        raise DomainError(f"f and g must take one integer, and be jitted or ctypes functions: {lines[0]}") from error
    return lambda start, stop: loop(start, stop) + loop(-stop, -start)


def _first_failing(count: Count, start: int, stop: int) -> int:
    """By bisection of a range that holds a mismatch."""
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if count(start, middle) else (middle, stop)
    return start


def _tally(count: Count, origin: int, start: int, stop: int) -> tuple[int, int, int]:
    return origin + start, origin + stop, count(origin + start, origin + stop)


def _sweep(count: Count, bits: int) -> tuple[int, int | None]:
    """The inputs run 0, -1, 1, -2 and so on, so the first share that fails holds the smallest counterexample."""
    half, stride, mismatches, first = 2 ** (bits - 1), _ROUND * get_num_threads(), 0, None
    with progress(f"Comparing 2^{bits} inputs") as advance:
        for origin in range(0, half, stride):
            size = min(stride, half - origin)
            for start, stop, found in in_shares(partial(_tally, count, origin), size, nanoseconds=2 * size):
                mismatches += found
                if found and first is None:
                    first = _first_failing(count, start, stop)
            advance(origin + size, half)
    return mismatches, first


def _on_cpu(f: Function, g: Function, bits: int) -> tuple[int, int | None, str]:
    word: Any
    if bits == 16 and (inspect.isfunction(f) or inspect.isfunction(g)):
        word, count = int, _in_python(f, g)
    else:
        f, g = (numba.njit(function) if inspect.isfunction(function) else function for function in (f, g))
        word = np.dtype(f"int{bits}").type
        count = _compiled(f, g, word)
        _result(f, "f", word(0)), _result(g, "g", word(0))
    try:
        mismatches, first = _sweep(count, bits)
    except ArithmeticError as error:
        raise DomainError(f"f or g raised {type(error).__name__}: {error}") from error
    if first is None:
        return 0, None, ""
    x = first if f(word(first)) != g(word(first)) else -1 - first
    return mismatches, x, f": f gives {f(word(x))}, and g gives {g(word(x))}"


def _checked(function: Any, name: str, bits: int) -> Function:
    if not callable(function):
        raise DomainError(f"{name} must be a function, not {type(function).__name__}")
    if hasattr(function, "restype") and (len(function.argtypes or ()) != 1 or function.restype is None):
        raise DomainError(f"set the types of the C function {name}, as in {name}.argtypes = [ctypes.c_int32]")
    if hasattr(function, "restype") and (width := 8 * ctypes.sizeof(function.argtypes[0])) < bits:
        raise DomainError(f"the C function {name} takes {width} bits, too few for bits={bits}")
    return function


def exhaustive(f: Function, g: Function, bits: int = 32, backend: str = "cpu") -> Report:
    """Compare two functions of one signed integer on all 2**bits inputs, for `bits` 16 or 32.

    Each is jitted by Numba or is a ctypes function with its `argtypes` set. All cores take part, so neither may keep
    state. The report's `counterexample` is the failing input of least magnitude, the negative one on a tie.

    >>> report = exhaustive(lambda x: x >> 1, lambda x: int(x / 2), bits=16)
    >>> report.mismatches, report.counterexample
    (16384, -1)
    """
    bits = int(choice(bits, "bits", (16, 32)))
    f, g = _checked(f, "f", bits), _checked(g, "g", bits)
    if choice(backend, "backend", ("cpu", "cuda")) == "cuda":
        from qarith.cuda.exhaustive import count_mismatches

        (mismatches, smallest), values = count_mismatches(f, g, bits), ""
    else:
        mismatches, smallest, values = _on_cpu(f, g, bits)
    names = " against ".join(getattr(function, "__name__", "a C function") for function in (f, g))
    evidence = partial(Evidence, [Text(f"The smallest counterexample is {smallest}{values}.")] if mismatches else [])
    return Report(f"{names}, on every int{bits}", 2**bits, int(mismatches), counterexample=smallest, _gather=evidence)
