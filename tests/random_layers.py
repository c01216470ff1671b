"""Seeded LSTM layers and codes for tests and benchmarks, made without the quantizer."""

import numpy as np

from qarith import QParams, ops

# Those that run a model.
RUNTIMES = ("tflm", "litert_ref", "litert_opt", "litert_xnnpack")
OPTIONS = ("cifg", "peephole", "projection", "layer_norm")


def codes(rng, shape, dtype):
    """Uniform codes, with a tenth of them at each rail."""
    info = np.iinfo(dtype)
    choice = rng.random(shape)
    values = rng.integers(info.min, info.max, shape, endpoint=True)
    return np.where(choice < 0.1, info.min, np.where(choice > 0.9, info.max, values)).astype(dtype)


def _signals(rng, dtype, projection, layer_norm, cell_exponent):
    if dtype == "uint8":
        signal = QParams(2**-7, 128, "uint8")
        return ops.LSTMQuantization(signal, signal, QParams(2**-11, 0, "int16"))

    def signal():
        steps = 127 if dtype == "int8" else 32767
        return QParams(rng.uniform(0.7, 1.5) / steps, int(rng.integers(-20, 21)) if dtype == "int8" else 0, dtype)

    return ops.LSTMQuantization(
        signal(),
        signal(),
        QParams(2.0**cell_exponent, 0, "int16"),
        hidden=signal() if projection else None,
        gate_scales=rng.uniform(2, 6, 4) / 32767 if layer_norm else None,
    )


def random_layer(
    dtype="int8",
    inputs=7,
    cells=19,
    outputs=None,
    *,
    cifg=False,
    peephole=False,
    projection=False,
    layer_norm=False,
    cell_clip=None,
    projection_clip=None,
    activation="tanh",
    cell_exponent=-12,
    gain=1.0,
    seed=0,
):
    """A layer of `dtype` float32, int8, int16 (16x8) or uint8 (basic). A gain of about 6 saturates the gates."""
    rng, outputs = np.random.default_rng(seed), outputs or cells
    signals = None if dtype == "float32" else _signals(rng, dtype, projection, layer_norm, cell_exponent)
    shared = QParams(gain / 32 / (inputs + cells) ** 0.5, 120, "uint8")

    def weights(shape, deviation, mean=0.0):
        real = rng.normal(mean, deviation, shape)
        if signals is None:
            return real
        own = QParams.from_range(real.min(), real.max(), "int16" if len(shape) == 1 else "int8", symmetric=True)
        return (shared if dtype == "uint8" else own).quantize(real)

    def bias(size, source, matrix, norm=None):
        real = rng.normal(0.2, 0.4, size)
        if signals is None:
            return real
        scale = norm.qparams.scale / 1024 if norm else getattr(signals, source).scale * matrix.qparams.scale
        return np.rint(real / scale).astype(np.int64 if dtype == "int16" else np.int32)

    def gate(has_peephole):
        matrix = weights((cells, inputs), gain * 1.5 / inputs**0.5)
        norm = weights((cells,), 0.3, mean=1) if layer_norm else None
        recurrent = weights((cells, outputs), gain / outputs**0.5)
        peephole_weights = weights((cells,), 0.4) if has_peephole else None
        return ops.Gate(matrix, recurrent, bias(cells, "input", matrix, norm), peephole_weights, norm)

    gates = None if cifg else gate(peephole), gate(peephole), gate(False), gate(peephole)
    last = None
    if projection:
        matrix = weights((outputs, cells), 1.5 / cells**0.5)
        last = ops.Projection(matrix, bias(outputs, "hidden", matrix), projection_clip)
    return ops.LSTM(*gates, last, cell_clip, activation, signals)


def random_input(layer, *leading, seed=1):
    rng, shape = np.random.default_rng(seed), (*leading, layer.inputs)
    return (
        rng.normal(0, 0.7, shape).astype(np.float32) if layer.quantization is None else codes(rng, shape, layer.dtype)
    )
