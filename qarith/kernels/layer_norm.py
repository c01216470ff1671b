"""QSYMM16 layer normalization: two passes over each row, with an inverse square root between them."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel, routine
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.functions import inverse_sqrt_multiplier
from qarith.fixedpoint.rescaling import (
    NO_TERMS,
    RULE_CODES,
    Terms,
    as_high_word,
    as_right_shift,
    rescale,
    rescale_terms,
)
from qarith.fixedpoint.words import where, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, as_records, flat, over_rows, zero_padded
from qarith.kernels.inner_steps import pair_moments
from qarith.kernels.lanes import LANES, load, store, sum_of, zeros
from qarith.kernels.requantize import read_terms, terms_of
from qarith.plans.layer_norm import LayerNorm

_NANOSECONDS_A_VALUE = 0.7


class Part(NamedTuple):
    """The settings of the columns from `start` to `stop`: a row's vector body, or its rest. It may be empty."""

    start: int = 0
    stop: int = 0
    rule: int = 0
    ties_away: bool = False
    variance_guard: int = 1
    exact_columns: int = 0
    wrapping_columns: int = 0
    to_output: Terms = NO_TERMS
    # Below this, no normalized value takes a later step beyond 32 bits.
    safe_normalized: int = 0


class _Row(NamedTuple):
    """What takes each value of one row to its output."""

    mean: Word
    by_deviation: Terms
    ties_away: bool
    to_output: Terms


def _part(columns: range, plan: LayerNorm) -> Part:
    weight, bias = (int(np.abs(values, dtype=np.int64).max()) for values in (plan.weight, plan.bias))
    to_output = terms_of(plan.rescale)
    largest_product = min(2**31, 2**40 >> as_high_word(to_output).left)
    return Part(
        columns.start,
        columns.stop,
        RULE_CODES[plan.rescale.rule],
        plan.product_rounding == "half_away",
        plan.variance_guard,
        plan.exact_columns,
        plan.wrapping_columns,
        to_output,
        safe_normalized=(largest_product - 1024 - bias) // max(weight, 1),
    )


def parts_of(plan: LayerNorm | None) -> tuple[Part, Part]:
    first, second, *_ = *(_part(*part) for part in (plan.parts() if plan else ())), Part(), Part()
    return first, second


def parameters_of(plan: LayerNorm) -> Array:
    """The weight above the bias, with room to read a whole vector from any column."""
    width = plan.weight.size + LANES
    return np.stack([zero_padded(values, width, np.int32) for values in (plan.weight, plan.bias)])


@body
def _divide_toward_zero(value: Word, divisor: int) -> Word:
    return -(-value // divisor) if value < 0 else value // divisor


@body
def mean_and_deviation(total: Word, squares: Word, width: int, guard: int, rule: int) -> tuple[Word, Terms]:
    """The mean with ten fraction bits, and the terms that divide by the standard deviation."""
    mean = _divide_toward_zero(1024 * total, width)
    variance = _divide_toward_zero(squares * ((1 << 20) // width) - mean * mean, 1 << 20)
    multiplier, shift = inverse_sqrt_multiplier(guard if variance < 1 else variance)
    return mean, rescale_terms(multiplier, shift, rule)


@body
def _drop_ten_bits(product: Word, ties_away: bool) -> Word:
    """`nearest_shift` in fewer steps, for a product with room above it."""
    return (product + where(product < 0, 511 if ties_away else 512, 512)) >> 10


@body
def weighted(normalized: Word, weight: Word, bias: Word, exact: bool, ties_away: bool) -> Word:
    if exact:
        return wrap32(_drop_ten_bits(widen(normalized) * widen(weight) + widen(bias), ties_away))
    return nearest_shift(wrap32(normalized * weight + bias), 10, ties_away)


@body
def _sums(row: Array, wrapping_columns: int) -> tuple[Word, Word, Word]:
    """The sum, the sum of squares, and a bound on the largest magnitude."""
    sums = wrapped = high = highest = zeros()
    in_vectors = row.size - row.size % (2 * LANES)
    for at in range(0, in_vectors, 2 * LANES):
        pairs, squared = pair_moments(row, at)
        top = (squared >> 16) & 0xFFFF
        sums, wrapped, high, highest = sums + pairs, wrapped + squared, high + top, max(highest, top)
    # The squares' low halves add up to less than 2**32 in any lane, so the wrapped sum still tells how much.
    total, squares = sum_of(sums), (sum_of(high) << 16) + sum_of(widen(wrapped - (high << 16)) & 0xFFFFFFFF)
    largest_square, rest = (sum_of(highest) + 1) << 16, row[in_vectors:]
    for at in range(rest.size):
        value = widen(rest[at])
        total, squares, largest_square = total + value, squares + value * value, max(largest_square, value * value)
    if largest_square >= 2**29:  # Otherwise no four squares reach 2**31.
        for group in range(0, wrapping_columns, 4):
            four = 0
            for at in range(group, group + 4):
                four += widen(row[at]) * row[at]
            squares += wrap32(four) - four
    return total, squares, widen(math.sqrt(largest_square))


@body
def _small_product(row: Array, at: int, own: _Row, parameters: Array) -> Word:
    """The left shift of `by_deviation` joins that which gives the values ten fraction bits."""
    left = own.by_deviation.left
    normalized = rescale((load(row, at, LANES) << (10 + left)) - (own.mean << left), as_right_shift(own.by_deviation))
    return normalized * load(parameters, at, LANES) + load(parameters, parameters.shape[1] + at, LANES)


@body
def _normalize_small(row: Array, out: Array, stop: int, own: _Row, parameters: Array) -> None:
    """Whole vectors in which nothing passes 32 bits. Each pass begins the next vector, since two short chains of
    dependent instructions overlap better than one long one.
    """
    product = _small_product(row, 0, own, parameters)
    for at in range(0, stop, LANES):
        following = _small_product(row, min(at + LANES, stop - LANES), own, parameters)
        store(out, at, LANES, rescale(_drop_ten_bits(product, own.ties_away), own.to_output))
        product = following


@body
def _normalize_any(row: Array, out: Array, start: int, part: Part, own: _Row, parameters: Array) -> None:
    at = start
    while at < part.stop:
        is_exact = at < part.exact_columns
        count = min(LANES, part.stop - at, part.exact_columns - at if is_exact else LANES)
        normalized = rescale((load(row, at, count) << 10) - own.mean, own.by_deviation)
        weight, bias = load(parameters, at, LANES), load(parameters, parameters.shape[1] + at, LANES)
        store(out, at, count, rescale(weighted(normalized, weight, bias, is_exact, own.ties_away), own.to_output))
        at += count


@routine
def normalize_row(row: Array, out: Array, parameters: Array, parts: Array) -> None:
    """`out` may be `row` itself. `parts` are the records of `parts_of`."""
    total, squares, largest = _sums(row, parts[0].wrapping_columns)
    for index in range(parts.size):
        part = parts[index]
        if part.start == part.stop:
            continue
        mean, by_deviation = mean_and_deviation(total, squares, row.size, part.variance_guard, part.rule)
        to_output, done = read_terms(part.to_output), part.start
        if (
            done == 0
            and part.stop >= LANES
            and rescale(1024 * largest + abs(mean), by_deviation) < part.safe_normalized
        ):
            done = part.stop - part.stop % LANES
            quicker = _Row(mean, as_high_word(by_deviation), part.ties_away, as_high_word(to_output))
            _normalize_small(row, out, done, quicker, parameters)
        _normalize_any(row, out, done, part, _Row(mean, by_deviation, part.ties_away, to_output), parameters)


@kernel
def _normalize(width: int, parameters: Array, parts: Array, x: Array, out: Array) -> None:
    for start in range(0, x.size, width):
        normalize_row(x[start : start + width], out[start : start + width], parameters, parts)


@cpu_kernel(LayerNorm)
def prepare_layer_norm(plan: LayerNorm) -> Step:
    loop = partial(_normalize, plan.weight.size, parameters_of(plan), as_records(*parts_of(plan)))

    def run(x: Array) -> Array:
        out = np.empty(x.shape, np.int16)
        over_rows(loop, flat(x), out.ravel(), plan.weight.size, _NANOSECONDS_A_VALUE)
        return out

    return run
