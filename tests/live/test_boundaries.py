"""Calls on a tie or a boundary that random models seldom reach: the real runtimes' bits, or their refusal."""

from dataclasses import replace

import numpy as np
import pytest

from qarith import QParams, QTensor, ops, tflite
from qarith.tflite.builder import GraphBuilder
from scripts.aimed_models import CODES, UNIT, WIDE, call
from tests.live.real import RUNTIMES, difference, predict


def noise(shape, qparams=UNIT, reach=128):
    return QTensor(np.random.default_rng(0).integers(-reach, reach, shape), qparams)


def unchecked(name, arguments, output_shape, output_qparams, **options):
    """A model that qarith need not accept. Every argument is an input, but a list is constant indices."""
    graph = GraphBuilder()
    slots = [graph.indices("c", x) if isinstance(x, list) else graph.signal("x", x.shape, x.qparams) for x in arguments]
    fed = {slot: x.data for slot, x in zip(slots, arguments, strict=True) if not isinstance(x, list)}
    y = graph.operator(name, slots, graph.signal("y", output_shape, output_qparams), **options)
    return tflite.Model.of(graph.graph(list(fed), [y])), [list(fed.values())]


def image_mean(qparams, output, reach=128):
    return call(ops.mean, noise((99, 2, 2, 17), qparams, reach), (1, 2), output, keep_dims=True)


def square_with_bounds():
    model, ((x, _),) = call(ops.mul, *[QTensor(CODES, QParams(0.1))] * 2, QParams(0.5, -100), activation="relu6")
    (operator,), first = model.operators, model.inputs[0]
    return replace(model, operators=(replace(operator, inputs=(first, first)),), inputs=(first,)), [[x]]


def svdf_with_zero_points():
    weights, taps = noise((4, 3), QParams(1, 2), 5), noise((4, 2), WIDE, 5)
    state = QTensor(np.zeros((2, 8), int), WIDE)
    return call(ops.svdf, noise((2, 3), reach=5), weights, taps, np.zeros(4, np.int32), state, QParams(4))


def svdf_with_bias_scale(state_scale, taps_scale, steps_off):
    """The bias's scale lies so many float32 values from the product of the two others."""
    weights, taps = noise((4, 3), reach=5), noise((4, 2), QParams(taps_scale, 0, "int16"), 5)
    state = QTensor(np.zeros((2, 8), int), QParams(state_scale, 0, "int16"))
    model, inputs = call(ops.svdf, noise((2, 3), reach=5), weights, taps, np.zeros(4, np.int32), state, QParams(64))
    tensors, bias = list(model.tensors), model.operators[0].inputs[3]
    product = np.float32(state_scale) * np.float32(taps_scale)
    tensors[bias] = replace(tensors[bias], qparams=QParams(product + steps_off * np.spacing(product), 0, "int32"))
    return replace(model, tensors=tuple(tensors)), inputs


def floor_div_by_zero():
    model, ((a, b),) = call(ops.floor_div, np.float32([1, 2]), np.float32([1, 2]))
    return model, [[a, b - 1]]


def gather_by_last_axis_but_one():
    return call(ops.gather, noise((2, 3, 4)), np.int32([[3, 0], [1, 2]]), 2, batch_dims=-1)


def matmul(multiplier, is_constant=True, zero_point=0):
    a, b = QTensor([[1, 1], [0, -100]], UNIT), QTensor([[1, 0, -1], [0, 1, 1]], QParams(1, zero_point))
    model, invocations = call(ops.batch_matmul, a, b, QParams(1 / multiplier, 3))
    if not is_constant:
        return model, invocations
    (left, right), tensors = model.inputs, list(model.tensors)
    tensors[right] = replace(tensors[right], data=b.data)
    return replace(model, tensors=tuple(tensors), inputs=(left,)), [[a.data]]


def add_by_shifts(shape):
    a, b = noise((1, 4), QParams(2, 0, "int16")), noise(shape, WIDE)
    return unchecked("ADD", [a, b], (1, 4), a.qparams, pot_scale_int16=True)


def sub(multiplier):
    return unchecked("SUB", [noise(4), noise(4)], (4,), QParams(2**-19 / multiplier))


MODELS = {
    "MEAN with a negative zero point": lambda: image_mean(QParams(1, -3), QParams(2)),
    "MEAN whose vectors start afresh in each image": lambda: image_mean(UNIT, QParams(2)),
    "MEAN at the largest ratio of an image": lambda: image_mean(UNIT, QParams(2**-21), reach=2),
    "MEAN by a reciprocal": lambda: call(ops.mean, noise((2000, 6), QParams(0.07)), 1, QParams(0.05 * 14 / 9)),
    "MEAN at the longest shift": lambda: call(ops.mean, noise((4, 300), WIDE), 1, QParams(2**30, 0, "int16")),
    "MEAN to an int16 zero point": lambda: unchecked("MEAN", [noise((4, 3), WIDE), [1]], (4,), QParams(1, 5, "int16")),
    "two aligned corners": lambda: call(ops.resize_bilinear, noise((1, 5, 4, 1)), (2, 2), align_corners=True),
    "a step on a tie": lambda: call(ops.resize_bilinear, noise((1, 1, 2049, 1)), (1, 2048)),
    "weights on ties": lambda: call(ops.resize_bilinear, QTensor([[[[-128], [127]]]], UNIT), (1, 8192)),
    "HARD_SWISH at its largest multiplier": lambda: unchecked("HARD_SWISH", [noise(9)], (9,), QParams(1.01 / 128)),
    "HARD_SWISH beyond it": lambda: unchecked("HARD_SWISH", [noise(9)], (9,), QParams(1 / 128)),
    "HARD_SWISH past 16 bits": lambda: call(
        ops.hard_swish, QTensor(CODES + 128, QParams(1, 0, "uint8")), QParams(1.001 / 128, 255, "uint8")
    ),
    "SUM of just 2**31": lambda: call(ops.sum, QTensor([[64, 64], [64, 63], [-64, -64]], UNIT), 1, QParams(2**-24)),
    "FLOOR_DIV just below a whole quotient": lambda: call(ops.floor_div, np.float32([1, 2]), np.float32([0.1, 0.2])),
    "L2 to another zero point": lambda: unchecked("L2_NORMALIZATION", [noise((2, 5))], (2, 5), QParams(1 / 128, 9)),
    "a slope on a tie": lambda: call(ops.leaky_relu, QTensor(CODES, UNIT), UNIT, alpha=32.5 / 256),
    "a square with bounds": square_with_bounds,
    "SUB below a multiplier of 1": lambda: sub(0.99),
    "SUB at a multiplier of 1": lambda: sub(1),
    "FLOOR_DIV of floats by 0": floor_div_by_zero,
    "SVDF with a weights' zero point": svdf_with_zero_points,
    "SVDF whose product of scales float32 cannot hold": lambda: svdf_with_bias_scale(30.3, 71.7, 0),
    "SVDF with a bias's scale just near enough": lambda: svdf_with_bias_scale(11.3, 13.9, 1),
    "SVDF with a bias's scale just too far": lambda: svdf_with_bias_scale(11.3, 13.9, -1),
    "BATCH_MATMUL below a multiplier of 256": lambda: matmul(255),
    "BATCH_MATMUL at a multiplier of 256": lambda: matmul(256),
    "BATCH_MATMUL of two inputs at 256": lambda: matmul(256, is_constant=False),
    "BATCH_MATMUL with a zero point at 256": lambda: matmul(256, zero_point=1),
    "ADD by shifts of one size and two ranks": lambda: add_by_shifts((4,)),
    "negative batch_dims": gather_by_last_axis_but_one,
}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", MODELS)
def test_the_same_bits_or_the_same_refusal(real, name, runtime):
    model, invocations = MODELS[name]()
    their_verdict, theirs = real.run(runtime, model, invocations)
    for backend in ("reference", "cpu"):
        verdict, ours = predict(runtime, model, invocations, backend)
        assert (verdict == "ran") == (their_verdict == "ran"), f"{ours!s:.200} {theirs!s:.200}"
        if verdict == "ran":
            assert difference(model, ours, theirs) is None, backend
