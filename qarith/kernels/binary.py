"""ADD, SUB, SQUARED_DIFFERENCE and MUL."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import kernel
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.recording import rearranged, recordable
from qarith.kernels.requantize import prepare_requantize, terms_of, with_tail
from qarith.plans.binary import Add, Mul

ADD, SUB, SQUARED_DIFFERENCE = range(3)
_COMBINATION_CODES = {"add": ADD, "sub": SUB, "squared_difference": SQUARED_DIFFERENCE}


@kernel
def _sum(
    zero_points: Any, left_shift: int, terms: tuple[Terms, Terms], combination: int, a: Array, b: Array, acc: Array
) -> None:
    for at in range(0, acc.size, LANES):
        count = min(LANES, acc.size - at)
        first = rescale((load(a, at, count) - zero_points[0]) << left_shift, terms[0])
        second = rescale((load(b, at, count) - zero_points[1]) << left_shift, terms[1])
        combined = first + second if combination == ADD else first - second
        store(acc, at, count, combined * combined if combination == SQUARED_DIFFERENCE else combined)


@kernel
def _product(zero_points: tuple[int, int], a: Array, b: Array, acc: Array) -> None:
    for at in range(acc.size):
        acc[at] = (a[at] - zero_points[0]) * (b[at] - zero_points[1])


def over_pairs(loop: Step, dtype: DTypeLike, *constants: Any, refusal: str | None = None) -> Step:
    """A step on two operands of one shape, from a kernel that takes constants, both of them flat, and a flat output."""
    typed = FixedTypes(loop, *constants, refusal=refusal)

    def run(a: Array, b: Array) -> Array:
        out = np.empty(a.shape, dtype)
        typed.call(a.ravel(), b.ravel(), out.ravel())
        return out

    return recordable(run)


def broadcast(operand: Array, shape: Shape) -> Array:
    return operand if operand.shape == shape else rearranged(lambda array: np.broadcast_to(array, shape), operand)


def _requantized(plan: Add | Mul, accumulate: Step) -> Step:
    finish, shape = prepare_requantize(plan.output), plan.output_shape
    return recordable(lambda a, b: finish(accumulate(broadcast(a, shape), broadcast(b, shape))), finish, accumulate)


@cpu_kernel(Add)
def prepare_add(plan: Add) -> Step:
    def under(rule: str) -> Step:
        terms = tuple(terms_of(operand.throughout(rule)) for operand in plan.rescales)
        return over_pairs(
            _sum, np.int32, plan.zero_points, plan.left_shift, terms, _COMBINATION_CODES[plan.combination]
        )

    return _requantized(plan, with_tail(under, plan.rescales[0].rule, plan.rescales[0].vector))


@cpu_kernel(Mul)
def prepare_mul(plan: Mul) -> Step:
    return _requantized(plan, over_pairs(_product, np.int32, plan.zero_points))
