"""A small file that asks for too much is refused at once. The child process could not survive obeying it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from qarith import QTensor
from tests.tflite.models import UNIT, one_operator

CHILD = """
import resource, sys
import numpy as np
from qarith import QarithError, tflite

load, Interpreter = tflite.load, tflite.Interpreter
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + 5,) * 2)
for path in sys.argv[1:]:
    try:
        interpreter = Interpreter(load(path), "litert_ref", "reference")
        interpreter.run(*(np.zeros(d["shape"], d["dtype"]) for d in interpreter.get_input_details()))
        print("ran")
    except QarithError as error:
        print(error)
"""
PIXEL, STRIDES = (1, 1, 1, 1), {"stride_h": 1, "stride_w": 1}


def greedy_files():
    tensor = one_operator("TANH", (12345, 12345), [], (1,)).to_bytes()
    yield tensor.replace(np.int32(12345).tobytes(), np.int32(2**31 - 1).tobytes())
    weights, bias = QTensor(np.ones((1, 3, 3, 1), int), UNIT), np.zeros(1, np.int32)
    dilation = {"dilation_h_factor": 30000, "dilation_w_factor": 30000}
    padding = one_operator("PAD", (1,), [[[0, 2**28 - 1]]], (1,))
    repeats = [replace(padding.operators[0], outputs=(2 + copy,)) for copy in range(9)]
    for model in (
        one_operator("MAX_POOL_2D", PIXEL, [], PIXEL, filter_height=30000, filter_width=30000, **STRIDES),
        one_operator("CONV_2D", PIXEL, [weights, bias], PIXEL, **dilation, **STRIDES),
        one_operator("PAD", (1, 1), [[[0, 10**5], [0, 10**5]]], (1, 1)),
        one_operator("MUL", (10**6, 1), [QTensor(np.ones(1000, int), UNIT)], (1, 1)),
        one_operator("FULLY_CONNECTED", (10**6, 1), [QTensor(np.ones((1000, 1), int), UNIT)], (1, 1)),
        replace(padding, tensors=padding.tensors + padding.tensors[2:] * 8, operators=tuple(repeats)),
    ):
        yield model.to_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")
def test_greedy_files_are_refused_under_caps_on_memory_and_time(tmp_path):
    paths = []
    for number, data in enumerate(greedy_files()):
        assert len(data) < 2000
        paths.append(tmp_path / f"{number}.tflite")
        paths[-1].write_bytes(data)
    child = subprocess.run([sys.executable, "-c", CHILD, *paths], capture_output=True, text=True, timeout=120)
    assert child.returncode == 0, child.stderr
    assert ["limit" in line for line in child.stdout.splitlines()] == [True] * len(paths), child.stdout
