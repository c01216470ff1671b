"""Sums of products that some processors get wrong, for some inputs only. qarith refuses just those inputs.

Each `find` gives None where no input can meet the fault with these weights, which is nearly always.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from qarith._support.arguments import Array, type_range

_BLOCK, _HALF_BLOCK = 16, 8


class Fault(Protocol):
    @property
    def reason(self) -> str: ...

    @property
    def advice(self) -> str: ...

    def strikes(self, x: Array) -> bool:
        """`x` holds the codes that meet the weights, as [..., depth], or [..., units, depth] if depthwise."""

    def of_units(self, units: slice) -> Self:
        """For a slab of those. Between them, the slabs refuse what the whole does."""


def _pairs_at(code: int, codes: Array, fill: int) -> Array:
    """For the first eight places of each block of sixteen: whether both it and the place eight on hold `code`."""
    margins = [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % _BLOCK)]
    padded = np.pad(codes == code, margins, constant_values=fill == code)
    blocks = padded.shape[-1] // _BLOCK
    both = padded.reshape(*codes.shape[:-1], blocks, 2, _HALF_BLOCK).all(axis=-2)
    return np.reshape(both, (*codes.shape[:-1], blocks * _HALF_BLOCK))


@dataclass(frozen=True, eq=False)
class PairedLowestCodes:
    """Two products eight places apart are added in 16 bits, which overflows if all four codes are the lowest."""

    lowest: int
    input_zero_point: int
    # The places at which some unit's weights have such a pair.
    places: Array

    reason = (
        "the lowest code meets a weight of the lowest code twice, eight places apart. An Arm core without dot-product "
        "instructions, such as the Cortex-A72, then makes the sum 65536 too small, and one with them is exact"
    )
    advice = "Keep the weights above the lowest code, or convert to int8."

    @classmethod
    def find(cls, weights: Array, weight_zero_point: int, input_zero_point: int) -> Self | None:
        lowest = type_range(weights.dtype)[0]
        places = np.asarray(_pairs_at(lowest, weights, weight_zero_point).any(axis=0))
        return cls(lowest, input_zero_point, places) if places.any() else None

    def strikes(self, x: Array) -> bool:
        return bool((_pairs_at(self.lowest, x, self.input_zero_point) & self.places).any())

    def of_units(self, units: slice) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class AnyTwoLowestCodes:
    """The same, where it is not known which two products are added."""

    is_lowest: Array
    depthwise: bool

    reason = (
        "an input of -128 meets a weight of -128 twice in one sum, which XNNPACK gets grossly wrong on some Arm cores"
    )
    advice = "Keep int8 weights within [-127, 127], as converters do."

    @classmethod
    def find(cls, weights: Array, depthwise: bool) -> Self | None:
        is_lowest = weights == np.iinfo(np.int8).min
        return cls(is_lowest, depthwise) if (is_lowest.sum(axis=1) > 1).any() else None

    def strikes(self, x: Array) -> bool:
        inputs, weights = (x == np.iinfo(np.int8).min).astype(np.float32), self.is_lowest.astype(np.float32)
        meetings = (inputs * weights).sum(axis=-1) if self.depthwise else inputs @ weights.T
        return bool((meetings > 1).any())

    def of_units(self, units: slice) -> Self:
        return replace(self, is_lowest=self.is_lowest[units])


@dataclass(frozen=True)
class LowestCodesOnBothSides:
    """The same, where the weights too are an input."""

    reason = "-128 meets -128 twice in one sum, which XNNPACK gets grossly wrong on some Arm cores"
    advice = "Keep the right side within [-127, 127]."

    def strikes(self, x: Array) -> bool:
        """`x` counts the meetings in each sum."""
        return bool((x > 1).any())

    def of_units(self, units: slice) -> Self:
        return self


def _beyond_32_bits(sums: Array) -> bool:
    return bool(((sums < -(2.0**31)) | (sums >= 2.0**31)).any())


@dataclass(frozen=True, eq=False)
class NarrowSum:
    """Of a 64-bit accumulator, `start` and the first `terms` products are summed in 32 bits. With `at_last_pixel`, all
    products are, at the last pixel of each image."""

    weights: Array
    terms: int
    start: Any
    at_last_pixel: bool

    reason = (
        "a sum passes 32 bits in a part of the 64-bit accumulator that has only 32. CMSIS-NN's plain, DSP and Helium "
        "code differ in which part that is, and so in the result"
    )
    advice = "Make the scale of the weights or of the input larger, or split the sum."

    @classmethod
    def find(cls, weights: Array, terms: int, start: Any = 0, at_last_pixel: bool = False) -> Self | None:
        narrow = weights if at_last_pixel else weights[:, :terms]
        reach = np.abs(narrow, dtype=np.int16).sum(axis=1, dtype=np.float64) * 2**15 + np.abs(start)
        return cls(weights, terms, start, at_last_pixel) if terms and _beyond_32_bits(reach) else None

    def strikes(self, x: Array) -> bool:
        if self.at_last_pixel and _beyond_32_bits(np.einsum("bd,ud->bu", x[:, -1, -1], self.weights, dtype=np.float64)):
            return True
        return _beyond_32_bits(x[..., : self.terms] @ self.weights[:, : self.terms].astype(np.float64).T + self.start)

    def of_units(self, units: slice) -> Self:
        return replace(self, weights=self.weights[units], start=np.broadcast_to(self.start, len(self.weights))[units])
