"""Models that each make one field of a runtime record matter. Their odd scales were found by search."""

from dataclasses import replace

import numpy as np

from qarith import QParams, QTensor, formats, ops, tflite
from qarith.ops.spec import spec_of
from qarith.tflite.builder import GraphBuilder
from tests.random_layers import random_input, random_layer

CODES, UNIT, WIDE = np.arange(-128, 128), QParams(1), QParams(1, 0, "int16")
FRACTION, BEYOND_INT32 = QParams(2**-15, 0, "int16"), np.float32([np.nan, np.inf, -np.inf, 3e9, -3e9, 300, 1.5])
# The random models that have one such oddity, as (kind, oddity).
ODD_MODELS = [
    *(("CONV_2D-int8", oddity) for oddity in ("no bias", "weight zero point", "any quantized dimension")),
    *((f"LSTM-{kind}", oddity) for kind in ("int8-0000", "int16") for oddity in ("activation", "weight zero point")),
    *(("LSTM-int16", oddity) for oddity in ("20 inputs", "no intermediates")),
    *(("STRIDED_SLICE-int8", oddity) for oddity in ("int64 indices", "unequal quantization", "offset", "fed indices")),
    *((f"{name}-int8", "unequal quantization") for name in ("CONCATENATION", "MAX_POOL_2D", "AVERAGE_POOL_2D")),
    ("CONCATENATION-int16", "wide zero point"),
    ("DEPTHWISE_CONV_2D-int8", "wrong depth multiplier"),
    ("FULLY_CONNECTED-int8", "weight zero point"),
    ("PAD-int8", "int64 indices"),
    ("SVDF-int8", "state zero point"),
    ("TRANSPOSE-int8", "negative axes"),
]


def call(op, *arguments, runtime="litert_ref", **options):
    """A model of one call, and its one invocation."""
    graph, inputs = formats.one_operator(spec_of(op), spec_of(op).bind(*arguments, **options, runtime=runtime))
    return formats.model_of(graph), [inputs]


def _unary(op, scale, output_scale, codes=CODES, dtype="int8", **options):
    return call(op, QTensor(codes, QParams(scale, 0, dtype)), QParams(output_scale, 0, dtype), **options)


def _biases(sums, qparams, scale, dtype, runtime="tflm"):
    """FULLY_CONNECTED on two rows of zeros, with each accumulator as a bias."""
    x, weights = QTensor([[0], [0]], qparams), QTensor([[0]] * len(sums), UNIT)
    output = QParams(1 / scale, 0, x.dtype)
    return call(ops.fully_connected, x, weights, np.array(sums, dtype), output, runtime=runtime)


def _lstm(layer):
    return tflite.Model.from_lstm(layer, steps=6), [[random_input(layer, 1, 6, seed=seed)] for seed in range(2)]


def _huge_lstm_bias():
    layer = random_layer("int16", 2, 4)
    gate = layer.cell_gate
    steps = 2.0**-12 / (layer.quantization.input.scale * gate.input_weights.qparams.scale)
    return _lstm(
        replace(layer, cell_gate=replace(gate, bias=np.int64(np.array([1.2, -1.2, 1.7, 0.5]) * 2**30 * steps)))
    )


def _square():
    model, ((x, _),) = call(ops.mul, *[QTensor(CODES, QParams(0.1, 3))] * 2, QParams(0.5, -100))
    (operator,), first = model.operators, model.inputs[0]
    return replace(model, operators=(replace(operator, inputs=(first, first)),), inputs=(first,)), [[x]]


def _slice(begin, end, size, output_qparams, **options):
    graph = GraphBuilder()
    x, y = graph.signal("x", (4,), UNIT), graph.signal("y", (size,), output_qparams)
    bounds = [graph.indices(name, [value]) for name, value in (("begin", begin), ("end", end), ("strides", 1))]
    graph.operator("STRIDED_SLICE", [x, *bounds], y, **options)
    return tflite.Model.of(graph.graph([x], [y])), [[np.int8([1, 2, 3, 4])]]


def _int4_sum_of_28_bits():
    x, weights = QTensor([[1, 1]], UNIT), QTensor([[1, 1], [-1, -1]], QParams([1, 1], 0, axis=0))
    return call(ops.fully_connected, x, weights, np.int32([2**27 + 9, -(2**27) - 9]), QParams(2**21), weight_bits=4)


def _svdf_near_a_tie():
    """The feature is 19686.5003, and the bias takes away all but its last step."""
    x, weights = QTensor([[87]], QParams(0.06733)), QTensor([[115]], QParams(0.03428))
    state = QTensor([[0]], QParams(0.001173, 0, "int16"))
    return call(ops.svdf, x, weights, QTensor([[1]], WIDE), np.int32([-19686]), state, QParams(0.001173))


def _products():
    rng, eighth = np.random.default_rng(0), QParams(1 / 8, 128, "uint8")
    image, kernel = (QTensor(rng.integers(125, 132, shape), eighth) for shape in ((1, 5, 5, 8), (1, 3, 3, 8)))
    wide_image, taps = (
        QTensor(rng.integers(-9999, 9999, (1, 3, 3, 2)), WIDE),
        QTensor(CODES[::11, None, None, None].repeat(2, 3), UNIT),
    )
    yield "3x3", call(ops.depthwise_conv_2d, image, kernel, np.zeros(8, np.int32), QParams(1 / 16, 128, "uint8"))
    yield "wide without bias", call(ops.conv_2d, wide_image, taps, None, QParams(77.7, 0, "int16"), runtime="tflm")
    options = {"activation": "relu", "runtime": "tflm"}
    bias = np.zeros(len(taps.data), np.int64)
    yield "wide activation", call(ops.transpose_conv, wide_image, taps, bias, QParams(77.7, 0, "int16"), **options)
    yield "31 bits", _biases([2**30 - 1, 2**30, -(2**30) - 1, 2**31 + 5], WIDE, 1, np.int64)
    yield "shifted left", _biases([2**30 - 1, 2**30, -(2**30) - 1, -3], UNIT, 0.5, np.int32)
    yield "large multiplier", _biases([0, 1, -1], UNIT, 256, np.int32)
    yield "int4 sum of 28 bits", _int4_sum_of_28_bits()


def _depthwise(image, side, bias=0, multiplier=0.25, **options):
    """On uint8 codes near their zero point. At the usual multiplier, a quarter of the sums are on a tie."""
    rng, channels, unit = np.random.default_rng(0), image[-1], QParams(1, 128, "uint8")
    x, kernel = (QTensor(rng.integers(125, 132, shape), unit) for shape in ((1, *image), (1, side, side, channels)))
    output = QParams(1 / multiplier, 128, "uint8")
    return call(ops.depthwise_conv_2d, x, kernel, np.full(channels, bias, np.int32), output, **options)


def _routes():
    """Each side of the sizes at which LiteRT on Arm takes another kernel."""
    for units, depth in ((4, 8), (3, 8), (4, 7)):
        x, weights = QTensor([[0] * depth], UNIT), QTensor([[1] * depth] * units, UNIT)
        yield f"one row of {units} by {depth}", call(ops.fully_connected, x, weights, np.int32([1] * units), QParams(4))
    yield "3x3 on four channels", _depthwise((5, 5, 4), 3)
    yield "3x3 on a line", _depthwise((1, 6, 8), 3, padding="same")
    yield "3x3 on one pixel", _depthwise((1, 1, 32), 3, padding="same")
    yield "3x3 that enlarges", _depthwise((5, 5, 8), 3, multiplier=1.5)
    yield "25 taps", _depthwise((5, 5, 8), 5, bias=2**30 + 999, multiplier=0.5)


def _recurrent():
    yield "SVDF near a tie", _svdf_near_a_tie()
    for dtype in ("int8", "int16"):
        yield f"{dtype} clip below a step", _lstm(random_layer(dtype, 2, 4, cell_clip=1e-5))
        yield f"{dtype} fine cell", _lstm(random_layer(dtype, 2, 8, cell_exponent=-17, gain=3))
    yield "huge LSTM bias", _huge_lstm_bias()


def _elementwise():
    a, b = QTensor([-6] * 27, QParams(0.03657)), QTensor([18] * 27, QParams(0.07104))
    yield "ADD's body and tail", call(ops.add, a, b, QParams(0.1926))
    yield "square", _square()
    yield "infinite sum", call(ops.add, np.float32([3e38, 1]), np.float32([3e38, 1]))
    yield "zero quotient", call(ops.div, QTensor([1, 0, -1], QParams(0.05)), QTensor([72, 9, 8], UNIT), QParams(0.05))
    yield "QUANTIZE beyond int32", call(ops.quantize, BEYOND_INT32, QParams(1, 3))
    yield "CAST beyond int32", call(ops.cast, BEYOND_INT32, "int8")
    yield "RELU's scales", _unary(ops.relu, 0.0004335, 0.0005228, [6917, 11220, 12145], "int16")
    yield "HARD_SWISH's scales", _unary(ops.hard_swish, 0.02872, 0.02859)
    yield "HARD_SWISH's ties", _unary(ops.hard_swish, 1 / 32, 1 / 64, np.tile(CODES[40:128], 3)[:263])
    yield "HARD_SWISH's tail", _unary(ops.hard_swish, 1 / 32, 1 / 64, [-36] * 15)
    yield "HARD_SWISH's rows", _unary(ops.hard_swish, 1 / 32, 1 / 64, [[-36] * 7] * 3)
    yield "SQRT of each code", _unary(ops.sqrt, 0.05, 0.021, CODES[128:])
    yield "LOG of each code", _unary(ops.log, 0.05, 0.024, CODES[129:])
    yield "tiny ELU", _unary(ops.elu, 1.592e-07, 9.807e-08)
    yield "negative alpha", _unary(ops.leaky_relu, 1, 1, dtype="int16", alpha=-0.5)
    yield "unusual TANH", call(ops.tanh, QTensor(CODES, QParams(0.03)), QParams(0.01, 5))
    yield "inexact LOGISTIC", _unary(ops.logistic, 2**-12, 1.0001 * 2**-15, dtype="int16", runtime="tflm")


def _rows_and_shapes():
    pair = [[32767, 32767 - 35 * 127]]
    yield "SOFTMAX's table", call(ops.softmax, QTensor(pair, QParams(0.0002614, 0, "int16")), FRACTION)
    yield "SOFTMAX of one", call(ops.softmax, QTensor([[5]], QParams(1e-3, 0, "int16")), FRACTION)
    yield "inexact SOFTMAX", call(ops.softmax, QTensor([[5, 1]], QParams(0.1)), QParams(1.0001 / 256, -128))
    yield (
        "fused LOG_SOFTMAX",
        call(ops.log_softmax, QTensor([[-38, -53, -111]], QParams(0.08571)), QParams(1 / 16, 127)),
    )
    yield "huge SUM", call(ops.sum, QTensor([[127] * 9, [-128] * 9], UNIT), [1], QParams(2**-22))
    yield "huge MEAN", call(ops.mean, QTensor([[127] * 9, [-128] * 9], UNIT), [1], QParams(2**-26))
    yield "slice to another scale", _slice(1, 3, 2, QParams(2))
    yield "offset past the end", _slice(2, 9, 2, UNIT, offset=True)
    yield "eleven inputs", call(ops.concatenation, [QTensor([at], UNIT) for at in range(11)])
    yield "seven axes", call(ops.concatenation, [QTensor(np.full((1,) * 7, at), UNIT) for at in range(2)])


def aimed():
    for family in (_products, _routes, _recurrent, _elementwise, _rows_and_shapes):
        yield from family()
