from dataclasses import replace

import numpy as np
import pytest

from qarith import DomainError, QParams, UnsupportedError, runtimes, tflite
from qarith.formats import open_graph
from qarith.ops import formulas
from qarith.plans.activation import FloatActivation
from qarith.plans.weighted import FloatFullyConnected, FullyConnected
from qarith.tflite.builder import GraphBuilder
from qarith.verify.models.common.seeding import seeded_inputs
from qarith.verify.models.verification import verify_model
from tests.models.samples import dense_chain, float_into_codes, lstm_model, output_of, random_inputs, tensors_of
from tests.random_layers import RUNTIMES

TFLM = ["tflm", "tflm_cmsis_nn", "tflm_cmsis_nn_single"]
CHAIN, LSTM = dense_chain(), lstm_model()
X, SEQUENCES = random_inputs(CHAIN, 60), random_inputs(LSTM, 8)


def judged(model, x, got, **options):
    result = verify_model(model, x, got=got, backend="reference", **options)
    str(result)
    return result.to_dict()["got"]


def seeded(model, *arguments, **options):
    return seeded_inputs(open_graph(tflite.Model.of(model)), *arguments, **options)


def cause_ids(got):
    return [cause["ids"] for cause in got["causes"]]


def faulty_second_layer(edit):
    """A back end that is the reference, but for an edit to the plan of the chain's second layer."""
    weights = CHAIN.tensors[CHAIN.operators[1].inputs[1]].data

    def prepare(plan):
        is_second = isinstance(plan, FullyConnected) and np.array_equal(plan.product.weights, weights)
        return formulas.prepare(edit(plan) if is_second else plan)

    return prepare


ZERO_POINT_DROPPED = faulty_second_layer(lambda plan: replace(plan, output=replace(plan.output, zero_point=0)))


def test_kernels_pass_on_every_tensor_of_every_runtime():
    result = verify_model(CHAIN, X).to_dict()
    assert result["ok"]
    assert {check["total"] for check in result["kernels"].values()} == {60 * 3 * 24}
    assert {*RUNTIMES, "tflm_cmsis_nn", "litert_opt_arm64"} <= result["kernels"].keys()


def test_a_faulty_kernel_is_caught_at_its_own_operator_alone():
    result = verify_model(CHAIN, X, runtime="tflm", backend=ZERO_POINT_DROPPED)
    assert not result.ok
    assert result.to_dict()["kernels"]["tflm"]["failing_operators"] == [1]
    assert "operator 1 (FULLY_CONNECTED)" in str(result)


@pytest.mark.parametrize(("error", "ok"), [(9e-6, True), (3e-5, False)])
def test_a_float_within_tolerance_does_not_fail_the_codes_after_it(error, ok):
    def prepare(plan):
        step = formulas.prepare(plan)
        return (
            (lambda x: step(x) + np.float32(error)) if isinstance(plan, FloatFullyConnected | FloatActivation) else step
        )

    assert verify_model(float_into_codes(), backend=prepare).ok == ok


def test_a_float_dump_settles_the_ties_that_it_feeds():
    model = float_into_codes()
    (x,) = seeded(model, invocations=2)
    middle = np.tanh(x) + np.float32(8e-6)
    y = model.tensors[2].qparams.quantize(middle).data
    assert "within their bound of a tie" in judged(model, x, y, runtime="tflm")["notes"][-1]
    assert judged(model, x, {"tanh": middle, "y": y}, runtime="tflm")["ok"]


def test_a_runtime_that_refuses_is_reported_unless_it_is_named():
    model = lstm_model(cifg=True)
    got = output_of(model, "litert_ref", SEQUENCES[:1])
    assert list(verify_model(model, SEQUENCES[0], got=got, backend="reference").refused) == TFLM
    with pytest.raises(UnsupportedError, match="CIFG"):
        verify_model(model, runtime="tflm")


def test_a_runtime_that_leaves_the_inputs_undefined_drops_out():
    builder = GraphBuilder()
    x = builder.signal("x", (1, 600), QParams(0.1))
    y = builder.operator("SOFTMAX", (x,), builder.signal("y", (1, 600), QParams(1 / 256, -128)), beta=1.0)
    model, flat = tflite.Model.of(builder.graph([x], [y])), np.zeros((1, 600), np.int8)
    result = verify_model(model, flat, got=np.full(600, -128), backend="reference")
    assert (list(result.refused)[:2], result.got.matching[:2]) == (list(RUNTIMES[:2]), list(RUNTIMES[2:]))


def test_another_runtime_is_named_with_its_stage():
    y = output_of(LSTM, "tflm", SEQUENCES)
    assert judged(LSTM, SEQUENCES, y)["matching"] == ["tflm"]
    got = judged(LSTM, SEQUENCES, y, runtime="litert_opt")
    assert (got["ok"], cause_ids(got)) == (False, [["runtime:tflm"]])
    difference = got["causes"][0]["first_departure"]
    assert difference["fields"] == {"lstm.activations": {"litert_opt": "polynomial", "tflm": "table"}}
    assert difference["stage"].endswith(".activation")


@pytest.mark.parametrize(("reset", "cause"), [(True, "state_cleared"), (False, "state_not_cleared")])
def test_state_handling_is_named(reset, cause):
    y = output_of(LSTM, "tflm", SEQUENCES, reset=reset)
    assert judged(LSTM, SEQUENCES, y, reset=reset)["ok"]
    got = judged(LSTM, SEQUENCES, y, reset=not reset)
    assert (cause_ids(got)[0], got["against"], got["first_mismatch"]["invocation"]) == ([cause], "tflm", 1)
    assert cause_ids(judged(LSTM, SEQUENCES, y, reset=not reset, runtime="litert_ref"))[0] == ["runtime:tflm", cause]


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        ("sign_extension_lost", lambda y: y % 256),
        ("offset_128", lambda y: y + 128),
        ("offset_128", lambda y: np.where(y < 0, y + 128, y - 128)),
        ("buffer_reused", lambda y: np.repeat(y[-1:], len(y), axis=0)),
    ],
)
def test_dump_faults_are_named(cause, fault):
    got = judged(CHAIN, X[:20], fault(output_of(CHAIN, "litert_opt", X[:20]).astype(int)))
    assert cause_ids(got) == [[cause]]
    assert "litert_opt" in got["causes"][0]["runtimes"]


def test_an_input_of_the_other_signedness_is_named():
    y = output_of(CHAIN, "tflm", (X[:5].astype(int) + 128).astype(np.int8))
    assert cause_ids(judged(CHAIN, X[:5], y, runtime="tflm")) == [["input_offset_128"]]


def test_a_rule_in_inner_layers_is_found_from_the_output_alone():
    y = output_of(CHAIN, runtimes.get("tflm").replace(rule="reduced"), X)
    y_ref = output_of(CHAIN, runtimes.get("tflm").replace(rule="single"), X)
    assert not np.array_equal(y, y_ref), "the data must tell the rules apart"
    assert cause_ids(judged(CHAIN, X, y, runtime="tflm")) == [["rule:reduced"]]


def test_inner_dumps_locate_and_diagnose_the_first_operator_that_departs():
    dumps = tensors_of(CHAIN, "tflm", X, backend=ZERO_POINT_DROPPED)
    got = judged(CHAIN, X, dumps)
    assert (got["against"], got["departure"]["operator"], got["departure"]["suspects"]) == ("tflm", 1, [1])
    assert got["departure"]["diagnosis"]["total"] == 60 * 24
    assert cause_ids(got)[0] == ["zero_point_dropped"]


def test_without_inner_dumps_no_cause_is_made_up():
    got = judged(CHAIN, X[:10], output_of(CHAIN, "tflm", X[:10], backend=ZERO_POINT_DROPPED), runtime="tflm")
    assert (got["causes"], got["departure"]["suspects"]) == ([], [0, 1, 2])
    assert "dump some of tensors 3, 6" in got["notes"][0]


@pytest.mark.parametrize("reset", [False, True])
def test_an_lstm_is_diagnosed_over_all_its_invocations(reset):
    layer = LSTM.lstm()
    swapped = tflite.Model.from_lstm(
        replace(layer, input_gate=layer.forget_gate, forget_gate=layer.input_gate), steps=6
    )
    y = output_of(swapped, "tflm", SEQUENCES[:2], reset=reset)
    got = judged(LSTM, SEQUENCES[:2], y, runtime="tflm", reset=reset)
    assert got["departure"]["diagnosis"]["total"] == y.size
    assert "gate" in cause_ids(got)[0][0]


def test_a_prefix_is_checked_only_on_request():
    y = output_of(CHAIN, "tflm", X[:3]).ravel()[:30]
    with pytest.raises(DomainError, match="holds 30 values, but 3 invocations"):
        judged(CHAIN, X[:3], y)
    assert judged(CHAIN, X[:3], y, prefix=True)["runtimes"]["tflm"] == {
        "total": 30,
        "mismatches": 0,
        "share": 0,
        "largest": 0,
    }
    y[29] ^= 64
    first = judged(CHAIN, X[:3], y, prefix=True, runtime="tflm")["first_mismatch"]
    assert (first["invocation"], first["index"], first["got"]) == (1, [0, 5], y[29])


def test_seeded_inputs_repeat_and_reach_rails_and_ties():
    (x,), (again,), (other,) = (seeded(CHAIN, seed) for seed in (1, 1, 2))
    assert np.array_equal(x, again)
    assert not np.array_equal(x, other)
    assert {-128, 3, 127} <= set(x.flat)
    assert len(set(x.flat)) > 150
    builder = GraphBuilder()
    real = builder.signal("x", (1, 300), None)
    y = builder.operator("QUANTIZE", (real,), builder.signal("y", (1, 300), QParams(0.25)))
    steps = seeded(builder.graph([real], [y]))[0] * 4
    assert {-1, 1} <= set(np.sign(steps[steps % 1 == 0.5]))
    assert steps.min() < -128.5 < 127.5 < steps.max()


@pytest.mark.parametrize("options", [{}, {"dtype": "uint8", "steps": 1}, {"peephole": True, "steps": 1}])
def test_a_fault_in_an_lstms_cell_alone_is_caught_in_its_own_invocation(options):
    model = lstm_model(**options)
    x = random_inputs(model, 3)

    def prepare(plan):
        def step(now, *state):
            y, output, cell = formulas.prepare(plan)(now, *state)
            return y, output, cell ^ np.array_equal(now.ravel(), x[1].ravel())

        return step

    check = verify_model(model, x, runtime="litert_ref", backend=prepare).kernels["litert_ref"]
    assert (check.mismatches > 0).tolist() == [[False, True, False]]


def test_invocations_that_cannot_be_joined_are_still_diagnosed_together():
    builder = GraphBuilder()
    x = builder.signal("x", (1, 19), QParams(0.25))
    y = builder.operator("QUANTIZE", (x,), builder.signal("y", (1, 19), QParams(1.0, 9)))
    model = tflite.Model.of(builder.graph([x], [y]))
    # The last three values of each invocation are a scalar tail, which joining would move.
    inputs = np.full((3, 1, 19), -2, np.int8)
    got = judged(model, inputs, output_of(model, "litert_opt", inputs) - 9, runtime="litert_opt")
    assert (got["departure"]["diagnosis"]["total"], ["zero_point_dropped"] in cause_ids(got)) == (57, True)


def test_an_arm_runtimes_values_pass_only_if_it_is_named():
    y = output_of(LSTM, "tflm_cmsis_nn", SEQUENCES[:3])
    got = judged(LSTM, SEQUENCES[:3], y)
    assert (got["ok"], got["matching"], got["against"]) == (False, ["tflm_cmsis_nn"], "tflm")
    plainer, cause = got["causes"]
    assert plainer["ids"] == ["state_cleared"]
    assert (cause["ids"], list(cause["first_departure"]["fields"])) == (["runtime:tflm_cmsis_nn"], ["lstm.keeps_state"])
    assert "--runtime tflm_cmsis_nn" in cause["explanation"]
    assert judged(LSTM, SEQUENCES[:3], y, runtime="tflm_cmsis_nn")["ok"]
