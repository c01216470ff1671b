"""Every catalogued mistake is planted in a kernel of the tests' own, and must be caught and named."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given

from qarith import DomainError, QParams, UnsupportedError, ops, reference, runtimes, verify
from qarith.verify import strategies
from qarith.verify.cases import CASES, directed_cases, operator_named
from qarith.verify.edits.known import KNOWN
from qarith.verify.parts import same_plan
from tests.random_layers import random_layer
from tests.verify import planted, planted_recurrent
from tests.verify.planted import named
from tests.verify.specs import usual_options

TFLM = {"runtime": "tflm"}
# For each kernel: its operator, the options, and the mistakes to plant in it.
KERNELS = {
    planted.requantize: (
        ops.requantize,
        {},
        """rule:single rule:double_up rule:float32 rule:float64 rule:reduced rounding:half_up rounding:half_even
        rounding:floor rounding:trunc zero_point_dropped zero_point_negated zero_point_doubled zero_point_off_by_one
        zero_point_before_scaling wrap_instead_of_clamp clamp_before_zero_point clamp_dropped narrow_range
        shift_off_by_one shift_negated shift_counted_twice shift_zero product_32_bits product_unsigned doubling_missing
        multiplier_q15 multiplier_q16 multiplier_16_bits multiplier_truncated multiplier_overflow per_channel_ignored
        scale_derivation tiny_scale_kept left_shift_dropped left_shift_late high_mul_unrounded high_mul_nudge_shifted
        rounding:nudge_divided rounding:nudge_shifted
        high_mul_nudge_divided high_mul_ties_away accumulator_16_bits sign_extension_lost offset_128 unwritten""",
    ),
    planted.conv_2d: (
        ops.conv_2d,
        {**TFLM, "padding": "same", "cases": 16},
        """rule:single zero_point_negated scale_derivation padding_raw_zero padding_side kernel_flipped weight_layout
        input_layout output_layout batch_stride bias_dropped pair_sums_16_bits difference_8_bits""",
    ),
    partial(planted.conv_2d, relu=True): (
        ops.conv_2d,
        {**TFLM, "padding": "same", "activation": "relu", "cases": 8},
        "relu_at_zero activation_dropped",
    ),
    planted.add: (ops.add, TFLM, "rule:single rounding:half_up operands_rounded_apart shift_off_by_one"),
    planted.average_pool: (
        ops.average_pool_2d,
        {**TFLM, "size": 2, "padding": "same", "cases": 8},
        "rounding:trunc padding_counted average_centred",
    ),
    planted_recurrent.layer_norm: (
        ops.qlstm_layer_norm,
        {**TFLM, "cases": 12},
        """variance_exact variance_reciprocal element_count mean_floored variance_guard squares_32_bits bias_dropped
        output_shift_dropped""",
    ),
    planted_recurrent.lstm: (
        ops.lstm,
        {**TFLM, "cases": 3},
        """rule:single zero_point_negated state_cleared state_raw_zero gate_order cell_clip_dropped activation:float
        activation:polynomial""",
    ),
}
PLANTED = [(kernel, bug) for kernel, (_, _, bugs) in KERNELS.items() for bug in bugs.split()]
# These need an input that a runtime leaves undefined, another type or a kernel of their own.
ELSEWHERE = """rule:double rounding:half_away vector_tail state_not_cleared activation:table read_as_signed
bytes_swapped left_shift_saturates product_64_bits computed_in_float"""


def run(kernel, *bugs):
    op, options, _ = KERNELS[kernel]
    return verify.check(lambda *args: kernel(*args, bugs=bugs), op, **options)


def test_every_catalogued_mistake_is_planted():
    assert {bug for _, bug in PLANTED} | set(ELSEWHERE.split()) == KNOWN


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: KERNELS[kernel][0].__name__)
def test_a_correct_kernel_passes(kernel):
    report = run(kernel)
    assert report.ok, str(report)
    assert report.total > 1000


@pytest.mark.parametrize(("kernel", "bug"), PLANTED, ids=[f"{KERNELS[k][0].__name__}-{bug}" for k, bug in PLANTED])
def test_a_planted_mistake_is_named(kernel, bug):
    report = run(kernel, bug)
    assert (bug,) in named(report), str(report)
    assert sum(not ids[0].startswith("runtime:") for ids in named(report)) <= 4


@pytest.mark.parametrize(("rule", "bug"), [("single", "rule:double"), ("double_up", "rounding:half_away")])
def test_options_go_to_the_operator(rule, bug):
    assert (bug,) in named(verify.check(lambda *args: planted.requantize(*args), ops.requantize, rule=rule))


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_a_tail_that_differs(lanes):
    def kernel(acc, scale, zero_point):
        body, tail = (planted.requantize(acc, scale, zero_point, bugs) for bugs in ((), ("rule:single",)))
        return np.where(np.arange(acc.shape[-1]) < acc.shape[-1] // lanes * lanes, body, tail)

    (cause,) = verify.check(kernel, ops.requantize).causes
    assert cause.ids == ("vector_tail",)
    assert f"vector of {lanes} in each row" in cause.explanation


def test_a_cause_is_named_beside_trouble_at_the_edges():
    def kernel(acc, scale, zero_point):
        if np.ndim(scale):
            raise NotImplementedError("one scale only")
        return planted.requantize(acc, scale, zero_point, ("rule:single",)) + 3 * (scale > 5)

    report = verify.check(kernel, ops.requantize, cases=48)
    assert named(report) == [("rule:single",)]
    for told in ("every value of 31 cases", "16 of 48 cases gave no result", "Something more is wrong in case"):
        assert told in str(report)


def test_a_state_that_is_never_cleared():
    report = verify.check(partial(planted_recurrent.lstm, memory={}), ops.lstm, **TFLM)
    assert named(report) == [("state_not_cleared",)]
    assert "called again" in str(report)


@pytest.mark.parametrize(
    ("dtype", "dump", "bug"),
    [("uint8", lambda y: y.view(np.int8), "read_as_signed"), ("int16", lambda y: y.byteswap(), "bytes_swapped")],
)
def test_other_output_types(dtype, dump, bug):
    def kernel(acc, scale, zero_point, dtype):
        return dump(ops.requantize(acc, scale, zero_point, dtype, backend="reference"))

    assert named(verify.check(kernel, ops.requantize, dtype=dtype, cases=8)) == [(bug,)]


@pytest.mark.parametrize(
    ("op", "expected", "actual", "options"),
    [
        (ops.fully_connected, "tflm", "litert_ref", {}),
        (ops.depthwise_conv_2d, "litert_ref", "litert_opt", {"stride": 2}),
        (ops.conv_2d, "litert_opt", "litert_xnnpack", {"dtype": "uint8", "dilation": 2}),
        (ops.mul, "litert_xnnpack", "tflm", {}),
        (ops.quantize, "tflm", "litert_opt", {}),
        (ops.dequantize, "tflm", "litert_opt", {}),
        (ops.tanh, "litert_opt", "tflm", {"dtype": "int16"}),
        (ops.qlstm_layer_norm, "tflm", "acl", {}),
        (ops.qlstm_layer_norm, "tflm", "acl_ref", {}),
    ],
)
def test_another_runtime_is_named_first(op, expected, actual, options):
    shared = {name: value for name, value in options.items() if name != "dtype"}
    kernel = partial(op, runtime=actual, backend="reference", **shared)
    report = verify.check(kernel, op, runtime=expected, cases=16, **options)
    assert (f"runtime:{actual}",) in named(report)
    assert report.causes[0].ids[0].startswith("runtime:")


def test_a_layer_and_a_record_of_ones_own():
    layer = random_layer(cells=6, outputs=4, cifg=True, peephole=True, projection=True, layer_norm=True)
    mine = runtimes.get("litert_ref").replace(lstm={"activations": "table"})
    kernel = partial(ops.lstm, runtime=mine, backend="reference")
    report = verify.check(kernel, ops.lstm, layer=layer, runtime="litert_ref", cases=1)
    assert named(report)[0] == ("activation:table",)
    assert verify.check(kernel, ops.lstm, layer=layer, runtime=mine, cases=1).ok


@pytest.mark.parametrize("name", CASES)
def test_cases_are_seeded_and_defined(name):
    op, options = operator_named(name), usual_options(name)
    first, again, other = (list(directed_cases(op, seed, 4, **options)) for seed in (1, 1, 2))
    for case, same in zip(first, again, strict=True):
        assert np.array_equal(case.trial.trace["output"], same.trial.trace["output"])
        assert not any(case.trial.trace.wrapped.values())
    assert not all(same_plan(case.args, unlike.args) for case, unlike in zip(first, other, strict=True))


def test_fixed_constants_and_one_scale():
    seen = []

    def kernel(acc, multiplier, shift, zero_point):
        seen.append((multiplier, shift))
        return planted.requantize(acc, multiplier * 2.0 ** (shift - 31), zero_point)

    assert verify.check(kernel, ops.requantize_fixed, multiplier=1583594044, shift=-9, cases=6).ok
    assert set(seen) == {(1583594044, -9)}
    assert verify.check(kernel, ops.requantize_fixed, per_channel=False).ok
    assert all(type(value) is int for pair in seen for value in pair)


@pytest.mark.parametrize(
    ("kernel", "told"),
    [
        (lambda *args: 1 // 0, "raised ZeroDivisionError"),
        (lambda acc: acc, "raised TypeError"),
        (lambda acc, *rest: acc[:-1], r"has shape [340], but the operator gives [341]"),
        (lambda *args: None, "must hold numbers"),
    ],
)
def test_a_kernel_that_fails_gets_a_report(kernel, told):
    report = verify.check(kernel, ops.requantize, cases=2)
    assert not report.ok
    assert not report.causes
    assert told in str(report)
    assert report.counterexample[0].dtype == np.int32


@pytest.mark.parametrize(
    ("op", "options", "error", "told"),
    [
        (np.tanh, {}, DomainError, "must be an operator"),
        (ops.conv_2d, {}, DomainError, "runtime"),
        (ops.max_pool_2d, TFLM, DomainError, "size"),
        (ops.requantize, {"runtime": "tflm"}, DomainError, "runtime"),
        (ops.requantize, {"cases": 0}, DomainError, "cases"),
        (ops.add, {**TFLM, "dtype": "uint8"}, UnsupportedError, "litert_ref"),
    ],
)
def test_bad_options(op, options, error, told):
    with pytest.raises(error, match=told):
        verify.check(print, op, **options)


@given(strategies.rescalings())
def test_the_strategy_of_rescalings_stays_defined(drawn):
    x, multiplier, shift = drawn
    assert -(2**31) <= x << max(shift, 0) < 2**31
    got = planted.rescale([x], multiplier * 2.0 ** (shift - 31))
    verify.assert_matches(got, reference.multiply_by_quantized_multiplier, *drawn)


@given(strategies.arguments(ops.add, runtime="tflm"), strategies.qparams(), strategies.words(16))
def test_the_other_strategies(args, qparams, word):
    verify.assert_matches(planted.add(*args), ops.add, *args, runtime="tflm")
    assert isinstance(qparams, QParams)
    assert -32768 <= word <= 42767
