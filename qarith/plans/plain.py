"""Arithmetic on plain numbers: float32, the integers of shapes, and codes whose scale is passed over."""

from dataclasses import dataclass, replace
from math import inf, isfinite
from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape, name_of, type_range
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import check_shape
from qarith.plans.protocol import Constants, Operand, Plan, TensorType
from qarith.plans.rescale import float_range
from qarith.runtimes.lookup import RuntimeLike, select
from qarith.runtimes.measured.plain import Activated, Casting

# float64, in which the reference computes, holds every integer below this.
_EXACT_INTEGERS = 2.0**53
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_DIVISIONS = ("div", "floor_div", "floor_mod")


def _refuse_huge(operator: str, magnitudes: Array) -> None:
    if not (magnitudes < _EXACT_INTEGERS).all():
        raise UnsupportedError(f"qarith computes {operator.upper()} on int64 only for values below 2**53")


@dataclass(frozen=True)
class PlainArithmetic(Plan):
    """`function` of broadcast operands of one type, clamped to [low, high]. Integers wrap before that."""

    function: str
    dtype: np.dtype[Any]
    names: tuple[str, ...] = ("a", "b")
    low: float = -inf
    high: float = inf

    def operands(self) -> tuple[Operand, ...]:
        return tuple(map(Operand, self.names))

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(np.broadcast_shapes(*(x.shape for x in inputs)), self.dtype),)

    def constants(self) -> dict[str, Constants]:
        bounds = {"low": self.low, "high": self.high}
        return {"output": {name: bound for name, bound in bounds.items() if isfinite(bound)}}

    def refuse_undefined(self, *inputs: Array) -> None:
        if self.dtype == np.int64:
            sizes = np.abs(np.broadcast_arrays(*inputs), dtype=np.float64)
            _refuse_huge(
                self.function, np.maximum(sizes, 1).prod(axis=0) if self.function == "mul" else sizes.sum(axis=0)
            )
        is_integer = self.dtype.kind == "i"
        if self.function == "floor_div" or (is_integer and self.function in _DIVISIONS):
            a, b = inputs
            if not b.all():
                raise UnsupportedError(f"{self.function.upper()} by 0 is an error on every runtime")
            if is_integer and ((a == np.iinfo(self.dtype).min) & (b == -1)).any():
                raise UnsupportedError(f"{self.function.upper()} of the lowest {self.dtype} by -1 is undefined")


@dataclass(frozen=True)
class Cast(Plan):
    """Integers wrap. A float goes toward zero and saturates, and NaN becomes `nan`.

    With None for that, a float must be within the integer type's range.
    """

    source: np.dtype[Any]
    dtype: np.dtype[Any]
    nan: int | None

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        return (TensorType(inputs[0].shape, self.dtype),)

    def refuse_undefined(self, x: Array) -> None:
        if np.int64 in (self.source, self.dtype):
            _refuse_huge("cast", np.abs(x, dtype=np.float64))
        if self.nan is None:
            (lowest, highest), whole = type_range(self.dtype), np.trunc(x, dtype=np.float64)
            if not ((whole >= lowest) & (whole <= highest)).all():
                raise UnsupportedError(self.refusal)

    @property
    def refusal(self) -> str:
        return f"this runtime's CAST is undefined for NaN, and beyond the range of {self.dtype}"


def broadcast_shape(a: Shape, b: Shape) -> Shape:
    try:
        shape = np.broadcast_shapes(a, b)
    except ValueError:
        raise DomainError(f"the shapes {a} and {b} do not broadcast") from None
    check_shape(shape, "the output")
    return shape


def column_meets_rows(a: Shape, b: Shape) -> bool:
    """Whether one shape ends in [H, 1, 1] with H above 1, and the other in [W, C] with W above 1."""
    a, b = ((1, 1, 1, *shape)[-3:] for shape in (a, b))
    return any(column[0] > 1 and column[1:] == (1, 1) and other[1] > 1 for column, other in ((a, b), (b, a)))


def plan_plain(
    function: str, operands: dict[str, Array], activation: str, runtime: RuntimeLike | None
) -> PlainArithmetic:
    """Plain arithmetic needs no runtime. One that is given may refuse it, or treat the activation in its own way."""
    arrays = list(operands.values())
    dtype, first, last = arrays[0].dtype, arrays[0].shape, arrays[-1].shape
    shape = broadcast_shape(first, last)
    low, high = float_range(activation)
    plan = PlainArithmetic(function, dtype, tuple(operands), low, high)
    if runtime is None:
        return plan
    traits = {"rank": len(shape), "alpha_enlarges": shape != first, "column_meets_rows": column_meets_rows(first, last)}
    record = select(runtime, function, name_of(dtype), **traits).record
    option = record.activation_option if isinstance(record, Activated) else "honoured"
    if option == "finite" and dtype.kind == "f":
        return replace(plan, low=max(low, -_LARGEST_FLOAT32), high=min(high, _LARGEST_FLOAT32))
    return replace(plan, low=-inf, high=inf) if option == "ignored" else plan


def plan_cast(source: np.dtype[Any], target: np.dtype[Any], runtime: RuntimeLike | None) -> Cast:
    if runtime is None:
        return Cast(source, target, 0)
    select(runtime, "cast", source.name)
    record = select(runtime, "cast", target.name, is_target=True).record
    if source.kind != "f" or not isinstance(record, Casting):
        return Cast(source, target, 0)
    return Cast(source, target, {"zero": 0, "highest": type_range(target)[1], "undefined": None}[record.nan])
