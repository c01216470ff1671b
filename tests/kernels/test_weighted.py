import numpy as np
import pytest

from qarith import QParams, QTensor, ops, runtimes
from qarith.runtimes.measured.weighted import WIDE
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
@pytest.mark.parametrize(
    ("rows", "depth", "units"), [(1, 1, 1), (1, 301, 83), (7, 16, 16), (70, 33, 65), (67, 129, 150)]
)
def test_fully_connected(runtime, types, rows, depth, units):
    for per_channel, activation in ((False, "none"), (True, "relu")):
        args = operands(types, (rows, depth), (units, depth), 0, per_channel)
        got = on_both(ops.fully_connected, *args, activation=activation, runtime=runtime)
        assert len(np.unique(got)) > min(got.size - 1, 5)


def assert_exact_sums(row, weights):
    """A bias that cancels each true sum brings its last bit within the output's range."""
    left_over = np.arange(len(weights)) % 200 - 100
    bias = (left_over - weights.astype(np.int64) @ row).astype(np.int32)
    x, unit = QTensor([row] * 5, QParams(1)), QParams(1)
    got = ops.fully_connected(x, QTensor(weights, unit), bias, unit, runtime="tflm")
    assert got.data.tolist() == [left_over.tolist()] * 5


@pytest.mark.parametrize("depth", [64, 77, 1001])
@pytest.mark.parametrize("deviation", [10, 30, 1000])
def test_large_int8_products_to_the_last_bit(depth, deviation):
    rng = np.random.default_rng(0)
    assert_exact_sums(codes(rng, depth, "int8"), rng.normal(0, deviation, (150, depth)).clip(-128, 127).astype(np.int8))


@pytest.mark.parametrize("activation", [-128, -127, 127])
@pytest.mark.parametrize("weight", [-128, -65, -64, 63, 64, 127])
def test_products_at_the_edge_of_16_bits(activation, weight):
    """Weights from -64 to 63 let four products share an int16. Any one unit may go beyond them."""
    row, weights = np.full(64, activation), np.full((150, 64), np.clip(weight, -64, 63))
    assert_exact_sums(row, np.full_like(weights, weight))
    for unit, index in ((0, 0), (63, 5), (64, 62), (127, 11), (149, 63)):
        one_beyond = weights.copy()
        one_beyond[unit, index] = weight
        assert_exact_sums(row, one_beyond)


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


def test_float_fully_connected_keeps_nan_and_infinity():
    got = ops.fully_connected([[np.nan], [np.inf], [-np.inf]], [[1.0]], None, activation="relu6")
    assert np.array_equal(got.ravel(), [np.nan, 6, 0], equal_nan=True)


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


@pytest.mark.parametrize(
    ("op", "weight_shape", "unit_axis"), [(ops.conv_2d, (19, 3, 3, 19), 0), (ops.depthwise_conv_2d, (1, 3, 3, 19), 3)]
)
@pytest.mark.parametrize("per_channel", [False, True])
def test_images_of_several_blocks(op, weight_shape, unit_axis, per_channel):
    args = operands("int8", (3, 13, 11, 19), weight_shape, unit_axis, per_channel)
    assert len(np.unique(on_both(op, *args, padding="same", runtime="tflm"))) > 20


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


@pytest.mark.parametrize("types", ["int8", "uint8"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_images_of_several_bands(types, geometry):
    for op, weight_shape, unit_axis in ((ops.conv_2d, (35, 3, 2, 64), 0), (ops.depthwise_conv_2d, (1, 3, 2, 64), 3)):
        args = operands(types, (2, 35, 26, 64), weight_shape, unit_axis, per_channel=True)
        assert len(np.unique(on_both(op, *args, **geometry, runtime="litert_ref"))) > 20


@pytest.mark.parametrize("zero_point", [0, 1, 128, 255])
def test_uint8_weights_at_any_zero_point(zero_point):
    x, weights, bias, _ = operands("uint8", (1, 3, 3, 7), (33, 2, 2, 7), 0, per_channel=False)
    weights = QTensor(weights.data, QParams(2**-7, zero_point, "uint8"))
    got = on_both(ops.conv_2d, x, weights, bias, QParams(0.5, 128, "uint8"), padding="same", runtime="litert_ref")
    assert len(np.unique(got)) > 20


@pytest.mark.parametrize(("runtime", "types"), [("tflm", "int8"), ("litert_xnnpack", "int8"), ("litert_ref", "uint8")])
@pytest.mark.parametrize("op", [ops.conv_2d, ops.depthwise_conv_2d])
def test_shapes_on_either_side_of_each_tile(op, runtime, types):
    """Units about each width of a tile, images with a few rows to spare, and windows that cover the whole image."""
    rng = np.random.default_rng(0)
    for seed, units in enumerate([1, 2, 4, 8, 15, 16, 17, 24, 31, 32, 33, 40, 48, 49, 64, 65, 97] * 4):
        kernel, spare = rng.integers(1, 5, 2), rng.choice([0, 0, 1, 2, 7], 2)
        if op is ops.conv_2d:
            channels = rng.choice([1, 3, 8, 21])
            weight_shape, unit_axis = (units, *kernel, channels), 0
        else:
            channels = units // rng.choice([1, 1, np.gcd(units, 2), units])
            weight_shape, unit_axis = (1, *kernel, units), 3
        args = operands(types, (2, *kernel + spare, channels), weight_shape, unit_axis, per_channel=True, seed=seed)
        options = {"padding": rng.choice(["same", "valid"]).item(), "stride": tuple(rng.integers(1, 3, 2))}
        on_both(op, *args, **options, activation=("none", "relu")[seed % 2], runtime=runtime)


@pytest.mark.parametrize("units", [1, 4, 5, 32, 33, 96, 97])
@pytest.mark.parametrize("depth", [63, 64, 65, 200])
def test_a_few_rows(units, depth):
    args = operands("int8", (3, depth), (units, depth), 0, per_channel=True)
    assert len(np.unique(on_both(ops.fully_connected, *args, runtime="tflm"))) > 1
