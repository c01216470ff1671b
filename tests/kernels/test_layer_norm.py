from pathlib import Path

import numpy as np
import pytest

from qarith import QParams, QTensor, ops, runtimes
from tests.kernels.both import on_both

RECORDED = dict(np.load(Path(__file__).parents[1] / "data" / "layer_norm.npz"))
HAVING_IT = [name for name in runtimes.names() if runtimes.get(name).operators.get("qlstm_layer_norm")]


def weight_of(codes, scale):
    return QTensor(codes, QParams(scale, 0, "int16"))


@pytest.mark.parametrize("runtime", ["acl", "acl_ref", "tflm"])
def test_recorded(runtime):
    for case in sorted({key.split("/")[0] for key in RECORDED}):
        x, weight, scale, bias, want = (
            RECORDED[f"{case}/{k}"] for k in ("x", "weight", "weight_scale", "bias", runtime)
        )
        got = on_both(ops.qlstm_layer_norm, x, weight_of(weight, scale), bias, runtime=runtime)
        assert got.tolist() == want.tolist(), case


@pytest.mark.parametrize("runtime", [*HAVING_IT, runtimes.get("tflm").replace(rule="single")])
@pytest.mark.parametrize("width", [1, 7, 16, 17, 100, 1003])
def test_ordinary_and_overflowing_rows(runtime, width):
    rng = np.random.default_rng(width)
    moments = [(0, 1000), (0, 3), (10000, 100), (0, 40000), (-32768, 0), (300, 0.4)]
    x = np.clip([rng.normal(*pair, width) for pair in moments * 3], -32768, 32767).astype(np.int16)
    x[-1, 0] = 32767
    for scale, bias_size in ((2**-15, 2**24), (1.3e-5, 2**31), (0.001, 2**10), (8192, 2**20)):
        weight = weight_of(rng.integers(-8, 8, width) * 4096 + 256, scale)
        on_both(ops.qlstm_layer_norm, x, weight, rng.integers(-bias_size, bias_size, width) & -512, runtime=runtime)


def test_the_widest_row_at_the_rail():
    x = np.where(np.arange(2**20) % 16 == 0, -32768, np.arange(2**20) % 2 * 32767)
    weight = weight_of(np.full(2**20, 1024), 2**-10)
    assert len(np.unique(on_both(ops.qlstm_layer_norm, x, weight, np.zeros(2**20, int), runtime="tflm"))) == 3


@pytest.mark.parametrize(
    ("row", "want"),
    [
        ([100, 200, 300, 400], [-5496, -1832, 1832, 5496]),
        ([20100, 20200, 20300, 20400], [-5496, -1832, 1832, 5496]),
        ([19900, 20000, 20100], [-5168, 0, 5168]),
        ([29990, 30000, 30010], [-32768, 0, 32767]),
        ([4900, 5100] * 128, [-4096, 4096] * 128),
        ([4900, 5100] * 100, [-5376, 5376] * 100),
        ([32767, -32768] * 2, [4096, -4096] * 2),
        ([0, 1] * 2, [-2048, 2048] * 2),
        ([7] * 4, [0] * 4),
    ],
)
def test_rows_that_users_reported(row, want):
    args = row, weight_of([1024] * len(row), 2**-10), [0] * len(row)
    assert on_both(ops.qlstm_layer_norm, *args, runtime="tflm", variance_guard=1).tolist() == want


def test_an_overflow_gives_the_wrapped_value_and_is_counted():
    args = [1000] + [0] * 4095, weight_of([32767] * 4096, 2**-20), [0] * 4096
    assert on_both(ops.qlstm_layer_norm, *args, runtime="tflm")[0] == -8192
    assert ops.trace(ops.qlstm_layer_norm, *args, runtime="tflm").wrapped["product"] == 1
    assert on_both(ops.qlstm_layer_norm, *args, runtime="litert_ref")[0] > 8000


def test_the_guard_stands_in_below_a_variance_of_one_only():
    args = [[-1, 1] * 2, [0, 1] * 2], weight_of([1024] * 4, 2**-10), [0] * 4
    got = on_both(ops.qlstm_layer_norm, *args, runtime="tflm", variance_guard=16)
    assert got.tolist() == [[-4096, 4096] * 2, [-512, 512] * 2]


@pytest.mark.parametrize("width", [8, 64])
def test_arms_kernel_wraps_where_four_squares_reach_32_bits(width):
    def agrees_with_its_reference(size):
        args = [size, -size] * 2 + [0] * (width - 4), weight_of([64] * width, 2**-10), [0] * width
        return (
            on_both(ops.qlstm_layer_norm, *args, runtime="acl")
            == on_both(ops.qlstm_layer_norm, *args, runtime="acl_ref")
        ).all()

    assert agrees_with_its_reference(23170)
    assert not agrees_with_its_reference(23171)
