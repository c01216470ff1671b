"""The real runtimes, and how qarith is compared with them."""

import os
import pickle
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

from qarith import UnsupportedError, tflite
from qarith.formats import open_graph
from qarith.graph.program import Program
from qarith.reference.float_bound import disagree
from qarith.verify.models.common.float_spreads import FloatSpreads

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


def difference(model, ours, theirs, invocations=()):
    """What sets two lists of invocations' outputs apart, or None. Only float arithmetic has a tolerance.

    With the inputs of the `invocations`, that is the whole bound of `float_bound`.
    """
    arithmetic = [o for o in model.operators if o.name in FLOAT_ARITHMETIC]
    is_float = any(model.tensors[o.outputs[0]].dtype.kind == "f" for o in arithmetic)
    spreads = cache(lambda: FloatSpreads(Program(open_graph(model), None), invocations, False, model.outputs))
    for turn, (our_outputs, their_outputs) in enumerate(zip(ours, theirs, strict=True)):
        for index, got, wanted in zip(model.outputs, our_outputs, their_outputs, strict=True):
            if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
                return f"we give {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
            wrong = got != wanted
            if is_float and got.dtype.kind == "f":
                spread_of = lambda index=index, turn=turn: spreads().of(index, turn)  # noqa: E731
                wrong = disagree(got.ravel(), wanted.ravel(), spread_of).reshape(got.shape)
            if wrong.any():
                first = f"at {np.flatnonzero(wrong)[:6]} we give {got[wrong][:6]}, not {wanted[wrong][:6]}"
                return f"{wrong.sum()} of {wrong.size} values differ: {first}"
    return None
