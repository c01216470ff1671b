"""Random products beyond those of `arithmetic`. Each maker takes a sketch and the input's type, and gives a case."""

from dataclasses import replace
from functools import partial

import numpy as np

from qarith import QParams, QTensor
from qarith.tflite.contents import ABSENT, Tensor
from tests.live import arithmetic

TYPES = ("int8", "uint8", "int16", "float32")


def _image(s, dtype, channels):
    rows = s.pick(1, s.between(1, 5), s.between(1, 5))
    return s.input((s.pick(1, 1, 2), rows, s.between(1, 6), channels), dtype)


def _convolution(s, dtype, groups):
    channels, units = s.pick(1, 2, 3, 8, s.between(1, 9)), groups * s.pick(1, 1, 2, 8, s.between(1, 19))
    source = _image(s, dtype, groups * channels)
    image = s.tensors[source].shape
    size, output, options = arithmetic.window(s, image, dilates=True)
    shape = image[0], *output, units
    return arithmetic.weighted(s, "CONV_2D", source, (units, *size, channels), 0, shape, options)


def grouped(s, dtype):
    return s.finish(_convolution(s, dtype, s.between(2, 5)))


def int4(name, s, dtype):
    """The weights keep their top four bits, and their scales."""
    if name == "CONV_2D":
        output = _convolution(s, dtype, s.pick(1, 1, 1, 2))
    elif name == "DEPTHWISE_CONV_2D":
        output = arithmetic.depthwise_conv_2d(s, _image(s, dtype, s.between(1, 12)))
    else:
        output = arithmetic.fully_connected(s, s.input(s.shape(), dtype))
    index = s.operators[-1].inputs[1]
    if (weights := s.tensors[index]).data is not None:
        s.tensors[index] = replace(weights, data=np.clip(weights.data, -8, 7), declared_type="int4")
    return s.finish(output)


def transpose_conv(s, dtype):
    source, is_valid = _image(s, dtype, s.pick(1, 3, 8, 17)), s.chance(0.5)
    image, units, size, kernel = s.tensors[source].shape, s.pick(1, 8, s.between(1, 20)), [], []
    options = {"padding": int(is_valid)}
    for pixels, side in zip(image[1:3], "hw", strict=True):
        taps, stride = s.pick(1, 2, 3, 3, 4, 5), s.pick(1, 2, 2, 3)
        slack = s.pick(0, 0, s.between(0, stride - 1))
        size.append((pixels - 1) * stride + taps + slack if is_valid else pixels * stride - slack)
        kernel.append(taps)
        options[f"stride_{side}"] = stride
    shape = image[0], *size, units
    output = arithmetic.weighted(s, "TRANSPOSE_CONV", source, (units, *kernel, image[3]), 0, shape, options)
    x, weights, *bias = s.operators[-1].inputs
    s.operators[-1] = replace(s.operators[-1], inputs=(s.index_tensor(shape), weights, x, *bias[: s.pick(0, 1, 1, 1)]))
    return s.finish(output)


def batch_matmul(s, dtype):
    batch = [s.between(1, 3) for _ in range(s.between(0, 4 if s.odd("any rank") else 3))]
    rows, depth, units = s.pick(1, 4, s.between(1, 40)), s.pick(1, 8, s.between(1, 70)), s.pick(1, 16, s.between(1, 70))
    options, shapes = {"adj_x": s.chance(0.3), "adj_y": s.chance(0.5)}, []
    for sides, swaps in (((rows, depth), options["adj_x"]), ((depth, units), options["adj_y"])):
        leading = [s.pick(1, size, size) for size in batch][s.pick(0, 0, 0, s.between(0, len(batch))) :]
        shapes.append((*leading, *(sides[::-1] if swaps else sides)))
    right_type = s.pick("int8", "int16", "int16") if dtype == "int16" else dtype
    left, right = s.qparams(dtype), s.qparams(right_type)
    if right_type == "int8" and (dtype == "int16" or s.chance(0.5)):
        right = QParams(right.scale)
    a, b = (s.operand if s.chance(0.2) else s.input)(shapes[0], dtype, left), s.operand(shapes[1], right_type, right)
    gain = depth**0.5 * (30 if right_type != "int16" else 4000) * s.pick(1, 1, 0.1)
    output = left and s.output_qparams(dtype, left.scale * right.scale * gain)
    shape = (*np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2]), rows, units)
    return s.finish(s.operator("BATCH_MATMUL", [a, b], s.tensor(shape, dtype, output), **options))


def _svdf_constants(s, x, state_type, shapes):
    """The weights, the time weights and the bias; the state's parameters; and the output's."""
    if x is None:
        return [s.rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes], None, None
    is_narrow, reach = state_type == "int8", s.pick(3, 127)
    weights, time_weights = (
        QParams(s.scale(1 / 64), s.between(-9, 9) if s.odd("weight zero point") else 0, dtype)
        for dtype in ("int8", state_type)
    )
    time_reach = s.pick(3, 127 if is_narrow else 32767)
    steps = shapes[0][1] ** 0.5 * reach * s.pick(0.1, 1) / (1 if is_narrow else s.pick(1, 256))
    zero_point = s.between(-100, 100) if s.odd("state zero point") else 0
    state = QParams(s.scale(x.scale * weights.scale * steps), zero_point, state_type)
    gain = time_reach * s.pick(0.5, 2 if is_narrow else 200)
    bias = QParams(state.scale * time_weights.scale * (s.scale(30, 6) if s.odd("wrong bias scale") else 1), 0, "int32")
    parts = zip(shapes, (reach, time_reach, int(30 * gain)), (weights, time_weights, bias), strict=True)
    constants = [QTensor(s.rng.integers(-most, most, shape, endpoint=True), qparams) for shape, most, qparams in parts]
    return constants, state, s.output_qparams("int8", state.scale * time_weights.scale * gain)


def svdf(s, dtype):
    batch, depth, rank, units, memory = (s.between(1, most) for most in (3, 40, 3, 20, 6))
    source, state_type = s.input((batch, depth), dtype), s.pick("int16", "int16", "int8") if dtype == "int8" else dtype
    shapes = (units * rank, depth), (units * rank, memory), (units,)
    constants, state, output = _svdf_constants(s, s.tensors[source].qparams, state_type, shapes)
    inputs = [source, *map(s.constant, ("weights", "time weights", "bias"), constants)]
    if s.odd("fed weights"):
        s.feed(inputs[s.between(1, 3)])
    if s.odd("no bias"):
        inputs[3] = ABSENT
    inputs.append(s.add(Tensor("state", (batch, units * rank * memory), state_type, state, variable=True)))
    options = {"rank": rank, "fused_activation_function": s.pick(1, 1, 1, s.between(0, 4))}
    return s.finish(s.operator("SVDF", inputs, s.tensor((batch, units), dtype, output), **options))


_WITH_INT4 = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")
KINDS = {
    **{f"CONV_2D-grouped-{t}": partial(grouped, dtype=t) for t in TYPES},
    **{f"{name}-int4-{t}": partial(int4, name, dtype=t) for name in _WITH_INT4 for t in ("int8", "int16")},
    **{f"TRANSPOSE_CONV-{t}": partial(transpose_conv, dtype=t) for t in TYPES},
    **{f"BATCH_MATMUL-{t}": partial(batch_matmul, dtype=t) for t in ("int8", "int16", "float32")},
    **{f"SVDF-{t}": partial(svdf, dtype=t) for t in ("int8", "float32")},
}
