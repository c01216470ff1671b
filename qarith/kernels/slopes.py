"""PRELU, and the tables of LEAKY_RELU and ABS, which are PRELU with an alpha of 1."""

from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import Terms, rescale
from qarith.fixedpoint.words import clamp
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.lookup import every_code, prepare_lookup, table_of
from qarith.kernels.pairs import over_pairs
from qarith.kernels.requantize import limits_of, terms_of
from qarith.plans.slopes import Prelu, TwoSlopes


class Slopes(NamedTuple):
    input_zero_point: int
    alpha_zero_point: int
    positive: Terms
    negative: Terms
    sign: int
    low: int
    high: int
    output_zero_point: int


@body
def _sloped(x: Word, alpha: Word, slopes: Slopes) -> Word:
    centred = x - slopes.input_zero_point
    leak = min(centred, 0) * (alpha - slopes.alpha_zero_point)
    steps = rescale(max(centred, 0), slopes.positive) + rescale(leak, slopes.negative) * slopes.sign
    return clamp(steps, slopes.low, slopes.high) + slopes.output_zero_point


def _prepare(plan: TwoSlopes, alpha_zero_point: int) -> Step:
    terms = terms_of(plan.output.rescale), terms_of(plan.negative)
    slopes = Slopes(plan.input_zero_point, alpha_zero_point, *terms, plan.sign, *limits_of(plan.output))
    return over_pairs(_sloped, slopes, plan.output.dtype)


@cpu_kernel(Prelu)
def prepare_prelu(plan: Prelu) -> Step:
    return _prepare(plan, plan.alpha_zero_point)


@table_of.register
def _tabulate(plan: TwoSlopes) -> Array:
    codes = every_code(plan.output.dtype)
    return _prepare(plan, 0)(codes, np.ones(codes.size, np.int8))


cpu_kernel(TwoSlopes)(prepare_lookup)
