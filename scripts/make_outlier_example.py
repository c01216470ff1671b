"""Trains the small convolutional network of examples/outlier. Needs scikit-learn, for its digits alone."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from qarith import formats, ops
from qarith.graph.tensors import Tensor
from qarith.ops.spec import spec_of

FOLDER = Path(__file__).parents[1] / "examples" / "outlier"
FILTERS, CLASSES, EPOCHS, BATCH, RATE = 8, 10, 40, 32, 0.05
CALIBRATION, TEST = 200, 600


def patches(images):
    return sliding_window_view(images, (3, 3), axis=(1, 2)).reshape(len(images), 36, 9)


def train(images, labels, rng):
    """A 3 by 3 convolution with ReLU, then a dense layer, by gradient descent with momentum."""
    p = {
        "filters": rng.normal(0, 1 / 3, (FILTERS, 9)),
        "filter_bias": np.zeros(FILTERS),
        "dense": rng.normal(0, (36 * FILTERS) ** -0.5, (CLASSES, 36 * FILTERS)),
        "dense_bias": np.zeros(CLASSES),
    }
    velocity = dict.fromkeys(p, 0)
    for _ in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            x = patches(images[batch])
            hidden = np.maximum(x @ p["filters"].T + p["filter_bias"], 0)
            features = hidden.reshape(len(x), -1)
            scores = np.exp((logits := features @ p["dense"].T + p["dense_bias"]) - logits.max(1, keepdims=True))
            error = (scores / scores.sum(1, keepdims=True) - np.eye(CLASSES)[labels[batch]]) / len(x)
            back = (error @ p["dense"]).reshape(hidden.shape) * (hidden > 0)
            gradients = {
                "filters": np.einsum("npf,npt->ft", back, x),
                "filter_bias": back.sum((0, 1)),
                "dense": error.T @ features,
                "dense_bias": error.sum(0),
            }
            for name, gradient in gradients.items():
                velocity[name] = 0.9 * velocity[name] - RATE * gradient
                p[name] += velocity[name]
    return p


def model_of(p):
    writer = formats.Writer()

    def layer(op, source, name, **arguments):
        arguments["x"] = np.zeros(writer.tensors[source].shape, np.float32)
        output = Tensor(name, spec_of(op).call(**arguments).shape, np.dtype(np.float32))
        names = {part: f"{name}/{part}" for part in ("weights", "bias")}
        return writer.call(spec_of(op), arguments, {"x": source}, [output], names)[0]

    x = writer.tensor(Tensor("image", (1, 8, 8, 1), np.dtype(np.float32)))
    filters = p["filters"].reshape(FILTERS, 3, 3, 1)
    y = layer(
        ops.conv_2d, x, "features", weights=filters, bias=p["filter_bias"], output_qparams=None, activation="relu"
    )
    y = layer(ops.fully_connected, y, "scores", weights=p["dense"], bias=p["dense_bias"])
    return formats.model_of(writer.graph([x], [y]))


def main():
    rng, digits = np.random.default_rng(0), load_digits()
    order = rng.permutation(len(digits.images))
    images, labels = digits.images[order] / 16, digits.target[order]
    model_of(train(images[TEST:], labels[TEST:], rng)).save(FOLDER / "float.tflite")
    for name, part in (("test", np.s_[:TEST]), ("calibration", np.s_[TEST : TEST + CALIBRATION])):
        pixels = images[part, ..., None].astype(np.float32)
        np.savez_compressed(FOLDER / f"{name}.npz", input0=pixels, labels=labels[part].astype(np.int8))


if __name__ == "__main__":
    main()
