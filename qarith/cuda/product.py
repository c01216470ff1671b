"""The matrix product that FULLY_CONNECTED and the LSTM share.

Each thread keeps a tile of sums in registers. A warp shares the tile's rows and takes neighbouring units, so each
load of an activation is a broadcast and each load of weights is one segment.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numba import cuda

from qarith._support.arguments import Array
from qarith.cuda import memory
from qarith.cuda.launching import for_each, groups_of
from qarith.cuda.memory import Buffer
from qarith.fixedpoint.compiler import Word, body
from qarith.fixedpoint.words import widen, wrap32

_TILE_ROWS, _TILE_UNITS = 8, 8
# Where the first row begins in a flat buffer, and the distance from each row to the next.
Rows = tuple[int, int]


@body
def _add_narrow(total: Word, a: Word, b: Word) -> Word:
    return wrap32(widen(total) + widen(a) * widen(b))


@body
def _add_wide(total: Word, a: Word, b: Word) -> Word:
    return total + widen(a) * widen(b)


@body
def _add_float(total: Word, a: Word, b: Word) -> Word:
    return total + a * b


@cache
def _kernel(sum_type: np.dtype[Any], tile_rows: int) -> Any:
    add = {"int32": _add_narrow, "int64": _add_wide, "float32": _add_float}[sum_type.name]
    tile_size = tile_rows * _TILE_UNITS

    @cuda.jit
    def multiply(count: int, x: Buffer, weights: Buffer, bias: Buffer, out: Buffer, sizes: Any) -> None:
        rows, units, depth, first, pitch = sizes
        index, lanes = cuda.grid(1), bias.size // _TILE_UNITS
        if index >= count:
            return
        top, lane = index // lanes * tile_rows, index % lanes
        sums = cuda.local.array(tile_size, out.dtype)
        factors = cuda.local.array(_TILE_UNITS, weights.dtype)
        for row in range(tile_rows):
            for slot in range(_TILE_UNITS):
                sums[row * _TILE_UNITS + slot] = bias[lane + slot * lanes]
        for step in range(depth):
            for slot in range(_TILE_UNITS):
                factors[slot] = weights[np.uint64(step * bias.size + lane + slot * lanes)]
            for row in range(tile_rows):
                # A tile that passes the last row reads that row again.
                value = x[np.uint64(first + min(top + row, rows - 1) * pitch + step)]
                for slot in range(_TILE_UNITS):
                    sums[row * _TILE_UNITS + slot] = add(sums[row * _TILE_UNITS + slot], value, factors[slot])
        for row in range(tile_rows):
            for slot in range(_TILE_UNITS):
                if top + row < rows and lane + slot * lanes < units:
                    out[(top + row) * units + lane + slot * lanes] = sums[row * _TILE_UNITS + slot]

    return multiply


@dataclass(frozen=True, eq=False)
class Matrix:
    """Weights [depth, units] and a bias on the device, with the units padded to whole tiles."""

    weights: Buffer
    bias: Buffer
    units: int
    depth: int

    @classmethod
    def pack(cls, *parts: tuple[Array, Array]) -> Self:
        """From pairs of weights [units, depth] and a bias, whose type is that of the sums, one below the other."""
        weights, bias = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        margin = 0, -len(weights) % _TILE_UNITS
        return cls(memory.send(np.pad(weights.T, ((0, 0), margin))), memory.send(np.pad(bias, margin)), *weights.shape)

    def allocate_sums(self, rows: int) -> Buffer:
        return memory.allocate(rows * self.units, self.bias.dtype)

    def multiply(self, x: Buffer, out: Buffer, place: Rows | None = None) -> None:
        """Fill `out` with weights @ row + bias, for rows of `x` that by default lie end to end."""
        rows = out.size // self.units
        tile_rows = _TILE_ROWS if rows >= _TILE_ROWS else 1
        threads = groups_of(tile_rows, rows) * groups_of(_TILE_UNITS, self.units)
        sizes = rows, self.units, self.depth, *(place or (0, self.depth))
        for_each(_kernel(out.dtype, tile_rows), threads, x, self.weights, self.bias, out, sizes)
