"""Calls that between them launch every kernel in every form. Each is `(op, x, further arguments, options)`."""

from functools import partial

import numpy as np

from qarith import QParams, QTensor, ops
from tests.random_layers import OPTIONS, codes, random_input, random_layer

CASES = {}


def _add(name, make, *arguments, **options):
    """A case is a function of a generator and of `large`, which asks for sizes that only a real GPU can run."""
    CASES[name] = partial(make, *arguments, **options)


def _tensor(rng, shape, dtype, scale=0.05):
    return QTensor(codes(rng, shape, dtype), QParams(scale, {"int8": -3, "uint8": 131}.get(dtype, 0), dtype))


def _requantize(rule, dtype, rng, large, per_channel=False, wide=False, rows=9):
    # Small values under a power of two meet many ties.
    acc = rng.integers(-3000, 3000, (4099 if large else rows, 7)) * (2**24 if wide else 1)
    acc[0] = np.array([-1, 1, -1, 1, 0, -1, 1]) * (2 ** (47 if wide else 31) - 1) - (np.arange(7) == 0)
    scale = np.array([2**-4, 0.013, 2**-1, 0.3, 2**-5, 1.5, 1e-6]) if per_channel else 2**-4
    arguments = scale * (2**-24 if wide else 1), 3, dtype
    return ops.requantize, acc if wide else acc.astype(np.int32), arguments, {"rule": rule}


for _rule in ("double", "double_up", "single", "reduced", "float32", "float64"):
    _add(f"requantize-{_rule}", _requantize, _rule, "int8")
    _add(f"requantize-{_rule}-per-channel", _requantize, _rule, "int16", per_channel=True)
for _rule in ("reduced", "float64"):
    _add(f"requantize-{_rule}-wide", _requantize, _rule, "int32", wide=True)
_add("requantize-a-whole-block-and-more", _requantize, "double", "uint8", per_channel=True, rows=300)


def _layer_norm(runtime, rows, width, rng, large):
    rows, width = (1001, 8 * width + 3) if large else (rows, width)
    x = codes(rng, (rows, width), "int16")
    x[0], x[1] = -32768, x[1] // 300
    weight = QTensor(codes(rng, width, "int16"), QParams(2**-14, 0, "int16"))
    return ops.qlstm_layer_norm, x, (weight, codes(rng, width, "int32")), {"runtime": runtime}


for _runtime, _rows, _width in (("acl", 3, 19), ("acl_ref", 2, 3), ("tflm", 9, 6), ("litert_opt", 2, 135)):
    _add(f"layer-norm-{_runtime}", _layer_norm, _runtime, _rows, _width)


def _dense(dtype, runtime, rows, rng, large, bias_type="int32", per_channel=False):
    rows, units, depth = (rows * 37, 301, 517) if large else (rows, 11, 13)
    if dtype == "float32":
        x, weights = rng.normal(0, 1, (rows, depth)), rng.normal(0, depth**-0.5, (units, depth))
        return ops.fully_connected, x.astype(dtype), (weights, weights[:, 0]), {"activation": "relu_n1_to_1"}
    scales = QParams(rng.uniform(0.005, 0.02, units), axis=0) if per_channel else QParams(0.01)
    qparams = QParams(0.01, 120, dtype) if dtype == "uint8" else scales
    weights, bias = QTensor(codes(rng, (units, depth), qparams.dtype), qparams), rng.integers(-9999, 9999, units)
    output = _tensor(rng, 1, dtype, 0.1 * depth**0.5).qparams
    arguments = weights, bias.astype(bias_type), output
    return ops.fully_connected, _tensor(rng, (rows, depth), dtype), arguments, {"runtime": runtime}


_add("dense-int8", _dense, "int8", "tflm", 9)
_add("dense-int8-per-channel", _dense, "int8", "litert_xnnpack", 2, per_channel=True)
_add("dense-uint8", _dense, "uint8", "litert_ref", 3)
_add("dense-16x8", _dense, "int16", "tflm", 10, bias_type="int64")
_add("dense-float", _dense, "float32", None, 9)


def _unary(op, dtype, runtime, rng, large, scale=0.05, output=None):
    shape = (1003, 37) if large else (3, 13)
    # Eighths are ties for a scale of one quarter.
    x = rng.integers(-300, 300, shape).astype(dtype) / 8 if dtype == "float32" else _tensor(rng, shape, dtype, scale)
    return op, x, (output,) if output else (), {"runtime": runtime}


for _runtime in ("tflm", "litert_opt"):
    _add(f"logistic-int8-{_runtime}", _unary, ops.logistic, "int8", _runtime)
    _add(f"tanh-int16-{_runtime}", _unary, ops.tanh, "int16", _runtime, scale=2**-12)
    _add(f"softmax-int8-{_runtime}", _unary, ops.softmax, "int8", _runtime)
for _runtime in ("tflm", "litert_opt", "litert_xnnpack"):
    _add(f"quantize-{_runtime}", _unary, ops.quantize, "float32", _runtime, output=QParams(0.25, -7))
    _add(f"convert-{_runtime}", _unary, ops.quantize, "int8", _runtime, scale=0.125, output=QParams(0.5, 5))
    _add(f"dequantize-{_runtime}", _unary, ops.dequantize, "int8", _runtime)
for _op in (ops.logistic, ops.tanh, ops.softmax):
    _add(f"{_op.__name__}-float", _unary, _op, "float32", None)
for _op in (ops.log_softmax, ops.l2_normalization):
    _add(f"{_op.__name__}-int8", _unary, _op, "int8", "tflm")
    _add(f"{_op.__name__}-float", _unary, _op, "float32", None)
for _op, _dtype in ((ops.relu6, "int8"), (ops.leaky_relu, "int16"), (ops.gelu, "int16"), (ops.elu, "int8")):
    _add(f"{_op.__name__}-{_dtype}", _unary, _op, _dtype, "litert_opt", scale=2**-9, output=QParams(0.003, 0, _dtype))


def _root(op, runtime, rng, large):
    x = QTensor(codes(rng, (1003, 37) if large else (3, 13), "int8"), QParams(0.05, -128))
    return op, x, (QParams(0.01, -128),), {"runtime": runtime}


_add("rsqrt-int8", _root, ops.rsqrt, "tflm")
_add("sqrt-int8", _root, ops.sqrt, "litert_ref")
_add("gelu-float", _unary, ops.gelu, "float32", None)
_add("softmax-uint8", _unary, ops.softmax, "uint8", "litert_opt")
_add("softmax-int16", _unary, ops.softmax, "int16", "tflm", scale=1e-4)


def _lstm(dtype, runtime, rng, large, time_major=False, cells=5, outputs=None, **options):
    factor, leading = (13, (9, 21)) if large else (1, (2, 3))
    layer = random_layer(dtype, 3 * factor, cells * factor, outputs and outputs * factor, **options)
    return ops.lstm, random_input(layer, *leading), (layer,), {"runtime": runtime, "time_major": time_major}


_EVERYTHING = dict.fromkeys(OPTIONS, True) | {"outputs": 3, "cell_clip": 0.7, "projection_clip": 0.5}
_add("lstm-int8", _lstm, "int8", "tflm", gain=4)
_add("lstm-16x8", _lstm, "int16", "tflm", time_major=True)
_add("lstm-basic", _lstm, "uint8", "litert_ref")
_add("lstm-int8-every-option", _lstm, "int8", "litert_ref", **_EVERYTHING)
_PEEPHOLE_WITH_A_TAIL = {"cells": 19, "outputs": 17, "peephole": True, "projection": True}
_add("lstm-int8-peephole", _lstm, "int8", "litert_opt", time_major=True, **_PEEPHOLE_WITH_A_TAIL)
_ARM64_BODIES = {"cells": 19, "outputs": 11, "layer_norm": True, "projection": True}
_add("lstm-int8-arm64", _lstm, "int8", "litert_ref_arm64", time_major=True, **_ARM64_BODIES)
_add("lstm-basic-arm64", _lstm, "uint8", "litert_ref_arm64")
_add("lstm-16x8-cmsis-nn", _lstm, "int16", "tflm_cmsis_nn")
_add("layer-norm-arm64", _layer_norm, "litert_opt_arm64", 3, 43)
_add("dense-uint8-arm64", _dense, "uint8", "litert_opt_arm64", 3)
_add("dense-uint8-arm64-a53", _dense, "uint8", "litert_xnnpack_arm64_a53", 3)
_add("softmax-int8-arm64", _unary, ops.softmax, "int8", "litert_opt_arm64")
_add("dequantize-arm64", _unary, ops.dequantize, "int8", "litert_opt_arm64")
_add("lstm-float", _lstm, "float32", None, activation="relu6", time_major=True)
_add("lstm-float-every-option", _lstm, "float32", None, **_EVERYTHING)


def make_case(name, large=False):
    return CASES[name](np.random.default_rng(7), large)
