"""ADD, MUL, QUANTIZE and DEQUANTIZE."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import type_range
from qarith.reference.backend import formula
from qarith.reference.exact import Real, away, to_float32
from qarith.reference.requantize import by_position, requantize, rescale
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.binary import Add, Mul
    from qarith.plans.conversion import Convert, Dequantize, Quantize


@formula("Add")
def add(stages: Stages, plan: Add, a: Real, b: Real) -> Real:
    operands = zip("ab", np.broadcast_arrays(a, b), plan.zero_points, plan.rescales, strict=True)
    terms = [
        stages.keep(name, rescale(stages, (codes - zero_point) * 2.0**plan.left_shift, operand_rescale))
        for name, codes, zero_point, operand_rescale in operands
    ]
    return requantize(stages, plan.output, terms[0] + terms[1])


@formula("Mul")
def mul(stages: Stages, plan: Mul, a: Real, b: Real) -> Real:
    return requantize(stages, plan.output, (a - plan.zero_points[0]) * (b - plan.zero_points[1]))


@formula("Convert")
def convert(stages: Stages, plan: Convert, x: Real) -> Real:
    return requantize(stages, plan.output, stages.wrap(x - plan.input_zero_point))


@formula("Quantize")
def quantize(stages: Stages, plan: Quantize, x: Real) -> Real:
    scale = float(plan.output.scale)

    def steps_by(method: str) -> Real:
        if method == "reciprocal":
            return np.rint(to_float32(x * to_float32(1 / scale)))
        return away(to_float32(x / scale) if method == "divide_float32" else x / scale)

    steps = by_position(steps_by, plan.method, plan.vector)
    if plan.saturates:
        codes = np.where(np.isnan(steps), np.inf, steps) + plan.output.zero_point
    else:
        fits = np.abs(steps) < 2.0**31
        stages.note("wrapped", ~fits)
        codes = stages.wrap(np.where(fits, steps, -(2.0**31)) + plan.output.zero_point)
    return stages.clamp(codes, *type_range(plan.output.dtype))


@formula("Dequantize")
def dequantize(stages: Stages, plan: Dequantize, x: Real) -> Real:
    scale, zero_point = float(plan.input.scale), plan.input.zero_point

    def values_by(method: str) -> Real:
        if method == "distributed":
            return to_float32(to_float32(x * scale) - to_float32(zero_point * scale))
        return to_float32((x - zero_point) * scale)

    return by_position(values_by, plan.method, plan.vector)
