"""SVDF. Each formula gives the output and the next state."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qarith.reference.activation import REAL_FUNCTIONS
from qarith.reference.backend import formula
from qarith.reference.exact import Real, real, wrap
from qarith.reference.requantize import requantize, rescale
from qarith.reference.stages import Stages, replaceable
from qarith.reference.steps import dot
from qarith.reference.weighted import accumulate

if TYPE_CHECKING:
    from qarith.plans.svdf import FloatSvdf, Svdf


@replaceable
def push(stages: Stages, history: Real, latest: Real) -> Real:
    """Each filter drops its oldest feature, and appends the latest."""
    return np.concatenate([history[..., 1:], latest], axis=-1)


def _remember(stages: Stages, state: Real, features: Real, memory: int) -> Real:
    history = push(stages, state.reshape(*features.shape, memory), features[..., None])
    return stages.keep("state", history.reshape(state.shape))


@formula("Svdf")
def svdf(stages: Stages, plan: Svdf, x: Real, state: Real) -> tuple[Real, Real]:
    limits = plan.features.output
    acc = stages.keep("feature.acc", accumulate(stages, x, plan.features.product, False))
    offset = stages.clamp(rescale(stages, acc, limits.rescale), limits.low, limits.high) + plan.time.input_zero_point
    features = wrap(offset, plan.state_bits)
    stages.note("wrapped", features != offset)
    state = _remember(stages, state, stages.keep("feature", features), plan.memory)
    by_unit = state.reshape(len(x), *plan.time.weights.shape)
    return stages.keep("output", requantize(stages, plan.output, accumulate(stages, by_unit, plan.time, True))), state


@formula("FloatSvdf")
def float_svdf(stages: Stages, plan: FloatSvdf, x: Real, state: Real) -> tuple[Real, Real]:
    features = dot(stages, "sum of products", x, plan.features.weights, real(plan.features.bias), False)
    state = _remember(stages, state, stages.keep("feature", features), plan.memory)
    by_unit = state.reshape(len(x), *plan.time_weights.shape)
    acc = stages.keep("acc", dot(stages, "sum over time", by_unit, plan.time_weights, real(plan.bias), True))
    return stages.keep("output", REAL_FUNCTIONS[plan.activation](acc)), state
