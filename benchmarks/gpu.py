"""Runs the GPU's tests, then times the CUDA back end with its data on the device: python -m benchmarks.gpu

In Numba's simulator it takes tiny sizes, which show only that it runs.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numba import cuda, njit

from benchmarks.harness import Row, Work, measure
from qarith import QParams, QTensor, UnsupportedError, fixedpoint, ops
from qarith.cuda.exhaustive import count_mismatches
from qarith.cuda.launching import SIMULATED, require_device
from tests.random_layers import random_input, random_layer

_RNG = np.random.default_rng(0)


def _device_copy(traffic: int) -> dict[str, Work]:
    """A copy that reads and writes `traffic` bytes in all, so that the ratio of times is one of bandwidths."""
    source, target = (cuda.device_array(traffic // 2, dtype=np.uint8) for _ in range(2))
    return {"a device copy": lambda: (target.copy_to_device(source), cuda.synchronize())}


def _requantize() -> Row:
    acc = _RNG.integers(-(2**17), 2**17, 64 if SIMULATED else 2**28, np.int32)
    source, out = cuda.to_device(acc), cuda.device_array(acc.size, dtype=np.int8)

    def ours() -> object:
        return ops.requantize(source, 0.0013, out=out, backend="cuda")

    def confirm() -> bool:
        return np.array_equal(ours().copy_to_host(), ops.requantize(acc, 0.0013))

    return Row(f"requantize, {acc.size:,} values", ours, _device_copy(5 * acc.size), 0.9, confirm)


def _layer_norm() -> Row:
    rows, width = (2, 8) if SIMULATED else (262_144, 1024)
    x = _RNG.integers(-8000, 8000, (rows, width), np.int16)
    weight = QTensor(_RNG.integers(-32767, 32768, width), QParams(2**-14, 0, "int16"))
    bias, source = _RNG.integers(-(2**20), 2**20, width, np.int32), cuda.to_device(x)

    def run(values: object, backend: str) -> QTensor:
        return ops.qlstm_layer_norm(values, weight, bias, runtime="tflm", backend=backend)

    def confirm() -> bool:
        return np.array_equal(run(source, "cuda"), run(x, "cpu"))

    return Row(f"layer norm, {rows:,} by {width}", lambda: run(source, "cuda"), _device_copy(4 * x.size), 0.5, confirm)


def _two_rules() -> Row:
    bits = 8 if SIMULATED else 32
    double = njit(lambda x: fixedpoint.multiply_by_quantized_multiplier(x, 1518500250, -9, "double"))
    single = njit(lambda x: fixedpoint.multiply_by_quantized_multiplier(x, 1518500250, -9, "single"))

    def confirm() -> bool:
        return count_mismatches(double, single, bits)[0] == _differing(double, single, 2 ** (bits - 1))

    return Row(f"two rules over 2**{bits} inputs", lambda: count_mismatches(double, single, bits), {}, 0.01, confirm)


@njit
def _differing(f: Work, g: Work, half: int) -> int:
    count = 0
    for x in range(-half, half):
        count += f(x) != g(x)
    return count


def _cudnn(batch: int, steps: int, inputs: int, cells: int) -> Work:
    import torch

    layer = torch.nn.LSTM(inputs, cells, batch_first=True).to("cuda", torch.float16).requires_grad_(False).eval()
    x = torch.randn(batch, steps, inputs, device="cuda", dtype=torch.float16)
    return lambda: (layer(x), torch.cuda.synchronize())


def _lstm() -> Iterator[Row]:
    batch, steps, inputs, cells = (1, 1, 2, 2) if SIMULATED else (4096, 100, 256, 512)
    layer = random_layer("int8", inputs, cells)
    x, work = random_input(layer, batch, steps), f"int8 LSTM, batch {batch}, {steps} steps"
    source = cuda.to_device(x)

    def ours() -> QTensor:
        return ops.lstm(source, layer, runtime="tflm", backend="cuda").output

    def on_the_cpu() -> QTensor:
        return ops.lstm(x, layer, runtime="tflm").output

    yield Row(work, ours, {"one CPU core": on_the_cpu}, 50, lambda: np.array_equal(ours(), on_the_cpu()))
    if SIMULATED or find_spec("torch") is None:
        print("cuDNN's LSTM is left out: it needs a GPU and PyTorch")
    else:
        yield Row(work, ours, {"cuDNN in float16": _cudnn(batch, steps, inputs, cells)})


def _rows() -> Iterator[Row]:
    for make in (_requantize, _layer_norm, _two_rules):
        yield make()
    yield from _lstm()


def _report(row: Row) -> None:
    timing = measure(row, 0 if SIMULATED else 2)
    beside = f", {timing.peer / timing.ours:.3g} times the speed of {timing.peer_name}" if timing.peer else ""
    goal = "" if row.goal is None else f"; the goal of {row.goal:g} is {'met' if timing.meets(row.goal) else 'missed'}"
    print(f"{row.work}: {'ran in the simulator' if SIMULATED else f'{timing.ours:.3g} s{beside}{goal}'}")


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-tests", action="store_true", help="only take the timings")
    arguments = parser.parse_args()
    try:
        require_device()
    except UnsupportedError as error:
        return str(error)
    tests = [sys.executable, "-m", "pytest", "tests/cuda/check_kernels.py", "tests/cuda/check_arrays.py"]
    if not arguments.no_tests and subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode:
        return "the tests failed, so nothing was timed"
    for row in _rows():
        _report(row)
    return 0


if __name__ == "__main__":
    sys.exit(main())
