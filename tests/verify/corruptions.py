"""Right outputs, damaged at random, for which no cause may be named. `python -m tests.verify.corruptions 1000`."""

import sys

import numpy as np

from qarith import ops, verify
from qarith.verify.cases import directed_case

OPERATORS = [
    (ops.requantize, {}),
    (ops.fully_connected, {"runtime": "tflm"}),
    (ops.add, {"runtime": "tflm"}),
    (ops.average_pool_2d, {"runtime": "tflm", "size": 2, "padding": "same"}),
    (ops.requantize_fixed, {}),
    (ops.conv_2d, {"runtime": "litert_opt", "padding": "same"}),
    (ops.mul, {"runtime": "litert_ref"}),
    (ops.softmax, {"runtime": "tflm"}),
    (ops.tanh, {"runtime": "litert_ref"}),
    (ops.quantize, {"runtime": "tflm"}),
    (ops.qlstm_layer_norm, {"runtime": "tflm"}),
    (ops.mean, {"runtime": "tflm"}),
    (ops.resize_bilinear, {"runtime": "tflm"}),
    (ops.hard_swish, {"runtime": "tflm"}),
    (ops.pad, {}),
    (ops.max_pool_2d, {"runtime": "tflm", "size": 3, "padding": "same"}),
    (ops.leaky_relu, {"runtime": "tflm"}),
]
# An LSTM takes ten times as long, so it comes up less often.
LSTM_EVERY = 100


def _places(rng, size):
    """One, a few, some share of all, or a run."""
    start = rng.integers(size)
    return [
        [start],
        rng.choice(size, rng.integers(2, 6)),
        np.append(np.flatnonzero(rng.random(size) < 10 ** rng.uniform(-2, 0)), start),
        np.arange(start, min(start + rng.integers(2, 40), size)),
    ][rng.integers(4)]


def _damaged(rng, codes):
    """One code off, noise, a flipped bit, or any code."""
    count, limits = len(codes), np.iinfo(codes.dtype)
    wide = codes.astype(np.int64)
    values = [
        wide + rng.choice((-1, 1), count),
        wide + rng.integers(-9, 10, count),
        wide ^ 1 << rng.integers(0, 7, count),
        rng.integers(limits.min, limits.max, count),
    ][rng.integers(4)]
    return np.clip(values, limits.min, limits.max)


def diagnosed(number):
    rng = np.random.default_rng(number)
    op, options = (ops.lstm, {"runtime": "tflm"}) if number % LSTM_EVERY == 99 else OPERATORS[number % len(OPERATORS)]
    case = directed_case(op, number, int(rng.integers(48)), **options)
    right = case.trial.expected.astype(case.trial.dtype)
    got = right.copy()
    while np.array_equal(got, right):
        places = _places(rng, got.size)
        got[places] = _damaged(rng, got[places])
    return verify.diagnose(got, op, *case.args, **options)


if __name__ == "__main__":
    named, numbers = 0, range(*map(int, sys.argv[1:]))
    for count, number in enumerate(numbers, 1):
        if (report := diagnosed(number)).causes:
            named += 1
            print(number, repr(report))
        if count % 50 == 0 or count == len(numbers):
            print(f"A cause was named for {named} of {count}.", flush=True)
    sys.exit(named > 0)
