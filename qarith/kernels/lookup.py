"""A function of one code runs as a table over every code, indexed by the code's unsigned bits."""

from functools import singledispatch
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.buffers import FixedTypes, Step, mapped
from qarith.kernels.byte_tables import REGISTER, look_up_register
from qarith.kernels.recording import recordable
from qarith.kernels.target import HAS_AVX2
from qarith.plans.newton import InverseRoot
from qarith.plans.sampled import Sampled


def every_code(dtype: Any) -> Array:
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


@singledispatch
def table_of(plan: Any) -> Array:
    """The plan's output for `every_code`. Each family registers its own."""
    raise NotImplementedError(type(plan).__name__)


@kernel
def _look_up(x: Array, out: Array, table: Array) -> None:
    for at in range(x.size):
        out[at] = table[np.uint64(x[at] & (table.size - 1))]


@kernel
def _look_up_bytes(x: Array, out: Array, table: Array) -> None:
    whole = x.size - x.size % REGISTER
    for at in range(0, whole, REGISTER):
        look_up_register(table, x, out, at)
    for at in range(whole, x.size):
        out[at] = table[np.uint8(x[at])]


def through_table(table: Array) -> Step:
    return mapped(_look_up_bytes if HAS_AVX2 and table.nbytes == 256 else _look_up, table.dtype, table)


def prepare_lookup(plan: Any) -> Step:
    return through_table(table_of(plan))


@kernel
def _none_below(least: int, x: Array) -> bool:
    lowest = least
    for at in range(x.size):
        lowest = min(lowest, x[at])
    return lowest == least


def prepare_checked_lookup(plan: Sampled | InverseRoot) -> Step:
    step = prepare_lookup(plan)
    if plan.domain is None:
        return step
    check = FixedTypes(_none_below, plan.domain.least_code, refusal=plan.domain.refusal)

    def run(x: Array) -> Array:
        check.call(x.ravel())
        return step(x)

    return recordable(run, step)
