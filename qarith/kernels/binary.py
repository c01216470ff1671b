"""ADD, SUB, SQUARED_DIFFERENCE and MUL."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from qarith._support.arguments import Shape
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.fixedpoint.words import clamp
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.pairs import broadcast, over_pairs
from qarith.kernels.recording import recordable
from qarith.kernels.requantize import Limits, limits_of, requantized, shared_scaling, terms_of, with_tail
from qarith.plans.binary import Add, Mul
from qarith.plans.rescale import Requantize, Rescale

ADD, SUB, SQUARED_DIFFERENCE = range(3)
_COMBINATION_CODES = {"add": ADD, "sub": SUB, "squared_difference": SQUARED_DIFFERENCE}


class _Addition(NamedTuple):
    a_zero_point: int
    b_zero_point: int
    left_shift: int
    a_terms: Terms
    b_terms: Terms
    combination: int


class _WeightedSum(NamedTuple):
    """An addition whose weights are whole numbers, and whose output stage is one shift that `offset` rounds."""

    a_weight: int
    b_weight: int
    offset: int
    places: int
    limits: Limits


class _Finished(NamedTuple):
    """The settings of a sum or of a product, and the output stage."""

    own: Any
    scaling: Any
    limits: Limits


@body
def _sum(a: Word, b: Word, settings: _Finished) -> Word:
    own = settings.own
    first = rescale((a - own.a_zero_point) << own.left_shift, own.a_terms)
    second = rescale((b - own.b_zero_point) << own.left_shift, own.b_terms)
    combined = first + second if own.combination == ADD else first - second
    combined = combined * combined if own.combination == SQUARED_DIFFERENCE else combined
    return requantized(combined, settings.scaling, settings.limits)


@body
def _weighted_sum(a: Word, b: Word, settings: _WeightedSum) -> Word:
    (low, high, zero_point), total = settings.limits, a * settings.a_weight + b * settings.b_weight + settings.offset
    return clamp(total >> settings.places, low, high) + zero_point


@body
def _product(a: Word, b: Word, settings: _Finished) -> Word:
    a_zero_point, b_zero_point = settings.own
    return requantized((a - a_zero_point) * (b - b_zero_point), settings.scaling, settings.limits)


def _prepare(combine: Step, own: tuple[Any, ...], output: Requantize) -> Step:
    return over_pairs(combine, _Finished(own, shared_scaling(output.rescale), limits_of(output)), output.dtype)


def _by_position(under: Callable[[str], Step], rescale: Rescale, shape: Shape) -> Step:
    step = with_tail(under, rescale.rule, rescale.vector)
    if rescale.vector is None:
        return step
    return recordable(lambda a, b: step(broadcast(a, shape), broadcast(b, shape)), step)


def _exact_scale(rescale: Rescale) -> float:
    """The scale, if the rule rounds once with ties up. Otherwise NaN."""
    rounds_once = rescale.rule == "single" and rescale.vector is None
    return math.ldexp(rescale.multiplier.item(), rescale.shift.item() - 31) if rounds_once else math.nan


def _as_weighted_sum(plan: Add) -> _WeightedSum | None:
    (a_weight, b_weight), (a_zero_point, b_zero_point) = map(_exact_scale, plan.rescales), plan.zero_points
    fraction, exponent = math.frexp(_exact_scale(plan.output.rescale))
    is_linear = plan.left_shift == 0 and plan.combination != "squared_difference"
    if not (is_linear and a_weight.is_integer() and b_weight.is_integer() and fraction == 0.5 and exponent <= 0):
        return None
    places, b_weight = 1 - exponent, b_weight if plan.combination == "add" else -b_weight
    half, codes = 2 ** (places - 1), 256**plan.output.dtype.itemsize
    if (abs(a_weight) + abs(b_weight)) * codes + half >= 2**31:
        return None
    offset = half - a_zero_point * a_weight - b_zero_point * b_weight
    return _WeightedSum(int(a_weight), int(b_weight), int(offset), places, limits_of(plan.output))


@cpu_kernel(Add)
def prepare_add(plan: Add) -> Step:
    if weighted := _as_weighted_sum(plan):
        return over_pairs(_weighted_sum, weighted, plan.output.dtype)

    def under(rule: str) -> Step:
        a_terms, b_terms = (terms_of(operand.throughout(rule)) for operand in plan.rescales)
        combination = _COMBINATION_CODES[plan.combination]
        settings = _Addition(*plan.zero_points, plan.left_shift, a_terms, b_terms, combination)
        return _prepare(_sum, settings, plan.output)

    return _by_position(under, plan.rescales[0], plan.output_shape)


@cpu_kernel(Mul)
def prepare_mul(plan: Mul) -> Step:
    def under(rule: str) -> Step:
        return _prepare(_product, plan.zero_points, replace(plan.output, rescale=plan.output.rescale.throughout(rule)))

    return _by_position(under, plan.output.rescale, plan.output_shape)
