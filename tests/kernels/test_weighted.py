import numpy as np
import pytest

from qarith import QParams, QTensor, ops, runtimes
from qarith.runtimes.builtin import WIDE
from tests.kernels.both import accepted, on_both, qparams, tensor
from tests.random_layers import codes

TYPES = ("int8", "uint8", "int16", WIDE)


def operands(types, x_shape, weight_shape, unit_axis, per_channel, seed=0):
    """Power-of-two scales, which give ties, and an output scale that leaves most values off the rails."""
    rng, dtype, units = np.random.default_rng(seed), types.split(",")[0], weight_shape[unit_axis]
    if dtype == "uint8":
        weights = tensor(rng, weight_shape, dtype, 2**-7)
    else:
        scales = QParams(2.0 ** rng.integers(-8, -6, units), axis=unit_axis) if per_channel else QParams(2**-7)
        weights = QTensor(codes(rng, weight_shape, "int8"), scales)
    bias = rng.integers(-5000, 5000, units).astype(np.int64 if types == WIDE else np.int32)
    output_scale = 2.0 ** np.ceil(np.log2(weights.data.size / units) / 2 - 5)
    return tensor(rng, x_shape, dtype, 2**-5), weights, bias, qparams(rng, dtype, output_scale)


@pytest.mark.parametrize(("runtime", "types"), accepted("fully_connected", *TYPES))
@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 1, 1), (1, 301, 83), (7, 16, 16), (70, 33, 65)])
def test_fully_connected(runtime, types, rows, depth, units):
    for per_channel, activation in ((False, "none"), (True, "relu")):
        args = operands(types, (rows, depth), (units, depth), 0, per_channel)
        got = on_both(ops.fully_connected, *args, activation=activation, runtime=runtime)
        assert len(np.unique(got)) > min(got.size - 1, 5)


@pytest.mark.parametrize("bias_type", [np.int32, np.int64])
def test_sums_beyond_32_bits(bias_type):
    x, weights = (
        QTensor(np.full((5, 1500), -32768), QParams(1, 0, "int16")),
        QTensor(np.full((3, 1500), -128), QParams(1)),
    )
    got = on_both(ops.fully_connected, x, weights, np.zeros(3, bias_type), QParams(2**20, 0, "int16"), runtime="tflm")
    assert (got == (6000 if bias_type is np.int64 else 6000 - 4096)).all()


@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 1, 1), (70, 33, 65)])
def test_float_fully_connected(rows, depth, units):
    x, weights, bias = (np.random.default_rng(0).normal(size=shape) for shape in ((rows, depth), (units, depth), units))
    got = on_both(ops.fully_connected, x, weights, bias, activation="relu6")
    assert np.allclose(got, np.clip(x @ weights.T + bias, 0, 6), atol=1e-5)


GEOMETRIES = [
    {"padding": "valid"},
    {"padding": "same", "stride": 2},
    {"padding": "same", "dilation": (2, 3), "stride": (1, 2)},
]


@pytest.mark.parametrize(("runtime", "types"), accepted("conv_2d", *TYPES))
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_convolution(runtime, types, geometry):
    for channels, units in ((3, 5), (8, 18)):
        args = operands(types, (2, 7, 8, channels), (units, 2, 3, channels), 0, per_channel=True)
        assert len(np.unique(on_both(ops.conv_2d, *args, **geometry, runtime=runtime))) > 20


@pytest.mark.parametrize(("runtime", "types"), accepted("depthwise_conv_2d", *TYPES))
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_depthwise_convolution(runtime, types, geometry):
    for channels, units in ((1, 11), (19, 19), (3, 12)):
        args = operands(types, (2, 7, 8, channels), (1, 3, 2, units), 3, per_channel=True)
        assert len(np.unique(on_both(ops.depthwise_conv_2d, *args, **geometry, runtime=runtime))) > 20


def test_a_users_vector_body():
    mine = runtimes.get("tflm").replace(fully_connected={"vector_rule": "single", "lanes": 4})
    x, weights = QTensor([[1]], QParams(0.5)), QTensor(np.ones((7, 1), int), QParams(0.5))
    assert on_both(ops.fully_connected, x, weights, None, QParams(1), runtime=mine).tolist() == [[0] * 4 + [1] * 3]


@pytest.mark.parametrize("op", [ops.average_pool_2d, ops.max_pool_2d])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_pools(op, dtype):
    x = tensor(np.random.default_rng(0), (2, 7, 6, 5), dtype, 0.05)
    on_both(op, x, size=2, runtime="litert_ref")
    on_both(op, x, size=(4, 3), stride=(1, 2), padding="same", activation="relu6", runtime="litert_ref")
