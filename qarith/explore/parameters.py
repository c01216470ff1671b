"""Parameters for signals, weights and biases, within what the runtimes' accumulators and multipliers hold."""

from typing import Any

import numpy as np

from qarith._support.arguments import Array, type_range
from qarith.tensor import QParams, QTensor

# The runtimes flush a multiplier below 2**-32 to zero, and the bias would go with it.
_LEAST_MULTIPLIER = 2.0**-28
# These leave room for the products in an accumulator of 32 or 48 bits.
_LARGEST_BIAS = {"int32": 2**30, "int64": 2**40}


def signal_qparams(low: float, high: float, dtype: np.dtype[Any]) -> QParams:
    """The runtimes take int16 only with a zero point of 0."""
    return QParams.from_range(low, high, dtype, symmetric=dtype == np.int16)


def weights_and_bias(
    weights: Array, bias: Array | None, source: QParams, result_scale: float, dtype: str = "int8"
) -> tuple[QTensor, Array | None]:
    """Symmetric weights that multiply `source`, and a bias at the scale of that product.

    The scale is the finest that holds the weights, unless the bias or the step to `result_scale` needs a coarser one.
    """
    source_scale, bias_type = float(source.scale), "int64" if source.dtype == np.int16 else "int32"
    largest_bias = 0.0 if bias is None else float(np.abs(bias).max())
    scale = max(
        float(np.abs(weights).max()) / type_range(np.dtype(dtype))[1],
        largest_bias / _LARGEST_BIAS[bias_type] / source_scale,
        _LEAST_MULTIPLIER * float(result_scale) / source_scale,
        float(np.finfo(np.float32).tiny),
    )
    codes = QParams(scale, 0, dtype).quantize(weights)
    if bias is None:
        return codes, None
    return codes, QParams(1, 0, bias_type).quantize(bias / np.float64(source_scale * float(codes.qparams.scale))).data
