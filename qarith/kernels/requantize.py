"""The output stage that every integer operator shares."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import lcm
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from qarith._support.arguments import Array, signed_range
from qarith._support.domains import FLOAT_RULES
from qarith.fixedpoint.compiler import Word, body, compiled_form, kernel
from qarith.fixedpoint.rescaling import (
    REDUCING,
    RULE_CODES,
    Terms,
    as_right_shift,
    rescale,
    rescale_float32,
    rescale_float32_narrow,
    rescale_float64,
    rescale_terms,
    rescale_wide,
)
from qarith.fixedpoint.words import cast, clamp, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import FixedTypes, Step, flat, launch, over_rows, rounded_up
from qarith.kernels.lanes import LANES, load, prefetch, store
from qarith.kernels.narrowing import nearest_int32, store_codes
from qarith.kernels.recording import rearranged, recordable
from qarith.plans.rescale import Requantize, Rescale, VectorBody

# The kernel goes down a block of rows for each vector of channels, so the block should stay in the first cache.
_BLOCK_ELEMENTS = 4096
_PREFETCH_ELEMENTS = 1024
_LONGEST_PERIOD = 256
_NANOSECONDS_A_VALUE = 0.25


class Limits(NamedTuple):
    """The bounds of the rescaled value, and the zero point that is added after them."""

    low: Any
    high: Any
    zero_point: int


def terms_of(plan: Rescale) -> Terms:
    """The terms of a per-tensor rescaling, as plain ints."""
    terms = rescale_terms(plan.multiplier.item(), plan.shift.item(), RULE_CODES[plan.rule])
    return Terms(*map(int, terms))


def shared_scaling(plan: Rescale) -> Any:
    """The terms of a per-tensor rescaling, or its scale in a float rule's type."""
    return plan.scale.astype(plan.rule).flat[0] if plan.rule in FLOAT_RULES else terms_of(plan)


def body_terms_of(plan: Rescale) -> Terms:
    """The same for its vector body, if it has one."""
    return terms_of(plan.throughout(plan.vector.rule) if plan.vector else plan)


def limits_of(plan: Requantize) -> Limits:
    """A float rule can pass 32 bits, so for a 32-bit output its limits are floats, which picks the wider formula."""
    if plan.rescale.rule in FLOAT_RULES and plan.dtype.itemsize == 4:
        return Limits(float(plan.low - plan.zero_point), float(plan.high - plan.zero_point), plan.zero_point)
    lowest, highest = signed_range(32)
    return Limits(max(plan.low - plan.zero_point, lowest), min(plan.high - plan.zero_point, highest), plan.zero_point)


def _columns_of_terms(plan: Rescale) -> Array:
    """But for the multiplier, the terms depend on the shift alone, and even thousands of channels have few shifts."""
    rule, multipliers = RULE_CODES[plan.rule], plan.multiplier.ravel()
    shifts, index = np.unique(plan.shift.ravel(), return_inverse=True)
    columns = np.array([rescale_terms(0, shift, rule) for shift in shifts.tolist()], np.int64).T[:, index]
    if rule in REDUCING:
        multipliers = np.array([rescale_terms(each, 0, rule).multiplier for each in multipliers.tolist()])
    columns[Terms._fields.index("multiplier")] = multipliers
    return columns


def scaling_table(plan: Rescale, channels: int) -> Array:
    """A column for each channel: the integer terms, or a float rule's scale. A vector body must run over them."""
    is_float = plan.rule in FLOAT_RULES
    columns = np.reshape(plan.scale, (1, -1)).astype(plan.rule) if is_float else _columns_of_terms(plan)
    table = columns if columns.shape[1] == channels else columns.repeat(channels, axis=1)
    if vector := plan.vector:
        table[:, : vector.length] = scaling_table(plan.throughout(vector.rule), channels)[:, : vector.length]
    return table


@body
def read_terms(stored: Any) -> Terms:
    """From a record into registers. The compiler would otherwise read them again after every store."""
    return Terms(
        stored.left, stored.multiplier, stored.nudge, stored.negative_nudge, stored.low_places, stored.high_places
    )


@body
def terms_at(settings: Array, at: int) -> Terms:
    return Terms(settings[at], settings[at + 1], settings[at + 2], settings[at + 3], settings[at + 4], settings[at + 5])


@body
def load_terms(table: Array, column: int) -> Terms:
    """The terms of a vector of channels."""
    width = table.shape[1]
    return Terms(
        wrap32(load(table, column, LANES)),
        wrap32(load(table, width + column, LANES)),
        load(table, 2 * width + column, LANES),
        load(table, 3 * width + column, LANES),
        load(table, 4 * width + column, LANES),
        wrap32(load(table, 5 * width + column, LANES)),
    )


class OutputStage(NamedTuple):
    """For flat rows of `channels` outputs, from rows of sums that are `stride` apart."""

    stride: int
    channels: int
    block_rows: int
    table: Array
    limits: Limits
    is_usual: bool


def load_scaling(table: Array, column: int) -> Any:
    """The terms or the float scales of a vector of channels."""
    raise NotImplementedError("for compiled callers only")


@compiled_form(load_scaling)
def _choose_scaling(table: Any, column: Any) -> Callable[..., Any]:
    if table.dtype != types.int64:
        return lambda table, column: load(table, column, LANES)
    # Terms that every channel shares take a third of the registers.
    return (
        (lambda table, column: load_terms(table, column))
        if table.ndim == 2
        else lambda table, column: terms_at(table, 0)
    )


def rescaled_down(acc: Word, scaling: Any) -> Word:
    """`rescaled` in the usual case, which needs no limits."""
    raise NotImplementedError("for compiled callers only")


@compiled_form(rescaled_down)
def _choose_usual_formula(acc: Any, scaling: Any) -> Callable[..., Any]:
    if isinstance(scaling, types.BaseTuple):
        formula = rescale_wide if acc.element == types.int64 else rescale
        return lambda acc, scaling: formula(acc, as_right_shift(scaling))
    if scaling.element == types.float32 and acc.element == types.int32:
        return lambda acc, scaling: nearest_int32(cast(acc, np.float32) * scaling)
    return lambda acc, scaling: wrap32(rescaled(acc, scaling, -(2**30), 2**30))


def rescaled(acc: Word, scaling: Any, low: int, high: int) -> Word:
    """`acc` under terms or a float scale, limited to [low, high]. The types pick the formula."""
    raise NotImplementedError("for compiled callers only")


@compiled_form(rescaled)
def _choose_formula(acc: Any, scaling: Any, low: Any, high: Any) -> Callable[..., Any]:
    if not isinstance(scaling, types.BaseTuple):
        single = rescale_float32 if isinstance(low, types.Float) else rescale_float32_narrow
        return single if getattr(scaling, "element", scaling) == types.float32 else rescale_float64
    formula = rescale_wide if acc.element == types.int64 else rescale
    return lambda acc, scaling, low, high: clamp(formula(acc, scaling), low, high)


@body
def requantized(acc: Word, scaling: Any, limits: Limits) -> Word:
    return rescaled(acc, scaling, limits.low, limits.high) + limits.zero_point


@body
def _usual_vector(acc: Array, at: int, scaling: Any) -> Word:
    prefetch(acc, at + _PREFETCH_ELEMENTS)
    return rescaled_down(load(acc, at, LANES), scaling)


@body
def requantize_rows(stage: OutputStage, acc: Array, out: Array, first: int, size: int) -> None:
    """So many outputs from flat position `first`. The last row may be short.

    A row's last vector may spill into what follows. It goes first, so that all it spoils is written again.
    """
    stride, channels, block_rows, table, limits, usual = stage
    first_sum, stop = 0, first + size
    while first < stop:
        end = min(first + block_rows * channels, stop)
        usual_end = min(end, stop - LANES + 1) - 3 * channels if usual else 0
        for column in range((min(channels, size) - 1) // LANES * LANES, -1, -LANES):
            scaling, source, target = load_scaling(table, column), first_sum + column, first + column
            while target < usual_end:
                four = (
                    _usual_vector(acc, source, scaling),
                    _usual_vector(acc, source + stride, scaling),
                    _usual_vector(acc, source + 2 * stride, scaling),
                    _usual_vector(acc, source + 3 * stride, scaling),
                )
                places = target, target + channels, target + 2 * channels, target + 3 * channels
                store_codes(out, places, four, limits)
                source, target = source + 4 * stride, target + 4 * channels
            while target < end:
                sums = load(acc, source, min(LANES, acc.size - source))
                store(out, target, min(LANES, stop - target), requantized(sums, scaling, limits))
                source, target = source + stride, target + channels
        first_sum, first = first_sum + block_rows * stride, end


@kernel
def _requantize(stage: OutputStage, acc: Array, out: Array) -> None:
    requantize_rows(stage, acc, out, 0, out.size)


def is_usual(plan: Requantize) -> bool:
    """Usually the output is narrow and every scale is below one half, so nothing can overflow."""
    rule, shift = plan.rescale.rule, plan.rescale.shift
    return plan.dtype.itemsize < 4 and not rule.startswith("reduced") and not np.count_nonzero(shift >= 0)


def _is_shared(plan: Rescale) -> bool:
    return plan.scale.size == 1 and plan.vector is None


def table_for(plan: Rescale, channels: int, units: Array) -> Array:
    """As `load_scaling` takes it, with a column for each of these units. They count on from pixel to pixel."""
    if _is_shared(plan) and plan.rule not in FLOAT_RULES:
        return np.array(terms_of(plan), np.int64)
    return scaling_table(plan, channels).take(units, axis=1, mode="wrap")


def output_constants(plan: Requantize, channels: int, stride: int, pixels: int = 1) -> OutputStage:
    """For rows of sums that are `stride` apart, and hold so many pixels of so many channels."""
    row, period = pixels * channels, LANES if _is_shared(plan.rescale) else lcm(channels, LANES)
    if stride == row and period <= _LONGEST_PERIOD:  # With no gaps, any rows of whole vectors will do.
        row = stride = period
    table = table_for(plan.rescale, channels, np.arange(rounded_up(row, LANES)))
    block_rows = rounded_up(max(_BLOCK_ELEMENTS // stride, 8), 4)
    return OutputStage(stride, row, block_rows, table, limits_of(plan), is_usual(plan))


@kernel
def _write_tails(tails: Array, out: Array) -> None:
    first = out.shape[1] - tails.shape[1]
    for row, column in np.ndindex(tails.shape):
        out[row, first + column] = tails[row, column]


def with_tail(step_under: Callable[[str], Step], rule: str, vector: VectorBody | None) -> Step:
    """An elementwise step on operands of one shape: the body's rule everywhere, then the tails again by `rule`."""
    if vector is None or vector.length == vector.run:
        return step_under(vector.rule if vector else rule)
    in_body, in_tail = step_under(vector.rule), step_under(rule)

    def tails_of(operand: Array) -> Array:
        return operand.reshape(-1, vector.run)[:, vector.length :]

    def run(*operands: Array) -> Array:
        out = in_body(*operands)
        tails = in_tail(*(rearranged(tails_of, operand) for operand in operands))
        launch(_write_tails, tails, out.reshape(-1, vector.run))
        return out

    return recordable(run, in_body, in_tail)


def _prepare_one_rule(plan: Requantize) -> Step:
    channels = plan.rescale.scale.size
    constants = output_constants(plan, channels, channels)
    stage_for = cache(lambda sum_type: FixedTypes(_requantize, constants).call)

    def run(acc: Array, out: Array | None = None) -> Array:
        out = np.empty(acc.shape, plan.dtype) if out is None else out
        over_rows(stage_for(acc.dtype), flat(acc), out.ravel(), channels, _NANOSECONDS_A_VALUE)
        return out

    return recordable(run)


@cpu_kernel(Requantize)
def prepare_requantize(plan: Requantize) -> Step:
    def under(rule: str) -> Step:
        return _prepare_one_rule(replace(plan, rescale=plan.rescale.throughout(rule)))

    return with_tail(under, plan.rescale.rule, plan.rescale.vector)
