"""Requantize and layer norm beside their peers."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from qarith import QParams, QTensor, fixedpoint, ops
from qarith._support.arguments import Array

SCALE, ZERO_POINT = 0.00138, 3
MULTIPLIER, SHIFT = fixedpoint.quantize_multiplier(SCALE)


def gemmlowp_requantize() -> Callable[..., None]:
    source = Path(__file__).with_name("gemmlowp_requantize.cc")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "peer.so")
        flags = ["-O3", "-march=native", "-DGEMMLOWP_ENABLE_AVX2", "-shared", "-fPIC"]
        subprocess.run(["g++", *flags, source, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).requantize
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3]
    return function


def accumulators(count: int) -> Array:
    return np.random.default_rng(0).integers(-100_000, 100_000, count, np.int32)


def requantize_rows() -> Iterator[Row]:
    peer = gemmlowp_requantize()

    def by_gemmlowp(acc: Array) -> Callable[[], Array]:
        out = np.empty(acc.size, np.int8)
        arguments = acc.ctypes.data, out.ctypes.data, acc.size, MULTIPLIER, -SHIFT, ZERO_POINT
        return lambda: (peer(*arguments), out)[-1]

    def row(work: str, acc: Array, out: Array | None, peers: dict[str, Callable[[], object]], goal: float) -> Row:
        def ours() -> Array:
            return ops.requantize(acc, SCALE, ZERO_POINT, out=out)

        return Row(work, ours, peers, goal, lambda: np.array_equal(ours(), by_gemmlowp(acc)()))

    small, large, out = accumulators(2**18), accumulators(2**24), np.empty(2**24, np.int8)
    yield row("requantize, 256 Ki values", small, None, {"gemmlowp AVX2": by_gemmlowp(small)}, 1.3)
    cast = {"NumPy's cast to int8": lambda: np.copyto(out, large, casting="unsafe")}
    yield row("requantize, 16 Mi values, `out=`", large, out, cast, 1.0)


def layer_norm_rows() -> Iterator[Row]:
    """The second kind of data takes the output stage through a left shift."""
    rng, shape = np.random.default_rng(0), (256, 1024)
    weight = QTensor(rng.integers(12000, 20000, 1024), QParams(2**-14, 0, "int16"))
    yield from _layer_norm_rows("normal", rng.normal(0, 1000, shape), weight, rng.integers(-(2**22), 2**22, 1024))
    weight, bias = QTensor(rng.integers(19000, 27000, 1024), QParams(2**-13, 0, "int16")), rng.normal(-14e6, 1e5, 1024)
    yield from _layer_norm_rows("uniform", rng.integers(-1000, 1001, shape), weight, bias)


def _layer_norm_rows(data: str, x: Array, weight: QTensor, bias: Array) -> Iterator[Row]:
    x, bias = x.astype(np.int16), bias.astype(np.int32)
    np.ones(2**21)  # Once this is freed, the heap is warm, and NumPy's temporaries cost no page faults.
    real_x, gain, offset = (a.astype(np.float32) for a in (x, weight.dequantize(), bias * 2.0**-24))

    def in_float32() -> Array:
        centred = real_x - real_x.mean(axis=1, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True)) * gain + offset

    def row(runtime: str) -> Row:
        def ours(backend: str = "cpu") -> Array:
            return ops.qlstm_layer_norm(x, weight, bias, runtime=runtime, backend=backend).data

        work = f"layer norm, 256 by 1024, {data} data, as {runtime}"
        return Row(work, ours, {"NumPy float32": in_float32}, 2.5, lambda: np.array_equal(ours(), ours("reference")))

    return map(row, ("tflm", "litert_ref", "acl"))


def rows() -> Iterator[Row]:
    yield from requantize_rows()
    yield from layer_norm_rows()
