"""LOG_SOFTMAX and L2_NORMALIZATION, as a body for one row for each method."""

import math
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.fixedpoint.compiler import body
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.functions import inverse_sqrt_multiplier
from qarith.fixedpoint.logarithm import log
from qarith.fixedpoint.rescaling import RULE_CODES, rescale, rescale_terms
from qarith.fixedpoint.words import clamp, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step
from qarith.kernels.float32 import multiply_add
from qarith.kernels.requantize import terms_of
from qarith.kernels.rows import Method, maximum, prepare_rows
from qarith.kernels.softmax import fixed_point_exponentials, float32_exponentials
from qarith.plans.normalization import (
    FixedPointLogSoftmax,
    Float32LogSoftmax,
    FloatL2Normalization,
    FloatLogSoftmax,
    L2Normalization,
)


@body
def _fixed_point_log_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    exponentials, terms, radius, sum_limit, low, high = constants
    top, total = widen(maximum(x, start, stop)), 0
    for at in range(start, stop):
        total += nearest_shift(exponentials[top - x[at]], 12, True)
    if total >= sum_limit:
        return False
    logarithm = log(total)
    for at in range(start, stop):
        difference = widen(x[at]) - top
        steps = nearest_shift(rescale(difference, terms) - logarithm, 22, True)
        out[at] = clamp(steps + high, low, high) if difference >= -radius else low
    return True


@body
def _float32_log_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    exponentials, scale, is_fused, low, high = constants
    top, total = widen(maximum(x, start, stop)), np.float32(0)
    for at in range(start, stop):
        total += exponentials[top - x[at]]
    offset = multiply_add(scale, np.float32(top), np.float32(math.log(np.float64(total))), is_fused)
    for at in range(start, stop):
        steps = multiply_add(np.float32(16) * scale, np.float32(x[at]), np.float32(-16) * offset, is_fused)
        out[at] = clamp(widen(np.rint(steps)) + high, low, high)
    return True


@body
def _float_log_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    top, total = np.float64(maximum(x, start, stop)), 0.0
    for at in range(start, stop):
        total += math.exp(x[at] - top)
    logarithm = math.log(total)
    for at in range(start, stop):
        out[at] = x[at] - top - logarithm
    return True


@body
def _l2_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    input_zero_point, code_shift, rule, zero_point, low, high = constants
    squares = 0
    for at in range(start, stop):
        centred = widen(x[at]) - input_zero_point
        squares += centred * centred
    multiplier, shift = inverse_sqrt_multiplier(wrap32(squares))
    terms = rescale_terms(multiplier, shift + 7 - code_shift, rule)
    for at in range(start, stop):
        out[at] = clamp(rescale((widen(x[at]) - input_zero_point) << code_shift, terms) + zero_point, low, high)
    return True


@body
def _float_l2_row(x: Array, out: Array, start: int, stop: int, constants: Any) -> bool:
    (least_norm,), squares = constants, 0.0
    for at in range(start, stop):
        squares += np.float64(x[at]) * x[at]
    norm = math.sqrt(squares)
    for at in range(start, stop):
        out[at] = x[at] / (least_norm if norm < least_norm else norm)
    return True


def method_of(plan: Any) -> Method:
    if isinstance(plan, FixedPointLogSoftmax):
        exponent = fixed_point_exponentials(plan), terms_of(plan.rescale), plan.radius, plan.sum_limit
        return Method(_fixed_point_log_row, (*exponent, *type_range(plan.dtype)), plan.dtype, plan.refusal)
    if isinstance(plan, Float32LogSoftmax):
        scaling = float32_exponentials(plan.input_scale), np.float32(plan.input_scale), plan.is_fused
        return Method(_float32_log_row, (*scaling, *type_range(plan.dtype)), plan.dtype)
    if isinstance(plan, L2Normalization):
        stages = plan.input_zero_point, plan.code_shift, RULE_CODES[plan.rule], plan.zero_point
        return Method(_l2_row, (*stages, *type_range(plan.dtype)), plan.dtype)
    if isinstance(plan, FloatL2Normalization):
        return Method(_float_l2_row, (plan.least_norm,), np.float32)
    return Method(_float_log_row, (), np.float32)


@cpu_kernel(FixedPointLogSoftmax, Float32LogSoftmax, FloatLogSoftmax, L2Normalization, FloatL2Normalization)
def prepare_normalization(plan: Any) -> Step:
    return prepare_rows(method_of(plan))
