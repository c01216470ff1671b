"""Directed cases for the LSTM and its layer norm."""

from dataclasses import replace
from typing import Any

import numpy as np

from qarith._support.arguments import Array, instance
from qarith.layers import LSTM, Gate, LSTMQuantization
from qarith.ops.cases.draw import Draw
from qarith.plans.basic_lstm import BASIC_CELL_EXPONENT, BASIC_SIGNAL
from qarith.tensor import QParams, QTensor

_STEPS = 12


def layer_norm_case(draw: Draw) -> tuple[Array, QTensor, Array]:
    """Rows that are wide, narrow, far from zero, nearly constant and constant. Few widths are powers of two."""
    rng, width = draw.rng, 64 if draw.turn % 4 == 3 and not draw.shapes and "weight" not in draw.options else draw.width
    means, deviations = [0, 0, 0, -900, 20000, -5000, 3, 7], [9000, 300, 20, 2000, 3000, 100, 0.6, 0]
    rows = rng.normal(means * 2, deviations * 2, (width, 16)).T
    scale = 2.0**-10 if draw.turn % 2 else draw.log_uniform(-15, -9)
    weight = QParams(scale, 0, "int16").quantize(rng.normal(0.5, 1, width))
    bias = np.rint(rng.normal(0, 0.5, width) * 1024 / scale).astype(np.int32)
    return np.clip(np.rint(rows), -32767, 32767).astype(np.int16, order="C"), weight, bias


def _signals(draw: Draw) -> LSTMQuantization:
    if draw.dtype == np.uint8:
        return LSTMQuantization(BASIC_SIGNAL, BASIC_SIGNAL, QParams(2.0**BASIC_CELL_EXPONENT, 0, "int16"))
    step = 2.0 ** (1 - 8 * draw.dtype.itemsize)
    gains = (1, 1) if draw.turn % 2 else draw.log_uniform(-0.7, 0.5, 2)
    zero_points = draw.rng.integers(2, 30, 2) * draw.rng.choice((-1, 1), 2) * (draw.dtype.itemsize == 1)
    x, output = (QParams(step * gain, zero, draw.dtype) for gain, zero in zip(gains, zero_points, strict=True))
    return LSTMQuantization(x, output, QParams(2.0 ** (-11 - draw.turn % 3), 0, "int16"))


def _layer(draw: Draw) -> LSTM:
    """Four plain gates, which every runtime takes. Every fourth layer drives them into saturation."""
    inputs, cells, gain = draw.shape("x", (1, 1, 7))[2], draw.units, 5 if draw.turn % 4 == 2 else 1.5
    signals = None if draw.dtype.kind == "f" else _signals(draw)

    def weights(depth: int) -> Any:
        real = draw.rng.normal(0, gain / depth**0.5, (cells, depth))
        if signals is None:
            return real
        if draw.dtype == np.uint8:
            return QParams(gain / 100, 120, "uint8").quantize(real)
        scale = np.abs(real).max() / 127
        return QParams(2 ** np.ceil(np.log2(scale)) if draw.turn % 2 else scale).quantize(real)

    def gate() -> Gate:
        matrix, bias = weights(inputs), draw.rng.normal(0.3, 0.5, cells)
        if signals is not None:
            bias = np.rint(bias / (signals.input.scale * matrix.qparams.scale)).astype(np.int64)
        return Gate(matrix, weights(cells), bias)

    clip = 1.5 if draw.turn % 4 == 2 and draw.dtype != np.uint8 else None
    return LSTM(gate(), gate(), gate(), gate(), cell_clip=clip, quantization=signals)


def lstm_case(draw: Draw) -> tuple[Any, LSTM]:
    layer = instance(draw.options["layer"], "layer", LSTM) if "layer" in draw.options else _layer(draw)
    shape = draw.shape("x", (*((_STEPS, 3) if draw.options.get("time_major") else (3, _STEPS)), layer.inputs))
    if layer.quantization is None:
        return draw.rng.normal(0, 1, shape).astype(np.float32), layer
    return QTensor(replace(draw, dtype=layer.dtype).codes(shape), layer.quantization.input), layer
