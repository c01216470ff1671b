"""Random LSTM models."""

from dataclasses import replace

import numpy as np

from qarith import QParams, QTensor, tflite
from qarith.tflite.lstm_writing import add_lstm
from tests.random_layers import OPTIONS, codes, random_layer


def _layer(s, dtype, options):
    cells = s.pick(1, 16, 17, s.between(2, 40), s.between(2, 40))
    chosen = {name: True for bit, name in enumerate(OPTIONS) if options >> bit & 1}
    if dtype == "float32":  # Rounding errors grow beyond the tolerance in a chaotic layer, or in a norm of few cells.
        cells, gain = max(cells, 8), 0.7
    else:
        gain = s.pick(1, 1, 6)
    if dtype != "uint8":
        chosen["cell_clip"] = s.pick(None, None, 0.4, 3.0, 1e-5)
        chosen["cell_exponent"] = s.between(-18, -6) if s.odd("any cell scale") else s.between(-15, -9)
        chosen["activation"] = s.pick("relu", "relu6", "relu_n1_to_1", "none") if s.odd("activation") else "tanh"
    outputs = s.between(1, cells + 5 * s.odd("wide projection")) if "projection" in chosen else None
    sizes = s.between(1, 20), cells, outputs
    return random_layer(dtype, *sizes, projection_clip=s.pick(None, 0.3), gain=gain, seed=s.between(0, 2**31), **chosen)


def lstm(s, dtype, options):
    """`options` has a bit for each of CIFG, peephole, projection and layer norm."""
    layer = _layer(s, dtype, options)
    is_one_step = dtype == "uint8" or s.chance(0.25)
    shape = (s.between(1, 5), *([] if is_one_step else [s.between(1, 5)]), layer.inputs)
    x = s.input(shape, dtype, layer.quantization and layer.quantization.input)
    y = add_lstm(s, layer, x, time_major=s.chance(0.5))
    if dtype != "uint8" and not options & 8 and s.odd("20 inputs"):
        s.operators[-1] = replace(s.operators[-1], inputs=s.operators[-1].inputs[:20])
    if s.odd("no intermediates"):
        s.operators[-1] = replace(s.operators[-1], intermediates=())
    if dtype in ("int8", "int16") and s.odd("weight zero point"):
        index = s.operators[-1].inputs[s.pick(2, 7)]
        s.tensors[index] = replace(s.tensors[index], qparams=QParams(s.tensors[index].qparams.scale, 5))
    return s.finish(y)


def classifier(s, dtype):
    """A model from `Model.from_lstm`, with a head on the last step or on all steps."""
    layer = _layer(s, dtype, 0)
    batch, steps, units = s.between(1, 3), 1 if dtype == "uint8" else s.between(1, 5), s.between(2, 12)
    shape = units, layer.outputs * s.pick(1, steps)
    if dtype == "float32":
        dense = s.rng.normal(0, 0.3, shape), s.rng.normal(0, 0.3, units)
    else:
        weights = QParams(s.scale(2**-8), 128, "uint8") if dtype == "uint8" else QParams(s.scale(2**-8))
        values = np.maximum(codes(s.rng, shape, weights.dtype), weights.zero_point - 127)
        dense = QTensor(values, weights), s.pick(None, s.rng.integers(-999, 999, units)), s.qparams(dtype)
    model = tflite.Model.from_lstm(layer, batch, steps, dense, softmax=s.chance(0.5))
    return model, [[s.values(model.tensors[model.inputs[0]])] for _ in range(3)]
