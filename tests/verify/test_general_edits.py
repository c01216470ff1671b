"""Mistakes that no list holds: each is planted in a kernel of the tests' own, and must be told with its number."""

from functools import partial

import numpy as np
import pytest

from qarith import QParams, QTensor, fixedpoint, ops, reference, verify
from qarith.verify.primitives import PRIMITIVES
from tests.random_layers import random_input, random_layer
from tests.verify import corruptions, planted, planted_recurrent
from tests.verify.planted import named, wrap

RNG = np.random.default_rng(11)
TFLM = {"runtime": "tflm"}
ACC = RNG.integers(-30000, 30000, (300, 19))
X, WEIGHTS = RNG.integers(-128, 128, (12, 30)), RNG.integers(-127, 128, (10, 30))
BIAS = RNG.integers(-4000, 4000, 10)
DENSE = QTensor(X, QParams(2**-4, -11)), QTensor(WEIGHTS, QParams(2**-7)), BIAS, QParams(0.75, 5)
IMAGE = QTensor(RNG.integers(-128, 128, (2, 7, 6, 4)), QParams(0.05, -11))


def told(report):
    return "\n".join(f"{cause}: {cause.explanation}" for cause in report.causes)


def sums(x=X, weights=WEIGHTS):
    return (x + 11) @ weights.T


def saturated_after_each_term(bits):
    total = np.broadcast_to(BIAS, (12, 10))
    for column in range(30):
        total = np.clip(
            total + np.outer(X[:, column] + 11, WEIGHTS[:, column]), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        )
    return total


@pytest.mark.parametrize(
    ("acc", "words"),
    [
        (wrap(sums() + BIAS, 15), "narrow_word: The accumulator wraps at 15 bits"),
        (saturated_after_each_term(16), "running total that must saturate at 16 bits"),
        (sums() + wrap(BIAS, 12), "bias (product.bias) wraps at 12 bits"),
        (sums(weights=WEIGHTS >> 2 << 2) + BIAS, "low 2 bits are cleared"),
        (sums() + 2 * BIAS, "bias (product.bias) is doubled"),
        ((X - 5) @ WEIGHTS.T + BIAS, "has the value of output"),
        ((X + 37) @ WEIGHTS.T + BIAS, "acts as -37, not -11"),
        (sums() + np.append(0, BIAS[:-1]), "comes 1 channel late"),
        (sums(weights=np.append(WEIGHTS, [0] * 20).reshape(10, 32)[:, :30]) + BIAS, "has a pitch of"),
        (sums(X[:, :-1], WEIGHTS[:, :-1]) + BIAS, "leaves out its last term"),
        (sums().cumsum(axis=0) + BIAS, "not cleared from row to row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_in_a_fully_connected_layer(acc, words):
    got = planted.requantize(acc, 2**-11 / 0.75, 5)
    assert words in told(verify.diagnose(got, ops.fully_connected, *DENSE, **TFLM))


def test_a_multiplier_is_solved_for():
    got = planted.requantize(ACC, 0x5B200000 * 2.0**-39, 5)
    report = verify.diagnose(got, ops.requantize_fixed, ACC, 0x5A830000, -8, 5)
    assert "The multiplier acts as 0x5b200000, not 0x5a830000" in told(report)


def pooled(padded, divide):
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return divide(windows.sum(axis=(4, 5)))


def test_a_border_that_is_clamped():
    padded = np.pad(IMAGE.data.astype(int), [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    got = pooled(padded, lambda total: planted.divide(total + 4 * np.sign(total), 9))
    report = verify.diagnose(got, ops.average_pool_2d, IMAGE, size=3, stride=1, padding="same", **TFLM)
    assert "wrong_index: The padding repeats the nearest cell." in told(report)


def test_a_division_by_a_reciprocal():
    got = pooled(IMAGE.data.astype(int), lambda total: total * 29 >> 8)
    assert "a product with 2^8 / n, rounded up" in told(
        verify.diagnose(got, ops.average_pool_2d, IMAGE, size=3, stride=1, **TFLM)
    )


def test_a_function_of_straight_lines():
    x = np.arange(-32768, 32768, 17)
    got = np.interp(x, [-9000, -3000, 3000, 9000], [-32768, -21000, 21000, 32767]) // 1
    report = verify.diagnose(got, ops.tanh, QTensor(x, QParams(2**-12, 0, "int16")), **TFLM)
    assert "piecewise linear: 5 straight lines" in told(report)


def test_an_operator_that_verify_knows_nothing_of():
    got = ops.mean(QTensor(IMAGE.data, QParams(0.05, 0)), (1, 2), QParams(0.02, 3), backend="reference", **TFLM)
    assert ("zero_point_dropped",) in named(verify.diagnose(got, ops.mean, IMAGE, (1, 2), QParams(0.02, 3), **TFLM))


def test_several_outputs():
    right = ops.unpack(IMAGE, axis=0)
    assert verify.diagnose(right, ops.unpack, IMAGE, axis=0).ok
    assert verify.diagnose(right[::-1], ops.unpack, IMAGE, axis=0).mismatches > 300


def test_a_state_that_leaks_into_the_next_sequence():
    layer, memory = random_layer(inputs=4, cells=6), {}
    x = random_input(layer, 3, 4)
    got = np.concatenate([planted_recurrent.lstm(row[None], layer, memory=memory) for row in np.asarray(x)])
    assert "from each sequence of the batch to the next" in told(verify.diagnose(got, ops.lstm, x, layer, **TFLM))


@pytest.mark.parametrize("number", range(8))
def test_random_damage_has_no_cause(number):
    report = corruptions.diagnosed(number)
    assert report.mismatches
    assert not report.causes


def test_a_saturated_output_cannot_tell():
    report = verify.diagnose(np.where(ACC < 0, -128, 127), ops.requantize_fixed, ACC | 1, 0x5A830000, -8, 5)
    assert not report.causes
    assert "too little to tell" in str(report)
    assert "The output is saturated" in str(report)
    assert len(np.unique(ops.requantize_fixed(**report.separating_input, backend="reference"))) > 20


def test_pointers_without_a_cause():
    options = {"size": 2, "stride": 2, "padding": "same", **TFLM}
    got = ops.max_pool_2d(IMAGE, backend="reference", **options).data.copy()
    got[:, -1] = RNG.integers(-128, 128, got[:, -1].shape)
    report = verify.diagnose(got, ops.max_pool_2d, IMAGE, **options)
    assert "only in the bottom row, where the window meets the padding" in str(report)
    got = planted.requantize(ACC, 0.005, 5) * np.isin(np.arange(300), (0, 7))[:, None]
    assert "Only rows 0, 7 are right, and the rest are all 0" in str(
        verify.diagnose(got, ops.requantize, ACC, 0.005, 5)
    )


def test_a_wrapped_value_has_no_direction():
    right = planted.requantize(ACC, 0.005, 5)
    assert "toward zero" not in str(verify.diagnose(np.where(right == -128, 127, right), ops.requantize, ACC, 0.005, 5))


def test_impulses_show_what_reaches_an_output():
    def kernel(x, weights, bias, output):
        codes = x.data.copy()
        codes[:, 3] = codes[:, 1]
        return ops.fully_connected(QTensor(codes, x.qparams), weights, bias, output, backend="reference", **TFLM)

    report = verify.check(kernel, ops.fully_connected, cases=1, **TFLM)
    assert not report.causes
    assert ", 3], and does not." in str(report)


def test_check_reaches_a_narrow_sum():
    def kernel(x, output):
        windows = np.lib.stride_tricks.sliding_window_view(x.data.astype(int), (5, 5), axis=(1, 2))
        total = wrap(windows.sum(axis=(4, 5)), 12)
        return planted.divide(total + 12 * np.sign(total), 25)

    assert "wraps at 12 bits" in told(verify.check(kernel, ops.average_pool_2d, size=5, stride=1, **TFLM))


def test_check_tells_a_float_softmax_from_the_fixed_point_one():
    def kernel(x, output):
        exponentials = np.exp(x.dequantize() - x.dequantize().max(axis=-1, keepdims=True))
        return np.minimum(np.rint(256 * exponentials / exponentials.sum(axis=-1, keepdims=True)) - 128, 127)

    assert not verify.check(kernel, ops.softmax, **TFLM).ok


def test_a_pass_says_what_it_is_worth():
    report = verify.check(planted.requantize, ops.requantize).to_dict()
    (table,) = report["tables"]
    assert ["rescaled", 32, None, "both"] in table["rows"]
    assert ["output", 8, "both", None] in table["rows"]
    assert "left_shift_saturates" in report["notes"][-1]
    assert "rule:single" not in report["notes"][-1]


@pytest.mark.parametrize("name", PRIMITIVES)
def test_each_primitive_passes_its_own_check(name):
    assert verify.check(vars(reference)[name], vars(fixedpoint)[name], cases=13).ok


@pytest.mark.parametrize(
    ("kernel", "op", "id"),
    [
        (partial(planted.shift_right, mode="half_up"), fixedpoint.rounding_divide_by_pot, "rounding:half_up"),
        (lambda a, b: wrap(a + b), fixedpoint.saturating_add, "wrap_instead_of_clamp"),
        (
            lambda a, b: wrap(a * b + 2**30 >> 31),
            fixedpoint.saturating_rounding_doubling_high_mul,
            "wrap_instead_of_clamp",
        ),
    ],
)
def test_a_mistake_in_a_primitive(kernel, op, id):
    assert (id,) in named(verify.check(lambda *args: kernel(*map(np.int64, args)), op))


def test_a_runtime_is_named_only_for_its_own_bits():
    """2^32 overflows in litert_opt as it does in litert_ref, and neither gives 255."""
    x, qparams = np.full(8, 2.0**32, np.float32), QParams(0.5, 1, "uint8")
    for cause in verify.diagnose([255] * 8, ops.quantize, x, qparams, runtime="litert_ref").causes:
        for name in (id.removeprefix("runtime:") for id in cause.ids if id.startswith("runtime:")):
            assert (ops.quantize(x, qparams, runtime=name, backend="reference").data == 255).all()


def test_single_rounding_is_named_beside_a_runtime_that_fits():
    weights = RNG.integers(-127, 128, (200, 30))
    multiplier, shift = reference.quantize_multiplier(2**-11 / 0.0751)
    got = np.clip((sums(weights=weights) * int(multiplier) + (1 << 30 - int(shift)) >> 31 - int(shift)) + 5, -128, 127)
    args = DENSE[0], QTensor(weights, QParams(2**-7)), None, QParams(0.0751, 5)
    assert {("rule:single",), ("runtime:litert_xnnpack",)} <= set(
        named(verify.diagnose(got, ops.fully_connected, *args, **TFLM))
    )
