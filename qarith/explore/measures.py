"""How far values are from the ideal ones, and how a report writes that."""

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, type_range
from qarith.tensor import QParams


def decibels(signal: ArrayLike, noise: ArrayLike) -> Array:
    """The ratio of two powers. Without noise it is infinite, even if there is no signal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(noise, 0), np.inf, 10 * (np.log10(signal) - np.log10(noise)))


def sqnr_db(ideal: Array, got: Array) -> float:
    return float(decibels(np.square(ideal).sum(), np.square(got - ideal).sum()))


def rms(values: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    return np.sqrt(np.square(values).mean(axis))


def in_db(value: float) -> str:
    return f"{value:.1f} dB"


def brief(value: float) -> str:
    return f"{value:.3g}"


def real_range(qparams: QParams) -> tuple[float, float]:
    """The least and the greatest value that any code stands for."""
    low, high = ((rail - qparams.zero_point) * np.float64(qparams.scale) for rail in type_range(qparams.dtype))
    return float(np.min(low)), float(np.max(high))


def in_range(low: float, high: float) -> str:
    return f"{low:.4g} to {high:.4g}"
