"""Writes examples/c_cnn/model.tflite: two convolutions, a pool and a dense layer, with random weights."""

from pathlib import Path

import numpy as np

from qarith import explore, formats, ops
from qarith.graph.tensors import Tensor
from qarith.ops.spec import spec_of

TARGET = Path(__file__).parents[1] / "examples" / "c_cnn" / "model.tflite"


def main():
    rng, writer, shape = np.random.default_rng(0), formats.Writer(), (1, 8, 8, 1)

    def parameters(*shape):
        weights = rng.normal(0, 1.5 / np.prod(shape[1:]) ** 0.5, shape).astype(np.float32)
        return {"weights": weights, "bias": rng.normal(0, 0.2, shape[0]).astype(np.float32)}

    layers = {
        "conv1": (ops.conv_2d, {**parameters(4, 3, 3, 1), "padding": "valid", "activation": "relu"}),
        "pool": (ops.max_pool_2d, {"size": 2, "stride": 1}),
        "conv2": (ops.conv_2d, {**parameters(8, 3, 3, 4), "padding": "same", "stride": 2, "activation": "relu"}),
        "scores": (ops.fully_connected, parameters(10, 72)),
    }
    first = last = writer.tensor(Tensor("image", shape, np.dtype(np.float32)))
    for name, (op, options) in layers.items():
        arguments = {"x": np.zeros(shape, np.float32), **options}
        shape = spec_of(op).call(**arguments).shape
        names = {part: f"{name}/{part}" for part in ("weights", "bias")}
        (last,) = writer.call(spec_of(op), arguments, {"x": last}, [Tensor(name, shape, np.dtype(np.float32))], names)
    model = formats.model_of(writer.graph([first], [last]))
    explore.quantize_model(model, rng.uniform(-1, 2, (50, 8, 8, 1)), runtime="tflm").save(TARGET)


if __name__ == "__main__":
    main()
