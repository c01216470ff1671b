"""Arithmetic on plain numbers, and CAST. What is rare is left to NumPy's own loops."""

from collections.abc import Callable
from math import isfinite

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.words import where
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step, flat, mapped
from qarith.kernels.pairs import over_pairs
from qarith.kernels.recording import recordable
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
_COMPILED = "add", "sub", "mul", "div", "maximum", "minimum", "prelu", "squared_difference"
_ADD, _SUB, _MUL, _DIV, _MAXIMUM, _MINIMUM, _PRELU, _SQUARED_DIFFERENCE = range(len(_COMPILED))


@body
def _on_floats(a: Word, b: Word, settings: tuple[int, float, float]) -> Word:
    """On lanes, min and max give their second operand where either is NaN."""
    function, low, high = settings
    if function == _ADD:
        result = a + b
    elif function == _SUB:
        result = a - b
    elif function == _MUL:
        result = a * b
    elif function == _DIV:
        result = a / b
    elif function == _MAXIMUM:
        result = where(a != a, a, max(a, b))
    elif function == _MINIMUM:
        result = where(a != a, a, min(a, b))
    elif function == _PRELU:
        result = where(a < 0, a * b, a)
    else:
        result = (a - b) * (a - b)
    return max(low, min(high, result))


@body
def _extreme_code(a: Word, b: Word, settings: tuple[int]) -> Word:
    return max(a, b) if settings[0] == _MAXIMUM else min(a, b)


@kernel
def _convert(x: Array, out: Array) -> None:
    for at in range(x.size):
        out[at] = x[at]


@kernel
def _truncate(lowest: float, highest: float, nan: float, saturates: bool, x: Array, out: Array) -> bool:
    """Floats to integers. Unless it `saturates`, it gives False for NaN and for a value out of range."""
    outside = 0
    for at in range(x.size):
        whole = np.trunc(np.float64(x[at]))
        if not lowest <= whole <= highest:
            outside += 1
        out[at] = np.int32(nan if whole != whole else min(max(whole, lowest), highest))
    return saturates or outside == 0


@cpu_kernel(PlainArithmetic)
def prepare_plain_arithmetic(plan: PlainArithmetic) -> Step:
    if plan.dtype == np.float32 and plan.function in _COMPILED:
        return over_pairs(_on_floats, (_COMPILED.index(plan.function), float(plan.low), float(plan.high)), plan.dtype)
    if np.can_cast(plan.dtype, np.int32) and plan.function in ("maximum", "minimum"):
        return over_pairs(_extreme_code, (_COMPILED.index(plan.function),), plan.dtype)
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


def _truncating(plan: Cast) -> Step:
    lowest, highest = map(float, type_range(plan.dtype))
    loop = FixedTypes(_truncate, lowest, highest, float(plan.nan or 0), plan.nan is not None, refusal=plan.refusal)

    def run(x: Array) -> Array:
        out = np.empty(x.shape, plan.dtype)
        loop.call(flat(x), out.ravel())
        return out

    return recordable(run)


@cpu_kernel(Cast)
def prepare_cast(plan: Cast) -> Step:
    if plan.source.kind in "iu" and plan.source.itemsize <= 4 and plan.dtype in (np.float32, np.int32):
        return mapped(_convert, plan.dtype)
    saturates = plan.source.kind == "f" and plan.dtype.kind in "iu"
    if saturates and plan.source == np.float32 and np.can_cast(plan.dtype, np.int32):
        return _truncating(plan)

    @np.errstate(over="ignore")
    def run(x: Array) -> Array:
        plan.refuse_undefined(x)
        if saturates:
            x = np.nan_to_num(x.astype(np.float64), nan=plan.nan or 0).clip(*type_range(plan.dtype))
        return np.array(x, order="C").astype(plan.dtype, copy=False)

    return run
