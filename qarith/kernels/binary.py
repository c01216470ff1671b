"""ADD and MUL."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import kernel
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.requantize import prepare_requantize, terms_of, with_tail
from qarith.plans.binary import Add, Mul


@kernel
def _sum(zero_points: Any, left_shift: int, terms: tuple[Terms, Terms], a: Array, b: Array, acc: Array) -> None:
    for at in range(0, acc.size, LANES):
        count = min(LANES, acc.size - at)
        first = rescale((load(a, at, count) - zero_points[0]) << left_shift, terms[0])
        second = rescale((load(b, at, count) - zero_points[1]) << left_shift, terms[1])
        store(acc, at, count, first + second)


@kernel
def _product(zero_points: tuple[int, int], a: Array, b: Array, acc: Array) -> None:
    for at in range(acc.size):
        acc[at] = (a[at] - zero_points[0]) * (b[at] - zero_points[1])


def _broadcast(operand: Array, shape: Shape) -> Array:
    return operand if operand.shape == shape else np.broadcast_to(operand, shape)


def _accumulator(combine: Step, *constants: Any) -> Step:
    loop = FixedTypes(combine, *constants)

    def run(a: Array, b: Array) -> Array:
        acc = np.empty(a.shape, np.int32)
        loop.call(a.ravel(), b.ravel(), acc.ravel())
        return acc

    return run


def _requantized(plan: Add | Mul, accumulate: Step) -> Step:
    finish, shape = prepare_requantize(plan.output), plan.output_shape
    return lambda a, b: finish(accumulate(_broadcast(a, shape), _broadcast(b, shape)))


@cpu_kernel(Add)
def prepare_add(plan: Add) -> Step:
    def under(rule: str) -> Step:
        terms = tuple(terms_of(operand.throughout(rule)) for operand in plan.rescales)
        return _accumulator(_sum, plan.zero_points, plan.left_shift, terms)

    return _requantized(plan, with_tail(under, plan.rescales[0].rule, plan.rescales[0].vector))


@cpu_kernel(Mul)
def prepare_mul(plan: Mul) -> Step:
    return _requantized(plan, _accumulator(_product, plan.zero_points))
