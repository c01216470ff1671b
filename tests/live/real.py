"""The real runtimes, and how qarith is compared with them."""

import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np

from qarith import UnsupportedError, tflite

# The other two kernel sets have vector code of their own on each kind of CPU.
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
RUNTIMES = ("tflm", "litert_ref", *(("litert_opt", "litert_xnnpack") if IS_X86 else ()))
# To compare with LiteRT on another processor, give a Python that runs there, and the names that stand for it.
PYTHON = os.environ.get("QARITH_LIVE_PYTHON", sys.executable)
RUNTIMES = tuple(os.environ.get("QARITH_LIVE_RUNTIMES", "").split()) or RUNTIMES
FLOAT_ARITHMETIC = ("FULLY_CONNECTED", "LOGISTIC", "TANH", "SOFTMAX", "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
FLOAT_ARITHMETIC += (
    "MEAN",
    "SUM",
    "REDUCE_PROD",
    "AVERAGE_POOL_2D",
    "LOG_SOFTMAX",
    "L2_NORMALIZATION",
    "RESIZE_BILINEAR",
)
FLOAT_ARITHMETIC += ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL", "SVDF")
FLOAT_ARITHMETIC += ("HARD_SWISH", "ELU", "GELU", "EXP", "LOG", "SQRT", "RSQRT", "SQUARED_DIFFERENCE")
FLOAT_TOLERANCE = 1e-5


class RealRuntimes:
    """A client of server.py. Each answer is ("ran", result), ("refused", message) or ("crashed", message)."""

    def __init__(self, python=PYTHON):
        command = [python, str(Path(__file__).with_name("server.py"))]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def ask(self, *job):
        pickle.dump(job, self.server.stdin)
        self.server.stdin.flush()
        return pickle.load(self.server.stdout)

    def run(self, runtime, model, invocations):
        """The outputs of successive invocations of one interpreter."""
        return self.ask("run", runtime, model.to_bytes(), invocations, len(model.outputs))

    def close(self):
        self.server.communicate()


def predict(runtime, model, invocations, backend):
    try:
        interpreter = tflite.Interpreter(model.to_bytes(), runtime, backend)
        return "ran", [interpreter.run(*inputs) for inputs in invocations]
    except UnsupportedError as error:
        return "refused", str(error)


def difference(model, ours, theirs):
    """What sets two lists of invocations' outputs apart, or None. Only float arithmetic has a tolerance."""
    is_float = any(o.name in FLOAT_ARITHMETIC and model.tensors[o.inputs[0]].dtype.kind == "f" for o in model.operators)
    for our_outputs, their_outputs in zip(ours, theirs, strict=True):
        for got, wanted in zip(our_outputs, their_outputs, strict=True):
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                return f"we give {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
            wrong = ~np.isclose(got, wanted, FLOAT_TOLERANCE, FLOAT_TOLERANCE) if is_float else got != wanted
            if wrong.any():
                first = f"at {np.flatnonzero(wrong)[:6]} we give {got[wrong][:6]}, not {wanted[wrong][:6]}"
                return f"{wrong.sum()} of {wrong.size} values differ: {first}"
    return None
