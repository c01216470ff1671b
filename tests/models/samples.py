"""Small models, and runs of them through the public interpreter or the reference."""

from dataclasses import replace

import numpy as np

from qarith import QParams, QTensor, tflite
from qarith.tflite.builder import GraphBuilder, scaled_bias
from tests.live.streaming import assign, handle, initializer
from tests.random_layers import codes, random_layer


def add_dense(builder, source, units, output, rng, name="dense", weight_scale=1 / 128):
    x = builder.tensors[source]
    weights = QTensor(codes(rng, (units, x.shape[-1]), "int8"), QParams(weight_scale))
    bias = scaled_bias(rng.integers(-500, 500, units).astype(np.int32), x.qparams.scale * weights.qparams.scale)
    operands = source, builder.constant(f"{name}/weights", weights), builder.constant(f"{name}/bias", bias)
    return builder.operator("FULLY_CONNECTED", operands, builder.signal(name, (x.shape[0], units), output))


def dense_chain(names=("first", "second", "third")):
    """Three layers of 24 units, whose multipliers are large enough for the rounding rules to differ often."""
    rng, builder = np.random.default_rng(0), GraphBuilder()
    x = y = builder.signal("x", (1, 4), QParams(0.02, 3))
    for name, scale in zip(names, (0.031, 0.11, 0.37), strict=True):
        y = add_dense(builder, y, 24, QParams(scale, -5), rng, name)
    return tflite.Model.of(builder.graph([x], [y]))


def lstm_model(steps=6, **options):
    return tflite.Model.from_lstm(random_layer(**{"inputs": 7, "cells": 16, **options}), steps=steps)


def two_way_model():
    """Two inputs, and their sum and product as two outputs."""
    builder = GraphBuilder()
    a, b = builder.signal("left", (1, 5), QParams(0.02, 3)), builder.signal("right", (1, 5), QParams(0.03, -7))
    outputs = [builder.operator(op, (a, b), builder.signal(op, (1, 5), QParams(0.07, 1))) for op in ("ADD", "MUL")]
    return tflite.Model.of(builder.graph([a, b], outputs))


def float_into_codes():
    """A float TANH, then QUANTIZE."""
    builder = GraphBuilder()
    x = builder.signal("x", (1, 64), None)
    middle = builder.operator("TANH", (x,), builder.signal("tanh", (1, 64), None))
    y = builder.operator("QUANTIZE", (middle,), builder.signal("y", (1, 64), QParams(2**-15, 0, "int16")))
    return tflite.Model.of(builder.graph([x], [y]))


def streaming_model():
    """A variable holds the last frame, which is added to the next. The sum is split into two outputs."""
    builder, qparams = GraphBuilder(), QParams(0.1, 4)
    builder.operator_with_outputs("CALL_ONCE", [], [], {"init_subgraph_index": 1})
    x, variable = builder.signal("x", (1, 6), qparams), handle(builder, "last")
    last = builder.operator("READ_VARIABLE", [variable], builder.signal("past", (1, 6), qparams))
    total = builder.operator("ADD", (x, last), builder.signal("sum", (1, 6), QParams(0.23, -2)))
    assign(builder, variable, x)
    halves = [builder.signal(name, (1, 3), QParams(0.23, -2)) for name in ("left", "right")]
    builder.operator_with_outputs("SPLIT", [builder.indices("axis", 1), total], halves, {"num_splits": 2})
    start = initializer(last=QTensor([[1, 2, 3, 4, 5, 6]], qparams))
    return tflite.Model.of(replace(builder.graph([x], halves), further_subgraphs=(start,)))


def random_inputs(model, count, position=0):
    tensor = model.tensors[model.inputs[position]]
    return codes(np.random.default_rng(position), (count, *tensor.shape), tensor.dtype)


def tensors_of(model, runtime, *inputs, reset=False, backend="reference"):
    """Every operator's output over all invocations, by the tensor's index."""
    interpreter = tflite.Interpreter(model, runtime, backend)
    found = {operator.outputs[0]: [] for operator in model.operators}
    for invocation in zip(*inputs, strict=True):
        if reset:
            interpreter.reset()
        interpreter.run(*invocation)
        for index, values in found.items():
            values.append(interpreter.get_tensor(index))
    return {index: np.stack(values) for index, values in found.items()}


def output_of(model, runtime, *inputs, **options):
    return tensors_of(model, runtime, *inputs, **options)[model.outputs[0]]
