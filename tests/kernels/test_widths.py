"""A runtime with word widths of its own, against exact integers."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qarith import DomainError, QParams, QTensor, UnsupportedError, example, ops, runtimes, tflite
from qarith._support.domains import highest_shift
from tests import exact
from tests.kernels.both import on_both, tensor
from tests.random_layers import random_input, random_layer

TFLM = runtimes.get("tflm")
OVERFLOWS = ("wrap", "saturate", "saturate_each")


def accumulated(bias, terms, bits, overflow):
    if overflow != "saturate_each":
        return (exact.wrap if overflow == "wrap" else exact.saturate)(bias + sum(terms), bits)
    acc = exact.saturate(bias, bits)
    for term in terms:
        acc = exact.saturate(acc + term, bits)
    return acc


def output_code(row, weights, bias, scale, output, runtime, rule="double"):
    """`row` is centred, and in the order of `weights`."""
    terms = [int(a) * int(b) for a, b in zip(row.flat, weights.flat, strict=True)]
    acc = accumulated(int(bias), terms, runtime.accumulator_bits, runtime.accumulator_overflow)
    multiplier, shift = exact.decompose(scale, runtime.multiplier_bits)
    rescaled = exact.rescale(acc, multiplier << (32 - runtime.multiplier_bits), shift, rule)
    return exact.saturate(rescaled + output.zero_point, 8 * output.dtype.itemsize)


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize(("dtype", "bits"), [("int8", 12), ("int8", 17), ("int8", 40), ("int16", 25), ("int16", 36)])
def test_fully_connected(overflow, dtype, bits):
    rng = np.random.default_rng(bits)
    runtime = TFLM.replace(accumulator_bits=bits, accumulator_overflow=overflow, multiplier_bits=6)
    x, weights = tensor(rng, (5, 37), dtype, 1), QTensor(rng.integers(-128, 128, (19, 37)), QParams(0.7))
    largest_sum = 2 ** min(bits, 18 if dtype == "int8" else 40)
    bias = rng.integers(-largest_sum, largest_sum, 19).astype(np.int32 if dtype == "int8" else np.int64)
    output = QParams(largest_sum / 2 / np.iinfo(dtype).max, 0, dtype)
    scale, rule = float(weights.qparams.scale) / float(output.scale), "double" if dtype == "int8" else "reduced"
    rows = x.data.astype(int) - x.qparams.zero_point
    units = list(zip(weights.data, bias, strict=True))
    wanted = [[output_code(row, *unit, scale, output, runtime, rule) for unit in units] for row in rows]
    assert on_both(ops.fully_connected, x, weights, bias, output, runtime=runtime).tolist() == wanted
    assert ops.fully_connected(x, weights, bias, output, runtime=TFLM).data.tolist() != wanted


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("depthwise", [False, True])
def test_convolutions(overflow, depthwise):
    rng, output = np.random.default_rng(0), QParams(200, 3)
    runtime = TFLM.replace(accumulator_bits=16, accumulator_overflow=overflow, multiplier_bits=18)
    x, bias, scales = tensor(rng, (1, 4, 5, 3), "int8", 1), rng.integers(-9999, 9999, 3, np.int32), [0.3, 0.5, 0.77]
    kernels = rng.integers(-128, 128, (1 if depthwise else 3, 3, 3, 3))
    weights = QTensor(kernels, QParams(scales, axis=3 if depthwise else 0))
    op = ops.depthwise_conv_2d if depthwise else ops.conv_2d
    got = on_both(op, x, weights, bias, output, padding="same", runtime=runtime)
    padded = np.pad(x.data[0].astype(int) - x.qparams.zero_point, [(1, 1), (1, 1), (0, 0)])
    for row, column, unit in np.ndindex(got.shape[1:]):
        window, scale = padded[row : row + 3, column : column + 3], float(weights.qparams.scale[unit]) / 200
        operands = (window[..., unit], kernels[0, ..., unit]) if depthwise else (window, kernels[unit])
        assert got[0, row, column, unit] == output_code(*operands, bias[unit], scale, output, runtime)


def test_saturation_sees_a_sum_beyond_32_bits():
    x, weights = QTensor([[127, 127]], QParams(1)), QTensor([[127, 127]], QParams(1))
    runtime = TFLM.replace(accumulator_bits=24, accumulator_overflow="saturate")
    assert on_both(ops.fully_connected, x, weights, np.int32([2**31 - 1]), QParams(2**17), runtime=runtime) == [[64]]


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_lstm(overflow, dtype):
    layer, base = random_layer(dtype, gain=3), runtimes.get("litert_ref")
    x = random_input(layer, 2, 1)

    def cell(runtime, backend="cpu"):
        return ops.lstm(x, layer, runtime=runtime, backend=backend).state.cell

    narrow = base.replace(accumulator_bits=13, accumulator_overflow=overflow)
    assert_array_equal(cell(narrow), cell(narrow, "reference"))
    assert not np.array_equal(cell(narrow), cell(base))
    assert_array_equal(cell(narrow.replace(accumulator_bits=24)), cell(base))
    gate, rows = layer.forget_gate, x[:, 0].astype(int) - layer.quantization.input.zero_point
    weights = gate.input_weights.data.astype(int) - gate.input_weights.qparams.zero_point
    units = list(zip(np.asarray(gate.bias).tolist(), weights, strict=True))
    wanted = [[accumulated(bias, (row * unit).tolist(), 13, overflow) for bias, unit in units] for row in rows]
    assert ops.trace(ops.lstm, x, layer, runtime=narrow)["forget_gate.input_acc"][:, 0].tolist() == wanted


def test_a_multiplier_is_rounded_once_from_its_scale():
    # 32 bits would put this scale on a tie of 4 bits, which it lies just below.
    x, weights = QTensor([[[[1]]]], QParams(0.5625 + 9 * 2**-24)), QTensor([[[[1]]]], QParams(1 - 2**-20))

    def multiplier(runtime):
        return ops.constants(ops.conv_2d, x, weights, None, QParams(1), runtime=runtime)["output"]["multiplier"]

    assert (multiplier(TFLM), multiplier(TFLM.replace(multiplier_bits=4))) == (9 << 27, 4 << 28)


@pytest.mark.parametrize("op", [ops.softmax, ops.logistic, ops.tanh])
def test_a_multiplier_that_rounds_up_to_one_keeps_its_operand_in_range(op):
    codes = np.arange(-128, 128).reshape(1, -1)
    got = on_both(op, QTensor(codes, QParams(0.499)), runtime=TFLM.replace(multiplier_bits=6))
    assert_array_equal(got, op(QTensor(codes, QParams(0.5)), runtime="tflm"))


def test_a_multiplier_may_not_round_up_beyond_the_longest_shift():
    x, output = QTensor([[0]], QParams(1)), QParams(1.001 * 2.0 ** -highest_shift("double"))
    assert on_both(ops.fully_connected, x, x, None, output, runtime=TFLM) == [[0]]
    with pytest.raises(UnsupportedError, match="rule double ends at"):
        ops.fully_connected(x, x, None, output, runtime=TFLM.replace(multiplier_bits=4))


def test_a_narrow_multiplier_leaves_the_shifts_of_an_lstm_alone():
    layer, base = random_layer("uint8", gain=3), runtimes.get("litert_ref")
    x = random_input(layer, 4, 3)
    cells = [ops.lstm(x, layer, runtime=each).state.cell for each in (base, base.replace(multiplier_bits=31))]
    assert_array_equal(*cells)


@pytest.mark.parametrize(("bias", "code", "wanted"), [(-200, -128, -64), (200, 127, 64)])
def test_a_sum_that_can_overflow_on_one_side_only(bias, code, wanted):
    x, one = QTensor([[code]], QParams(1)), QTensor([[1]], QParams(1))
    runtime = TFLM.replace(accumulator_bits=9, accumulator_overflow="saturate")
    assert on_both(ops.fully_connected, x, one, np.int32([bias]), QParams(4), runtime=runtime) == [[wanted]]


@pytest.mark.parametrize("base", ["litert_opt", "litert_xnnpack"])
def test_a_whole_model_on_a_saved_record(base):
    x = np.load(example.INPUTS)["input0"][0]

    def outputs(runtime, backend):
        interpreter = tflite.Interpreter(example.MODEL, runtime, backend)
        return interpreter.run(x.reshape(interpreter.get_input_details()[0]["shape"]))[0]

    narrow = runtimes.get(base).replace(accumulator_bits=14, accumulator_overflow="saturate", multiplier_bits=8)
    saved = runtimes.Runtime.from_dict(json.loads(json.dumps(narrow.to_dict())))
    assert saved == narrow
    assert (saved.undelegated.accumulator_bits, saved.undelegated.multiplier_bits) == (14, 8)
    assert_array_equal(outputs(saved, "cpu"), outputs(narrow, "reference"))
    assert not np.array_equal(outputs(narrow, "cpu"), outputs(base, "cpu"))


@pytest.mark.parametrize(
    "widths",
    [{"accumulator_bits": 1}, {"accumulator_bits": 24.0}, {"accumulator_overflow": "clip"}, {"multiplier_bits": 33}],
)
def test_a_wrong_width_is_named(widths):
    with pytest.raises(DomainError, match=next(iter(widths))):
        runtimes.Runtime.from_dict({"base": "tflm", **widths})
