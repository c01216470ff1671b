"""Blame, edits of scales, sweeps and retuning, on the shipped LSTM and on the small convolutional network."""

import json
import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from qarith import DomainError, QParams, QTensor, UnsupportedError, example, explore, ops, runtimes, tflite
from qarith.explore.histograms import histogram_of
from qarith.tflite.builder import GraphBuilder
from tests.live.real import RUNTIMES, predict
from tests.tflite.models import UNIT, dense
from tests.tflite.test_graph import delay

FOLDER = Path(__file__).parents[2] / "examples" / "outlier"
FLOAT_CNN, DATA = FOLDER / "float.tflite", np.load(FOLDER / "calibration.npz")
IMAGES, LABELS = DATA["input0"][:40], DATA["labels"][:40]
SEQUENCES = np.load(example.SAMPLES)["input0"][:4]


@cache
def cnn():
    return replace(explore.quantize_model(FLOAT_CNN, IMAGES), metadata=(("note", b"kept"),))


def scaled(model, index, gain, **options):
    old = model.tensors[index].qparams
    return model.with_qparams({index: QParams(old.scale * gain, old.zero_point, old.dtype, old.axis)}, **options)


def between_operators(model):
    return [*model.inputs, *(operator.outputs[0] for operator in model.operators if operator.name != "SOFTMAX")]


@pytest.mark.parametrize("name", ["cnn", "lstm"])
def test_a_coarse_scale_tops_the_ranking(name):
    model, samples = (cnn(), IMAGES) if name == "cnn" else (tflite.load(example.MODEL), SEQUENCES)
    for index in between_operators(model):
        top = explore.blame(scaled(model, index, 32), samples, runtime="litert_ref").to_dict()["tensors"][0]
        assert index in (top["index"], *top["tied_to"])
        assert top["dominant"] == "rounding"
        assert top["codes_used"] <= 9


def test_a_narrow_range_is_told_from_a_coarse_one():
    index = cnn().operators[0].outputs[0]
    found = explore.blame(scaled(cnn(), index, 1 / 8), IMAGES, runtime="tflm", labels=LABELS).to_dict()
    assert found["verdict"].startswith(f"Widen tensor {index} ")
    assert (found["tensors"][0]["dominant"], found["tensors"][0]["clipped"] > 0.1) == ("clipping", True)
    assert found["tensors"][0]["accuracy"] < found["ideal_accuracy"]


def test_a_cell_that_saturates_is_found_inside_the_lstm():
    model = tflite.load(example.MODEL)
    cell = model.operators[0].inputs[19]
    narrow = model.with_qparams({cell: QParams(2.0**-15, 0, "int16")}, "litert_ref")
    top = explore.blame(narrow, SEQUENCES, runtime="litert_ref").to_dict()["tensors"][0]
    assert (top["index"], top["stage"], top["dominant"]) == (cell, "cell", "clipping")


def test_a_gate_scale_costs_what_the_runtime_loses_by_it():
    """With 16 bits, 32 times too coarse still leaves 11, and the runtime loses less than a decibel."""
    model, samples = tflite.load(example.MODEL).up_to(1), np.load(example.SAMPLES)["input0"][:12]
    gate = model.operators[0].intermediates[2]
    usual, slightly, very = (
        explore.blame(scaled(model, gate, g), samples, runtime="litert_ref") for g in (1, 32, 1024)
    )
    assert slightly.total.sqnr_db == pytest.approx(usual.total.sqnr_db, abs=1)
    assert (slightly.tensors[0].index != gate, very.tensors[0].index) == (True, gate)
    assert very.tensors[0].score.sqnr_db == pytest.approx(very.total.sqnr_db, abs=1)


def test_gate_terms_that_saturate_are_named_though_their_scale_is_fixed():
    """The input's term, 20, and the recurrent one, about -15, would add up to 5. The first stops at 8."""
    open_gate, shut_gate = (ops.Gate([[0.0]], [[0.0]], [bias]) for bias in (7.0, -7.0))
    layer = ops.LSTM(open_gate, shut_gate, open_gate, ops.Gate([[20.0]], [[-20.0]], [0.0]))
    with pytest.warns(UserWarning, match="gate values go wrong"):
        model = explore.quantize_model(tflite.Model.from_lstm(layer, steps=4), samples := np.ones((1, 4, 1)))
    found = explore.blame(model, samples, runtime="litert_ref")
    assert found.verdict.startswith(f"Train for smaller values in tensor {model.operators[0].intermediates[3]} ")


def test_a_state_that_is_not_quantized_like_its_output_is_named_and_matched():
    """TensorFlow's converter writes this for a bidirectional layer."""
    model = tflite.load(example.MODEL)
    state, hidden = model.operators[0].inputs[18], model.operators[0].intermediates[4]
    tensors, usual = list(model.tensors), model.tensors[state].qparams
    tensors[hidden] = replace(tensors[hidden], qparams=QParams(usual.scale * 1.4, 20))
    spoiled = replace(model, tensors=tuple(tensors))
    found, sound = (explore.blame(each, SEQUENCES, runtime="litert_ref") for each in (spoiled, model))
    assert found.verdict.startswith("Match the scales")
    assert (list(found.mismatches), found.matched.cost, sound.mismatches) == ([hidden], sound.total.cost, {})
    assert found.arithmetic_share < 0.1
    retuned = explore.retune(spoiled, SEQUENCES, runtime="litert_ref")
    assert hidden in retuned.changes
    assert retuned.model.tensors[hidden].qparams == retuned.model.tensors[state].qparams


def test_an_output_whose_scale_is_fixed_is_not_blamed_on_its_change_of_type():
    builder = GraphBuilder()
    x = builder.signal("x", (1, 4), QParams(1 / 16))
    y = builder.operator("LOGISTIC", [x], builder.signal("y", (1, 4), QParams(1 / 256, -128)))
    z = builder.operator("QUANTIZE", [y], builder.signal("z", (1, 4), QParams(1 / 256, 0, "uint8")))
    found = explore.blame(tflite.Model.of(builder.graph([x], [z])), [[-4, -5, -5.5, -6]], runtime="litert_ref")
    assert found.verdict.startswith(f"Read the output before tensor {y} ")


def test_the_cost_of_rounding_can_be_worked_out_on_paper():
    """(0.25, 0) rounds to (0, 0), and loses all of the output; (8, 0) loses nothing."""
    found = explore.blame(dense(), [[0.25, 0], [8, 0]], runtime="tflm").to_dict()
    (cost,) = (entry["cost"] for entry in found["tensors"] if entry["index"] == 0)
    assert cost == found["total"]["cost"] == pytest.approx(0.25**2 / (0.25**2 + 8**2))
    assert found["arithmetic_share"] == 0


def test_coarse_weights_are_measured_against_the_float_model_and_mended_from_it():
    weights = cnn().operators[1].inputs[1]
    coarse, options = scaled(cnn(), weights, 32), {"runtime": "tflm", "float_model": FLOAT_CNN}
    top = explore.blame(coarse, IMAGES, **options).to_dict()["tensors"][0]
    assert (top["index"], top["estimated"]) == (weights, False)
    retuned = explore.retune(coarse, IMAGES, **options)
    assert weights in retuned.changes
    assert retuned.after.sqnr_db > retuned.before.sqnr_db + 10


def test_a_narrow_accumulator_is_blamed_on_the_arithmetic():
    found = explore.blame(cnn(), IMAGES, runtime=runtimes.get("tflm").replace(accumulator_bits=14))
    assert found.arithmetic_share > 0.99
    assert found.verdict.startswith("Look at the arithmetic")


def test_memory_does_not_grow_with_the_samples(monkeypatch):
    monkeypatch.setattr("qarith.explore.samples._VALUES_AT_ONCE", 640)
    monkeypatch.setattr("qarith.explore.judge.TURNS_WORTH_ONE_CALL", 1)
    monkeypatch.setattr("qarith.explore.usage._KEPT_VALUES", 64)

    def peak(count):
        samples = np.broadcast_to(IMAGES[:1], (count, 8, 8, 1))
        tracemalloc.start()
        explore.blame(cnn(), samples, runtime="tflm")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(2)
    # Keeping one sample's tensors would take 1.5 kB.
    assert peak(220) - peak(20) < 200 * 700


def test_ties_and_biases_follow():
    model = tflite.load(example.MODEL)
    lstm, last_step, head = model.operators[:3]
    changed = scaled(model, last_step.outputs[0], 2)
    wanted = changed.tensors[last_step.outputs[0]].qparams
    assert {changed.tensors[i].qparams for i in (lstm.outputs[0], lstm.inputs[18], lstm.intermediates[4])} == {wanted}
    old, new = (each.tensors[head.inputs[2]] for each in (model, changed))
    assert np.array_equal(new.qparams.scale, 2 * old.qparams.scale)
    assert np.array_equal(new.data, np.sign(old.data) * ((np.abs(old.data) + 1) // 2))


def test_a_variable_and_its_initial_value_follow():
    changed = tflite.load(delay().with_qparams({0: QParams(0.5, 1)}).to_bytes())
    (first,) = tflite.Interpreter(changed, "litert_ref", "reference").run([0, 0])
    assert QTensor(first, changed.tensors[changed.outputs[0]].qparams).dequantize().tolist() == [7, 8]


def test_edits_that_make_no_sense_or_that_a_runtime_refuses():
    model = tflite.load(example.MODEL)
    lstm, last_step, head = model.operators[:3]
    for changes, error, cause in [
        ({model.outputs[0]: UNIT}, UnsupportedError, "SOFTMAX needs the output"),
        ({head.inputs[2]: QParams(1, 0, "int32")}, DomainError, "is a bias"),
        ({0: QParams(1, 0, "int16")}, DomainError, "type cannot become"),
        ({lstm.outputs[0]: UNIT, last_step.outputs[0]: QParams(2)}, DomainError, "tied"),
        ({last_step.outputs[0]: QParams(1e-12)}, UnsupportedError, "does not fit int32"),
        ({999: UNIT}, DomainError, "index"),
    ]:
        with pytest.raises(error, match=cause):
            model.with_qparams(changes)


def test_sweeps_find_the_range_and_the_width():
    ranges = explore.sweep_model(cnn(), IMAGES, 0, [(0, 0.25), (0, 1), (0, 50)], runtime="tflm")
    assert ranges.best is ranges.trials[1]
    widths = explore.sweep_model(cnn(), IMAGES, "accumulator_bits", [12, 24, 32], runtime="tflm", labels=LABELS)
    assert (widths.best.value, widths.trials[0].score.accuracy < 0.5) == (24, True)


def test_a_retuned_file_keeps_its_metadata_and_runs_as_predicted(real):
    retuned = explore.retune(scaled(cnn(), 0, 60), IMAGES, runtime="tflm", labels=LABELS)
    model = tflite.load(retuned.model.to_bytes())
    assert (model.metadata, 0 in retuned.changes) == ((("note", b"kept"),), True)
    invocations = [[model.tensors[0].qparams.quantize(image[None]).data] for image in IMAGES[:4]]
    for runtime in RUNTIMES:
        assert np.array_equal(real.run(runtime, model, invocations)[1], predict(runtime, model, invocations, "cpu")[1])


def test_a_gain_that_does_not_hold_on_other_samples_is_dropped():
    samples = IMAGES.copy()
    samples[::2] /= 16
    retuned = explore.retune(cnn(), samples, runtime="tflm")
    assert (retuned.changes, retuned.model.to_bytes()) == ({}, cnn().to_bytes())


def test_the_command(cli, tmp_path):
    cnn().save(source := tmp_path / "int8.tflite")
    np.savez(data := tmp_path / "data.npz", input0=IMAGES, labels=LABELS)
    command = "explore", source, "--data", data, "--labels", data, "--float", FLOAT_CNN, "--json"
    status, out, _ = cli(*command, "--set", "image=0:64", "-o", tmp_path / "set.tflite")
    assert (status, json.loads(out)["tensors"][0]["index"]) == (0, 0)
    assert tflite.load(tmp_path / "set.tflite").tensors[0].qparams == QParams.from_range(0, 64)
    assert json.loads(cli(*command, "--sweep", "multiplier_bits")[1])["best"] <= 16
    assert json.loads(cli("explore", FLOAT_CNN, "--data", data, "--json")[1])["ideal"] == "the float model"
    for flags, cause in [(("--set", "0=1"), "LOW:HIGH"), (("--sweep", "nothing"), "not the index or the name")]:
        status, _, message = cli(*command, *flags)
        assert (status, cause in message) == (2, True)


def test_a_model_of_two_inputs_from_the_command(cli, tmp_path):
    builder, rng = GraphBuilder(), np.random.default_rng(0)
    a, b = (builder.signal(name, (1, 9), None) for name in "ab")
    model = tflite.Model.of(builder.graph([a, b], [builder.operator("MUL", [a, b], builder.signal("y", (1, 9), None))]))
    model.save(source := tmp_path / "float.tflite")
    data, spoiled = tmp_path / "data.npz", tmp_path / "int8.tflite"
    np.savez(data, a=rng.uniform(-1, 1, (40, 9)), b=rng.uniform(-1, 1, (40, 9)))
    assert cli("quantize", source, "--data", data, "--set", "b=-30:30", "-o", spoiled)[0] == 0
    command = "explore", spoiled, "--data", data, "--float", source, "--json"
    assert json.loads(cli(*command)[1])["tensors"][0]["name"] == "b"
    retuned = json.loads(cli(*command, "-o", tmp_path / "mended.tflite")[1])
    assert retuned["after"]["sqnr_db"] > retuned["before"]["sqnr_db"] + 10


def test_an_outlier_in_a_lone_tensor_gets_a_warning():
    values = np.random.default_rng(0).normal(size=2000)
    assert explore.compare_methods(values).warning is None
    assert "An outlier stretches" in explore.compare_methods(np.append(values, 900)).warning


def test_codes_given_as_samples_get_a_warning(recwarn):
    explore.blame(cnn(), IMAGES[:2], runtime="tflm")
    assert not recwarn
    codes = cnn().tensors[0].qparams.quantize(IMAGES[:2]).data
    with pytest.warns(UserWarning, match="look like codes"):
        explore.blame(cnn(), codes, runtime="tflm")


def test_a_sweep_takes_a_tensor_by_name():
    assert explore.sweep_model(cnn(), IMAGES[:2], cnn().tensors[0].name, [(0, 1)], runtime="tflm").choice == 0


@pytest.mark.parametrize("values", [[0.0], [3e38] * 2, [0] * 999 + [-5], [*np.linspace(-1, 1, 999), 900]])
def test_a_histogram_holds_every_value_and_gives_an_outlier_its_own_bar(values):
    drawn = histogram_of(np.array(values, float), "", "")
    assert drawn.counts.sum() == len(values)
    if len(values) > 2:
        assert 1 in (drawn.counts[0], drawn.counts[-1])
        assert drawn.linear_within <= 5
