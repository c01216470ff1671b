"""TFLite's int16 tanh and logistic, which interpolate in one table of the logistic function."""

import math

import numpy as np

from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.elementary import nearest_shift
from qarith.fixedpoint.words import widen


def _logistic_sample(index: float) -> float:
    return 65536 / (1 + math.exp(-index / 24))


def _table_entry(index: int) -> int:
    """The sample, less half of the error that interpolation makes midway to the next one."""
    sample, middle, following = (_logistic_sample(index + step) for step in (0, 0.5, 1))
    return round(sample - ((sample + following) / 2 - middle) / 2)


LOGISTIC_TABLE = np.array([*map(_table_entry, range(255)), 65535], np.int64)


@body
def table_input_scaling(scale: Word, for_tanh: bool) -> tuple[Word, Word]:
    """The multiplier and right shift that take an input to the table's unit, 1 / 12288."""
    stored = np.float64(np.float32(scale))
    exponent = math.log2(stored)
    if abs(exponent + 12) < 0.001:
        return widen(3), widen(0)
    if for_tanh and abs(exponent + 11) < 0.001:
        return widen(6), widen(0)
    multiplier, places = 12288 * stored, 0
    while multiplier <= 16383.5 and places < 31:
        multiplier, places = 2 * multiplier, places + 1
    return widen(math.floor(multiplier)), widen(places)


@body
def _interpolate(index: Word, fraction: Word, fraction_bits: int) -> Word:
    below, above = int(LOGISTIC_TABLE[index]), int(LOGISTIC_TABLE[index + 1])
    return (below << fraction_bits) + fraction * (above - below)


@body
def scaled_table_tanh(x: Word, multiplier: Word, places: Word) -> Word:
    position = nearest_shift(widen(x) * multiplier, places, False)
    index, fraction = abs(position) >> 8, abs(position) & 255
    magnitude = 32767 if index >= 255 else nearest_shift(_interpolate(index, fraction, 8), 8, False) - 32768
    return -magnitude if position < 0 else magnitude


@body
def scaled_table_logistic(x: Word, multiplier: Word, places: Word) -> Word:
    position = nearest_shift(widen(x) * multiplier, places, False)
    index, fraction = abs(position) >> 9, abs(position) & 511
    upper = 32767 if index >= 255 else nearest_shift(_interpolate(index, fraction, 9), 10, False)
    return 32768 - upper if position < 0 else upper


@body
def table_tanh(x: Word, scale: Word) -> Word:
    multiplier, places = table_input_scaling(scale, True)
    return scaled_table_tanh(x, multiplier, places)


@body
def table_logistic(x: Word, scale: Word) -> Word:
    multiplier, places = table_input_scaling(scale, False)
    return scaled_table_logistic(x, multiplier, places)
