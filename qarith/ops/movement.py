"""Operators that only move data, and so are the same on every back end. A QTensor gives a QTensor."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from qarith._arguments import Array, as_array
from qarith._device import on_device
from qarith.errors import DomainError
from qarith.ops.operands import quantized
from qarith.plans.movement import SliceMasks, resolve_shape, slice_index
from qarith.tensor import QTensor, adopt


def _moved(x: QTensor | ArrayLike, move: Callable[[Array], Array]) -> Any:
    if isinstance(x, QTensor):
        return adopt(move(quantized(x, backend="cuda").data), x.qparams)
    array = on_device(x, "x") or as_array(x, "x")
    if array.dtype.kind not in "biuf":
        raise DomainError(f"x must hold numbers, not {array.dtype.name} values")
    return move(array)


def reshape(x: QTensor | ArrayLike, shape: ArrayLike) -> Any:
    """x in another shape, one size of which may be -1. The result is a view where NumPy gives one.

    >>> reshape([1, 2, 3, 4, 5, 6], [-1, 3]).shape
    (2, 3)
    """
    return _moved(x, lambda array: array.reshape(resolve_shape(array.shape, shape)))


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
) -> Any:
    """A view of x. Entry i is NumPy's `...`, `None` or `begin[i]` if bit i of that mask is set, else a slice.

    A bit of `begin_mask` or `end_mask` leaves that bound open. With `offset`, the end counts from the beginning.

    >>> strided_slice([10, 20, 30, 40], [3], [-5], [-1])
    array([40, 30, 20, 10])
    """
    masks = SliceMasks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask, bool(offset))
    return _moved(x, lambda array: array[slice_index(array.shape, begin, end, strides, masks)])
