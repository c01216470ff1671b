"""From accumulators to codes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support import domains
from qarith._support.arguments import (
    Array,
    choice,
    element_type,
    integer,
    integers_within,
    reals,
    signed_range,
    type_range,
)
from qarith._support.device import on_device
from qarith.errors import DomainError, UnsupportedError
from qarith.ops.calls import Backend, Call, remembered
from qarith.ops.cases.requantization import requantize_case, requantize_fixed_case
from qarith.ops.spec import operator
from qarith.plans.rescale import Requantize, Rescale

_OUTPUT_TYPES = ("int8", "uint8", "int16", "int32")
# These calls have no layer to keep their steps on.
_recent = SimpleNamespace()


def _accumulator(acc: ArrayLike, rule: str, backend: Backend) -> Array:
    bits = domains.accumulator_bits(choice(rule, "rule", domains.RULES))
    if type(acc) is np.ndarray and acc.dtype == np.int32:
        return acc
    device = on_device(acc, "acc", backend)
    values = device or integers_within(acc, "acc", *signed_range(bits))
    dtype = np.int32 if bits == 32 or values.dtype.itemsize < 4 or values.dtype == np.int32 else np.int64
    return device.integers("acc", dtype, signed_range(bits)) if device else values.astype(dtype, copy=False)


def _bounds(clamp: Any, dtype: np.dtype[Any]) -> tuple[int, int]:
    if clamp is None:
        return type_range(dtype)
    bounds = integers_within(clamp, f"clamp, for {dtype},", *type_range(dtype))
    if bounds.shape != (2,) or bounds[0] > bounds[1]:
        raise DomainError(f"clamp must be (low, high) with low <= high, not {clamp!r:.40}")
    return int(bounds[0]), int(bounds[1])


def _per_channel(values: Array, name: str, acc: Array) -> Array:
    if values.size == 1 and values.ndim <= 1:
        return values.reshape(())
    if values.ndim != 1 or values.shape != acc.shape[-1:] or values.size == 0:
        raise DomainError(f"{name} must be one value or one for each channel of acc {acc.shape}, not {values.shape}")
    return values


@dataclass(eq=False, slots=True)
class _CallInto(Call[Array]):
    """Fills the caller's array."""

    out: Any = None

    def run(self, backend: Backend) -> Array:
        step, (acc,), out = self.step(backend), self.inputs, self.out
        device = on_device(out, "out", backend, as_output=True)
        target = device or out
        is_writable = device or (isinstance(out, np.ndarray) and out.flags.writeable)
        if not is_writable or target.shape != acc.shape or target.dtype != self.dtype:
            raise DomainError(f"out must be a writable {self.dtype} array of shape {acc.shape}")
        if device:
            step(acc, device)
        elif backend == "cpu" and out.flags.carray and not np.may_share_memory(acc, out):
            step(acc, np.asarray(out))
        else:
            out[...] = step(acc)
        return out


class _Output(NamedTuple):
    zero_point: int
    low: int
    high: int
    dtype: np.dtype[Any]

    @classmethod
    def checked(cls, zero_point: int, given_type: DTypeLike, clamp: Any) -> "_Output":
        dtype = element_type(given_type, "dtype", _OUTPUT_TYPES)
        return cls(integer(zero_point, "zero_point", *type_range(dtype)), *_bounds(clamp, dtype), dtype)


def _call(acc: Array, key: Any, make_rescale: Callable[[], Rescale], output: _Output, out: Any) -> Call[Array]:
    known = remembered(_recent, (key, output), lambda: Requantize(make_rescale(), *output))
    if out is None:
        return Call(known.plan, (acc,), None, known.steps)
    return _CallInto(known.plan, (acc,), None, known.steps, out)


def _ideal(acc: Any, scale: Any, zero_point: int, **_: Any) -> Array:
    return np.multiply(acc, scale, dtype=np.float64) + zero_point


def _ideal_fixed(acc: Any, multiplier: Any, shift: Any, zero_point: int, **_: Any) -> Array:
    return _ideal(acc, multiplier * 2.0 ** (np.asarray(shift) - 31), zero_point)


_requantizing = partial(operator, signals=("acc",), types=_OUTPUT_TYPES, output_qparams=None)


@_requantizing(cases=requantize_case, ideal=_ideal)
def requantize(
    acc: ArrayLike,
    scale: ArrayLike,
    zero_point: int = 0,
    dtype: DTypeLike = "int8",
    *,
    rule: domains.Rule = "double",
    clamp: tuple[int, int] | None = None,
    out: Array | None = None,
    backend: Backend = "cpu",
) -> Call[Array]:
    """clamp(acc * scale + zero_point), rounded by `rule`: double, double_up, single, reduced, float32 or float64.

    `scale` is one positive float, or one for each channel of the last axis. `acc` has 32 bits, or 48 under the rules
    reduced and float64. `clamp` is (low, high) in output codes.

    >>> [requantize([1, -2, 2], 0.25, rule=rule).tolist() for rule in ("double", "single", "float32")]
    [[1, -1, 1], [0, 0, 1], [0, 0, 0]]
    """
    values = _accumulator(acc, rule, backend)
    scales = _per_channel(reals(scale, "scale", finite=False), "scale", values)

    def make_rescale() -> Rescale:
        if (reals(scales, "scale") <= 0).any():
            raise DomainError(f"scale must be positive, but is {scales.min()}")
        try:
            return Rescale.by(rule, scales)
        except UnsupportedError as error:  # No runtime is to blame here.
            raise DomainError(f"scale is too large: {error}") from None

    return _call(values, (rule, scales.tobytes()), make_rescale, _Output.checked(zero_point, dtype, clamp), out)


@_requantizing(cases=requantize_fixed_case, ideal=_ideal_fixed)
def requantize_fixed(
    acc: ArrayLike,
    multiplier: ArrayLike,
    shift: ArrayLike,
    zero_point: int = 0,
    dtype: DTypeLike = "int8",
    *,
    rule: domains.Rule = "double",
    clamp: tuple[int, int] | None = None,
    out: Array | None = None,
    backend: Backend = "cpu",
) -> Call[Array]:
    """`requantize` by multiplier * 2**(shift - 31), as a C kernel takes it. A positive shift is to the left.

    >>> requantize_fixed([7984], 1583594044, -9)
    array([12], dtype=int8)
    """
    values = _accumulator(acc, rule, backend)
    multipliers = _per_channel(domains.multipliers(multiplier), "multiplier", values).astype(np.int64)
    shifts = _per_channel(domains.shifts(shift, rule), "shift", values).astype(np.int64)
    key, output = (rule, multipliers.tobytes(), shifts.tobytes()), _Output.checked(zero_point, dtype, clamp)
    return _call(values, key, lambda: Rescale.fixed(rule, multipliers, shifts), output, out)
