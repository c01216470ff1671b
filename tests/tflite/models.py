"""Small models whose results can be worked out on paper."""

from qarith import QParams, QTensor, tflite
from qarith.tflite.builder import GraphBuilder
from tests.random_layers import random_layer

UNIT = QParams(1)


def one_operator(name, shape, constants, output_shape, **options):
    """An int8 operator at scale 1. A list among `constants` becomes int32 indices."""
    builder = GraphBuilder()
    x = builder.signal("x", shape, UNIT)
    others = [(builder.indices if isinstance(value, list) else builder.constant)("c", value) for value in constants]
    y = builder.operator(name, [x, *others], builder.signal("y", output_shape, UNIT), **options)
    return tflite.Model.of(builder.graph([x], [y]))


def dense():
    """(a, b) to (a + 2 b, -a)."""
    return one_operator("FULLY_CONNECTED", (1, 2), [QTensor([[1, 2], [-1, 0]], UNIT)], (1, 2), keep_num_dims=False)


def recurrent():
    return tflite.Model.from_lstm(random_layer("int8", 3, 5), steps=2)
