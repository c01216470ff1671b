import numpy as np

from qarith import ops, tflite
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.lstm_writing import add_lstm
from tests.live.real import difference, predict
from tests.random_layers import random_layer

BATCH, STEPS, INPUTS = 2, 5, 7


def sqnr(ideal, got):
    return 10 * np.log10(np.sum(np.square(ideal, dtype=float)) / np.sum((got - ideal) ** 2))


def lstm_output(layer, x, runtime=None):
    if layer.quantization is None:
        return ops.lstm(x, layer, backend="reference").output
    return ops.lstm(
        layer.quantization.input.quantize(x), layer, runtime=runtime, backend="reference"
    ).output.dequantize()


def every_operator(time_major=False, **options):
    """Two LSTMs in a row and then each other operator that can be quantized. It has two outputs."""
    rng, builder = np.random.default_rng(0), GraphBuilder()
    leading = (STEPS, BATCH) if time_major else (BATCH, STEPS)
    x = builder.signal("x", (*leading, INPUTS), None)
    y = add_lstm(builder, random_layer("float32", INPUTS, 12, **options), x, time_major, "first")
    y = add_lstm(builder, random_layer("float32", 12, 8, seed=1), y, time_major, "second")

    def then(name, source, shape, *constants, **options):
        return builder.operator(name, [source, *constants], builder.signal(name.lower(), shape, None), **options)

    bounds = [builder.indices("bound", values) for values in ([0, 0, 2], [*leading, 8], [1, 1, 1])]
    y = then("RESHAPE", then("STRIDED_SLICE", y, (*leading, 6), *bounds), (10, 6), builder.indices("shape", [10, -1]))
    weights, bias, more = (builder.constant("w", rng.normal(0, 2, s).astype("f")) for s in ((9, 6), 9, (4, 9)))
    y = then("FULLY_CONNECTED", y, (10, 9), weights, bias, fused_activation_function=1)
    y = then("FULLY_CONNECTED", then("TANH", y, (10, 9)), (10, 4), more, -1, fused_activation_function=0)
    return tflite.Model.of(builder.graph([x], [then("LOGISTIC", y, (10, 4)), then("SOFTMAX", y, (10, 4), beta=0.5)]))


def samples_for(model, count=8):
    return np.random.default_rng(1).normal(0.2, 0.7, (count, *model.tensors[model.inputs[0]].shape)).astype("f")


def codes_for(model, samples):
    qparams = model.tensors[model.inputs[0]].qparams
    return samples if qparams is None else qparams.quantize(samples).data


def run_each(model, samples, runtime, reset=True):
    """The real values of each output, over the invocations."""
    interpreter, results = tflite.Interpreter(model, runtime, "reference"), []
    for x in codes_for(model, samples):
        if reset:
            interpreter.reset()
        results.append(interpreter.run(x))
    qparams = [model.tensors[index].qparams for index in model.outputs]
    outputs = [np.array(values, float) for values in zip(*results, strict=True)]
    return [(y - q.zero_point) * q.scale if q else y for y, q in zip(outputs, qparams, strict=True)]


def outputs_as_predicted(real, runtime, model, invocations):
    invocations = list(map(list, invocations))
    (outcome, theirs), (_, ours) = (
        real.run(runtime, model, invocations),
        predict(runtime, model, invocations, "reference"),
    )
    assert outcome == "ran", theirs
    assert difference(model, ours, theirs) is None
    return theirs


def counter(steps):
    """A layer whose cell grows by one at each step."""
    gate = ops.Gate([[0.0]], [[0.0]], [7.9])
    return ops.LSTM(gate, gate, gate, gate), np.zeros((1, steps, 1))
