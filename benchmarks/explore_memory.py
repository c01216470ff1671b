"""The peak resident memory of blame and of retune, by the number of samples. Each run has a process of its own."""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from qarith import explore, tflite


def peak_megabytes(name: str, path: Path, count: int) -> float:
    """Less the samples themselves. Linux counts the peak in KiB."""
    model = tflite.load(path)
    tensor = model.tensors[model.inputs[0]]
    samples = np.random.default_rng(0).random((count, *tensor.shape), np.float32)
    samples *= 255 * tensor.qparams.scale
    samples -= (128 + tensor.qparams.zero_point) * tensor.qparams.scale
    getattr(explore, name)(model, samples, runtime="litert_ref")
    return (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - samples.nbytes) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.explore_memory", description=__doc__)
    parser.add_argument("model", type=Path, help="an int8 model of one input; run it twice, as compiling takes memory")
    parser.add_argument("--counts", type=int, nargs="+", default=[100, 400, 800], help="the numbers of samples")
    arguments = parser.parse_args()
    print("| work | samples | peak |\n|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in ("blame", "retune"):
            for count in arguments.counts:
                peak = pool.submit(peak_megabytes, name, arguments.model, count).result()
                print(f"| {name} | {count} | {peak:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
