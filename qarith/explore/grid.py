"""The errors of quantizing values, for a grid of scales and zero points.

A zero point only moves the two rails. So the values are sorted by magnitude and, for each scale, summed by nearest
code once; each rail then splits those sums into what is rounded and what is clipped. Every sum is taken about the code
itself: raw sums of squares would cancel, and lose the small errors of int16 altogether.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, type_range
from qarith._support.threads import in_shares

_BIAS, _CLIPPED, _CODES, _ROUNDING, _CLIPPING = range(5)
_CODE, _COUNT, _SUM, _SQUARES, _SUM_BELOW, _SQUARES_BELOW = range(6)


class Errors(NamedTuple):
    """Arrays [scales, zero points]. `bias` is the mean of dequantized less real, `clipped` the share of values whose
    nearest code is beyond a rail, and the two parts of the mean squared error come from those and from the rest."""

    bias: Array
    clipped: Array
    codes_used: Array
    rounding_mse: Array
    clipping_mse: Array

    @property
    def mse(self) -> Array:
        return self.rounding_mse + self.clipping_mse


@numba.njit(error_model="numpy")
def _sum_by_code(magnitudes: Array, scale: float, top: int, table: Array) -> int:
    """Fills a row for each nearest code that occurs, none above `top`, and an empty row after. Returns how many."""
    rows = position = 0
    sum_below = squares_below = 0.0
    while True:
        table[rows, _SUM_BELOW], table[rows, _SQUARES_BELOW] = sum_below, squares_below
        code = total = squares = 0.0
        start = position
        if start < len(magnitudes):
            # The products with the scale are exact, so a tie goes up, which is away from zero.
            code = np.floor(magnitudes[start] / scale)
            code = min(code + (magnitudes[start] >= (code + 0.5) * scale), top)
            centre, limit = code * scale, (code + 0.5) * scale if code < top else np.inf
            for magnitude in magnitudes[start:]:
                if magnitude >= limit:
                    break
                residue = magnitude - centre
                total, squares, position = total + residue, squares + residue * residue, position + 1
        table[rows, _CODE], table[rows, _COUNT] = code, position - start
        table[rows, _SUM], table[rows, _SQUARES] = total, squares
        if start == position:
            return rows
        rows, sum_below, squares_below = rows + 1, sum_below + total, squares_below + squares


@numba.njit(error_model="numpy")
def _moments_about(row: Array, code: float, scale: float) -> tuple[float, float]:
    distance = (row[_CODE] - code) * scale
    return row[_SUM] + distance * row[_COUNT], row[_SQUARES] + distance * (2 * row[_SUM] + distance * row[_COUNT])


@numba.njit(error_model="numpy")
def _add_side(magnitudes: Array, sign: int, scale: float, rails: Array, top: int, table: Array, sums: Array) -> None:
    """Adds the values of one sign to `sums` [zero points, measures]."""
    rows = _sum_by_code(magnitudes, scale, top, table)
    for row in range(rows - 2, -1, -1):  # Each row comes to stand for all values from its code on.
        total, squares = _moments_about(table[row + 1], table[row, _CODE], scale)
        table[row, _COUNT] += table[row + 1, _COUNT]
        table[row, _SUM] += total
        table[row, _SQUARES] += squares
    cut = 0
    for column, rail in enumerate(rails):
        while cut < rows and table[cut, _CODE] <= rail:
            cut += 1
        while cut and table[cut - 1, _CODE] > rail:
            cut -= 1
        excess, squares = _moments_about(table[cut], rail, scale)
        adds_rail = cut < rows and (cut == 0 or table[cut - 1, _CODE] != rail)
        uses_zero = rows > 0 and (table[0, _CODE] == 0 or rail == 0)
        # The two signs share the zero code. Each counts it as a half, and the total is rounded up.
        sums[column, _CODES] += cut + adds_rail - uses_zero / 2
        sums[column, _BIAS] -= sign * (table[cut, _SUM_BELOW] + excess)
        sums[column, _CLIPPED] += table[cut, _COUNT]
        sums[column, _ROUNDING] += table[cut, _SQUARES_BELOW]
        sums[column, _CLIPPING] += squares


@numba.njit(nogil=True)
def _add_scales(magnitudes: Array, sign: int, scales: Array, rails: Array, top: int, table: Array, sums: Array) -> None:
    for row, scale in enumerate(scales):
        _add_side(magnitudes, sign, scale, rails, top, table, sums[row])


# Numba's own cache will do, as all that is compiled stands in this file. It raises if no folder is writable.
with suppress(RuntimeError):
    _add_scales.enable_caching()


class SortedValues:
    def __init__(self, values: Array, dtype: np.dtype[Any]) -> None:
        self.ordered = np.sort(values, axis=None)
        zero = np.searchsorted(self.ordered, 0)
        self.low, self.high = min(self.ordered[0], 0), max(self.ordered[-1], 0)
        self._magnitudes = -self.ordered[:zero][::-1], self.ordered[zero:]
        self._lowest, self._highest = type_range(dtype)

    def errors(self, scales: ArrayLike, zero_points: ArrayLike) -> Errors:
        """The scales must be float32 values."""
        rows, columns = np.array(scales, np.float64, ndmin=1), np.array(zero_points, np.int64, ndmin=1)
        sums, count = np.zeros((len(rows), len(columns), len(Errors._fields))), self.ordered.size
        sides = list(zip(self._magnitudes, (-1, 1), (columns - self._lowest, self._highest - columns), strict=True))
        top = self._highest - self._lowest + 1

        def add(start: int, stop: int) -> None:
            table = np.empty((min(count, top + 1) + 1, _SQUARES_BELOW + 1))
            for magnitudes, sign, rails in sides:
                _add_scales(magnitudes, sign, rows[start:stop], rails, top, table, sums[start:stop])

        in_shares(add, len(rows), nanoseconds=len(rows) * count)
        codes = np.ceil(sums[..., _CODES]).astype(np.int64)
        sums /= count
        return Errors(*sums.transpose(2, 0, 1))._replace(codes_used=codes)
