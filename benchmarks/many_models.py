"""Race every .tflite file of a folder against LiteRT with XNNPACK: one invocation, and many through `run_many`."""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.harness import Row, measure
from qarith import QarithError, tflite
from qarith._support.arguments import Array
from tests.random_layers import codes

# Of all the samples of one call together.
_MOST_BYTES, _MOST_SAMPLES = 2**19, 200


def _samples(details: dict, count: int) -> Array:
    rng, shape = np.random.default_rng(0), (count, *details["shape"])
    is_float = np.dtype(details["dtype"]).kind == "f"
    return rng.random(shape, np.float32) if is_float else codes(rng, shape, details["dtype"])


def ratios(path: Path, seconds: float) -> list[float]:
    """Each side is given its inputs and asked for its outputs."""
    ours, lite = tflite.Interpreter(path, "litert_xnnpack"), Interpreter(str(path), num_threads=1)
    lite.allocate_tensors()
    sources, sinks = (
        [each["index"] for each in side] for side in (lite.get_input_details(), lite.get_output_details())
    )
    size = sum(np.prod(each["shape"]) * np.dtype(each["dtype"]).itemsize for each in ours.get_input_details())
    inputs = [_samples(each, min(max(_MOST_BYTES // size, 2), _MOST_SAMPLES)) for each in ours.get_input_details()]
    samples = list(zip(*inputs, strict=True))

    def theirs(sample: tuple[Array, ...]) -> list[Array]:
        for index, x in zip(sources, sample, strict=True):
            lite.set_tensor(index, x)
        lite.invoke()
        return [lite.get_tensor(index) for index in sinks]

    def agree() -> bool:
        pairs = (pair for sample in samples[:2] for pair in zip(ours.run(*sample), theirs(sample), strict=True))
        return all(np.allclose(a, b, *[1e-5 if a.dtype.kind == "f" else 0] * 2) for a, b in pairs)

    one = Row(path.name, lambda: ours.run(*samples[0]), {"XNNPACK": lambda: theirs(samples[0])}, confirm=agree)
    many = Row(path.name, lambda: ours.run_many(*inputs), {"XNNPACK": lambda: list(map(theirs, samples))})
    return [timing.peer / timing.ours for timing in (measure(row, seconds) for row in (one, many))]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.many_models", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=0.5, help="time to spend on each race (default: 0.5)")
    arguments, results, differing = parser.parse_args(), [], 0
    for path in sorted(arguments.folder.glob("*.tflite")):
        try:
            results.append(ratios(path, arguments.seconds))
            print(*(f"{ratio:6.2f}" for ratio in results[-1]), path.name, flush=True)
        except QarithError as error:
            print(f"refused {path.name}: {error}")
        except AssertionError as error:
            print(error)
            differing += 1
    for call, column in zip(("run", "run_many"), zip(*results, strict=True), strict=False):
        slower, mean = sum(ratio < 1 for ratio in column), geometric_mean(column)
        print(f"{call}: {len(column)} models, geometric mean {mean:.2f}, {slower} slower, the worst {min(column):.2f}")
    return int(differing > 0)


if __name__ == "__main__":
    raise SystemExit(main())
