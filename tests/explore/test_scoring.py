"""LSTM sweeps, rounding rules and layer norm."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest

from qarith import DomainError, QParams, UnsupportedError, explore, ops
from tests.explore.helpers import counter, lstm_output, sqnr
from tests.random_layers import random_input, random_layer

LAYER = random_layer("float32", 7, 12)
X = random_input(LAYER, 10, 6)


def sweep(choice, values=None, layer=LAYER, x=X, runtime="tflm", **options):
    return explore.sweep_lstm(layer, x, choice, values, runtime=runtime, **{"backend": "reference"} | options)


@pytest.mark.parametrize("choice", ["input_range", "output_range", "hidden_zero_point", "cell_scale", "dtype"])
def test_usual_values_include_the_quantizers_own_and_the_best_is_scored_as_it_runs(choice):
    result = sweep(choice)
    assert explore.quantize_lstm(LAYER, X).quantization in [trial.quantization for trial in result.trials]
    assert len({trial.quantization for trial in result.trials}) == len(result.trials) > 1
    ideal, got = lstm_output(LAYER, X), lstm_output(result.best_layer, X, "tflm")
    assert result.best.sqnr_db == pytest.approx(sqnr(ideal, got), abs=1e-3)
    assert result.best.error_over_time == pytest.approx(np.sqrt(np.mean((got - ideal) ** 2, (0, 2))), rel=1e-3)
    assert result.best.max_error == pytest.approx(np.abs(got - ideal).max(), rel=1e-3)


def test_the_cpu_back_end_gives_the_same_scores():
    assert sweep("input_range", [1, 2], backend="cpu").to_dict() == sweep("input_range", [1, 2]).to_dict()


def test_with_outliers_the_best_output_comes_from_a_worse_input():
    x = random_input(LAYER, 200, 6)
    x[0, 0, 0] = 100
    narrow, whole = sweep("input_range", [(-4, 6), 100], x=x).trials
    assert narrow.quantization.input == QParams.from_range(-4, 6)
    assert narrow.sqnr_db > whole.sqnr_db + 6
    assert narrow.input_sqnr_db < whole.input_sqnr_db - 6
    assert narrow.saturated["input"] == 1 / x.size


def test_a_cell_scale_too_fine_shows_as_saturation_of_the_cell():
    result = sweep("cell_scale", [2**-13, 2**-11], *counter(10))
    assert [trial.saturated["cell"] for trial in result.trials] == [0.6, 0]
    assert "cell 60%" in str(result)


def test_the_hidden_zero_point_before_a_projection_acts_with_the_opposite_sign():
    layer = random_layer("float32", 7, 12, 5, projection=True)
    gate = ops.Gate(layer.cell_gate.input_weights, layer.cell_gate.recurrent_weights, np.full(12, 4.0))
    layer = ops.LSTM(layer.input_gate, layer.forget_gate, gate, layer.output_gate, layer.projection)
    assert sweep("hidden_zero_point", [-64, 64], layer, runtime="litert_ref").best.value == 64


@pytest.mark.parametrize(
    ("arguments", "options", "error", "cause"),
    [
        (("scale",), {}, DomainError, "input_range, output_range"),
        (("cell_scale", []), {}, DomainError, "not empty"),
        (("cell_scale", 0.5), {}, DomainError, "a list"),
        (("cell_scale", [0]), {}, DomainError, "positive"),
        (("input_range", [(2, 1)]), {}, DomainError, "low, high"),
        (("hidden_zero_point",), {"dtype": "int16"}, DomainError, "no zero points"),
        (("cell_scale", [2**-8]), {"runtime": "litert_ref"}, UnsupportedError, "would do: tflm"),
        (("dtype",), {"runtime": None}, DomainError, "needs a runtime"),
    ],
)
def test_bad_sweeps(arguments, options, error, cause):
    with pytest.raises(error, match=cause):
        sweep(*arguments, **options)


def test_rounding_rules_against_fractions():
    def up(value):
        return floor(value + Fraction(1, 2))

    def away(value):
        return up(value) if value >= 0 else -up(-value)

    accumulators = range(-40, 57)
    exact = [Fraction(3 * acc, 16) for acc in accumulators]
    rounded = {
        "double": [away(Fraction(up(4 * value), 4)) for value in exact],
        "single": list(map(up, exact)),
        "float32": list(map(round, exact)),
        "float64": list(map(away, exact)),
    }
    result = explore.rounding_rules(3 / 16, accumulators)
    for rule, values in rounded.items():
        errors = np.array([float(got - wanted) for got, wanted in zip(values, exact, strict=True)])
        assert result.bias[rule] == pytest.approx(errors.mean())
        assert result.outward_bias[rule] == pytest.approx(np.mean(errors * np.sign(accumulators)))
        assert result.max_error[rule] == np.abs(errors).max()
        assert result.differ[rule]["single"] == np.mean(np.not_equal(values, rounded["single"]))


def test_a_rule_that_does_not_reach_the_scale_is_left_out():
    assert set(explore.rounding_rules(0.5).bias) - set(explore.rounding_rules(1000).bias) == {"reduced"}


@pytest.mark.parametrize("arguments", [(0,), (np.nan,), (1e30,), (0.5, []), (0.5, [0.5])])
def test_bad_rounding_arguments(arguments):
    with pytest.raises(DomainError):
        explore.rounding_rules(*arguments)


def test_layer_norm_drifts_with_the_mean_unless_the_width_is_a_power_of_two():
    result = explore.layer_norm_errors([64, 100], [0, 3000], runtime="tflm")
    assert result.rms_error[0].max() < 1.5
    # The variance comes out too small by (2**20 % width) / 2**20 of the mean square.
    shrinkage = 1 - 76 / 2**20 * (1 + 30**2)
    assert result.rms_error[1, 1] == pytest.approx(4096 * (shrinkage**-0.5 - 1), rel=0.1)
    assert "mean 3000" in str(result)


@pytest.mark.parametrize("options", [{"widths": [0]}, {"widths": []}, {"means": [1e6]}, {"deviation": 0}])
def test_bad_layer_norm_arguments(options):
    with pytest.raises(DomainError):
        explore.layer_norm_errors(runtime="tflm", **options)


@pytest.mark.parametrize("values_a_piece", [12 * 4, 12 * 18])
def test_tracing_in_pieces_changes_no_figure(monkeypatch, values_a_piece):
    x = X[:1] if values_a_piece < 12 * 6 else X
    whole = sweep("cell_scale", [2**-16], x=x)
    monkeypatch.setattr("qarith.explore.tracing._VALUES_A_PIECE", values_a_piece)
    pieces = sweep("cell_scale", [2**-16], x=x)
    assert pieces.best.quantization == whole.best.quantization
    assert pieces.best.sqnr_db == pytest.approx(whole.best.sqnr_db)
    assert pieces.traced == min(len(x), 3)
    codes = pieces.best.quantization.input.quantize(x[::4])
    trace = ops.trace(ops.lstm, codes, pieces.best_layer, runtime="tflm")
    assert pieces.best.saturated["cell"] == trace.saturated["cell"] / trace["cell"].size > 0
