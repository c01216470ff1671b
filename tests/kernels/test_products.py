"""Grouped, transposed and float convolutions, BATCH_MATMUL and SVDF, against sums written out term by term."""

from itertools import product

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, ops
from qarith.ops.spec import spec_of
from qarith.runtimes import get
from tests.kernels.both import accepted, assert_same, on_both, qparams, tensor
from tests.kernels.test_weighted import TYPES, operands

UNIT, WIDE_UNIT = QParams(1), QParams(1, 0, "int16")
# Kernel, stride, padding, and what is added to the usual size.
TRANSPOSED = [
    ((3, 3), (2, 2), "same", 0),
    ((4, 5), (2, 3), "same", -1),
    ((3, 3), (3, 3), "same", -2),
    ((1, 2), (2, 3), "same", 0),
    ((2, 1), (3, 2), "valid", 1),
    ((5, 2), (1, 1), "valid", 0),
]


def small(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape)


def scattered(x, weights, stride, padding, size):
    sides = list(zip(x.shape[1:3], weights.shape[1:3], stride, size, strict=True))
    full = np.zeros((len(x), *(count * step + taps for count, taps, step, _ in sides), len(weights)))
    for row, column in np.ndindex(x.shape[1:3]):
        patch = np.einsum("nc,uijc->niju", x[:, row, column], weights)
        full[:, row * stride[0] :, column * stride[1] :][:, : weights.shape[1], : weights.shape[2]] += patch
    top, left = (max((n - 1) * step + taps - out, 0) // 2 if padding == "same" else 0 for n, taps, step, out in sides)
    return full[:, top : top + size[0], left : left + size[1]]


@pytest.mark.parametrize(("kernel", "stride", "padding", "slack"), TRANSPOSED)
def test_transposed_geometry(kernel, stride, padding, slack):
    x, weights, bias = small(2, 3, 2, 3), small(5, *kernel, 3), small(5)
    usual = ops.transpose_conv(x * 1.0, weights * 1.0, stride=stride, padding=padding, backend="reference").shape[1:3]
    options = {"stride": stride, "padding": padding, "output_size": tuple(side + slack for side in usual)}
    expected = scattered(x, weights, *options.values()) + bias
    assert (on_both(ops.transpose_conv, x * 1.0, weights * 1.0, bias, **options) == expected).all()
    for zero_point in (9, -9):
        codes = QTensor(x + zero_point, QParams(1, zero_point)), QTensor(weights, UNIT), bias, UNIT
        assert (on_both(ops.transpose_conv, *codes, **options, runtime="tflm") == expected).all()


@pytest.mark.parametrize(("runtime", "types"), sorted(set(accepted("transpose_conv", *TYPES)) - {("tflm", "int16")}))
def test_transposed_rounding(runtime, types):
    args = operands(types, (1, 3, 3, 3), (11, 3, 3, 3), 0, per_channel=True)
    assert len(np.unique(on_both(ops.transpose_conv, *args, stride=2, runtime=runtime))) > 20


@pytest.mark.parametrize(("dtype", "ties_up"), [("int8", [8, 8]), ("uint8", [11, 5])])
def test_the_vectors_of_litert_run_over_channels_or_over_the_whole_output(dtype, ties_up):
    """-0.5 goes up to 0 in a vector, and away to -1 in the tail."""
    zero = QParams(1, 100, dtype)
    weights = QTensor(np.ones((11, 1, 1, 1), int), QParams(0.25, 0, dtype))
    got = on_both(
        ops.transpose_conv, QTensor(np.full((1, 1, 2, 1), 98), zero), weights, None, zero, runtime="litert_opt"
    )
    assert got[0, 0].tolist() == [[100] * count + [99] * (11 - count) for count in ties_up]


def test_the_span_of_a_transposed_sum_counts_only_taps_that_meet_pixels():
    x, weights = QTensor(np.zeros((1, 4, 4, 1), int), UNIT), QTensor(np.ones((1, 3, 3, 1), int), UNIT)
    call = spec_of(ops.transpose_conv).call(x, weights, None, UNIT, stride=2, runtime="tflm")
    assert [stage.span.peak() for stage in call.plan.spans(*call.inputs)] == [4 * 128]


@pytest.mark.parametrize(
    ("kernel", "options", "reason"),
    [
        ((4, 4), {"padding": "same", "stride": 2}, "top padding"),
        ((3, 3), {"stride": 2, "output_size": (8, 7)}, "beyond the last pixel"),
        ((1, 2), {"stride": 2}, "past the end"),
        ((1, 1), {"stride": (1, 2)}, "scratch memory"),
    ],
)
def test_cmsis_nn_is_refused_only_where_it_scatters(kernel, options, reason):
    def run(channels):
        args = operands("int8", (1, 3, 3, channels), (2, *kernel, channels), 0, per_channel=True)
        return ops.transpose_conv(*args, **options, runtime="tflm_cmsis_nn", backend="reference")

    assert run(17).shape[3] == 2
    with pytest.raises(UnsupportedError, match=reason):
        run(16)


def test_cmsis_nn_scatters_any_number_of_channels_from_a_stride_of_3():
    args = operands("int8", (1, 3, 3, 17), (2, 5, 5, 17), 0, per_channel=True)
    with pytest.raises(UnsupportedError, match="top padding"):
        ops.transpose_conv(*args, padding="same", stride=3, runtime="tflm_cmsis_nn", backend="reference")


@pytest.mark.parametrize(
    ("runtime", "code", "hazards"), [("tflm", 0, []), ("tflm_cmsis_nn", -5, ["activation_ignored"])]
)
def test_cmsis_nn_ignores_the_activation_of_a_transposed_convolution(runtime, code, hazards):
    args, spec = (QTensor([[[[-5]]]], UNIT), QTensor([[[[1]]]], UNIT), [0], UNIT), spec_of(ops.transpose_conv)
    assert on_both(ops.transpose_conv, *args, activation="relu", runtime=runtime).item() == code
    assert [found.id for found in spec.hazards(spec.bind(*args, activation="relu"), get(runtime))] == hazards


@pytest.mark.parametrize(("groups", "channels", "units"), [(2, 3, 1), (3, 5, 19), (4, 1, 3), (2, 8, 16)])
def test_groups_are_convolutions_side_by_side(groups, channels, units):
    x, weights, bias = small(2, 5, 6, groups * channels), small(groups * units, 2, 3, channels), small(groups * units)
    options = {"padding": "same", "stride": (2, 1), "dilation": (1, 2)}
    parts = zip(np.split(x * 1.0, groups, axis=3), np.split(weights * 1.0, groups), np.split(bias, groups), strict=True)
    expected = np.concatenate([ops.conv_2d(*part, **options, backend="reference") for part in parts], axis=3)
    assert (on_both(ops.conv_2d, x * 1.0, weights * 1.0, bias, **options) == expected).all()
    codes = QTensor(x - 7, QParams(1, -7)), QTensor(weights, UNIT), bias, UNIT
    assert (on_both(ops.conv_2d, *codes, **options, runtime="litert_opt") == expected.clip(-128, 127)).all()


@pytest.mark.parametrize(("channels", "units"), [(1, 11), (19, 19), (3, 12)])
def test_float_depthwise(channels, units):
    x, weights, bias = small(2, 4, 5, channels) / 4, small(1, 2, 3, units) / 2, small(units)
    repeated = x.repeat(units // channels, axis=3)
    expected = bias + sum(repeated[:, i : i + 3, j : j + 3] * weights[0, i, j] for i, j in np.ndindex(2, 3))
    assert (on_both(ops.depthwise_conv_2d, x, weights, bias, activation="relu6") == expected.clip(0, 6)).all()


def test_a_depthwise_sum_of_int16_beyond_32_bits():
    x, weights = QTensor(np.full((1, 25, 25, 2), 32767), WIDE_UNIT), QTensor(np.full((1, 25, 25, 2), 127), UNIT)
    got = on_both(ops.depthwise_conv_2d, x, weights, np.zeros(2, np.int64), QParams(2**20, 0, "int16"), runtime="tflm")
    assert got.ravel().tolist() == [round(625 * 32767 * 127 / 2**20)] * 2


def test_xnnpack_takes_int4_rows_of_whole_bytes():
    """It rounds 0.5 to even, and its fallback rounds up."""

    def tie(depth, bits):
        x, weights = QTensor([[1] + [0] * (depth - 1)], UNIT), QTensor([[1] * depth], QParams(0.5))
        return ops.fully_connected(x, weights, None, UNIT, weight_bits=bits, runtime="litert_xnnpack").data.item()

    assert [tie(3, 8), tie(2, 4), tie(3, 4)] == [0, 0, 1]
    with pytest.raises(DomainError, match="-8 to 7"):
        ops.fully_connected(QTensor([[1]], UNIT), QTensor([[8]], UNIT), None, UNIT, weight_bits=4, runtime="tflm")


def test_xnnpack_sums_int4_products_in_28_bits():
    args = QTensor([[1, 0]], UNIT), QTensor([[1, 1]] * 2, UNIT), [2**27 - 2, 2**27 - 1], QParams(2**21)
    assert on_both(ops.fully_connected, *args, weight_bits=4, runtime="litert_xnnpack").tolist() == [[64, -64]]
    assert on_both(ops.fully_connected, *args, runtime="litert_xnnpack").tolist() == [[64, 64]]


@pytest.mark.parametrize(("overflow", "expected"), [("wrap", 0), ("saturate", 0), ("saturate_each", -7)])
def test_batch_matmul_in_a_users_accumulator(overflow, expected):
    mine = get("tflm").replace(accumulator_bits=8, accumulator_overflow=overflow)
    a, b = QTensor([[67, 67, -67, -67]], UNIT), QTensor([[1]] * 4, UNIT)
    assert on_both(ops.batch_matmul, a, b, UNIT, runtime=mine).item() == expected


@pytest.mark.parametrize(("swaps_a", "swaps_b"), list(product((False, True), repeat=2)))
@pytest.mark.parametrize(("left", "right"), [((2, 1, 37, 7), (3, 7, 70)), ((1, 1), (2, 1, 1)), ((3, 0), (0, 2))])
def test_batch_matmul_geometry(left, right, swaps_a, swaps_b):
    a, b = small(*left), small(*right)
    options, expected = {"transpose_a": swaps_a, "transpose_b": swaps_b}, a @ b
    a, b = a.swapaxes(-1, -2) if swaps_a else a, b.swapaxes(-1, -2) if swaps_b else b
    assert (on_both(ops.batch_matmul, a * 1.0, b * 1.0, **options) == expected).all()
    codes = QTensor(a + 5, QParams(1, 5)), QTensor(b - 120, QParams(1, -120)), UNIT
    assert (on_both(ops.batch_matmul, *codes, **options, runtime="tflm") == expected).all()


@pytest.mark.parametrize(("left", "right"), [("int8", "int8"), ("int16", "int8"), ("int16", "int16")])
def test_batch_matmul_at_full_range(left, right):
    rng = np.random.default_rng(0)
    b = tensor(rng, (2, 301, 19), right, 1) if left == right else QTensor(tensor(rng, (301, 19), right, 1).data, UNIT)
    output = qparams(rng, left, 40 * np.iinfo(right).max)
    got = on_both(ops.batch_matmul, tensor(rng, (2, 9, 301), left, 1), b, output, runtime="litert_ref")
    assert len(np.unique(got)) > 20


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_xnnpack_on_arm_has_no_one_result_where_the_lowest_codes_meet_twice(backend):
    def run(*column):
        a, b = QTensor([[-128, -128]], UNIT), QTensor([column], UNIT)
        return ops.batch_matmul(a, b, QParams(512), transpose_b=True, runtime="litert_xnnpack_arm64", backend=backend)

    assert run(-128, -127).data.item() == 64
    with pytest.raises(UnsupportedError, match="-128 meets -128 twice"):
        run(-128, -128)


def test_each_thread_of_a_batch_matmul_packs_the_right_side(threads):
    threads(2)
    a, b = small(64, 96, 128).astype(np.float32), small(128, 128).astype(np.float32)
    assert (ops.batch_matmul(a, b) == a @ b).all()


def test_batch_matmul_of_the_lowest_int16():
    lowest = QTensor(np.full((600, 600), -32768), WIDE_UNIT)
    row = QTensor(lowest.data[:1], WIDE_UNIT)
    assert (on_both(ops.batch_matmul, row, lowest, QParams(2**30, 0, "int16"), runtime="tflm") == 600).all()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(("rank", "memory"), [(1, 1), (2, 3)])
def test_svdf_filters_its_features_over_time(backend, rank, memory):
    xs, weights, taps, bias = small(5, 2, 3) // 2, small(6, 3), small(6, memory), small(6 // rank)
    features = np.concatenate([np.zeros((memory - 1, 2, 6)), xs @ weights.T])
    state, codes = np.zeros((2, 6 * memory)), QTensor(np.zeros((2, 6 * memory), int), WIDE_UNIT)
    for time, x in enumerate(xs):
        expected = np.einsum("tnf,ft->nf", features[time : time + memory], taps).reshape(2, -1, rank).sum(axis=2) + bias
        y, state = ops.svdf(x * 1.0, weights * 1.0, taps * 1.0, bias, state, rank=rank, backend=backend)
        assert_same(y, np.maximum(expected, 0).astype(np.float32))
        constants = QTensor(weights, UNIT), QTensor(taps, WIDE_UNIT), bias
        options = {"rank": rank, "runtime": "litert_ref", "backend": backend}
        y, codes = ops.svdf(QTensor(x + 3, QParams(1, 3)), *constants, codes, UNIT, **options)
        assert (y.data == expected).all()
        assert (codes.data == state).all()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("runtime", "zero_point", "kept", "hazards"),
    [
        ("tflm", 0, 127, []),
        ("tflm", 10, 127 + 10 - 256, ["state_zero_point"]),
        ("tflm_cmsis_nn", 0, 200 - 256, ["state_wraps"]),
        ("tflm_cmsis_nn", 10, 200 - 256, ["state_zero_point", "state_wraps"]),
    ],
)
def test_a_feature_of_200_in_an_int8_state(backend, runtime, zero_point, kept, hazards):
    x, two, state = QTensor([[100]], UNIT), QTensor([[2]], UNIT), QTensor([[0]], QParams(1, zero_point))
    args, spec = (x, two, two, [0], state, QParams(1, -128)), spec_of(ops.svdf)
    assert ops.svdf(*args, runtime=runtime, backend=backend)[1].data.item() == kept
    assert [found.id for found in spec.hazards(spec.with_defaults(spec.bind(*args)), get(runtime))] == hazards
