"""QSYMM16 layer normalization: two passes over each row, with an inverse square root between them."""

import math
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.fixedpoint.compiler import Word, body, kernel, routine
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.functions import inverse_sqrt_multiplier
from qarith.fixedpoint.rescaling import RULE_CODES, Terms, as_right_shift, rescale, rescale_terms, shifts_right
from qarith.fixedpoint.words import clamp, widen, wrap32
from qarith.kernels.backend import cpu_kernel
from qarith.kernels.buffers import Step, flat, over_rows, zero_padded
from qarith.kernels.lanes import LANES, load, store, sum_of, zeros
from qarith.kernels.requantize import terms_at, terms_of
from qarith.kernels.tile import pair_moments
from qarith.plans.layer_norm import LayerNorm

# Where each setting of the columns from START to STOP lies in the array that `part_settings` makes.
START, STOP, RULE, TIES_AWAY, GUARD, EXACT_COLUMNS, WRAPPING_COLUMNS, TERMS = range(8)
SAFE_NORMALIZED, PART_SETTINGS = TERMS + 6, TERMS + 7
# A row has two parts, the vector body and the rest. The second may be empty.
SETTINGS = 2 * PART_SETTINGS
_NANOSECONDS_A_VALUE = 0.7


def part_settings(part: range, plan: LayerNorm) -> Array:
    rule, ties_away = RULE_CODES[plan.rescale.rule], plan.product_rounding == "half_away"
    columns = plan.exact_columns, plan.wrapping_columns
    weight, bias = (int(np.abs(values, dtype=np.int64).max()) for values in (plan.weight, plan.bias))
    safe = (2**31 - 1024 - bias) // max(weight, 1)
    settings = part.start, part.stop, rule, ties_away, plan.variance_guard, *columns, *terms_of(plan.rescale), safe
    return np.array(settings, np.int64)


def settings_of(plan: LayerNorm) -> Array:
    return zero_padded(np.concatenate([part_settings(*part) for part in plan.parts()]), SETTINGS, np.int64)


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
def _drop_ten_bits(product: Word, ties_away: int) -> Word:
    """`nearest_shift` in fewer steps, for a product with room above it."""
    return (product + 512 - ((product < 0) & ties_away)) >> 10


@body
def weighted(normalized: Word, weight: Word, bias: Word, exact: bool, ties_away: int) -> Word:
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
def _normalized(row: Array, at: int, count: int, constants: Any, parameters: Array) -> tuple[Word, Word, Word]:
    """A vector of the row over its deviation, with its weight and bias."""
    normalized = rescale((load(row, at, count) << 10) - constants[0], constants[1])
    return normalized, load(parameters, at, LANES), load(parameters, parameters.shape[1] + at, LANES)


@body
def _small_product(row: Array, at: int, constants: Any, parameters: Array) -> Word:
    normalized, weight, bias = _normalized(row, at, LANES, constants, parameters)
    return normalized * weight + bias


@body
def _normalize_small(row: Array, out: Array, stop: int, constants: Any, parameters: Array) -> None:
    """Whole vectors whose products fit 32 bits. Each pass begins the next vector, since two short chains of
    dependent instructions overlap better than one long one.
    """
    _, _, to_output, ties_away = constants
    product = _small_product(row, 0, constants, parameters)
    for at in range(0, stop, LANES):
        following = _small_product(row, min(at + LANES, stop - LANES), constants, parameters)
        store(out, at, LANES, rescale(_drop_ten_bits(product, ties_away), to_output))
        product = following


@body
def _normalize_columns(row: Array, out: Array, columns: Any, constants: Any, parameters: Array) -> None:
    (start, stop, exact), (_, _, to_output, ties_away) = columns, constants
    for at in range(start, stop, LANES):
        count = min(LANES, stop - at)
        normalized, weight, bias = _normalized(row, at, count, constants, parameters)
        store(out, at, count, rescale(weighted(normalized, weight, bias, exact, ties_away), to_output))


@body
def _normalize_part(row: Array, out: Array, sums: tuple[Word, Word, Word], parameters: Array, settings: Array) -> None:
    (total, squares, largest), done, stop = sums, settings[START], settings[STOP]
    mean, by_deviation = mean_and_deviation(total, squares, row.size, settings[GUARD], settings[RULE])
    to_output, ties_away = terms_at(settings, TERMS), settings[TIES_AWAY]
    is_small = rescale(1024 * largest + abs(mean), by_deviation) < settings[SAFE_NORMALIZED]
    if is_small and done == 0 and stop >= LANES and shifts_right(by_deviation) and shifts_right(to_output):
        done = stop - stop % LANES
        simpler = mean, as_right_shift(by_deviation), as_right_shift(to_output), ties_away
        _normalize_small(row, out, done, simpler, parameters)
    constants, exact_columns = (mean, by_deviation, to_output, ties_away), clamp(settings[EXACT_COLUMNS], done, stop)
    _normalize_columns(row, out, (done, exact_columns, True), constants, parameters)
    _normalize_columns(row, out, (exact_columns, stop, False), constants, parameters)


@routine
def normalize_row(row: Array, out: Array, parameters: Array, settings: Array) -> None:
    """`out` may be `row` itself."""
    sums = _sums(row, settings[WRAPPING_COLUMNS])
    for part in range(0, SETTINGS, PART_SETTINGS):
        if settings[part + START] < settings[part + STOP]:
            _normalize_part(row, out, sums, parameters, settings[part:])


@kernel
def _normalize(width: int, parameters: Array, settings: Array, x: Array, out: Array) -> None:
    for start in range(0, x.size, width):
        normalize_row(x[start : start + width], out[start : start + width], parameters, settings)


@cpu_kernel(LayerNorm)
def prepare_layer_norm(plan: LayerNorm) -> Step:
    loop = partial(_normalize, plan.weight.size, parameters_of(plan), settings_of(plan))

    def run(x: Array) -> Array:
        out = np.empty(x.shape, np.int16)
        over_rows(loop, flat(x), out.ravel(), plan.weight.size, _NANOSECONDS_A_VALUE)
        return out

    return run
