"""Calls on plain numbers, which have no scale."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array, as_array, integers, name_of
from qarith.errors import DomainError, UnsupportedError
from qarith.ops.calls import Call, Signal
from qarith.ops.operands import floats, per_tensor, quantized, within_limits
from qarith.plans.plain import plan_plain
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor

WIDE_INTEGERS = ("int32", "int64")
INTEGERS = ("int8", "uint8", "int16", *WIDE_INTEGERS)


def _numbers(value: Any, name: str, types: tuple[str, ...]) -> Array:
    if isinstance(value, QTensor):
        raise UnsupportedError(f"{name} is quantized, but the call is on plain numbers")
    array = as_array(value, name)
    return within_limits(array, name) if name_of(array.dtype) in types else floats(array, name)


def _like(first: Array, value: Any, name: str) -> Array:
    """A Python number or list takes the first operand's type."""
    if isinstance(value, QTensor | np.ndarray | np.generic):
        array = _numbers(value, name, INTEGERS)
    elif first.dtype.kind == "f":
        array = floats(as_array(value, name) * 1.0, name)
    else:
        array = within_limits(integers(value, name, first.dtype), name)
    if array.dtype != first.dtype:
        raise UnsupportedError(f"the operands must have one type, not {first.dtype} and {array.dtype}")
    return array


def plain_call(
    function: str,
    operands: dict[str, Any],
    output: QParams | None,
    runtime: RuntimeLike | None,
    activation: str = "none",
    types: tuple[str, ...] = WIDE_INTEGERS,
) -> Call[Signal]:
    """On floats, or on integers of one of the `types`. Others are probably codes that lack their QParams."""
    (name, value), *others = operands.items()
    first = _numbers(value, name, types)
    if output is not None:
        raise DomainError(
            f"{function.upper()} of plain numbers has no output_qparams; for codes, make {name} a QTensor"
        )
    arrays = {name: first} | {other: _like(first, given, other) for other, given in others}
    return Call(plan_plain(function, arrays, activation, runtime), tuple(arrays.values()))


def call_on_raw_codes(
    function: str, operands: dict[str, Any], output: QParams | None, runtime: RuntimeLike | None, types: tuple[str, ...]
) -> Call[Signal]:
    """For an operator that passes over all scales and zero points. The output's default to the first operand's."""
    first = next(iter(operands.values()))
    if not isinstance(first, QTensor):
        return plain_call(function, operands, output, runtime, types=types)
    codes = {name: quantized(value, name).data for name, value in operands.items()}
    output = per_tensor(first.qparams if output is None else output)
    if output.dtype != first.dtype or name_of(first.dtype) not in types:
        raise UnsupportedError(f"{function.upper()} cannot turn {first.dtype} into {output.dtype}")
    call = plain_call(function, codes, None, runtime, types=types)
    return Call(call.plan, call.inputs, output)
