"""QSYMM16 layer normalization: two passes over each row, with an inverse square root between them."""

import numpy as np

from qarith._arguments import Array
from qarith._threads import in_shares
from qarith.fixedpoint.compiler import Word, body, kernel, routine
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.functions import inverse_sqrt_multiplier
from qarith.fixedpoint.rescaling import RULE_CODES, Terms, rescale, rescale_terms
from qarith.fixedpoint.words import clamp, widen, wrap32
from qarith.kernels.buffers import Step, flat, rounded_up, zero_padded
from qarith.kernels.lanes import LANES, load, store
from qarith.kernels.requantize import terms_of
from qarith.plans.layer_norm import LayerNorm

# Where each setting lies in the array that `settings_of` makes. The output's terms follow them.
RULE, TIES_AWAY, GUARD, EXACT_COLUMNS, WRAPPING_COLUMNS, TERMS = range(6)
_NANOSECONDS_A_VALUE = 0.7


def settings_of(plan: LayerNorm) -> Array:
    rule, ties_away = RULE_CODES[plan.rescale.rule], plan.product_rounding == "half_away"
    columns = plan.exact_columns, plan.wrapping_columns
    return np.array([rule, ties_away, plan.variance_guard, *columns, *terms_of(plan.rescale)], np.int64)


def parameters_of(plan: LayerNorm) -> Array:
    """The weight above the bias, padded to whole vectors."""
    width = rounded_up(plan.weight.size, LANES)
    return np.stack([zero_padded(values, width, np.int32) for values in (plan.weight, plan.bias)])


@body
def terms_at(settings: Array, at: int) -> Terms:
    return settings[at], settings[at + 1], settings[at + 2], settings[at + 3], settings[at + 4], settings[at + 5]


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
def weighted(normalized: Word, weight: Word, bias: Word, exact: bool, ties_away: int) -> Word:
    if exact:
        product = widen(normalized) * widen(weight) + widen(bias)
        return wrap32((product + 512 - ((product < 0) & ties_away)) >> 10)
    return nearest_shift(wrap32(normalized * weight + bias), 10, ties_away)


@body
def _sums(row: Array, wrapping_columns: int) -> tuple[Word, Word]:
    total = squares = 0
    for at in range(row.size):
        value: Word = np.int32(row[at])
        total += value
        squares += widen(np.uint32(value * value))
    for group in range(0, wrapping_columns, 4):
        four = 0
        for at in range(group, group + 4):
            four += widen(row[at]) * row[at]
        squares += wrap32(four) - four
    return total, squares


@routine
def normalize_row(row: Array, out: Array, parameters: Array, settings: Array) -> None:
    """`out` may be `row` itself."""
    width, exact_columns, ties_away = row.size, settings[EXACT_COLUMNS], settings[TIES_AWAY]
    total, squares = _sums(row, settings[WRAPPING_COLUMNS])
    mean, by_deviation = mean_and_deviation(total, squares, width, settings[GUARD], settings[RULE])
    to_output = terms_at(settings, TERMS)
    for start, stop, exact in ((0, exact_columns, True), (exact_columns, width, False)):
        for at in range(start, stop, LANES):
            count = min(LANES, stop - at)
            normalized = rescale((load(row, at, count) << 10) - mean, by_deviation)
            weight, bias = load(parameters, at, count), load(parameters, parameters.shape[1] + at, count)
            acc = weighted(normalized, weight, bias, exact, ties_away)
            store(out, at, count, clamp(rescale(acc, to_output), -32768, 32767))


@kernel
def _normalize(x: Array, out: Array, width: int, parameters: Array, settings: Array) -> None:
    for start in range(0, x.size, width):
        normalize_row(x[start : start + width], out[start : start + width], parameters, settings)


def prepare_layer_norm(plan: LayerNorm) -> Step:
    width, parameters, settings = plan.weight.size, parameters_of(plan), settings_of(plan)

    def run(x: Array) -> Array:
        out = np.empty(x.shape, np.int16)
        source, target = flat(x), out.ravel()

        def share(start: int, stop: int) -> None:
            rows = slice(start * width, stop * width)
            _normalize(source[rows], target[rows], width, parameters, settings)

        in_shares(share, x.size // width, x.size * _NANOSECONDS_A_VALUE)
        return out

    return run
