"""A model with large tensors takes no more than ten times their bytes, and is still judged on every value."""

import weakref
from dataclasses import replace
from itertools import chain
from math import prod

import numpy as np
import pytest

from qarith import QarithError, QParams, QTensor, explore, ops, tflite, verify
from qarith.explore import blaming
from qarith.formats import open_graph
from qarith.kernels import backend
from qarith.reference.float_bound import spreads_of
from qarith.tflite.builder import GraphBuilder
from qarith.verify.models.common import trials
from qarith.verify.models.common.lineup import Lineup, model_runtimes
from qarith.verify.models.common.seeding import seeded_inputs
from qarith.verify.models.verification import operator_diagnosis
from qarith.verify.replay import Replay, Variant
from qarith.verify.trial import Trial
from tests.models.samples import lstm_model, random_inputs
from tests.random_layers import random_input, random_layer
from tests.tflite.models import UNIT, one_operator
from tests.tools import peak_of

STRIDES = {"stride_h": 1, "stride_w": 1}
WEIGHTS = QTensor(np.random.default_rng(0).integers(-1, 2, (16, 16)), UNIT)


def model_of(name, side):
    image = (1, side, side, 16)
    constants, output, options = {
        "RELU": ([], image, {}),
        "FULLY_CONNECTED": ([WEIGHTS], (side * side, 16), {}),
        "AVERAGE_POOL_2D": ([], image, {"filter_height": 2, "filter_width": 2, **STRIDES}),
        "MEAN": ([[1, 2]], (1, 16), {}),
        "RESIZE_BILINEAR": ([[side, side + 1]], (1, side, side + 1, 16), {}),
    }[name]
    return one_operator(name, image, constants, output, **options)


def bytes_of(model):
    return sum(prod(tensor.shape) * tensor.dtype.itemsize for tensor in model.tensors)


def verified(model):
    return verify.models.verify_model(model, seeded_inputs(open_graph(model), invocations=1), runtime="tflm")


NAMES = ["RELU", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MEAN", "RESIZE_BILINEAR"]


@pytest.mark.parametrize("name", NAMES)
def test_seeding_and_verifying_keep_within_ten_times_the_tensors(name):
    verified(model_of(name, 4))  # Compiles.
    model = model_of(name, 400)
    result, peak = peak_of(lambda: verified(model))
    assert result.ok
    assert peak < 10 * bytes_of(model)


@pytest.mark.parametrize("name", NAMES)
def test_one_wrong_value_in_the_last_piece_is_found(name, monkeypatch):
    def spoilt(plan, prepare=backend.prepare):
        def step(*inputs, right=prepare(plan)):  # noqa: B008
            output = right(*inputs).copy()
            output.flat[-1] ^= 1
            return output

        return step

    monkeypatch.setattr(backend, "prepare", spoilt)
    assert verified(model_of(name, 260)).kernels["tflm"].tally.mismatches == 1


def test_float_arithmetic_is_checked_in_pieces_too():
    def float_tanh(size):
        builder = GraphBuilder()
        x = builder.signal("x", (size, 16), None)
        return tflite.Model.of(
            builder.graph([x], [builder.operator("TANH", [x], builder.signal("y", (size, 16), None))])
        )

    verified(float_tanh(4))
    result, peak = peak_of(lambda: verified(float_tanh(2**16)))
    assert result.ok
    assert peak < 4 * 2 * 4 * 2**20


def one_long_sum(name, side):
    image, window = (1, side, side, 1), {"filter_height": side, "filter_width": side, "padding": 1, **STRIDES}
    ones = QTensor(np.ones((1, side * side), np.int8), UNIT)
    shape, constants, output, options = {
        "L2_NORMALIZATION": ((1, side * side), [], (1, side * side), {}),
        "FULLY_CONNECTED": ((1, side * side), [ones], (1, 1), {}),
        "AVERAGE_POOL_2D": (image, [], (1, 1, 1, 1), window),
        "MEAN": (image, [[1, 2]], (1, 1), {}),
    }[name]
    if name != "L2_NORMALIZATION":
        return one_operator(name, shape, constants, output, **options)
    builder = GraphBuilder()
    x, y = builder.signal("x", shape, UNIT), builder.signal("y", shape, QParams(1 / 128))
    return tflite.Model.of(builder.graph([x], [builder.operator(name, [x], y)]))


@pytest.mark.parametrize("name", ["L2_NORMALIZATION", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MEAN"])
def test_one_row_or_sum_of_millions_of_values_keeps_within_ten_times_too(name):
    verified(one_long_sum(name, 4))  # Compiles.
    model = one_long_sum(name, 2000)
    result, peak = peak_of(lambda: verified(model))
    assert result.ok
    assert peak < 10 * bytes_of(model)


@pytest.mark.parametrize(
    ("op", "dtype", "rows", "units"),
    [
        (ops.fully_connected, "int8", 1, 5),
        (ops.fully_connected, "int8", 3, 16),
        (ops.fully_connected, "int16", 1, 1),
        (ops.batch_matmul, "int8", 1, 2),
    ],
)
def test_a_few_very_deep_units_are_not_padded_to_a_panel(op, dtype, rows, units):
    rng, depth = np.random.default_rng(0), 2**21 + 3
    x, weights = rng.integers(-3, 4, (rows, depth), dtype), rng.integers(-1, 2, (units, depth), np.int8)
    sums = np.einsum("rd,ud->ru", x, weights, dtype=np.int64)

    def run(depth):
        given = (weights[:, :depth].T,) if op is ops.batch_matmul else (weights[:, :depth], None)
        arguments = QTensor(x[:, :depth], QParams(1, 0, dtype)), QTensor(given[0], UNIT), *given[1:]
        return op(*arguments, QParams(64, 0, dtype), runtime="litert_ref")

    run(2**18 + 3)  # Compiles.
    output, peak = peak_of(lambda: run(depth))
    assert peak < 10 * (x.nbytes + weights.nbytes)
    np.testing.assert_array_equal(output.data, np.floor(sums / 64 + 0.5))


def test_deep_units_beyond_one_vector_are_all_computed():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-3, 4, (1, 2**17)), rng.integers(-1, 2, (17, 2**17))
    output = ops.fully_connected(QTensor(x, UNIT), QTensor(weights, UNIT), None, QParams(32), runtime="litert_xnnpack")
    np.testing.assert_array_equal(output.data, np.rint(x @ weights.T / 32))


def dense_layers(count, width):
    builder, rng = GraphBuilder(), np.random.default_rng(0)
    x = y = builder.signal("x", (1, width), UNIT)
    for layer in range(count):
        weights = builder.constant(f"w{layer}", QTensor(rng.integers(-9, 10, (width, width)), QParams(1 / 128)))
        y = builder.operator("FULLY_CONNECTED", [y, weights], builder.signal(f"y{layer}", (1, width), UNIT))
    return tflite.Model.of(builder.graph([x], [y]))


def blamed(model):
    samples = np.random.default_rng(0).normal(size=(2, *model.tensors[model.inputs[0]].shape)).astype(np.float32)
    return explore.blame(model, samples, runtime="tflm")


@pytest.mark.parametrize(
    "make",
    [
        lambda side: dense_layers(12, side),
        lambda side: model_of("RELU", side),
        lambda side: lstm_model(2, inputs=side, cells=side),
    ],
    ids=["many layers", "large activations", "wide LSTM"],
)
def test_blame_keeps_within_ten_times_the_tensors_as_floats(make, monkeypatch):
    monkeypatch.setattr(blaming, "_FEW_WEIGHTS", 0)
    blamed(make(16))  # Compiles.
    model = make(320)
    assert peak_of(lambda: blamed(model))[1] < 10 * 4 * bytes_of(model)


def test_blame_in_several_rounds_gives_the_same_costs(monkeypatch):
    model = lstm_model(3)
    in_one = blamed(model).to_dict()
    monkeypatch.setattr(blaming, "_FEW_WEIGHTS", 0)
    assert blamed(model).to_dict() == in_one


def test_a_large_call_is_traced_and_passed_without_all_its_steps_in_float64():
    x = QTensor(np.random.default_rng(0).integers(-128, 128, (2**17, 16)), UNIT)
    arguments, runtime = (ops.fully_connected, x, WEIGHTS, None, UNIT), {"runtime": "tflm"}
    got = (x.data.astype(int) @ WEIGHTS.data.T).clip(-128, 127).astype(np.int8)
    trace, peak = peak_of(lambda: ops.trace(*arguments, **runtime))
    assert peak < 1.5 * sum(values.nbytes for values in trace.values())
    np.testing.assert_array_equal(trace["output"], got)
    report, peak = peak_of(lambda: verify.diagnose(got, *arguments, **runtime))
    assert report.ok
    assert peak < 12 * 2 * got.size
    got[-1, -1] ^= 1
    assert verify.diagnose(got, *arguments, **runtime).mismatches == 1


def test_quantizing_takes_no_copy_in_float64():
    real = np.linspace(-130, 130, 2**22, dtype=np.float32).reshape(2, -1).T
    tensor, peak = peak_of(lambda: QParams([1, 2], 0, axis=1).quantize(real))
    assert peak < real.nbytes
    steps = real.astype(np.float64) / [1, 2]
    np.testing.assert_array_equal(tensor.data, np.clip(np.sign(steps) * np.floor(np.abs(steps) + 0.5), -128, 127))


def test_a_large_call_is_diagnosed_around_its_first_wrong_value():
    model = model_of("FULLY_CONNECTED", 260)
    x = np.random.default_rng(1).integers(-20, 20, model.tensors[0].shape, np.int8)
    sums = x.reshape(-1, 16).astype(int) @ WEIGHTS.data.T
    got = sums.clip(-128, 127)
    got[50_000:] = sums[50_000:].astype(np.int8)
    diagnosis = verify.models.verify_model(model, x, got=got, runtime="tflm").got.diagnosis
    assert "taken as a call of their own" in diagnosis.scope
    assert 0 < diagnosis.report.mismatches <= diagnosis.report.total < got.size / 4


def test_a_cause_that_takes_the_arguments_is_found_late_in_a_large_call(monkeypatch):
    monkeypatch.setattr(trials, "MOST_VALUES", 2000)
    monkeypatch.setattr(trials, "SLAB_SIZE", 1000)
    builder, x = GraphBuilder(), np.random.default_rng(0).integers(-128, 128, (400, 16), np.int8)
    x[:300] = 0
    source, output = builder.signal("x", x.shape, QParams(0.01)), QParams(1 / 128)
    y = builder.operator("TANH", [source], builder.signal("y", x.shape, output))
    got = np.trunc(np.tanh(x * float(np.float32(0.01))) * 128).astype(np.int8)
    verdict = verify.models.verify_model(tflite.Model.of(builder.graph([source], [y])), x, got=got, runtime="tflm").got
    assert ("computed_in_float",) in [cause.ids for cause in verdict.diagnosis.report.causes]


def test_an_input_in_another_layout_is_found_from_a_slab(monkeypatch):
    monkeypatch.setattr(trials, "MOST_VALUES", 2000)
    monkeypatch.setattr(trials, "SLAB_SIZE", 1000)
    model = model_of("AVERAGE_POOL_2D", 14)
    x = np.random.default_rng(0).integers(-128, 128, model.tensors[0].shape, np.int8)
    (got,) = tflite.Interpreter(model, "tflm").run(np.moveaxis(x, 3, 1).reshape(x.shape))
    diagnosis = verify.models.verify_model(model, x, got=got, runtime="tflm").got.diagnosis
    assert "taken as a call of their own" in diagnosis.scope
    assert "The whole operand x is stored as [batch, channel, row, column]" in str(diagnosis.report)


def test_a_large_call_with_one_output_value_is_diagnosed(monkeypatch):
    monkeypatch.setattr(trials, "MOST_VALUES", 10)
    model = one_operator("SUM", (5, 7), [[0, 1]], ())
    x = np.ones((5, 7), np.int8)
    assert verify.models.verify_model(model, x, got=np.int8([36]), runtime="tflm").got.diagnosis.report.mismatches == 1


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_the_steps_and_the_replays_of_a_sequence_share_their_weights(dtype):
    layer = random_layer(dtype)
    trial = Trial.of(ops.lstm, random_input(layer, 1, 5), layer, runtime="litert_ref")
    visits = [visit for _ in range(2) for visit in chain(*Replay(Variant.of(trial)).survey().values())]
    weights = [visit.operands[2] for visit in visits if visit.kind == "dot"]
    assert (len(weights), len(set(map(id, weights)))) == (2 * 5 * 8, 8)


def test_the_replays_of_a_wide_sequence_hold_no_weights_in_float64():
    layer = random_layer(inputs=512, cells=512)
    trial = Trial.of(ops.lstm, random_input(layer, 1, 3), layer, runtime="tflm")
    assert peak_of(lambda: Replay(Variant.of(trial)).survey())[1] < 2 * 8 * 512**2


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_change_to_each_of_many_weights_is_named(dtype):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-9, 10, (2, 300)), rng.integers(-127, 128, (300, 300))
    if dtype == "int8":
        got, arguments = x @ (weights % 256).T, (QTensor(x, UNIT), QTensor(weights, UNIT), None, QParams(512))
        got, words = np.floor(got / 512 + 0.5).clip(-128, 127), "unsigned"
    else:
        got, arguments, words = x @ np.abs(weights).T, (np.float32(x), np.float32(weights), None), "loses its sign"
    report = verify.diagnose(got, ops.fully_connected, *arguments, runtime="litert_ref")
    assert any("weights" in cause.explanation and words in cause.explanation for cause in report.causes)


def test_a_float_layer_that_has_run_is_freed_at_once():
    layer = random_layer("float32")
    ops.lstm(random_input(layer, 1, 2), layer)
    weights, layer = weakref.ref(layer.forget_gate), None
    assert weights() is None


def test_a_float_sequence_is_held_to_one_bound_whatever_is_tried(monkeypatch):
    layer, asked = random_layer("float32", inputs=2, cells=3), []
    monkeypatch.setattr("qarith.verify.trial.spreads_of", lambda *call: asked.append(call) or spreads_of(*call))
    x = random_input(layer, 1, 3)
    got = ops.lstm(x, replace(layer, cell_clip=0.01), runtime="tflm").output
    assert not verify.diagnose(got, ops.lstm, x, layer, runtime="tflm").ok
    assert len(asked) == 1


@pytest.mark.parametrize(("steps", "is_cut"), [(1024, False), (1025, True)])
def test_many_steps_make_a_narrow_sequence_large(steps, is_cut):
    layer = random_layer(inputs=2, cells=2)
    call = Trial.of(ops.lstm, random_input(layer, 1, steps), layer, runtime="tflm").call
    assert trials.is_large(call) == is_cut
    assert trials.box_around(call, 2 * 600).stretches[1] == slice(512, 1024)


@pytest.mark.parametrize(("weights", "is_cut"), [(16 * 16, False), (16 * 16 - 4, True)])
def test_many_weights_make_a_call_large(weights, is_cut, monkeypatch):
    monkeypatch.setattr(trials, "MOST_VALUES", weights // 4)
    model = model_of("FULLY_CONNECTED", 1)
    x = np.random.default_rng(1).integers(-20, 20, model.tensors[0].shape, np.int8)
    got = (x.reshape(1, 16).astype(int) @ WEIGHTS.data).clip(-128, 127)
    diagnosis = verify.models.verify_model(model, x, got=got, runtime="tflm").got.diagnosis
    assert ("a call of their own" in diagnosis.scope) == is_cut
    assert diagnosis.report.causes[0].ids == ("weight_layout",)


def test_all_runtimes_share_the_weights_of_a_file(tmp_path):
    weights = QTensor(np.random.default_rng(0).integers(-1, 2, (1024, 1024)), UNIT)
    one_operator("FULLY_CONNECTED", (1, 1024), [weights], (1, 1024)).save(tmp_path / "wide.tflite")
    graph = open_graph(tmp_path / "wide.tflite")
    Lineup(graph, model_runtimes()[:1], "cpu")  # Imports.
    lineup, peak = peak_of(lambda: Lineup(graph, model_runtimes(), "cpu"))
    assert peak < len(lineup.runners) * weights.data.nbytes * 0.7


def test_a_row_too_long_to_diagnose_is_still_a_mismatch(monkeypatch):
    builder, x = GraphBuilder(), np.arange(-20, 20, dtype=np.int8).reshape(1, 40)
    source, output = builder.signal("x", x.shape, UNIT), builder.signal("y", x.shape, QParams(1 / 128))
    model = tflite.Model.of(builder.graph([source], [builder.operator("L2_NORMALIZATION", [source], output)]))
    assert verify.models.verify_model(model, x, got=x, runtime="tflm").got.diagnosis
    for module in (trials, operator_diagnosis):
        monkeypatch.setattr(module, "MOST_VALUES", 39)
    result = verify.models.verify_model(model, x, got=x, runtime="tflm")
    assert not result.ok
    assert result.got.diagnosis is None


def test_a_long_sequence_is_compared_with_a_runtime_that_starts_each_call_from_rest(monkeypatch):
    model = lstm_model(steps=12)
    x, names = random_inputs(model, 2), ["tflm", "tflm_cmsis_nn"]
    whole = verify.models.compare_runtimes(model, x, runtimes=names).to_dict()
    monkeypatch.setattr(trials, "MOST_VALUES", 10)
    monkeypatch.setattr(trials, "SLAB_SIZE", 40)
    assert whole["pairs"][0]["first_departure"]["fields"]
    assert verify.models.compare_runtimes(model, x, runtimes=names).to_dict() == whole


def test_a_model_past_a_limit_is_refused_before_its_inputs_are_made():
    image = (1, 2000, 2000, 1)
    model = one_operator("MAX_POOL_2D", image, [], image, filter_height=2000, filter_width=2000, **STRIDES)

    def refused():
        with pytest.raises(QarithError, match="limit"):
            seeded_inputs(open_graph(model))

    refused()  # Imports.
    assert peak_of(refused)[1] < prod(image)
