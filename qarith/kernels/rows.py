"""Operators on each row of the last axis. A method is a body for one row, given as a flat array and its bounds."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.recording import recordable


class Method(NamedTuple):
    """`row(x, out, start, stop, constants)` says whether the row's result is defined. If not, `refusal` says why."""

    row: Step
    constants: tuple[Any, ...]
    dtype: Any
    refusal: str = ""


@body
def maximum(x: Array, start: int, stop: int) -> Word:
    top = x[start]
    for at in range(start, stop):
        top = max(top, x[at])
    return top


@cache
def _over_rows(row: Step) -> Step:
    def each_row(constants: Any, x: Array, out: Array, width: int) -> bool:
        defined = True
        for start in range(0, x.size, width):
            defined &= row(x, out, start, start + width, constants)
        return defined

    return kernel(each_row)


def prepare_rows(method: Method) -> Step:
    each_row = FixedTypes(_over_rows(method.row), method.constants, refusal=method.refusal)

    def run(x: Array) -> Array:
        out = np.empty(x.shape, method.dtype)
        each_row.call(x.ravel(), out.ravel(), x.shape[-1])
        return out

    return recordable(run)
