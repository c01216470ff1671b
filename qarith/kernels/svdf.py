"""SVDF: FULLY_CONNECTED for the features, one pass over the state, and the output stage."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.kernels.activation import prepare_float_activation
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step
from qarith.kernels.dense import prepare_fully_connected
from qarith.kernels.product import Affine, centred_weights
from qarith.kernels.recording import recordable
from qarith.kernels.requantize import prepare_requantize
from qarith.plans.activation import FloatActivation
from qarith.plans.svdf import FloatSvdf, Svdf


@kernel
def _advance(layer: Any, features: Array, state: Array, next_state: Array, acc: Array) -> None:
    """On flat arrays. Storing a feature, or a sum, wraps it to its type."""
    weights, bias, memory, zero_point = layer
    units, depth = weights.shape
    # The whole state moves up by one, so each filter's newest place is spoilt until its feature arrives.
    for at in range(state.size - 1):
        next_state[at] = state[at + 1]
    for at in range(features.size):
        next_state[(at + 1) * memory - 1] = features[at] + zero_point
    for row in range(acc.size // units):
        for unit in range(units):
            total, remembered, own = bias[unit], next_state[(row * units + unit) * depth :], weights[unit]
            for at in range(depth):
                total += remembered[at] * own[at]
            acc[row * units + unit] = total


def _prepare(features_of: Step, time: Affine, memory: int, zero_point: int, finish: Step) -> Step:
    weights, bias = map(np.ascontiguousarray, time)
    advance = FixedTypes(_advance, (weights, bias, memory, zero_point))

    def run(x: Array, state: Array) -> tuple[Array, Array]:
        acc, next_state = np.empty((len(x), bias.size), bias.dtype), np.empty(state.shape, state.dtype)
        advance.call(features_of(x).ravel(), state.ravel(), next_state.ravel(), acc.ravel())
        return finish(acc), next_state

    return recordable(run, features_of, finish)


@cpu_kernel(Svdf)
def prepare_svdf(plan: Svdf) -> Step:
    features_of, finish = prepare_fully_connected(plan.features), prepare_requantize(plan.output)
    return _prepare(features_of, centred_weights(plan.time), plan.memory, plan.time.input_zero_point, finish)


@cpu_kernel(FloatSvdf)
def prepare_float_svdf(plan: FloatSvdf) -> Step:
    features_of = prepare_fully_connected(plan.features)
    finish = prepare_float_activation(FloatActivation(plan.activation))
    return _prepare(features_of, (plan.time_weights, plan.bias), plan.memory, 0, finish)
