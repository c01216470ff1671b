"""What the operators that only move data share."""

from collections.abc import Callable, Sequence
from functools import partial

from numpy.typing import ArrayLike

from qarith._support.arguments import Array, as_array
from qarith._support.device import on_device
from qarith.errors import DomainError
from qarith.ops.calls import Call, Signal
from qarith.ops.operands import quantized
from qarith.ops.spec import operator
from qarith.plans.layout import Movement
from qarith.tensor import QParams, QTensor


def raw(x: QTensor | ArrayLike, backend: str) -> Array:
    if isinstance(x, QTensor):
        return quantized(x, backend=backend).data
    array = on_device(x, "x", backend) or as_array(x, "x")
    if array.dtype.kind not in "biuf":
        raise DomainError(f"x must hold numbers, not {array.dtype.name} values")
    return array


def moved(x: QTensor | ArrayLike, plan: Callable[[Array], Movement], backend: str = "cpu") -> Call[Signal]:
    """An array on the GPU is refused, unless `backend` is cuda."""
    array = raw(x, backend)
    return Call(plan(array), (array,), qparams_of(x))


moves = partial(operator, output_qparams="tied")


def qparams_of(x: object) -> QParams | None:
    return x.qparams if isinstance(x, QTensor) else None


def real_zero(x: object) -> int:
    return x.qparams.zero_point if isinstance(x, QTensor) else 0


def listed(tensors: Sequence[QTensor | ArrayLike]) -> tuple[list[Array], list[QParams | None]]:
    if not isinstance(tensors, Sequence) or not tensors:
        raise DomainError("tensors must be a list that is not empty")
    return [raw(x, "cpu") for x in tensors], list(map(qparams_of, tensors))
