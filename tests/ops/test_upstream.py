"""The cases of Arm's tests for Compute Library's layer norm and Arm NN's LSTM, reshape and strided slice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qarith import QParams, QTensor, ops

# fmt: off
INPUT_WEIGHTS = [
    [-0.45018822, -0.02338299, -0.0870589, -0.34550029, 0.04266912, -0.15680569, -0.34856534, 0.43890524],
    [0.09701663, 0.20334584, -0.50592935, -0.31343272, -0.40032279, 0.44781327, 0.01387155, -0.35593212],
    [-0.50013041, 0.1370284, 0.11810488, 0.2013163, -0.20583314, 0.44344562, 0.22077113, -0.29909778],
    [-0.25065863, -0.28290087, 0.04613829, 0.40525138, 0.44272184, 0.03897077, -0.1556896, 0.19487578],
]
RECURRENT_WEIGHTS = [
    [-0.0063535, -0.2042388, 0.31454784, -0.35746509, 0.28902304, 0.08183324, -0.16555229, 0.02286911,
     -0.13566875, 0.03034258, 0.48091322, -0.12528998, 0.24077177, -0.51332325, -0.33502164, 0.10629296],
    [-0.48684245, -0.06655136, 0.42224967, 0.2112639, 0.27654213, 0.20864892, -0.07646349, 0.45877004,
     0.00141793, -0.14609534, 0.36447752, 0.09196436, 0.28053468, 0.01560611, -0.20127171, -0.01140004],
    [-0.3407414, 0.24443203, -0.2078532, 0.26320225, 0.05695659, -0.00123841, -0.4744786, -0.35869038,
     -0.06418842, -0.13502428, -0.501764, 0.22830659, -0.46367589, 0.26016325, -0.03894562, -0.16368064],
    [0.43385774, -0.17194885, 0.2718237, 0.09215671, 0.24107647, -0.39835793, 0.18212086, 0.01301402,
     0.48572797, -0.50656658, 0.20047462, -0.20607421, -0.51818722, -0.15390486, 0.0468148, 0.39922136],
]
LSTM_OUTPUT = [[-0.02973187, 0.1229473, 0.20885126, -0.15358765], [-0.0185422, 0.11281417, 0.24466537, -0.1826292]]
# fmt: on
VALUES = np.array([-5, 8, -10, 7, 8, 12, -15, 2, 3, -4, -1, -11])
BLOCKS = np.repeat(np.arange(1, 7, dtype=np.float32), 3).reshape(3, 2, 3, 1)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_lstm(backend):
    parts = zip(INPUT_WEIGHTS, RECURRENT_WEIGHTS, (0, 1, 0, 0), strict=True)
    gates = [ops.Gate(np.reshape(w, (4, 2)), np.reshape(r, (4, 4)), [bias] * 4) for w, r, bias in parts]
    assert_allclose(ops.lstm([[2, 3], [3, 4]], ops.LSTM(*gates), backend=backend).output, LSTM_OUTPUT, atol=1e-7)


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 15, 16, 17])
@pytest.mark.parametrize("rows", [(), (1,), (3,)])
@pytest.mark.parametrize("scale", [1 / 8192, 8192])
def test_layer_norm_kernel_equals_its_test_reference(width, rows, scale):
    rng = np.random.default_rng(0)
    x, bias = rng.integers(-1000, 1001, (*rows, width)), rng.integers(-16_000_000, -12_999_999, width)
    weight = QTensor(rng.integers(19000, 27001, width), QParams(scale, 0, "int16"))
    want = ops.qlstm_layer_norm(x, weight, bias, runtime="acl_ref", backend="reference")
    assert_array_equal(ops.qlstm_layer_norm(x, weight, bias, runtime="acl").data, want.data)


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize(
    ("dtype", "target", "shape"),
    [
        ("float32", [1, 3, 2, 2], (1, 3, 2, 2)),
        ("float16", [1, 3, 2, 2], (1, 3, 2, 2)),
        ("float32", [1, 4, 3], (1, 4, 3)),
        ("float32", [-1, 2], (6, 2)),
        ("float32", [-1], (12,)),
        ("int8", [-1, 2], (6, 2)),
        ("uint8", [-1, 2], (6, 2)),
        ("int16", [-1, 2], (6, 2)),
    ],
)
def test_reshape(dtype, target, shape, as_tensor):
    values = (abs(VALUES) if dtype == "uint8" else VALUES).astype(dtype)
    x = values.reshape(1, 3, 4, 1)
    if "int" in dtype:
        x = QTensor(x, QParams(2.5, int(dtype != "int16"), dtype))
    got = ops.reshape(x, np.array(target, np.int32) if as_tensor else target)
    assert (type(got), got.dtype, got.shape) == (type(x), dtype, shape)
    assert np.asarray(got).ravel().tolist() == values.tolist()
    assert np.shares_memory(np.asarray(got), np.asarray(x))


@pytest.mark.parametrize(
    ("begin", "end", "strides", "mask", "shape", "want"),
    [
        ([1, 0, 0, 0], [2, 2, 3, 1], [1, 1, 1, 1], 0, (1, 2, 3, 1), [3, 3, 3, 4, 4, 4]),
        ([1, -1, 0, 0], [2, -3, 3, 1], [1, -1, 1, 1], 0, (1, 2, 3, 1), [4, 4, 4, 3, 3, 3]),
        ([0, 0, 0, 0], [3, 2, 3, 1], [2, 2, 2, 1], 0, (2, 1, 2, 1), [1, 1, 5, 5]),
        ([1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1], -1, (3, 2, 3, 1), BLOCKS.ravel().tolist()),
    ],
)
def test_strided_slice(begin, end, strides, mask, shape, want):
    got = ops.strided_slice(BLOCKS, begin, end, strides, begin_mask=mask, end_mask=mask)
    assert (got.shape, got.ravel().tolist()) == (shape, want)
