"""ADD, SUB, SQUARED_DIFFERENCE and MUL."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qarith._support.arguments import Array, Shape
from qarith.fixedpoint.compiler import Word, body, kernel
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Scratch, Step, flat, launch
from qarith.kernels.lanes import LANES, copy, load, store
from qarith.kernels.recording import rearranged, recordable
from qarith.kernels.requantize import output_constants, requantize_rows, terms_of, with_tail
from qarith.plans.binary import Add, Mul
from qarith.plans.rescale import Requantize, Rescale

ADD, SUB, SQUARED_DIFFERENCE = range(3)
_COMBINATION_CODES = {"add": ADD, "sub": SUB, "squared_difference": SQUARED_DIFFERENCE}


# The sums of a block stay in the first cache.
_BLOCK = 1024


class _Addition(NamedTuple):
    a_zero_point: int
    b_zero_point: int
    left_shift: int
    a_terms: Terms
    b_terms: Terms
    combination: int


class _WeightedSum(NamedTuple):
    """An addition whose operands' scales are whole numbers, so that nothing is rounded before the output stage."""

    a_weight: int
    b_weight: int
    offset: int


@body
def _sum(a: Word, b: Word, settings: _Addition) -> Word:
    first = rescale((a - settings.a_zero_point) << settings.left_shift, settings.a_terms)
    second = rescale((b - settings.b_zero_point) << settings.left_shift, settings.b_terms)
    combined = first + second if settings.combination == ADD else first - second
    return combined * combined if settings.combination == SQUARED_DIFFERENCE else combined


@body
def _weighted_sum(a: Word, b: Word, settings: _WeightedSum) -> Word:
    return a * settings.a_weight + b * settings.b_weight + settings.offset


@body
def _product(a: Word, b: Word, zero_points: tuple[int, int]) -> Word:
    return (a - zero_points[0]) * (b - zero_points[1])


@cache
def _pair_loop(combine: Step) -> Step:
    def over_blocks(settings: Any, output: Any, a: Array, b: Array, periods: Any, out: Array, acc: Array) -> None:
        """Each operand repeats with its period, and holds a block more than that."""
        for start in range(0, out.size, _BLOCK):
            size, from_a, from_b = min(_BLOCK, out.size - start), start % periods[0], start % periods[1]
            for at in range(0, size, LANES):
                count = min(LANES, size - at)
                store(acc, at, LANES, combine(load(a, from_a + at, count), load(b, from_b + at, count), settings))
            requantize_rows(output, acc, out, start, size)

    return kernel(over_blocks)


@kernel
def _repeat(source: Array, target: Array) -> None:
    copy(source, 0, target, 0, source.size)
    filled = source.size
    while filled < target.size:
        copy(target, 0, target, filled, min(filled, target.size - filled))
        filled *= 2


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


def _periodic(operand: Array, shape: Shape) -> tuple[Array, int]:
    """The flat operand as the loop takes it, and its period. One that spans the last axes need not be written out."""
    size, own = math.prod(shape), tuple(dropwhile(lambda length: length == 1, operand.shape))
    if operand.size + _BLOCK >= size or own != shape[len(shape) - len(own) :]:
        return broadcast(operand, shape).ravel(), size
    repeated = np.empty(operand.size + _BLOCK, operand.dtype)
    launch(_repeat, flat(operand), repeated)
    return repeated, operand.size


def _prepare(combine: Step, settings: tuple[Any, ...], output: Requantize) -> Step:
    loop = FixedTypes(_pair_loop(combine), settings, output_constants(output, 1, 1))
    work = Scratch(((_BLOCK,), np.int32))

    def run(a: Array, b: Array) -> Array:
        out = np.empty(a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape), output.dtype)
        (first, a_period), (second, b_period) = _periodic(a, out.shape), _periodic(b, out.shape)
        loop.call(first, second, (a_period, b_period), out.ravel(), *work.arrays)
        return out

    return recordable(run)


def _by_position(under: Callable[[str], Step], rescale: Rescale, shape: Shape) -> Step:
    step = with_tail(under, rescale.rule, rescale.vector)
    if rescale.vector is None:
        return step
    return recordable(lambda a, b: step(broadcast(a, shape), broadcast(b, shape)), step)


def _whole_weight(rescale: Rescale) -> int | None:
    weight = math.ldexp(rescale.multiplier.item(), rescale.shift.item() - 31)
    return int(weight) if rescale.rule == "single" and rescale.vector is None and weight.is_integer() else None


@cpu_kernel(Add)
def prepare_add(plan: Add) -> Step:
    (a_weight, b_weight), (a_zero_point, b_zero_point) = map(_whole_weight, plan.rescales), plan.zero_points
    if a_weight and b_weight and plan.left_shift == 0 and plan.combination != "squared_difference":
        b_weight = b_weight if plan.combination == "add" else -b_weight
        offset = -a_zero_point * a_weight - b_zero_point * b_weight
        return _prepare(_weighted_sum, _WeightedSum(a_weight, b_weight, offset), plan.output)

    def under(rule: str) -> Step:
        a_terms, b_terms = (terms_of(operand.throughout(rule)) for operand in plan.rescales)
        combination = _COMBINATION_CODES[plan.combination]
        settings = _Addition(a_zero_point, b_zero_point, plan.left_shift, a_terms, b_terms, combination)
        return _prepare(_sum, settings, plan.output)

    return _by_position(under, plan.rescales[0], plan.output_shape)


@cpu_kernel(Mul)
def prepare_mul(plan: Mul) -> Step:
    def under(rule: str) -> Step:
        return _prepare(_product, plan.zero_points, replace(plan.output, rescale=plan.output.rescale.throughout(rule)))

    return _by_position(under, plan.output.rescale, plan.output_shape)
