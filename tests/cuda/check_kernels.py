"""Every kernel against the reference."""

import numpy as np
import pytest
from numba import cuda, njit

from qarith import QParams, QTensor, UnsupportedError, fixedpoint, ops, reference, runtimes
from qarith.cuda.exhaustive import count_mismatches
from tests.cuda.cases import CASES, make_case
from tests.cuda.device import SIMULATED, assert_same, is_on_device, to_device
from tests.cuda.users_kernel import RESULTS, every_primitive, kernel_over


def _parts(result):
    return (result.output, result.state.output, result.state.cell) if hasattr(result, "state") else (result,)


@pytest.mark.parametrize("large", [False] if SIMULATED else [False, True])
@pytest.mark.parametrize("name", CASES)
def test_gives_the_bits_of_the_reference(name, large):
    op, x, arguments, options = make_case(name, large)
    got = op(to_device(x), *arguments, **options, backend="cuda")
    want = op(x, *arguments, **options, backend="reference")
    for ours, theirs in zip(_parts(got), _parts(want), strict=True):
        assert is_on_device(ours)
        assert_same(ours, theirs, 1e-5 if "float" in name.split("-") else 0)


def test_softmax_refuses_a_row_that_the_runtime_leaves_undefined():
    x = QTensor(np.zeros((1, 512), np.int8), QParams(0.1))
    with pytest.raises(UnsupportedError, match="add up to 512"):
        ops.softmax(x, runtime="tflm", backend="cuda")


def test_primitives_work_in_a_users_kernel():
    x = np.array([-(2**31), -6, -5, 1, 100, 2**31 - 1], np.int64)
    out = cuda.device_array((x.size, RESULTS), np.int64)
    kernel_over(every_primitive(fixedpoint))[x.size, 1](cuda.to_device(x), out)
    want = np.zeros(out.shape, np.int64)
    for at in range(x.size):
        every_primitive(reference)(x[at], want[at])
    assert_same(out.copy_to_host(), want)


@njit
def _double(x):
    return fixedpoint.multiply_by_quantized_multiplier(x, 1518500250, -3, "double")


@njit
def _single(x):
    return fixedpoint.multiply_by_quantized_multiplier(x, 1518500250, -3, "single")


def test_sweep_counts_what_the_reference_counts():
    x = np.arange(-32768, 32768)
    double, single = (reference.multiply_by_quantized_multiplier(x, 1518500250, -3, r) for r in ("double", "single"))
    differing = x[double != single].tolist()
    assert count_mismatches(_double, _single, 16) == (len(differing), min(differing, key=lambda v: (abs(v), v)))


@pytest.mark.parametrize("bits", [8] if SIMULATED else [8, 32])
def test_sweep_finds_the_smallest_counterexample(bits):
    lowest = -(2 ** (bits - 1))
    assert count_mismatches(lambda x: x, lambda x: x, bits) == (0, None)
    assert count_mismatches(lambda x: abs(x) == 5, lambda x: False, bits) == (2, -5)
    assert count_mismatches(lambda x: x == 4 or x == -5, lambda x: False, bits) == (2, 4)
    assert count_mismatches(lambda x: x == lowest, lambda x: False, bits) == (1, lowest)
    assert count_mismatches(lambda x: x, lambda x: x + 1, bits) == (2**bits, 0)


def test_sweep_refuses_a_function_that_only_the_host_can_call():
    with pytest.raises(UnsupportedError, match="only Python and Numba functions"):
        count_mismatches(abs, _single, 8)


@pytest.mark.parametrize("overflow", ["wrap", "saturate", "saturate_each"])
def test_a_narrow_accumulator(overflow):
    runtime = runtimes.get("tflm").replace(accumulator_bits=15, accumulator_overflow=overflow, multiplier_bits=8)
    x, weights = QTensor([[127, 127, -127]], QParams(1)), QTensor([[100] * 3, [127, 127, 1]], QParams(1))
    # The sums are 12,700 and 32,131, and each passes 16,383 at its second term.
    acc = {"wrap": [12700, 32131 - 2**15], "saturate": [12700, 16383], "saturate_each": [3683, 16256]}[overflow]
    got = ops.fully_connected(to_device(x), weights, None, QParams(256), runtime=runtime, backend="cuda")
    assert np.asarray(got).tolist() == [[round(value / 256) for value in acc]]
