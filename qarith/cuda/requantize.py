"""The output stage that every integer operator shares."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from qarith._support.domains import FLOAT_RULES
from qarith.cuda import memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.backend import cuda_kernel
from qarith.cuda.mapping import Element, map_into
from qarith.cuda.memory import Buffer
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.rescaling import (
    Terms,
    rescale,
    rescale_float32,
    rescale_float32_narrow,
    rescale_float64,
    rescale_wide,
)
from qarith.fixedpoint.words import clamp, widen
from qarith.kernels.buffers import Step
from qarith.kernels.requantize import limits_of, scaling_table, terms_at
from qarith.plans.rescale import Requantize

# A body (acc, terms or scale, low, high) that gives the rescaled value within those limits.
Formula = Callable[[Word, Any, int, int], Word]


@body
def narrowed(terms: Terms) -> Terms:
    """The same terms, with their ranges shown to the compiler: a GPU takes two instructions for a 64-bit one."""
    left, multiplier, nudge, negative_nudge, low_places, high_places = terms
    return Terms(left & 31, multiplier, nudge, negative_nudge, low_places & 63, high_places & 31)


@body
def clamp32(x: Word, low: int, high: int) -> Word:
    """`clamp` of a value that fits 32 bits, in a quarter of the instructions."""
    return widen(clamp(np.int32(x), np.int32(low), np.int32(high)))


@body
def _narrow_formula(acc: Word, terms: Terms, low: int, high: int) -> Word:
    return clamp32(rescale(acc, narrowed(terms)), low, high)


@body
def _wide_formula(acc: Word, terms: Terms, low: int, high: int) -> Word:
    return clamp32(rescale_wide(acc, terms), low, high)


def integer_formula(acc_type: np.dtype[Any]) -> Formula:
    return _wide_formula if acc_type == np.int64 else _narrow_formula


@body
def _for_all(scaling: Any, at: int, channels: int) -> Any:
    return scaling


@body
def _terms_by_channel(table: Buffer, at: int, channels: int) -> Terms:
    return terms_at(table, 6 * widen(np.uint64(at) % np.uint64(channels)))


@body
def _scale_by_channel(table: Buffer, at: int, channels: int) -> Word:
    return table[np.uint64(at) % np.uint64(channels)]


@cache
def _element(formula: Formula, scaling_at: Callable[..., Any]) -> Element:
    @body
    def requantized(acc: Word, at: int, constants: Any) -> Word:
        scaling, channels, (low, high, zero_point) = constants
        return widen(formula(acc, scaling_at(scaling, at, channels), low, high)) + zero_point

    return requantized


def output_stage(plan: Requantize, channels: int) -> Callable[[Buffer, Buffer], None]:
    """A function from flat rows of `channels` accumulators into their outputs."""
    is_float, limits = plan.rescale.rule in FLOAT_RULES, limits_of(plan)
    by_channel = scaling_table(plan.rescale, channels).T
    scaling_at: Callable[..., Any]
    if (by_channel == by_channel[0]).all():
        scaling_at, scaling = _for_all, by_channel[0, 0] if is_float else Terms(*by_channel[0].tolist())
    else:
        scaling_at, scaling = _scale_by_channel if is_float else _terms_by_channel, memory.send(by_channel)
    single = rescale_float32 if plan.dtype.itemsize == 4 else rescale_float32_narrow
    float_formula = single if plan.rescale.rule == "float32" else rescale_float64

    def run(acc: Buffer, out: Buffer) -> None:
        formula = float_formula if is_float else integer_formula(acc.dtype)
        map_into(_element(formula, scaling_at), acc, out, (scaling, channels, limits))

    return run


@cuda_kernel(Requantize)
def prepare_requantize(plan: Requantize) -> Step:
    stage = output_stage(plan, plan.rescale.scale.size)

    def run(acc: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        is_direct = out is not None and not out.overlaps(acc)
        result = out if out is not None and is_direct else DeviceArray.empty(acc.shape, plan.dtype)
        stage(acc.buffer, result.buffer)
        if out is not None and not is_direct:
            result.write_to(out)
        return result

    return run
