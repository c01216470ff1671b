"""ADD, SUB, SQUARED_DIFFERENCE, MUL, QUANTIZE and DEQUANTIZE."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith._support.arguments import type_range
from qarith.reference.backend import formula
from qarith.reference.exact import Real, multiply_add, to_float32
from qarith.reference.requantize import by_position, requantize, rescale
from qarith.reference.stages import Stages
from qarith.reference.steps import divide

if TYPE_CHECKING:
    from qarith.plans.binary import Add, Mul
    from qarith.plans.conversion import Convert, Dequantize, Quantize


@formula("Add")
def add(stages: Stages, plan: Add, a: Real, b: Real) -> Real:
    operands = zip("ab", np.broadcast_arrays(a, b), plan.zero_points, plan.rescales, strict=True)
    terms = []
    for name, codes, zero_point, operand_rescale in operands:
        centred = stages.tap(f"{name}.centred input", codes - zero_point)
        shifted = stages.tap(f"{name}.shifted input", centred * 2.0**plan.left_shift)
        terms.append(stages.keep(name, rescale(stages, shifted, operand_rescale)))
    combined = terms[0] + terms[1] if plan.combination == "add" else terms[0] - terms[1]
    return requantize(stages, plan.output, combined**2 if plan.combination == "squared_difference" else combined)


@formula("Mul")
def mul(stages: Stages, plan: Mul, a: Real, b: Real) -> Real:
    first = stages.tap("a.centred input", a - plan.zero_points[0])
    second = stages.tap("b.centred input", b - plan.zero_points[1])
    return requantize(stages, plan.output, first * second)


@formula("Convert")
def convert(stages: Stages, plan: Convert, x: Real) -> Real:
    return requantize(stages, plan.output, stages.wrap(x - plan.input_zero_point))


@formula("Quantize")
def quantize(stages: Stages, plan: Quantize, x: Real) -> Real:
    scale = float(plan.output.scale)

    def steps_by(method: str) -> Real:
        if method == "reciprocal":
            return divide(stages, "conversion to an integer", to_float32(x * to_float32(1 / scale)), 1, "half_even")
        quotient = to_float32(x / scale) if method == "divide_float32" else x / scale
        return divide(stages, "conversion to an integer", quotient, 1, "half_away")

    steps = stages.tap("rescaled", by_position(stages, steps_by, plan.method, plan.vector))
    if plan.conversion_saturates:
        codes = stages.saturate(np.where(np.isnan(steps), 0, steps), 32) + plan.output.zero_point
        if not plan.saturates:
            codes = stages.wrap(codes)
    elif plan.saturates:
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
        if method != "product":
            return multiply_add(x, scale, to_float32(-zero_point * scale), fused=method == "fused")
        return to_float32(stages.tap("centred input", x - zero_point) * scale)

    return by_position(stages, values_by, plan.method, plan.vector)
