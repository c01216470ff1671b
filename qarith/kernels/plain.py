"""Arithmetic on plain numbers, and CAST. NumPy's own loops, in the operands' type, are the kernels."""

from collections.abc import Callable
from math import isfinite

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.plans.plain import Cast, PlainArithmetic

_LOOPS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "squared_difference": lambda a, b: np.square(a - b),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor_div": np.floor_divide,
    "floor_mod": np.mod,
    "prelu": lambda x, alpha: np.where(x < 0, x * alpha, x),
    "abs": np.abs,
    "neg": np.negative,
}
# By function and kind of type, where the runtimes do not divide as NumPy does.
_DIVISIONS: dict[tuple[str, str], Callable[..., Array]] = {
    ("div", "i"): lambda a, b: (a - np.fmod(a, b)) // b,
    ("floor_div", "f"): lambda a, b: np.floor(np.divide(a, b, dtype=np.float64)),
}


@cpu_kernel(PlainArithmetic)
def prepare_plain_arithmetic(plan: PlainArithmetic) -> Step:
    loop = _DIVISIONS.get((plan.function, plan.dtype.kind), _LOOPS[plan.function])
    low, high = (plan.dtype.type(bound) if isfinite(bound) else None for bound in (plan.low, plan.high))

    @np.errstate(all="ignore")
    def run(*operands: Array) -> Array:
        plan.refuse_undefined(*operands)
        out = np.asarray(loop(*operands), plan.dtype, order="C")
        if low is not None:
            np.maximum(out, low, out=out)
        if high is not None:
            np.minimum(out, high, out=out)
        return out

    return run


@cpu_kernel(Cast)
def prepare_cast(plan: Cast) -> Step:
    saturates = plan.source.kind == "f" and plan.dtype.kind in "iu"

    @np.errstate(over="ignore")
    def run(x: Array) -> Array:
        plan.refuse_undefined(x)
        if saturates:
            x = np.nan_to_num(x.astype(np.float64), nan=plan.nan or 0).clip(*type_range(plan.dtype))
        return np.array(x, order="C").astype(plan.dtype, copy=False)

    return run
