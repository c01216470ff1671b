"""Random arithmetic operators. Each takes a sketch and one of its tensors, and returns the operator's output."""

from dataclasses import replace
from math import prod

import numpy as np
from tflite import TensorType

from qarith import QParams, QTensor
from qarith.tflite.contents import ABSENT
from tests.random_layers import codes


def fused(s):
    return {"fused_activation_function": s.pick(0, 0, 0, 1, 2, 3)}


def _weights(s, x, shape, axis):
    dtype = "uint8" if x.dtype == "uint8" else "int8"
    qparams = QParams(s.scale(1 / 64), s.between(0, 255) if dtype == "uint8" else 0, dtype)
    if dtype == "int8" and s.chance(0.5):
        zero_point = s.between(-9, 9) if s.odd("per-channel zero point") else 0
        qparams = QParams([s.scale(1 / 64) for _ in range(shape[axis])], zero_point, dtype, axis)
    elif dtype == "int8" and s.odd("weight zero point"):
        qparams = QParams(qparams.scale, s.between(-9, 9))
    values = codes(s.rng, shape, dtype)
    if dtype == "int8" and not s.odd("weight of -128"):
        values = np.maximum(values, -127) // s.pick(1, 1, 40)
    return QTensor(values, qparams)


def _bias(s, x, weights, units, spread):
    dtype = s.pick("int64", "int64", "int32") if x.dtype == "int16" else "int32"
    if s.odd("bias of the other width"):
        dtype = "int32" if dtype == "int64" else "int64"
    values = np.rint(s.rng.normal(0, spread, units)).astype(dtype)
    if s.odd("huge bias"):
        values = codes(s.rng, units, "int32").astype(dtype)
    if s.odd("bias without a scale"):
        return values
    scale = x.qparams.scale * weights.scale * (s.scale(30, 6) if s.odd("wrong bias scale") else 1)
    return QTensor(values, QParams(scale, 0, dtype, None if weights.axis is None else 0))


def weighted(s, name, source, weight_shape, axis, shape, options):
    x, units = s.tensors[source], weight_shape[axis]
    if x.dtype.kind == "f":
        weights, bias = (s.rng.normal(0, 0.2, size).astype(np.float32) for size in (weight_shape, units))
        output = None
    else:
        weights = _weights(s, x, weight_shape, axis)
        gain = (prod(weight_shape) / units) ** 0.5 * (weights.data - np.mean(weights.qparams.zero_point)).std() + 1
        bias = _bias(s, x, weights.qparams, units, gain * (30 if x.dtype.itemsize == 1 else 4000))
        output = s.output_qparams(x.dtype, x.qparams.scale * np.mean(weights.qparams.scale) * gain * s.pick(1, 1, 0.1))
    inputs = [source, s.constant("weights", weights), s.constant("bias", bias)]
    if s.odd("fed weights"):
        s.feed(inputs[s.pick(1, 2)])
    if s.chance(0.5) and axis and output and weights.qparams.scale.size == 1:
        s.tensors[inputs[1]] = replace(s.tensors[inputs[1]], declared_axis=axis)
    if s.odd("no bias"):
        inputs[2:] = s.pick([ABSENT], [])
    if x.dtype == "int16" and name != "DEPTHWISE_CONV_2D" and s.chance(0.5):
        stated = s.pick("int32", "int64") if s.odd("bias type option") else bias.dtype.name
        options["quantized_bias_type"] = getattr(TensorType, stated.upper())
    return s.operator(name, inputs, s.tensor(shape, x.dtype, output), **options, **fused(s))


def fully_connected(s, source):
    shape, units, keeps = s.tensors[source].shape, s.pick(1, 8, s.between(1, 40)), s.chance(0.3)
    depth = prod(shape[-1 if keeps or s.chance(0.7) else -2 :])
    output = (*shape[:-1], units) if keeps else (prod(shape) // depth, units)
    return weighted(s, "FULLY_CONNECTED", source, (units, depth), 0, output, {"keep_num_dims": keeps})


def window(s, image, dilates):
    """A window's size, the output's size, and the options."""
    is_valid, size, output, options = s.chance(0.5), [], [], {}
    for length, side in zip(image[1:3], "hw", strict=True):
        taps, stride, spacing = s.pick(1, 2, 3, 3, 5), s.pick(1, 1, 2, 3), s.pick(1, 1, 1, 2, 3) if dilates else 1
        taps = min(taps, (length - 1) // spacing + 1) if is_valid else taps
        size.append(taps)
        output.append(-(-(length - (taps - 1) * spacing * is_valid) // stride))
        options |= {f"stride_{side}": stride} | ({f"dilation_{side}_factor": spacing} if dilates else {})
    return size, output, options | {"padding": int(is_valid)}


def conv_2d(s, source):
    image, units = s.tensors[source].shape, s.pick(1, 8, s.between(1, 20))
    size, output, options = window(s, image, dilates=True)
    return weighted(s, "CONV_2D", source, (units, *size, image[3]), 0, (image[0], *output, units), options)


def depthwise_conv_2d(s, source):
    image, multiplier = s.tensors[source].shape, s.pick(1, 1, 2, 3, 8)
    size, output, options = window(s, image, dilates=True)
    units = image[3] * multiplier
    options["depth_multiplier"] = s.pick(0, 1, 2) if s.odd("wrong depth multiplier") else multiplier
    return weighted(s, "DEPTHWISE_CONV_2D", source, (1, *size, units), 3, (image[0], *output, units), options)


def other_qparams(s, x):
    """Those of x, as a converter would have it, unless the model is odd."""
    if x.qparams is None or not s.odd("unequal quantization"):
        return x.qparams
    scale = x.qparams.scale * s.pick(1, 1 + 2**-20, s.scale(1), s.scale(1))
    return QParams(scale, s.pick(x.qparams.zero_point, s.zero_point(x.dtype)), x.dtype)


def pool(name, s, source):
    x = s.tensors[source]
    size, output, options = window(s, x.shape, dilates=False)
    y = s.tensor((x.shape[0], *output, x.shape[3]), x.dtype, other_qparams(s, x))
    return s.operator(name, [source], y, filter_height=size[0], filter_width=size[1], **options, **fused(s))


def binary(name, s, source, other=None):
    a = s.tensors[source]
    if other is None:
        shape = [s.pick(size, size, 1) if size > 1 else s.pick(1, 2, s.between(1, 19)) for size in a.shape]
        shape = s.pick(a.shape, shape, shape, shape[s.between(0, len(shape)) :], (2, *shape))
        other = s.operand(shape, a.dtype, s.output_qparams(a.dtype, a.qparams.scale))
    b, options = s.tensors[other], fused(s)
    if name == "MUL":
        steps = s.pick(4, 100) if a.dtype.itemsize == 1 else s.pick(100, 20000)
        output = s.output_qparams(a.dtype, a.qparams.scale * b.qparams.scale * steps)
    else:
        larger = max(a.qparams, b.qparams, key=lambda qparams: qparams.scale)
        output = larger if s.chance(0.3) else s.output_qparams(a.dtype, larger.scale * 1.5)
        options["pot_scale_int16"] = s.chance(0.3)
    y = s.tensor(np.broadcast_shapes(a.shape, b.shape), a.dtype, output)
    return s.operator(name, s.pick([source, other], [other, source]), y, **options)


def _fixed_output(s, dtype, scale, zero_point):
    if np.dtype(dtype).kind == "f":
        return None
    if s.odd("unusual output"):
        scale *= s.pick(1, 1.0005, 1.002, 0.5, s.scale(1))
        zero_point = s.pick(zero_point, s.zero_point(dtype))
    return QParams(scale, zero_point, dtype)


def activation(name, s, source):
    x = s.tensors[source]
    lowest = -128 * (x.dtype == "int8")
    usual = (2**-15, 0) if x.dtype == "int16" else (1 / 256, lowest) if name == "LOGISTIC" else (1 / 128, lowest + 128)
    return s.operator(name, [source], s.tensor(x.shape, x.dtype, _fixed_output(s, x.dtype, *usual)))


def softmax(s, source):
    x = s.tensors[source]
    dtype = "int16" if x.dtype in ("int8", "uint8") and s.chance(0.25) else x.dtype.name
    usual = {"int8": (2**-8, -128), "int16": (2**-15, 0) if x.dtype == "int16" else (2**-16, -32768)}
    y = s.tensor(x.shape, dtype, _fixed_output(s, dtype, *usual.get(dtype, (2**-8, 0))))
    return s.operator("SOFTMAX", [source], y, beta=s.pick(1.0, 1.0, s.scale(1, 3)))


def quantize(s, source, types=("int8", "uint8", "int16", "int32")):
    x, dtype = s.tensors[source], np.dtype(s.pick(*types))
    widening = 256.0 ** (min(x.dtype.itemsize, 2) - min(dtype.itemsize, 2))
    output = s.output_qparams(dtype, (x.qparams.scale if x.qparams else 2**-14) * widening)
    if x.dtype.kind == "f" and source in s.inputs and s.odd("values beyond int32"):
        steps = s.rng.choice([np.nan, np.inf, 1e20, 3e9, 2**31, 2**31 - 128, 2**30, 70000, 40000, 300, 0.5], x.shape)
        s.given[source] = np.asarray(steps * s.rng.choice([-1, 1], x.shape) * output.scale, np.float32)
    return s.operator("QUANTIZE", [source], s.tensor(x.shape, dtype, output))


def dequantize(s, source):
    return s.operator("DEQUANTIZE", [source], s.tensor(s.tensors[source].shape, "float32", None))
