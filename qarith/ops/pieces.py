"""Operators that cut a tensor into pieces, or stack pieces. Each piece is a view, quantized like the whole."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from qarith._support.arguments import Array
from qarith.errors import UnsupportedError
from qarith.ops.calls import Backend, Call, Signal
from qarith.ops.cases import movement as cases
from qarith.ops.moving import listed, moved, moves, qparams_of, raw
from qarith.plans.layout import Movement
from qarith.plans.pieces import plan_pack, plan_slice, plan_split, plan_split_v, plan_unpack
from qarith.tensor import QTensor

Pieces = tuple[Any, ...]


class _Cut(Call[Pieces]):
    """Gives a tuple even of one piece."""

    def run(self, backend: Backend) -> Pieces:
        result = super().run(backend)
        return result if type(result) is tuple else (result,)


def _cut(x: QTensor | ArrayLike, array: Array, plan: Movement) -> Call[Pieces]:
    return _Cut(plan, (array,), qparams_of(x))


@moves(cases=cases.slice_case)
def slice_(x: QTensor | ArrayLike, begin: ArrayLike, size: ArrayLike) -> Call[Signal]:
    """The block of x that starts at `begin`. A size of -1 reaches the end of its axis.

    >>> from qarith import ops
    >>> ops.slice([[1, 2, 3], [4, 5, 6]], [1, 1], [1, -1])
    array([[5, 6]])
    """
    return moved(x, lambda array: plan_slice(array.shape, begin, size), "cuda")


@moves(cases=cases.split_case)
def split(x: QTensor | ArrayLike, count: int, axis: ArrayLike = 0) -> Call[Pieces]:
    """x in `count` equal pieces along `axis`.

    >>> split([1, 2, 3, 4], 2)
    (array([1, 2]), array([3, 4]))
    """
    array = raw(x, "cuda")
    return _cut(x, array, plan_split(array.shape, count, axis))


@moves(cases=cases.split_v_case)
def split_v(x: QTensor | ArrayLike, sizes: ArrayLike, axis: ArrayLike = 0) -> Call[Pieces]:
    """x in pieces of these sizes along `axis`. One size may be -1, for the rest.

    >>> split_v([1, 2, 3, 4], [-1, 1])
    (array([1, 2, 3]), array([4]))
    """
    array = raw(x, "cuda")
    return _cut(x, array, plan_split_v(array.shape, sizes, axis))


@moves(cases=cases.unpack_case)
def unpack(x: QTensor | ArrayLike, axis: int = 0) -> Call[Pieces]:
    """One piece for each index along `axis`, without that axis.

    >>> unpack([[1, 2], [3, 4]], 1)
    (array([1, 3]), array([2, 4]))
    """
    array = raw(x, "cuda")
    return _cut(x, array, plan_unpack(array.shape, axis))


@moves(signals=("tensors",), cases=cases.pack_case)
def pack(tensors: Sequence[QTensor | ArrayLike], axis: int = 0) -> Call[Any]:
    """Tensors of one shape and one quantization, stacked along a new `axis`.

    >>> pack([[1, 2], [3, 4]], 1)
    array([[1, 3],
           [2, 4]])
    """
    arrays, sources = listed(tensors)
    if len(set(sources)) > 1:
        raise UnsupportedError("the tensors are quantized differently, and no runtime's PACK rescales")
    return Call(plan_pack(arrays, axis), tuple(arrays), sources[0])
