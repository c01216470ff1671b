import json
from fractions import Fraction

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, fixedpoint, ops, reference, verify
from qarith.verify.cases import CASES, directed_cases
from qarith.verify.replay import Replay, Variant
from tests.random_layers import codes, random_input, random_layer
from tests.verify import planted, planted_recurrent
from tests.verify.planted import named
from tests.verify.specs import usual_options

RNG = np.random.default_rng(3)
ACC = RNG.integers(-30000, 30000, (1500, 19)).astype(np.int32)
SCALE, SCALES = 0.0051234567, RNG.uniform(0.004, 0.008, 19)


def diagnosed(*bugs, scale=SCALE):
    return verify.diagnose(planted.requantize(ACC, scale, 5, bugs), ops.requantize, ACC, scale, 5)


@pytest.mark.parametrize("name", CASES)
def test_an_unedited_replay_is_the_reference(name):
    for case in directed_cases(CASES[name].function, 5, 3, **usual_options(name)):
        trial = case.trial
        assert not trial.differ(Replay(Variant.of(trial)).run(), trial.expected).any()


@pytest.mark.parametrize(
    "bug", ["rule:single", "rounding:half_up", "rounding:half_even", "high_mul_unrounded", "high_mul_nudge_shifted"]
)
def test_five_mistakes_with_one_rate_are_told_apart(bug):
    report = diagnosed(bug, scale=SCALES)
    assert 0.002 < report.mismatches / report.total < 0.006
    assert (bug,) in named(report)
    for (other,) in named(report):
        assert other == "high_mul_unrounded" or np.array_equal(
            *(planted.requantize(ACC, SCALES, 5, (b,)) for b in (bug, other))
        )


@pytest.mark.parametrize(
    "bugs",
    [
        ("rule:single", "zero_point_dropped"),
        ("rule:single", "rounding:floor"),
        ("rounding:trunc", "wrap_instead_of_clamp"),
        ("zero_point_negated", "shift_off_by_one"),
        ("zero_point_dropped", "narrow_range"),
        ("rounding:half_even", "sign_extension_lost"),
        ("clamp_before_zero_point", "high_mul_nudge_shifted"),
    ],
)
def test_pairs(bugs):
    assert bugs in named(diagnosed(*bugs, scale=SCALES))


def test_a_tail_beside_another_mistake():
    acc = np.arange(-50, 53) * 2
    body, tail = (planted.requantize(acc, 0.25, 9, ("zero_point_negated", *more)) for more in ((), ("rounding:floor",)))
    report = verify.diagnose(np.append(body[:96], tail[96:]), ops.requantize, acc, 0.25, 9)
    assert named(report)[0] == ("zero_point_negated", "vector_tail")


def test_the_separating_input_separates():
    acc = np.arange(-6, 0)
    report = verify.diagnose(planted.requantize(acc, 0.25, 0, ("rule:single",)), ops.requantize, acc, 0.25)
    assert {("rule:single",), ("rule:float32",)} & set(named(report))
    assert len(report.causes) > 1
    args = [report.separating_input.get(name, 0) for name in ("acc", "scale", "zero_point")]
    first, second = (planted.requantize(*args, ids) for ids in named(report)[:2])
    assert not np.array_equal(first, second)
    assert "tells the causes apart" in str(report)


def test_two_names_for_one_arithmetic():
    report = diagnosed("rounding:half_up")
    assert named(report)[:2] == [("rule:double_up",), ("rounding:half_up",)]
    assert "rule:double_up and rounding:half_up gave the same values" in str(report)


def test_the_smallest_failing_element_is_worked_through():
    report = verify.diagnose([11, 0, 7], ops.requantize_fixed, [7984, 347, 4700], 1583594044, -9)
    (table,) = [table for table in report.to_dict()["tables"] if table["title"].startswith("Smallest")]
    assert report.counterexample == (1,)
    assert table["rows"][1][:2] == ["high multiply", round(Fraction(347 * 1583594044, 2**31))]
    assert table["rows"][-1] == ["output", 1, 0, 0]


@pytest.mark.parametrize("position", [0, 777, ACC.size - 1])
@pytest.mark.parametrize("step", [-1, 1, 64])
def test_one_wrong_value_names_no_cause(position, step):
    got = planted.requantize(ACC, SCALE, 5)
    got.flat[position] += step
    report = verify.diagnose(got, ops.requantize, ACC, SCALE, 5)
    assert (report.mismatches, report.causes) == (1, ())


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda y: np.where(RNG.random(y.shape) < 0.004, y + 1, y), "got - expected is +1"),
        (lambda y: y + 3 * (np.arange(19) == 4), "Only 1 of 19 channels have errors: 4"),
        (lambda y: y + 3 * (np.arange(1500) == 9)[:, None], "Only 1 of 1500 rows have errors: 9"),
        (lambda y: y + 3 * (np.arange(19) > 15), "after the last whole vector of 4 in each row"),
        (lambda y: y - RNG.integers(1, 6, y.shape) * (ACC < 0), "negative accumulator"),
        (lambda y: np.rint(0.7 * y), "close to 0.7 * expected"),
    ],
)
def test_without_a_cause_the_pattern_is_told(damage, told):
    report = verify.diagnose(damage(planted.requantize(ACC, SCALE, 5)), ops.requantize, ACC, SCALE, 5)
    assert not report.causes
    assert "No known mistake" in str(report)
    assert told in str(report)


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.ravel, np.int8, np.float32, lambda y: QTensor(y, QParams(1, 5))]
)
def test_forms_of_got(form):
    got = planted.requantize(ACC[:40], SCALE, 5, ("rounding:floor",))
    assert named(verify.diagnose(form(got), ops.requantize, ACC[:40], SCALE, 5))[0] == ("rounding:floor",)


def test_a_prefix_is_checked_on_request():
    got = planted.requantize(ACC, SCALE, 5, ("zero_point_dropped",)).ravel()[:100]
    with pytest.raises(DomainError, match="ask for a prefix"):
        verify.diagnose(got, ops.requantize, ACC, SCALE, 5)
    report = verify.diagnose(got, ops.requantize, ACC, SCALE, 5, prefix=True)
    assert (report.total, named(report)) == (100, [("zero_point_dropped",)])


@pytest.mark.parametrize(
    ("got", "told"), [(np.zeros((3, 2)), "has shape"), (np.full(6, 0.5), "fractions"), ("abc", "must hold numbers")]
)
def test_bad_got(got, told):
    with pytest.raises(DomainError, match=told):
        verify.diagnose(got, ops.requantize, np.zeros((2, 3), int), 0.5)


def test_scalars_and_empty_tensors():
    assert ("rule:single",) in named(
        verify.diagnose(11, fixedpoint.multiply_by_quantized_multiplier, 7984, 1583594044, -9)
    )
    assert "11" in str(verify.diagnose(11, fixedpoint.multiply_by_quantized_multiplier, 7984, 1583594044, -9))
    assert verify.diagnose([], ops.requantize, [], 0.5).ok


def test_an_operator_with_its_own_dtype_gets_a_separating_input():
    x, options = QTensor([[3, 9, 1], [7, 2, 4]], QParams(0.1)), {"axis": 1, "dtype": "int32", "runtime": "tflm"}
    assert "2 of 2 values differ" in str(verify.diagnose([0, 1], ops.arg_max, x, **options))


def test_mistakes_that_show_only_on_overflow():
    x = RNG.integers(-(2**31), 2**31, 50)
    got = planted.rescale(x, 1.5, ("left_shift_saturates",))
    report = verify.diagnose(got, reference.multiply_by_quantized_multiplier, x, 3 * 2**29, 1)
    assert named(report) == [("left_shift_saturates",)]
    args = np.array([[1000] + [0] * 4095]), QTensor([32767] * 4096, QParams(2**-20, 0, "int16")), np.full(4096, 2**22)
    got = planted_recurrent.layer_norm(*args, ("product_64_bits",))
    assert ("product_64_bits",) in named(verify.diagnose(got, ops.qlstm_layer_norm, *args, runtime="tflm"))


def test_an_input_zero_point_and_a_rule_in_a_convolution():
    x = QTensor(codes(RNG, (1, 12, 12, 4), "int8"), QParams(0.02, -9))
    weights = QTensor(RNG.integers(-3, 4, (8, 3, 3, 4)), QParams(RNG.uniform(0.1, 0.2, 8), axis=0))
    args = x, weights, RNG.integers(-99, 99, 8), QParams(0.07, 3)
    report = verify.diagnose(
        planted.conv_2d(*args, ("input", "rule:single")), ops.conv_2d, *args, padding="same", runtime="tflm"
    )
    cause = report.causes[named(report).index(("rule:single", "zero_point_negated"))]
    assert "The input's zero point" in cause.explanation


def test_quantize_and_float_operators():
    x = np.arange(-300, 300, dtype=np.float32) / 2
    report = verify.diagnose(np.clip(np.rint(x), -128, 127), ops.quantize, x, QParams(1, 4), runtime="tflm")
    assert ("rounding:half_even", "zero_point_dropped") in named(report)
    assert verify.diagnose(np.tanh(x) + 1e-6, ops.tanh, x).ok
    assert verify.diagnose(np.tanh(x) + 1e-4, ops.tanh, x).mismatches == x.size
    layer = random_layer("float32", cells=5)
    swapped, steps = (
        ops.LSTM(layer.forget_gate, layer.input_gate, layer.cell_gate, layer.output_gate),
        random_input(layer, 2, 4),
    )
    assert named(verify.diagnose(ops.lstm(steps, swapped, backend="reference"), ops.lstm, steps, layer)) == [
        ("gate_order",)
    ]


@pytest.mark.parametrize("time_major", [False, True])
def test_the_first_bad_step_and_stage_of_an_lstm(time_major):
    layer = random_layer()
    x, options = random_input(layer, 9, 9), {"time_major": time_major}
    right, mine = (
        ops.lstm(x, layer, runtime=r, trace=True, backend="reference", **options) for r in ("litert_ref", "tflm")
    )
    report = verify.diagnose(mine, ops.lstm, x, layer, runtime="litert_ref", intermediates=mine.trace, **options)
    assert named(report)[0] == ("runtime:tflm",)
    assert (report.first_bad_step, report.first_bad_stage) == (0, "input_gate.activation")
    got = right.output.data.copy()
    got[7, 4, 3] ^= 8
    report = verify.diagnose(got, ops.lstm, x, layer, runtime="litert_ref", **options)
    assert (report.first_bad_step, report.causes) == (7 if time_major else 4, ())
    with pytest.raises(DomainError, match="no stage 'gate'"):
        verify.diagnose(got, ops.lstm, x, layer, runtime="tflm", intermediates={"gate": got}, **options)


def test_a_pair_in_an_lstm():
    layer = random_layer()
    x = random_input(layer, 2, 12)
    report = verify.diagnose(
        planted_recurrent.lstm(x, layer, ("gate_order", "activation:float")), ops.lstm, x, layer, runtime="tflm"
    )
    assert ("activation:float", "gate_order") in named(report)


def test_the_report_shows_itself(tmp_path):
    report = diagnosed("rule:single")
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["causes"][0]["ids"] == ["rule:single"]
    report.save_html(tmp_path / "report.html")
    assert "rule:single" in (tmp_path / "report.html").read_text()
    with pytest.raises(AssertionError, match="rule:single"):
        verify.assert_matches(planted.requantize(ACC, SCALE, 5, ("rule:single",)), ops.requantize, ACC, SCALE, 5)
    assert not report
    diagnosed().raise_on_mismatch()
