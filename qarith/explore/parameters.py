"""Parameters for signals, weights and biases, within what the runtimes' accumulators and multipliers hold."""

from functools import reduce
from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.tensor import QParams, QTensor

# The runtimes flush a multiplier below 2**-32 to zero, and the bias would go with it.
_LEAST_MULTIPLIER = 2.0**-28
# These leave room for the products in an accumulator of 32 or 48 bits.
_LARGEST_BIAS = {"int32": 2**30, "int64": 2**40}
# Weights whose codes add up to this, times any int16 codes, fill the half of 32 bits that the bias leaves.
_LARGEST_ROW = 2**15 - 2**10


def signal_qparams(low: float, high: float, dtype: np.dtype[Any]) -> QParams:
    """The runtimes take int16 only with a zero point of 0."""
    return QParams.from_range(low, high, dtype, symmetric=dtype == np.int16)


def weights_and_bias(
    weights: Array,
    bias: Array | None,
    source: QParams,
    result_scale: float,
    dtype: str = "int8",
    channel_axis: int | None = None,
    is_narrow: bool = False,
) -> tuple[QTensor, Array | None]:
    """Symmetric weights that multiply `source`, and a bias at the scale of that product. The rest is a `WeightedSum`'s.

    The scale is the finest that holds the weights, unless the sum or the step to `result_scale` needs a coarser one.
    """
    source_scale = float(source.scale)
    bias_type = "int64" if source.dtype == np.int16 and not is_narrow else "int32"
    magnitudes = np.abs(weights, dtype=np.float64)
    within_channel = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
    biases = np.abs(0 if bias is None else bias, dtype=np.float64)
    least = [
        magnitudes.max(within_channel) / type_range(np.dtype(dtype))[1],
        (biases.max() if channel_axis is None else biases) / _LARGEST_BIAS[bias_type] / source_scale,
        _LEAST_MULTIPLIER * float(result_scale) / source_scale,
        np.finfo(np.float32).tiny,
    ]
    if is_narrow:
        least.append(magnitudes.sum(axis=-1).max() / _LARGEST_ROW)
    codes = QParams(reduce(np.maximum, least), 0, dtype, channel_axis).quantize(weights)
    if bias is None:
        return codes, None
    return codes, QParams(1, 0, bias_type).quantize(bias / (source_scale * np.float64(codes.qparams.scale))).data
