"""The tables of functions that a runtime evaluates in float32."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import kernel
from qarith.fixedpoint.rescaling import round_half_away
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.float32 import multiply_add
from qarith.kernels.lookup import every_code, prepare_checked_lookup, table_of
from qarith.plans.sampled import Sampled

# The runtimes' functions of float32 arrays. A Python number in a product takes that type too.
_FUNCTIONS: dict[str, Callable[[Sampled, Array], Array]] = {
    "logistic": lambda plan, v: _logistic(v, in_one_step=plan.method == "float32_even"),
    "tanh": lambda plan, v: _rounded(np.tanh, v),
    "elu": lambda plan, v: np.where(v < 0, _rounded(np.expm1, v), v),
    "elu_by_exp": lambda plan, v: np.where(v < 0, _rounded(np.exp, v) - 1, v),
    "gelu": lambda plan, v: 0.5 * v * _rounded(np.vectorize(math.erfc), v * -math.sqrt(0.5)),
    "gelu_by_tanh": lambda plan, v: _gelu_by_tanh(v, plan.fused),
    "exp": lambda plan, v: _rounded(np.exp, v),
    "log": lambda plan, v: np.where(v > 0, _rounded(np.log, v), plan.at_pole),
    "square": lambda plan, v: v * v,
    "sqrt": lambda plan, v: np.sqrt(v.clip(0)),
    "rsqrt": lambda plan, v: np.where(v > 0, 1 / np.sqrt(v), plan.at_pole),
}


def _rounded(function: Callable[[Array], Array], v: Array) -> Array:
    return function(v.astype(np.float64)).astype(np.float32)


def _logistic(v: Array, in_one_step: bool) -> Array:
    return _rounded(lambda wide: 1 / (1 + np.exp(-wide)), v) if in_one_step else 1 / (1 + _rounded(np.exp, -v))


@kernel
def _fuse(a: Array, b: Array, c: Array) -> None:
    for at in range(a.size):
        a[at] = multiply_add(a[at], b[at], c[at], True)


def _multiply_add(a: Array, b: Array | np.float32, c: Array | np.float32, fused: bool) -> Array:
    if not fused:
        return a * b + c
    result, *others = (np.array(operand) for operand in np.broadcast_arrays(a, b, c))
    _fuse(result, *others)
    return result


def _gelu_by_tanh(v: Array, fused: bool) -> Array:
    return 0.5 * v * (1 + _rounded(np.tanh, math.sqrt(2 / math.pi) * _multiply_add(0.044715 * v * v, v, v, fused)))


def _nearest(steps: Array) -> Array:
    return np.where(np.isinf(steps), steps, round_half_away(steps))


def _interpolated(plan: Sampled) -> Array:
    curve, scale = _FUNCTIONS[plan.function], plan.input.scale
    step = (scale * 32767 + scale * 32768) / 512
    gain = 65536 / (plan.output.scale * 32767 + plan.output.scale * 32768)
    points = _multiply_add(np.arange(513, dtype=np.float32), step, scale * -32768, plan.fused)
    samples = _nearest(gain * curve(plan, np.append(points[:-1], scale * 32767)))
    midway = _nearest(_multiply_add(curve(plan, points[1:]), gain, samples[:-1], plan.fused) / 2)
    samples[:-1] -= _nearest((midway - _nearest(gain * curve(plan, points[:-1] + step / 2))) / 2)
    knots = np.nan_to_num(samples).clip(-32768, 32767).astype(np.int16)
    lines = knots[:-1, None] + ((np.diff(knots)[:, None] * np.arange(128) + 64) >> 7)
    return np.roll(lines.astype(np.int16).ravel(), 32768)


@table_of.register(Sampled)
@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def _tabulate(plan: Sampled) -> Array:
    if plan.method == "interpolated":
        return _interpolated(plan)
    scale, zero_point = plan.output.scale, np.float32(plan.output.zero_point)
    centred = every_code(plan.input.dtype).astype(np.float32) - plan.input.zero_point
    values = _FUNCTIONS[plan.function](plan, centred * plan.input.scale)
    if plan.method == "float32_even":
        codes = np.rint(_multiply_add(values, 1 / scale, zero_point, plan.fused))
    elif plan.method == "truncated":
        codes = np.trunc(values / scale) + zero_point
    else:
        codes = _nearest(values * (1 / scale)) + zero_point
    return codes.clip(*plan.output_range).astype(plan.output.dtype)


cpu_kernel(Sampled)(prepare_checked_lookup)
