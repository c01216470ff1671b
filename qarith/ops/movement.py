"""Operators that only move data, and so are the same on every back end. A QTensor gives a QTensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, as_array, flag, integers, reals
from qarith.errors import DomainError
from qarith.ops.calls import Call, Signal
from qarith.ops.cases import movement as cases
from qarith.ops.moving import listed, moved, moves, real_zero
from qarith.ops.operands import per_tensor
from qarith.ops.quantizing import Quantizing
from qarith.plans import layout
from qarith.plans.layout import Movement
from qarith.plans.movement import SliceMasks, resolve_shape, slice_index
from qarith.runtimes.lookup import RuntimeLike
from qarith.tensor import QParams, QTensor


@moves(cases=cases.reshape_case)
def reshape(x: QTensor | ArrayLike, shape: ArrayLike) -> Call[Signal]:
    """x in another shape, one size of which may be -1. The result is a view where NumPy gives one.

    >>> reshape([1, 2, 3, 4, 5, 6], [-1, 3]).shape
    (2, 3)
    """
    return moved(x, lambda array: layout.reshaping(resolve_shape(array.shape, shape)), "cuda")


@moves(cases=cases.strided_slice_case)
def strided_slice(
    x: QTensor | ArrayLike,
    begin: ArrayLike,
    end: ArrayLike,
    strides: ArrayLike,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Call[Signal]:
    """A view of x. Entry i is NumPy's `...`, `None` or `begin[i]` if bit i of that mask is set, else a slice.

    A bit of `begin_mask` or `end_mask` leaves that bound open. With `offset`, the end counts from the beginning.

    >>> strided_slice([10, 20, 30, 40], [3], [-5], [-1])
    array([40, 30, 20, 10])
    """
    masks = SliceMasks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask, flag(offset, "offset"))
    return moved(
        x, lambda array: layout.indexing(array.shape, slice_index(array.shape, begin, end, strides, masks)), "cuda"
    )


@moves(cases=cases.transpose_case)
def transpose(x: QTensor | ArrayLike, axes: ArrayLike) -> Call[Signal]:
    """A view of x whose axis i is its axis `axes[i]`.

    >>> transpose([[1, 2, 3]], [1, 0]).shape
    (3, 1)
    """
    return moved(x, lambda array: layout.plan_transpose(array.shape, axes))


@moves(cases=cases.squeeze_case)
def squeeze(x: QTensor | ArrayLike, axes: ArrayLike = ()) -> Call[Signal]:
    """x without `axes`, which must have size 1. If none are named, every axis of size 1 goes.

    >>> squeeze([[[1], [2]]]).shape, squeeze([[[1], [2]]], [-1]).shape
    ((2,), (1, 2))
    """
    return moved(x, lambda array: layout.plan_squeeze(array.shape, axes), "cuda")


@moves(cases=cases.expand_dims_case)
def expand_dims(x: QTensor | ArrayLike, axis: int) -> Call[Signal]:
    """x with a new axis of size 1, which is `axis` of the result.

    >>> expand_dims([1, 2], -1).shape
    (2, 1)
    """
    return moved(x, lambda array: layout.plan_expand_dims(array.shape, axis), "cuda")


def _fill(value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "b":
        fill = as_array(value, "value").astype(bool)
    else:
        fill = reals(value, "value", dtype, finite=False) if dtype.kind == "f" else integers(value, "value", dtype)
    if fill.size != 1:
        raise DomainError(f"value must be one number, not an array of shape {fill.shape}")
    return fill.reshape(())


@moves(cases=cases.pad_case, quantizing=Quantizing(fill="value"))
def pad(x: QTensor | ArrayLike, paddings: ArrayLike, value: ArrayLike | None = None) -> Call[Signal]:
    """x with (before, after) more cells along each axis. They hold the code `value`, or else a real zero.

    >>> pad(QTensor([1, 2], QParams(0.5, -7)), [(1, 2)]).data
    array([-7,  1,  2, -7, -7], dtype=int8)
    """

    def plan(array: Array) -> Movement:
        return layout.plan_pad(array.shape, paddings, _fill(real_zero(x) if value is None else value, array.dtype))

    return moved(x, plan)


@moves(signals=("tensors",), cases=cases.concatenation_case)
def concatenation(
    tensors: Sequence[QTensor | ArrayLike],
    output_qparams: QParams | None = None,
    *,
    axis: int = 0,
    runtime: RuntimeLike | None = None,
) -> Call[Any]:
    """The tensors joined along `axis`. The output's quantization defaults to that of the first.

    A tensor that is quantized unlike the output needs a `runtime`: LiteRT rescales uint8 codes in float32, every
    runtime copies int16 codes as they are, and none takes int8.

    >>> halves, units = QTensor([1, 3], QParams(0.5, 0, "uint8")), QTensor([7], QParams(1, 0, "uint8"))
    >>> concatenation([units, halves], runtime="litert_ref").data
    array([7, 1, 2], dtype=uint8)
    """
    arrays, sources = listed(tensors)
    output = sources[0] if output_qparams is None else per_tensor(output_qparams)
    return Call(layout.plan_concatenation(arrays, sources, output, axis, runtime), tuple(arrays), output)
