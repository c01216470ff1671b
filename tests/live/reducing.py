"""Random reductions, operators on rows and resizings. Each takes a sketch and a tensor, and returns the output."""

from dataclasses import replace
from functools import partial

import numpy as np
from tflite import TensorType

from qarith import QParams
from tests.live.arithmetic import fused, other_qparams


def _axes(s, rank):
    if rank == 4 and s.chance(0.6):
        return s.pick([1, 2], [2, 1], [-3, -2], [1, 2, 1])
    count = s.pick(0, 7) if s.odd("no axes or many") else s.pick(1, 1, 1, 2, 3)
    axes = [s.between(-rank, rank - 1) if rank else 0 for _ in range(count)]
    return axes[0] if count == 1 and s.chance(0.3) else axes


def reduction(name, s, source):
    if s.tensors[source].dtype == "int32":  # It stands for a shape, which has no scale.
        s.tensors[source] = replace(s.tensors[source], qparams=None)
    x, keep_dims = s.tensors[source], s.chance(0.6)
    axes = _axes(s, len(x.shape))
    reduced = tuple({axis % len(x.shape) for axis in np.ravel(axes).tolist()}) if x.shape else ()
    counts = np.ones(x.shape).sum(axis=reduced, keepdims=keep_dims)
    qparams = other_qparams(s, x)
    if x.qparams and name in ("MEAN", "SUM") and s.chance(0.8):
        spread = counts.max(initial=1) ** (0.5 if name == "SUM" else -0.25)
        qparams = s.output_qparams(x.dtype, x.qparams.scale * spread)
    y = s.tensor(counts.shape, x.dtype, qparams)
    return s.operator(name, [source, s.index_tensor(axes)], y, keep_dims=keep_dims)


def position(name, s, source):
    shape, dtype = list(s.tensors[source].shape), s.pick("int32", "int32", "int64")
    axis = s.between(-len(shape), len(shape) - 1) if shape else 0
    y = s.tensor(tuple(np.delete(shape, axis).tolist()) if shape else (), dtype, None)
    inputs = [source, s.index_tensor(s.pick(axis, [axis]))]
    return s.operator(name, inputs, y, output_type=vars(TensorType)[dtype.upper()])


def normalization(name, s, source):
    x, qparams = s.tensors[source], None
    if x.qparams:
        lowest = 0 if x.dtype == "uint8" else -128
        scale, code = (1 / 16, 255) if name == "LOG_SOFTMAX" else (1 / 128, 128)
        qparams = QParams(scale, lowest + code, x.dtype)
        if s.odd("unusual output"):
            qparams = s.qparams(x.dtype, scale)
    options = fused(s) if name == "L2_NORMALIZATION" and s.odd("activation") else {}
    return s.operator(name, [source], s.tensor(x.shape, x.dtype, qparams), **options)


def resizing(name, s, source):
    x = s.tensors[source]
    size = [s.between(1, 12), s.between(1, s.pick(12, 50, 200))]
    if s.chance(0.3):
        factor = s.pick(1, 2, 2, 4, 8)
        size = [side * factor for side in x.shape[1:3]]
    align, half = s.pick((False, False), (True, False), (False, True))
    if s.odd("both resizing options"):
        align = half = True
    y = s.tensor((x.shape[0], *size, x.shape[3]), x.dtype, other_qparams(s, x))
    return s.operator(name, [source, s.index_tensor(size)], y, align_corners=align, half_pixel_centers=half)


def _family(maker, types, *names):
    return {name: (partial(maker, name), types) for name in names}


_VALUES = ("int8", "uint8", "int16", "float32")
OPERATORS = {
    **_family(reduction, _VALUES, "MEAN"),
    **_family(reduction, (*_VALUES, "int32"), "SUM", "REDUCE_MAX", "REDUCE_MIN"),
    **_family(reduction, ("int32", "float32"), "REDUCE_PROD"),
    **_family(position, ("int8", "uint8", "int32", "float32"), "ARG_MAX", "ARG_MIN"),
    **_family(normalization, ("int8", "uint8", "float32"), "LOG_SOFTMAX", "L2_NORMALIZATION"),
    **_family(resizing, _VALUES, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
}
