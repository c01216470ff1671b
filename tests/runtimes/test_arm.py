"""Where the Arm runtimes part or give garbage: the refusals, the hazards, and both back ends at the edges."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from qarith import QParams, QTensor, UnsupportedError, ops, runtimes, tflite
from qarith.verify.models import inspect_model
from scripts import aimed_models
from tests.kernels.both import assert_same, on_both
from tests.random_layers import random_input, random_layer

CMSIS_NN, UNIT, WIDE_UNIT = "tflm_cmsis_nn", QParams(1), QParams(1, 0, "int16")
BYTES = QParams(1, 128, "uint8")


def ones(*shape, qparams=UNIT):
    return QTensor(np.ones(shape, qparams.dtype), qparams)


def line(length, taps, channels=4, **options):
    arguments = ones(1, 1, length, channels), ones(2, 1, taps, channels), np.zeros(2, np.int32), UNIT
    return ops.conv_2d, arguments, options


def dense(x, weights, bias=None, output=None, **options):
    return ops.fully_connected, (x, weights, bias, output or x.qparams), options


def model_of(op, arguments, options):
    model, (inputs,) = aimed_models.call(op, *arguments, **options, runtime="tflm")
    return model, inputs


@cache
def _hazards(file):
    return inspect_model(file).to_dict()["hazards"]


def hazards_on(runtime, call):
    found = _hazards(model_of(*call)[0].to_bytes())
    return {hazard["id"]: hazard for hazard in found if runtime in hazard["runtimes"]}


SILENT_FAULTS = {
    "reads the int32 bias as int64": dense(ones(1, 3, qparams=WIDE_UNIT), ones(2, 3), np.zeros(2, np.int32)),
    "Helium .* last input columns": line(8, 3, stride=2),
    "Helium .* 3 or more columns": line(9, 5, stride=2, padding="same"),
    "3 or more columns": line(9, 4, stride=2, padding="same"),
    "swaps the two axes": (ops.transpose, (ones(2, 3), [0, 1]), {}),
    "Helium .* swaps the last two": (ops.transpose, (ones(1, 2, 3, 4), [0, 1, 2, 3]), {}),
    "stale memory": (ops.pad, (ones(1, 1, 2, 2, 2), [[0, 1]] * 5), {}),
    "drops the weights' zero point": dense(ones(1, 2, 4), ones(3, 4, qparams=QParams(1, 3)), keep_num_dims=True),
    "more than six axes": (ops.tanh, (ones(*[1] * 7), QParams(1 / 128)), {}),
}


@pytest.mark.parametrize("reason", SILENT_FAULTS)
def test_a_silent_fault_is_refused_with_its_reason_and_is_a_hazard(reason):
    model, _ = model_of(*SILENT_FAULTS[reason])
    with pytest.raises(UnsupportedError, match=rf"{reason}.*would do: tflm, "):
        tflite.Interpreter(model, CMSIS_NN, "reference")
    assert hazards_on(CMSIS_NN, SILENT_FAULTS[reason])["silent_fault"]["advice"]
    assert "silent_fault" not in hazards_on("tflm", SILENT_FAULTS[reason])


@pytest.mark.parametrize(
    "call",
    [
        line(9, 3, stride=2),
        line(8, 3, channels=3, stride=2),
        line(8, 1, stride=2),
        line(8, 3, stride=2, dilation=2),
        line(9, 5, padding="same"),
        line(9, 3, stride=2, padding="same"),
        (ops.transpose, (ones(2, 3, 4), [0, 1, 2]), {}),
        (ops.transpose, (ones(2, 3, qparams=WIDE_UNIT), [0, 1]), {}),
    ],
)
def test_the_neighbours_of_a_fault_give_tflms_bits(call):
    model, inputs = model_of(*call)
    assert_same(*(tflite.Interpreter(model, name, "reference").run(*inputs)[0] for name in (CMSIS_NN, "tflm")))
    assert hazards_on(CMSIS_NN, call) == {}


@pytest.mark.parametrize(
    ("hazard", "call"),
    [
        ("assertion", dense(ones(1, 2, 4), ones(3, 4), keep_num_dims=True)),
        ("assertion", dense(ones(3), ones(2, 3), keep_num_dims=True)),
        (
            "softmax_wrap",
            (ops.softmax, (ones(2, 1, qparams=QParams(1e-3, 0, "int16")), QParams(2**-15, 0, "int16")), {}),
        ),
        ("input_fault", dense(ones(1, 512, qparams=WIDE_UNIT), QTensor([[-128] * 512], QParams(2**-20)))),
    ],
)
def test_hazards_of_calls_that_are_predicted(hazard, call):
    assert set(hazards_on(CMSIS_NN, call)) - set(hazards_on("tflm", call)) == {hazard}


def test_a_long_softmax_is_a_hazard_where_its_sum_is_in_fixed_point():
    short, long = ((ops.softmax, (ones(1, n, qparams=QParams(0.1)), QParams(1 / 256, -128)), {}) for n in (511, 512))
    found = [hazards_on(CMSIS_NN, short), hazards_on(CMSIS_NN, long), hazards_on("litert_opt_arm64", long)]
    assert list(map(list, found)) == [[], ["softmax_sum"], []]


def codes_with(lowest, places, depth, qparams, rows=2):
    codes = np.full((rows, depth), qparams.zero_point + 1)
    codes[:, places] = lowest
    return QTensor(codes, qparams)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("runtime", "qparams", "depth", "places", "harmless"),
    [
        ("litert_opt_arm64", BYTES, 32, [17, 25], [9, 17]),
        ("litert_opt_arm64", UNIT, 11, [2, 10], [2, 9]),
        ("litert_xnnpack_arm64", UNIT, 11, [2, 9], [2]),
    ],
)
def test_only_the_inputs_on_which_cores_part_are_refused(runtime, qparams, depth, places, harmless, backend):
    lowest = qparams.zero_point - 128
    weights, output = codes_with(lowest, places + harmless, depth, qparams, 4), QParams(512, 0, qparams.dtype)

    def run(places, runtime=runtime):
        x = codes_with(lowest, places, depth, qparams)
        return ops.fully_connected(x, weights, None, output, runtime=runtime, backend=backend)

    assert_same(run(harmless), run(harmless, "litert_ref"))
    with pytest.raises(UnsupportedError, match="no one result for this input"):
        run(places)


def test_the_zero_points_that_pad_a_row_can_be_lowest_codes():
    unsigned = QParams(1, 0, "uint8")
    x, weights = (codes_with(0, [5], 11, unsigned, rows) for rows in (2, 4))
    with pytest.raises(UnsupportedError, match="no one result for this input"):
        ops.fully_connected(x, weights, None, unsigned, runtime="litert_opt_arm64")


def test_the_bias_of_a_16x8_lstm_starts_in_the_narrow_part_of_its_sum():
    layer = random_layer("int16", 2, 4)
    layer = replace(layer, cell_gate=replace(layer.cell_gate, bias=np.full(4, 2**32)))
    with pytest.raises(UnsupportedError, match="plain, DSP and Helium"):
        ops.lstm(random_input(layer, 1, 1), layer, runtime=CMSIS_NN, backend="reference")


def test_a_deep_16x8_convolution_is_refused_only_at_the_last_of_an_odd_number_of_pixels():
    weights = QTensor(np.full((1, 1, 1, 600), 127), QParams(2**-20))

    def run(loud_pixels):
        x = QTensor(np.multiply.outer([[loud_pixels]], [32767] * 600), WIDE_UNIT)
        return on_both(ops.conv_2d, x, weights, np.zeros(1, np.int64), WIDE_UNIT, runtime=CMSIS_NN).ravel().tolist()

    assert run([1, 1]) == run([1, 1, 0])[:2] == [round(600 * 127 * 32767 / 2**20)] * 2
    with pytest.raises(UnsupportedError, match="plain, DSP and Helium"):
        run([0, 0, 1])


def one_unit(accumulators, qparams, scale, runtime, bias_type):
    """FULLY_CONNECTED on two rows of zeros, with each accumulator as a bias."""
    x, weights = (QTensor(np.zeros((rows, 1), int), q) for rows, q in zip((2, len(accumulators)), qparams, strict=True))
    output = QParams(1 / scale, 0, x.dtype)
    return on_both(ops.fully_connected, x, weights, np.array(accumulators, bias_type), output, runtime=runtime)[0]


def test_cmsis_nn_narrows_a_wide_result_one_bit_before_tflm():
    sums = [2**30 - 1, 2**30, -(2**30) - 1, 2**31 + 5]
    got = {name: one_unit(sums, (WIDE_UNIT, UNIT), 1, name, np.int64).tolist() for name in ("tflm", CMSIS_NN)}
    assert got == {"tflm": [32767, 32767, -32768, -32768], CMSIS_NN: [32767, -32768, 32767, 5]}


def test_the_optimized_kernels_shift_left_by_one_place_more():
    got = one_unit([2**30 - 1, 2**30, -(2**30) - 1, -3], (UNIT, UNIT), 0.5, "litert_opt_arm64", np.int32)
    assert got.tolist() == [127, -128, 127, -1]


@pytest.mark.parametrize("scale", [3e-4, 0.25, 0.5 - 2**-20, 0.7, 1, 200])
def test_the_cortex_a53s_two_passes_are_its_formula(scale):
    sums = [*np.linspace(-3 / scale, 300 / scale, 200).astype(int), 2**31 - 1, -(2**31), 2**24 + 1]
    got = one_unit(sums, [QParams(1, 0, "uint8")] * 2, scale, "litert_xnnpack_arm64_a53", np.int32)
    assert np.abs(got - np.clip(np.multiply(sums, scale), 0, 255)).max() <= 1


@pytest.mark.parametrize(
    ("runtime", "want"), [("litert_ref_arm64", [3, -128, -128]), ("litert_xnnpack_arm64", [3, 127, -128])]
)
def test_arm_converts_nan_to_zero_and_saturates_an_infinity(runtime, want):
    assert on_both(ops.quantize, np.float32([np.nan, np.inf, -np.inf]), QParams(1, 3), runtime=runtime).tolist() == want


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_cmsis_nn_neither_reads_nor_writes_the_state(backend):
    layer = random_layer("int8")
    x = random_input(layer, 2, 5)
    state = ops.lstm(x, layer, runtime="tflm", backend=backend).state
    given, fresh = (ops.lstm(x, layer, runtime=CMSIS_NN, state=each, backend=backend) for each in (state, None))
    assert_same(given.output, fresh.output)
    assert_same(given.state.cell, state.cell)
    assert np.any(state.cell.data)


def lstm_on_both(x, layer, runtime, **options):
    results = [ops.lstm(x, layer, runtime=runtime, backend=b, **options).output.data for b in ("cpu", "reference")]
    assert_same(*results)
    return results[0]


@pytest.mark.parametrize(("width", "same"), [("outputs", False), ("cells", True)])
def test_a_peephole_over_all_cells_does_not_depend_on_the_layout(width, same):
    layer = random_layer("int8", 5, 37, 9, peephole=True, projection=True)
    x, runtime = random_input(layer, 4, 6), runtimes.get("litert_ref").replace(lstm={"peephole_width": width})
    by_time = lstm_on_both(x.swapaxes(0, 1), layer, runtime, time_major=True).swapaxes(0, 1)
    assert np.array_equal(by_time, lstm_on_both(x, layer, runtime)) == same


def test_litert_gives_the_hidden_zero_point_the_opposite_sign():
    plain = random_layer("int8", 5, 19, 9, projection=True, gain=4)
    x, mended = random_input(plain, 4, 6), runtimes.get("litert_ref").replace(lstm={"negates_hidden_zero_point": False})

    def run(zero_point, runtime):
        signals = replace(plain.quantization, hidden=QParams(plain.quantization.hidden.scale, zero_point))
        return lstm_on_both(x, replace(plain, quantization=signals), runtime)

    assert np.array_equal(run(100, "litert_ref"), run(-100, mended))
    assert not np.array_equal(run(100, "litert_ref"), run(100, mended))
