"""Quantization parameters, and integer tensors that carry them. Both are immutable."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support.arguments import (
    Array,
    element_type,
    flag,
    frozen_copy,
    instance,
    integer,
    integers,
    integers_within,
    name_of,
    numbers,
    real,
    reals,
    type_range,
)
from qarith._support.device import on_device
from qarith._support.pieces import piecewise
from qarith.errors import DomainError

CODE_TYPES = ("int8", "uint8", "int16", "int32", "int64")


def nearest_ties_away(value: ArrayLike) -> Array:
    """Round to whole numbers. Adding one half first would carry 0.49999999999999994 up to 1."""
    fraction, whole = np.modf(value)
    return whole + np.trunc(2 * fraction)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class QParams:
    """How integer codes stand for real numbers: real = scale * (code - zero_point).

    The scale is kept as float32, as a .tflite file keeps it. With `axis`, there is one scale and one zero point for
    each index along that axis.

    scale: the real distance between two neighbouring codes.
    zero_point: the code that stands for 0.
    dtype: the type of the codes: int8, uint8, int16, int32 or int64.
    axis: None for one scale in all.

    >>> QParams(0.5, zero_point=10).quantize([-0.25, 0.25, 100.0]).data
    array([  9,  11, 127], dtype=int8)
    """

    scale: Any
    zero_point: Any
    dtype: np.dtype[Any]
    axis: int | None

    def __init__(
        self, scale: ArrayLike, zero_point: ArrayLike = 0, dtype: DTypeLike = "int8", axis: int | None = None
    ) -> None:
        code_type = element_type(dtype, "dtype", CODE_TYPES)
        scales: Any = reals(scale, "scale", np.float32)
        if np.count_nonzero(scales <= 0):
            raise DomainError(f"scale must be positive in float32, but is {scales.min()}")
        zero_points: Any = integers_within(
            zero_point, f"the zero point of {name_of(code_type)}", *type_range(code_type)
        )
        if axis is None:
            if scales.size != 1 or zero_points.size != 1:
                raise DomainError("without an axis there must be exactly one scale and one zero point")
            scales, zero_points = scales.flat[0], zero_points.item()
            compared: tuple[Any, Any] = float(scales), zero_points
        else:
            axis = integer(axis, "axis")
            if scales.ndim != 1 or scales.size == 0 or zero_points.shape not in ((), (1,), scales.shape):
                raise DomainError("with an axis, scale must be a list, and zero_point one value or a list as long")
            scales, zero_points = frozen_copy(scales), np.full(scales.shape, zero_points, np.int64)
            zero_points.setflags(write=False)
            compared = scales.tobytes(), zero_points.tobytes()
        identity = compared, name_of(code_type), axis
        vars(self).update(scale=scales, zero_point=zero_points, dtype=code_type, axis=axis, _identity=identity)

    @classmethod
    def from_range(cls, low: float, high: float, dtype: DTypeLike = "int8", symmetric: bool = False) -> QParams:
        """Parameters that cover [low, high], widened to hold zero, which is always exact.

        A zero point halfway between two codes takes the upper one. A range of zero alone gets scale 1.

        >>> QParams.from_range(-1, 509, "uint8")
        QParams(scale=2.0, zero_point=1, dtype='uint8')
        """
        low, high = real(low, "low"), real(high, "high")
        if low > high:
            raise DomainError(f"the range is upside down: low is {low} and high is {high}")
        lowest, highest = type_range(element_type(dtype, "dtype", CODE_TYPES))
        low, high = min(low, 0.0), max(high, 0.0)
        middle = (lowest + highest + 1) // 2
        if low == high:
            return cls(1.0, middle, dtype)
        smallest_scale = float(np.finfo(np.float32).tiny)
        if flag(symmetric, "symmetric"):
            return cls(max(max(-low, high) / (highest - middle), smallest_scale), middle, dtype)
        scale = max((high - low) / (highest - lowest), smallest_scale)
        return cls(scale, min(lowest + int(nearest_ties_away(-low / scale)), highest), dtype)

    @classmethod
    def from_q_format(cls, notation: str, dtype: DTypeLike | None = None) -> QParams:
        """From Qm.n: a sign bit, m integer bits and n fraction bits. UQm.n has no sign, and Qn is Q0.n.

        The type is the smallest that holds the word. Some vendors count the sign in m, which changes no scale: a
        word that fills a type only if it is read so, such as Q1.15 or Q8.8, gets that type.

        >>> QParams.from_q_format("Q3.12")
        QParams(scale=0.00024414062, zero_point=0, dtype='int16')
        """
        parts = re.fullmatch(r"(U?)Q(?:(-?\d{1,3})\.)?(-?\d{1,3})", instance(notation, "notation", str).strip().upper())
        if parts is None:
            raise DomainError(f"notation must look like Q3.12, Q15 or UQ4.4, not {notation!r:.40}")
        is_unsigned, integer_bits, fraction_bits = bool(parts[1]), int(parts[2] or 0), int(parts[3])
        bits = integer_bits + fraction_bits
        if not is_unsigned and (bits not in (8, 16, 32, 64) or integer_bits == 0):
            bits += 1
        kinds = map(np.dtype, CODE_TYPES) if dtype is None else [element_type(dtype, "dtype", CODE_TYPES)]
        for kind in kinds:
            if (kind.kind == "u") == is_unsigned and 1 <= bits <= 8 * kind.itemsize:
                return cls(2.0**-fraction_bits, 0, kind)
        offered = ", ".join(CODE_TYPES) if dtype is None else np.dtype(dtype).name
        word = f"{'an unsigned' if is_unsigned else 'a signed'} word of {bits} bits"
        raise DomainError(f"{notation} is {word}, which does not fit {offered}")

    @property
    def q_format(self) -> str | None:
        """As Qm.n, whose m leaves out the sign. None unless there is one scale, a power of two, and no zero point.

        >>> QParams(2**-12, 0, "int16").q_format, QParams(0.1).q_format
        ('Q3.12', None)
        """
        fraction, exponent = np.frexp(self.scale)
        if self.axis is not None or self.zero_point != 0 or fraction != 0.5:
            return None
        fraction_bits, value_bits = 1 - int(exponent), type_range(self.dtype)[1].bit_length()
        return f"{'UQ' if self.dtype.kind == 'u' else 'Q'}{value_bits - fraction_bits}.{fraction_bits}"

    def quantize(self, real: ArrayLike) -> QTensor:
        """The nearest codes: ties go away from zero, and values beyond the range saturate."""
        values = numbers(real, "real")
        with np.errstate(over="ignore"):
            return adopt(piecewise(self._nearest_codes, self.dtype, values, *self._spread_over(values.shape)), self)

    def _nearest_codes(self, values: Array, scale: Array, zero_point: Array) -> Array:
        if np.isnan(values).any():
            raise DomainError("cannot quantize NaN")
        codes, (lowest, highest) = nearest_ties_away(values / scale) + zero_point, type_range(self.dtype)
        # The highest int64 is no float64, so the top rail is put in after the cast.
        at_top = codes >= highest
        inside = np.where(at_top, 0, np.maximum(codes, lowest)).astype(self.dtype)
        return np.where(at_top, self.dtype.type(highest), inside)

    def _spread_over(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Scale and zero point in float64, ready to broadcast against a tensor of `shape`."""
        scale, zero_point = np.asarray(self.scale, np.float64), np.asarray(self.zero_point, np.float64)
        if self.axis is None:
            return scale, zero_point
        if not -len(shape) <= self.axis < len(shape) or shape[self.axis] != scale.size:
            raise DomainError(f"{scale.size} scales along axis {self.axis} do not fit the shape {shape}")
        trailing = (1,) * (len(shape) - 1 - self.axis % len(shape))
        return scale.reshape(-1, *trailing), zero_point.reshape(-1, *trailing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QParams) and vars(self)["_identity"] == vars(other)["_identity"]

    def __hash__(self) -> int:
        return hash(vars(self)["_identity"])

    def __reduce__(self) -> tuple[Any, ...]:
        return QParams, (self.scale, self.zero_point, self.dtype.name, self.axis)

    def __repr__(self) -> str:
        axis = "" if self.axis is None else f", axis={self.axis}"
        return f"QParams(scale={self.scale!s}, zero_point={self.zero_point}, dtype='{self.dtype}'{axis})"


@dataclass(frozen=True, init=False, eq=False)
class QTensor:
    """Integer codes with their QParams. It keeps a read-only copy of `data`; `np.asarray` gives the codes.

    The copy of an array that is on a GPU stays there.

    data: the codes.
    qparams: what they stand for.
    shape, dtype: those of the codes.

    >>> QTensor([-128, 0], QParams(0.5, -128)).dequantize()
    array([ 0., 64.])
    """

    data: Array
    qparams: QParams

    # Arithmetic on codes needs a named rounding, so NumPy's operators must not take over.
    __array_ufunc__ = None

    def __init__(self, data: ArrayLike, qparams: QParams) -> None:
        dtype, device = instance(qparams, "qparams", QParams).dtype, on_device(data, "data")
        codes = frozen_copy(integers(data, "data", dtype)) if device is None else device.integers("data", dtype).copy()
        if qparams.axis is not None:
            qparams._spread_over(codes.shape)
        vars(self).update(data=codes, qparams=qparams)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.qparams.dtype

    def dequantize(self) -> Array:
        """The real values in float64, which holds them exactly for 8-bit and 16-bit codes."""
        return real_form(self, np.float64)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return QTensor, (self.data, self.qparams)


def real_form(tensor: QTensor, dtype: DTypeLike) -> Array:
    """`dequantize`, rounded to a float type."""
    spread = tensor.qparams._spread_over(tensor.shape)
    return piecewise(lambda codes, scale, zero_point: (codes - zero_point) * scale, dtype, np.asarray(tensor), *spread)


def adopt(codes: Array, qparams: QParams) -> QTensor:
    """A QTensor around codes that are known to be valid and that nobody else can write to."""
    if isinstance(codes, np.ndarray):
        codes.setflags(write=False)
    tensor = object.__new__(QTensor)
    vars(tensor).update(data=codes, qparams=qparams)
    return tensor


def on_host(tensor: QTensor) -> QTensor:
    """Plans read weights on the host."""
    return tensor if isinstance(tensor.data, np.ndarray) else adopt(np.asarray(tensor.data), tensor.qparams)
