"""Trains and quantizes the model in qarith/example. Needs scikit-learn, for its digits alone."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from qarith import cli, example, ops, tflite

CELLS, SIDE, CLASSES = 32, 8, 10
EPOCHS, BATCH, RATE, DECAY, NOISE = 60, 32, 0.01, 0.05, 0.1
HELD_OUT, SAMPLES = 500, 200
HELD_OUT_FILE = Path(__file__).parents[1] / "tests" / "explore" / "held_out_digits.npz"
CELL_GATE = 2


def initial_parameters(rng):
    return {
        "weights": rng.normal(0, (SIDE + CELLS) ** -0.5, (4 * CELLS, SIDE + CELLS)),
        "gain": np.ones((4, CELLS)),
        "bias": np.outer([0.0, 1.0, 0.0, 0.0], np.ones(CELLS)),
        "head": rng.normal(0, CELLS**-0.5, (CLASSES, CELLS)),
        "head_bias": np.zeros(CLASSES),
    }


def forward(p, images):
    """The last output, and what each step keeps for the way back."""
    output = cell = np.zeros((len(images), CELLS))
    steps = []
    for row in images.swapaxes(0, 1):
        joined = np.hstack([row, output])
        sums = (joined @ p["weights"].T).reshape(-1, 4, CELLS)
        deviation = np.sqrt(sums.var(-1, keepdims=True) + 1e-8)
        normalized = (sums - sums.mean(-1, keepdims=True)) / deviation
        scaled = normalized * p["gain"] + p["bias"]
        gates = 1 / (1 + np.exp(-scaled))
        gates[:, CELL_GATE] = np.tanh(scaled[:, CELL_GATE])
        i, f, g, o = gates.swapaxes(0, 1)
        old_cell, cell = cell, f * cell + i * g
        output = o * np.tanh(cell)
        steps.append((joined, deviation, normalized, gates, old_cell, np.tanh(cell)))
    return output, steps


def gradients(p, images, labels):
    """Of the mean cross-entropy."""
    output, steps = forward(p, images)
    odds = np.exp(output @ p["head"].T + p["head_bias"])
    d_scores = (odds / odds.sum(1, keepdims=True) - np.eye(CLASSES)[labels]) / len(labels)
    d = {"weights": 0, "gain": 0, "bias": 0, "head": d_scores.T @ output, "head_bias": d_scores.sum(0)}
    d_output, d_cell = d_scores @ p["head"], 0
    for joined, deviation, normalized, gates, old_cell, squashed in reversed(steps):
        i, f, g, o = gates.swapaxes(0, 1)
        d_cell = d_cell + d_output * o * (1 - squashed**2)
        slopes = gates * (1 - gates)
        slopes[:, CELL_GATE] = 1 - g**2
        d_scaled = slopes * np.stack([d_cell * g, d_cell * old_cell, d_cell * i, d_output * squashed], 1)
        d_normalized = d_scaled * p["gain"]
        along = normalized * (d_normalized * normalized).mean(-1, keepdims=True)
        d_sums = ((d_normalized - d_normalized.mean(-1, keepdims=True) - along) / deviation).reshape(len(labels), -1)
        d["gain"] += (d_scaled * normalized).sum(0)
        d["bias"] += d_scaled.sum(0)
        d["weights"] += d_sums.T @ joined
        d_output, d_cell = d_sums @ p["weights"][:, SIDE:], d_cell * f
    return d


def train(rng, images, labels):
    """Adam with weight decay and a falling rate, on images with a little noise."""
    p = initial_parameters(rng)
    mean, square = dict.fromkeys(p, 0), dict.fromkeys(p, 0)
    batches = [
        rows for _ in range(EPOCHS) for rows in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH)
    ]
    for count, rows in enumerate(batches, start=1):
        noisy = images[rows] + rng.normal(0, NOISE, images[rows].shape)
        for name, slope in gradients(p, noisy, labels[rows]).items():
            mean[name], square[name] = 0.9 * mean[name] + 0.1 * slope, 0.99 * square[name] + 0.01 * slope**2
            direction = mean[name] / (1 - 0.9**count) / (np.sqrt(square[name] / (1 - 0.99**count)) + 1e-8)
            p[name] -= RATE * (1 - count / len(batches)) * (direction + DECAY * p[name])
    return p


def float_model(p):
    parts = zip(np.split(p["weights"], 4), p["bias"], p["gain"], strict=True)
    layer = ops.LSTM(*(ops.Gate(w[:, :SIDE], w[:, SIDE:], bias, layer_norm=gain) for w, bias, gain in parts))
    return tflite.Model.from_lstm(layer, steps=SIDE, dense=(p["head"], p["head_bias"]), softmax=True)


def main():
    rng, digits = np.random.default_rng(0), load_digits()
    images, labels = (digits.images / 16).astype(np.float32), digits.target.astype(np.uint8)
    held_out, training = np.split(rng.permutation(len(labels)), [HELD_OUT])
    float_model(train(rng, images[training], labels[training])).save(example.FLOAT_MODEL)
    np.savez_compressed(example.SAMPLES, input0=images[training[:SAMPLES]])
    np.savez_compressed(HELD_OUT_FILE, images=images[held_out], labels=labels[held_out])
    if status := cli.main(["quantize", f"{example.FLOAT_MODEL}", f"--data={example.SAMPLES}", f"-o{example.MODEL}"]):
        raise SystemExit(status)
    model = tflite.load(example.MODEL)
    first_of_each = held_out[np.unique(labels[held_out], return_index=True)[1]]
    codes = model.tensors[model.inputs[0]].qparams.quantize(images[first_of_each, None]).data
    np.savez_compressed(example.INPUTS, input0=codes, labels=labels[first_of_each])


if __name__ == "__main__":
    main()
