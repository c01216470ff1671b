"""Every kernel through NVIDIA's compiler, which needs no GPU. The simulator says nothing of types or of lowering."""

import math
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda, njit
from numba.cuda import dispatcher

from qarith import UnsupportedError, fixedpoint, ops
from qarith.cuda import launching, memory
from qarith.cuda.arrays import DeviceArray
from qarith.cuda.exhaustive import count_mismatches
from tests.cuda.cases import CASES, make_case
from tests.cuda.users_kernel import every_primitive, kernel_over

H100 = (9, 0)


@cache
def _ptx(kernel, types):
    return cuda.compile_ptx(kernel.py_func, types, cc=H100)[0]


@pytest.fixture
def compiled(monkeypatch):
    """Makes each launch compile its kernel and run nothing, with host arrays for buffers. Gives the PTX so far."""
    texts = []

    def configure(kernel, geometry):
        return lambda *arguments: texts.append(_ptx(kernel, tuple(map(kernel.typeof_pyval, arguments))))

    monkeypatch.setattr(dispatcher.CUDADispatcher, "__getitem__", configure)
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=H100))
    monkeypatch.setattr(launching, "_obstacle", lambda: None)
    monkeypatch.setattr(cuda, "to_device", np.array)
    monkeypatch.setattr(memory, "allocate", np.zeros)
    monkeypatch.setattr(memory, "borrow", lambda address, count, dtype, owner: np.zeros(count, dtype))
    monkeypatch.setattr(memory, "receive", np.array)
    monkeypatch.setattr(memory, "wait", lambda: None)
    return texts


@pytest.mark.parametrize("name", CASES)
def test_compiles_with_everything_in_registers_and_no_fused_float(name, compiled):
    op, x, arguments, options = make_case(name)
    op(x, *arguments, **options, backend="cuda")
    assert compiled
    for text in compiled:
        assert not re.search(r"\b(ld|st)\.local", text)
        if "float" not in name.split("-"):
            assert "fma." not in text
            # The assembler may still fuse a product that does not name its rounding with a sum that reads it.
            for product in re.findall(r"\bmul\.f\d+\s+(%\w+)", text):
                assert not re.search(rf"\b(add|sub)\.f\d+\s[^;]*{product}\b", text)


def test_narrowing_a_device_array_compiles(compiled):
    ops.requantize(DeviceArray.empty((3,), np.int64), 0.5, backend="cuda")
    assert len(compiled) == 2


def test_primitives_compile_in_a_users_kernel(compiled):
    kernel_over(every_primitive(fixedpoint))[1, 1](np.zeros(1, np.int32), np.zeros((1, 1), np.int64))
    assert compiled[0].count("st.global") >= 19


def test_the_sweep_compiles(compiled):
    double = njit(lambda x: fixedpoint.multiply_by_quantized_multiplier(x, 1518500250, -9))
    count_mismatches(double, lambda x: x >> 9, 32)
    assert re.search(r"(atom|red)\.global\.min\.s64", compiled[0])


@pytest.mark.parametrize("number", [np.float32, np.float64])
@pytest.mark.parametrize("decorate", [njit, lambda function: function])
def test_the_sweep_keeps_a_users_product_apart_from_the_sum(number, decorate, compiled):
    count_mismatches(decorate(lambda x: np.floor(number(x) * number(0.1) + number(0.5))), lambda x: x // 10, 16)
    assert "fma." not in compiled[0]
    assert re.search(r"mul\.rn\.f", compiled[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.zeros(3).sum(),
        njit("int64(int64)")(lambda x: x),
        njit(lambda x: np.round(x / 3)),
        lambda x: np.sign(x),
        lambda x: np.cbrt(x / 3),
        lambda x: np.clip(x, 0, 5),
        lambda x: len(str(x)),
        lambda x: math.gcd(x, 6),
    ],
)
def test_the_sweep_says_when_a_function_does_not_compile(function, compiled):
    with pytest.raises(UnsupportedError, match="do not compile for the GPU"):
        count_mismatches(lambda x: x, function, 32)
