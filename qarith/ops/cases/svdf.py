"""Directed cases for SVDF."""

import numpy as np

from qarith._support.arguments import integer
from qarith.ops.cases.draw import Draw, Positional
from qarith.tensor import QParams


def svdf_case(draw: Draw) -> Positional:
    """Odd turns have small codes at powers of two, so that both rescalings meet ties. Even turns saturate features.

    The state is full, and the bias takes the first row to directed values.
    """
    batch, depth = draw.shape("x", (5, (21, 5, 35)[draw.turn // 2 % 3]))
    rank = integer(draw.options.get("rank", 1), "rank", 1, 2**10)
    filters, depth = draw.shape("weights", (draw.units * rank, depth))
    filters, memory = draw.shape("time_weights", (filters, (8, 3, 1, 10)[draw.turn // 2 % 4]))
    if draw.turn % 2:
        scales, (input_reach, weight_reach, state_reach, time_reach) = [2.0**-3] * 3, (12, 4, 20, 3)
        feature_ratio, ratio = (0.25, 0.5, 0.75)[draw.turn // 2 % 3], (2.0**-3, 0.25, 0.5, 2.0**-4)[draw.turn // 2 % 4]
    else:
        scales, (input_reach, weight_reach, state_reach) = draw.log_uniform(-8, -4, 3).tolist(), (255, 127, 32767)
        time_reach = max(2**14 // (rank * memory), 1)
        feature_ratio = draw.log_uniform(0, 2) / depth**0.5
        ratio = draw.log_uniform(-9, -7) / time_reach / (rank * memory) ** 0.5
    input_scale, weight_scale, time_scale = scales
    state_scale = input_scale * weight_scale / feature_ratio
    x = draw.near_zero((batch, depth), draw.qparams(input_scale), input_reach)
    weights = draw.near_zero((filters, depth), QParams(weight_scale), weight_reach)
    time_weights = draw.near_zero((filters, memory), QParams(time_scale, 0, "int16"), time_reach)
    state = draw.near_zero((batch, filters * memory), QParams(state_scale, 0, "int16"), state_reach)
    output, bias = draw.qparams(state_scale * time_scale / ratio), np.zeros(filters // rank, np.int32)
    options = {name: draw.options[name] for name in ("rank", "activation", "runtime") if name in draw.options}
    first_row = draw.spec.call(x, weights, time_weights, bias, state, output, **options).trace()["acc"][0]
    target = draw.accumulators(bias.shape, ratio, output.zero_point)
    bias = np.where(np.abs(target / 2) < 2**28, target - first_row, 0).astype(np.int32)
    return x, weights, time_weights, bias, state, output
