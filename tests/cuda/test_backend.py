"""Numba picks the simulator or the GPU as it is imported, so the `check_*` files run in processes of their own."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from qarith import QParams, QTensor, UnsupportedError, ops, tflite
from tests.random_layers import random_layer

ROOT = Path(__file__).parents[2]
CHECKS = "tests/cuda/check_kernels.py", "tests/cuda/check_arrays.py"
needs_extra = pytest.mark.skipif(find_spec("numba_cuda") is None, reason="the extra `cuda` is not installed")


def python(*arguments, simulated):
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": str(int(simulated))}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


def succeed(*arguments, simulated):
    result = python(*arguments, simulated=simulated)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    return result.stdout


def require(condition, reason):
    if python("-c", f"from numba import cuda; assert {condition}", simulated=False).returncode:
        pytest.skip(reason)


def test_in_the_simulator():
    succeed("-m", "pytest", "-q", *CHECKS, simulated=True)


@needs_extra
def test_on_a_gpu():
    require("cuda.is_available()", "there is no GPU")
    succeed("-m", "pytest", "-q", *CHECKS, simulated=False)


@needs_extra
def test_every_kernel_compiles():
    require("cuda.cudadrv.nvvm.is_available()", "NVIDIA's compiler, NVVM, is absent")
    succeed("-m", "pytest", "-q", "tests/cuda/check_compilation.py", simulated=False)


def test_the_benchmark_runs():
    table = succeed("-m", "benchmarks.gpu", "--no-tests", simulated=True)
    assert all(work in table for work in ("requantize", "layer norm", "two rules", "int8 LSTM"))


def test_without_a_gpu_the_error_says_what_to_do():
    from numba import cuda

    if cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(UnsupportedError, match=r'pip install "\.\[cuda\]".*backend="cpu"'):
        ops.requantize([1], 0.5, backend="cuda")
    with pytest.raises(UnsupportedError, match=r"\.\[cuda\]"):
        tflite.Interpreter(tflite.Model.from_lstm(random_layer()), "tflm", "cuda")


def test_an_operator_that_the_back_end_lacks_is_refused():
    x = QTensor(np.ones(3, np.int8), QParams(0.5))
    with pytest.raises(UnsupportedError, match='no Add operator: use backend="cpu"'):
        ops.add(x, x, x.qparams, runtime="tflm", backend="cuda")


def test_a_host_tensor_loads_no_numba():
    code = "import sys, qarith; qarith.QTensor([1], qarith.QParams(1)); assert 'numba' not in sys.modules"
    succeed("-c", code, simulated=False)
