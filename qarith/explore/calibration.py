"""From real values to a scale and a zero point."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qarith._support import arguments
from qarith._support.arguments import Array, choice, element_type, flag, integer, type_range
from qarith.errors import DomainError
from qarith.explore.grid import SortedValues
from qarith.explore.samples import real_values
from qarith.tensor import QParams

METHODS = ("minmax", "percentile", "mse")
CODE_TYPES = ("int8", "uint8", "int16")
USUAL_PERCENTILE = 99.99
# The search for the least error: octaves about the min/max scale, and then twice more finely about the best so far.
_OCTAVES = (np.arange(1, -64, -1) / 4, np.linspace(1 / 4, -1 / 4, 20), np.linspace(1 / 48, -1 / 48, 8))
_ZERO_POINTS_TRIED = 256


def checked_percentile(percentile: object) -> float:
    if not 50 < (share := arguments.real(percentile, "percentile")) <= 100:
        raise DomainError(f"percentile must be above 50 and at most 100, not {percentile}")
    return share


def _by_percentile(values: Array, dtype: np.dtype[Any], symmetric: bool, percentile: float) -> QParams:
    if symmetric:
        low, high = 0, np.percentile(np.abs(values), percentile)
    else:
        low, high = np.percentile(values, [100 - percentile, percentile])
    if low == high == 0:  # So sparse that the percentiles see zeros alone.
        low, high = values.min(), values.max()
    return QParams.from_range(low, high, dtype, symmetric)


def _zero_points_to_try(values: SortedValues, scale: float, dtype: np.dtype[Any]) -> Array:
    """From the one that puts the least value on its rail to the one that does so for the greatest."""
    lowest, highest = type_range(dtype)
    first, last = np.clip(sorted([lowest - values.low / scale, highest - values.high / scale]), lowest, highest)
    return np.linspace(np.floor(first), np.ceil(last), _ZERO_POINTS_TRIED).round().astype(np.int64)


def _least_squared_error(values: Array, dtype: np.dtype[Any], symmetric: bool, starts: list[QParams]) -> QParams:
    """A search that keeps the first of `starts` unless something is better."""
    ordered, middle, limits = SortedValues(values, dtype), starts[0].zero_point, np.finfo(np.float32)
    least, best = np.inf, starts[0]

    def attempt(scale: Any, zero_points: Any) -> float:
        """Returns the least error from clipping alone, which no finer scale can beat."""
        nonlocal least, best
        errors = ordered.errors(scale, zero_points)
        if (mse := errors.mse).min() < least:
            least, best = mse.min(), QParams(scale, np.ravel(zero_points)[mse.argmin()], dtype)
        return errors.clipping_mse.min()

    for start in starts:
        attempt(start.scale, start.zero_point)
    for octaves in _OCTAVES:
        centre = starts[0] if octaves is _OCTAVES[0] else best
        for scale in np.clip(float(centre.scale) * 2.0**octaves, limits.tiny, limits.max).astype(np.float32):
            if attempt(scale, middle if symmetric else _zero_points_to_try(ordered, scale, dtype)) >= least:
                break
    return best


def _per_tensor(values: Array, dtype: np.dtype[Any], method: str, symmetric: bool, percentile: float) -> QParams:
    if method == "percentile":
        return _by_percentile(values, dtype, symmetric, percentile)
    whole = QParams.from_range(values.min(), values.max(), dtype, symmetric)
    if method == "minmax":
        return whole
    starts = [whole, _by_percentile(values, dtype, symmetric, percentile)]
    if not symmetric:
        starts.append(_per_tensor(values, dtype, method, True, percentile))
    return _least_squared_error(values, dtype, symmetric, starts)


def calibrate(
    real: ArrayLike,
    dtype: DTypeLike = "int8",
    method: str = "minmax",
    symmetric: bool = False,
    axis: int | None = None,
    *,
    percentile: float = USUAL_PERCENTILE,
) -> QParams:
    """Parameters for values like `real`, as int8, uint8 or int16. Zero is always exact, and zeros alone get scale 1.

    minmax covers every value. percentile drops 100 - `percentile` percent at each end or, if `symmetric`, of the
    magnitudes. mse searches for the least squared error, and is never worse by that measure than the other two.
    With `axis`, each index along it gets its own scale and zero point.

    >>> calibrate([-1.0, 200.0, 509.0], "uint8")
    QParams(scale=2.0, zero_point=1, dtype='uint8')
    """
    values, kind = real_values(real, "real"), element_type(dtype, "dtype", CODE_TYPES)
    share = checked_percentile(percentile)
    options = kind, choice(method, "method", METHODS), flag(symmetric, "symmetric"), share
    if axis is None:
        return _per_tensor(values, *options)
    if not -values.ndim <= integer(axis, "axis") < values.ndim:
        raise DomainError(f"there is no axis {axis} in the shape {list(values.shape)}")
    channels = [_per_tensor(channel, *options) for channel in np.moveaxis(values, axis, 0)]
    return QParams([q.scale for q in channels], [q.zero_point for q in channels], kind, axis % values.ndim)
