"""Data movement as a function of raw arrays, and PAD, CONCATENATION, TRANSPOSE, SQUEEZE and EXPAND_DIMS as such."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, integer, integers_within, name_of
from qarith.errors import DomainError, UnsupportedError
from qarith.limits import MAX_TENSOR_ELEMENTS, check_shape
from qarith.plans.conversion import zero_point_record
from qarith.plans.movement import integer_list
from qarith.plans.protocol import Locality, Operand, Plan, TensorType
from qarith.runtimes.lookup import RuntimeLike, arithmetic_for
from qarith.tensor import QParams, nearest_ties_away


@dataclass(frozen=True, eq=False)
class Movement(Plan):
    """`move` takes the operands' arrays to arrays of `shapes`, and is the step on every back end."""

    move: Callable[..., Any]
    shapes: tuple[Shape, ...]
    sources: tuple[Operand, ...] = (Operand("x"),)
    # The outputs' type, if it is not that of the first operand.
    dtype: np.dtype[Any] | None = None
    # Whether each output is a constant or a copy of a value whose place depends on no value.
    only_moves: bool = True

    locality: ClassVar[Locality] = "whole"

    def operands(self) -> tuple[Operand, ...]:
        return self.sources

    def outputs(self, *inputs: Array) -> tuple[TensorType, ...]:
        dtype = inputs[0].dtype if self.dtype is None else self.dtype
        return tuple(TensorType(shape, dtype) for shape in self.shapes)


def moving(move: Callable[..., Array], shape: Shape, *sources: Operand, rescales: bool = False) -> Movement:
    """A movement with one output."""
    check_shape(shape, "the output")
    return Movement(move, (shape,), sources or (Operand("x"),), only_moves=not rescales)


def listed_operands(name: str, count: int) -> list[Operand]:
    return [Operand(f"{name}[{position}]") for position in range(count)]


def reshaping(shape: Shape) -> Movement:
    return moving(lambda array: array.reshape(shape), shape)


def indexing(shape: Shape, index: tuple[Any, ...]) -> Movement:
    """A view, by NumPy's basic indexing."""
    return moving(lambda array: array[index], np.broadcast_to(0, shape)[index].shape)


def axis_list(axes: ArrayLike, rank: int, name: str) -> list[int]:
    return [integer(axis, name, -rank, rank - 1) % rank for axis in integer_list(axes, name)]


def one_axis(axis: ArrayLike, rank: int) -> int:
    if not rank:
        raise DomainError("x must have an axis")
    positions = axis_list(axis, rank, "axis")
    if len(positions) != 1:
        raise DomainError(f"axis must be one integer, not {len(positions)}")
    return positions[0]


def margins_of(given: ArrayLike, rank: int, name: str) -> list[list[int]]:
    margins = integers_within(given, name, 0, MAX_TENSOR_ELEMENTS)
    if margins.shape != (rank, 2):
        raise DomainError(f"{name} must be (before, after) for each of {rank} axes, not shape {margins.shape}")
    return margins.tolist()


def plan_transpose(shape: Shape, axes: ArrayLike) -> Movement:
    order = axis_list(axes, len(shape), "axes")
    if sorted(order) != list(range(len(shape))):
        raise DomainError(f"axes must name each of the {len(shape)} axes once, not {order}")
    return moving(lambda array: np.transpose(array, order), tuple(shape[axis] for axis in order))


def plan_squeeze(shape: Shape, axes: ArrayLike) -> Movement:
    dropped = axis_list(axes, len(shape), "axes") or [axis for axis, size in enumerate(shape) if size == 1]
    if any(shape[axis] != 1 for axis in dropped):
        raise DomainError(f"only axes of size 1 can be squeezed, not {dropped} of {shape}")
    return reshaping(tuple(size for axis, size in enumerate(shape) if axis not in dropped))


def plan_expand_dims(shape: Shape, axis: ArrayLike) -> Movement:
    position = one_axis(axis, len(shape) + 1)
    return reshaping((*shape[:position], 1, *shape[position:]))


def plan_pad(shape: Shape, paddings: ArrayLike, fill: Any) -> Movement:
    sides = list(zip(shape, margins_of(paddings, len(shape), "paddings"), strict=True))
    padded = tuple(before + size + after for size, (before, after) in sides)
    inside = tuple(slice(before, before + size) for size, (before, _) in sides)

    def move(array: Array) -> Array:
        result = np.full(padded, fill, array.dtype)
        result[inside] = array
        return result

    return moving(move, padded)


@np.errstate(over="ignore", invalid="ignore")
def _rescaled_codes(source: QParams, output: QParams) -> Array:
    """What each uint8 code becomes. Every step is in float32."""
    ratio = source.scale * (1 / output.scale)
    steps = np.arange(256, dtype=np.float32) * ratio + -source.zero_point * ratio
    if not np.abs(steps).max() < 2**31 - 256:
        raise UnsupportedError(f"CONCATENATION overflows with scales in the ratio {ratio:g}")
    return (nearest_ties_away(steps) + output.zero_point).clip(0, 255).astype(np.uint8)


def _code_tables(sources: Sequence[QParams], output: QParams, runtime: RuntimeLike | None) -> dict[int, Array]:
    """A table for each input that the runtime rescales, by position."""
    unequal = [position for position, source in enumerate(sources) if source != output]
    if runtime is None and not unequal:
        return {}
    types = name_of(output.dtype)
    record = zero_point_record(runtime, "concatenation", types, output, *sources)
    if unequal:
        usable = ("ignored", "honoured") if output.dtype == np.uint8 else ("ignored",)
        detail = "with unequal quantization"
        arithmetic_for(runtime, "concatenation", types, detail, lambda r: r.unequal_quantization in usable)
    rescaled = unequal if record.unequal_quantization == "honoured" else []
    return {position: _rescaled_codes(sources[position], output) for position in rescaled}


def plan_concatenation(
    arrays: Sequence[Array], sources: Sequence[Any], output: QParams | None, axis: int, runtime: RuntimeLike | None
) -> Movement:
    """`sources` are the QParams of `arrays`, or None for each that is not quantized."""
    kinds = {(array.dtype, source is None) for array, source in zip(arrays, sources, strict=True)}
    if kinds != {(output.dtype if output else arrays[0].dtype, output is None)}:
        raise DomainError("the inputs and the output must have one type, and be all quantized or all plain")
    first = arrays[0].shape
    if not first:
        raise DomainError("tensors without axes cannot be joined")
    axis = integer(axis, "axis", -len(first), len(first) - 1) % len(first)
    if len({(array.ndim, array.shape[:axis], array.shape[axis + 1 :]) for array in arrays}) > 1:
        raise DomainError(f"the shapes may differ along axis {axis} only: {[array.shape for array in arrays]!s:.200}")
    shape = (*first[:axis], sum(array.shape[axis] for array in arrays), *first[axis + 1 :])
    tables = _code_tables(sources, output, runtime) if output else {}

    def move(*parts: Array) -> Array:
        rescaled = {at: table[np.asarray(parts[at], np.uint8)] for at, table in tables.items()}
        return np.concatenate([rescaled.get(at, part) for at, part in enumerate(parts)], axis)

    return moving(move, shape, *listed_operands("tensors", len(arrays)), rescales=bool(tables))
