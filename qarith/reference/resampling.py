"""RESIZE_BILINEAR. It works on raw codes and never rescales."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qarith.reference.backend import formula
from qarith.reference.exact import Real, multiply_add, real, to_float32
from qarith.reference.stages import Stages
from qarith.reference.steps import divide, total

if TYPE_CHECKING:
    from qarith.plans.resampling import Bilinear, FixedPointBilinear, Float32Bilinear, FloatBilinear


class Corner(NamedTuple):
    """One of the four pixels around each output, with its vertical and its horizontal weight."""

    value: Real
    vertical: Real
    horizontal: Real


def _corners(x: Real, plan: Bilinear, down: Real, across: Real, one: float = 1) -> list[Corner]:
    """Top left, top right, bottom left, bottom right. `down` and `across` are the weights of the last of them."""
    rows = (plan.rows.lower, one - down), (plan.rows.upper, down)
    columns = (plan.columns.lower, one - across), (plan.columns.upper, across)
    return [
        Corner(x[:, row][:, :, column], vertical[:, None, None], horizontal[:, None])
        for row, vertical in rows
        for column, horizontal in columns
    ]


def _weighted_sum(stages: Stages, plan: Bilinear, x: Real, one: float) -> Real:
    corners = _corners(x, plan, real(plan.rows.weight), real(plan.columns.weight), one)
    terms = np.stack([corner.value * corner.vertical * corner.horizontal for corner in corners], axis=-1)
    return stages.keep("acc", total(stages, "sum", terms))


@formula("FloatBilinear")
def float_bilinear(stages: Stages, plan: FloatBilinear, x: Real) -> Real:
    return _weighted_sum(stages, plan, x, 1)


@formula("FixedPointBilinear")
def fixed_point_bilinear(stages: Stages, plan: FixedPointBilinear, x: Real) -> Real:
    one = 2.0**plan.weight_bits
    rounding = "half_away" if plan.ties_away else "half_up"
    return divide(stages, "last shift", _weighted_sum(stages, plan, x, one), one * one, rounding)


def _float32_factors(corner: Corner, multiplies_weights_first: bool) -> tuple[Real, Real]:
    vertical, horizontal = to_float32(corner.vertical), to_float32(corner.horizontal)
    if multiplies_weights_first:
        return corner.value, to_float32(vertical * horizontal)
    return to_float32(corner.value * vertical), horizontal


@formula("Float32Bilinear")
def float32_bilinear(stages: Stages, plan: Float32Bilinear, x: Real) -> Real:
    """The order of the sum decides ties. Where products are fused with it, only the one that starts it is rounded."""
    corners, blend = _corners(x, plan, plan.rows.weight, plan.columns.weight), real(0)
    for at in plan.order:
        blend = multiply_add(*_float32_factors(corners[at], plan.multiplies_weights_first), blend, plan.is_fused)
    return divide(stages, "conversion to an integer", to_float32(blend + 0.5), 1, "trunc")
