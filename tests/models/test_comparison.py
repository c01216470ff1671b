from itertools import combinations

import numpy as np
import pytest

from qarith import DomainError, UnsupportedError, ops, runtimes
from qarith.ops import formulas
from qarith.tensor import QTensor
from qarith.verify.models import comparison
from qarith.verify.models.comparison import compare_runtimes
from tests.models.samples import dense_chain, lstm_model, random_inputs, tensors_of
from tests.random_layers import RUNTIMES

CHAIN = dense_chain()
X = random_inputs(CHAIN, 60)


def test_every_figure_equals_that_of_separate_runs():
    names = "tflm", "litert_xnnpack"
    (pair,) = compare_runtimes(CHAIN, X, runtimes=names, backend="reference").to_dict()["pairs"]
    ours, theirs = (tensors_of(CHAIN, name, X) for name in names)
    for operator, row in zip(CHAIN.operators, pair["operators"], strict=True):
        x, weights, bias, y = (CHAIN.tensors[index] for index in (*operator.inputs, *operator.outputs))
        source = QTensor(ours.get(operator.inputs[0], X), x.qparams)
        alone = ops.fully_connected(
            source, QTensor(weights.data, weights.qparams), bias.data, y.qparams, runtime=names[1], backend="reference"
        )
        for key, other in (("own", alone.data), ("accumulated", theirs[operator.outputs[0]])):
            apart = np.abs(other.ravel().astype(int) - ours[operator.outputs[0]].ravel())
            assert (row[key]["mismatches"], row[key]["largest"]) == (np.count_nonzero(apart), apart.max())
    assert 0 < row["own"]["mismatches"] < row["accumulated"]["mismatches"] == pair["outputs"]["mismatches"]
    tops = [run[CHAIN.outputs[0]].argmax(-1) for run in (ours, theirs)]
    assert pair["top_class_changes"] == np.count_nonzero(tops[0] != tops[1])


def test_the_rule_comes_from_the_records_and_leaves_out_what_has_no_effect():
    mine = runtimes.get("tflm").replace(name="mine", rule="single", fully_connected={"lanes": 4})
    (pair,) = compare_runtimes(CHAIN, X, runtimes=["tflm", mine], backend="reference").to_dict()["pairs"]
    fields = {"fully_connected.rule": {"tflm": "double", "mine": "single"}}
    assert pair["first_departure"] == {"operator": 0, "stage": "rescaled", "fields": fields}


def test_runtimes_that_agree_have_no_departure():
    result = compare_runtimes(lstm_model(steps=2, peephole=True), backend="reference")
    assert [pair["first_departure"] for pair in result.to_dict()["pairs"][:3]] == [None] * 3
    assert "Refused on tflm, tflm_cmsis_nn, tflm_cmsis_nn_single: " in str(result)


def test_one_runtime_is_no_comparison(monkeypatch):
    monkeypatch.setattr(comparison, "model_runtimes", lambda: list(map(runtimes.get, RUNTIMES)))
    with pytest.raises(UnsupportedError, match="only tflm runs the model"):
        compare_runtimes(lstm_model(dtype="int16"))
    with pytest.raises(DomainError, match="two or more"):
        compare_runtimes(CHAIN, runtimes=["tflm", "tflm"])


def test_runtimes_are_grouped_by_their_bits_and_each_difference_is_told_once():
    result = compare_runtimes(CHAIN, X[:20], backend="reference")
    data = result.to_dict()
    names = [name for group in data["groups"] for name in group]
    bits = {name: b"".join(values.tobytes() for values in tensors_of(CHAIN, name, X[:20]).values()) for name in names}
    assert {frozenset(group) for group in data["groups"]} == {
        frozenset(name for name in names if bits[name] == each) for each in bits.values()
    }
    assert len(data["pairs"]) == len(names) * (len(names) - 1) // 2 > 6
    assert [pair["runtimes"] for pair in data["pairs"][:6]] == list(map(list, combinations(RUNTIMES, 2)))
    for pair in data["pairs"]:
        assert (pair["first_departure"] is None) == (bits[pair["runtimes"][0]] == bits[pair["runtimes"][1]])
    assert str(result).count(" part at ") == len(data["groups"]) - 1


def test_equal_plans_are_run_once():
    runs = []

    def counting(plan):
        step = formulas.prepare(plan)
        return lambda *inputs: runs.append(plan) or step(*inputs)

    same = [runtimes.get("tflm").replace(name=name) for name in "abc"]
    (pair, *_) = compare_runtimes(CHAIN, X[:5], runtimes=same, backend=counting).to_dict()["pairs"]
    assert (len(runs), pair["outputs"]["total"]) == (5 * 3, 5 * 24)


@pytest.mark.parametrize(
    ("base", "widths", "fields", "stage"),
    [
        ("tflm", {"accumulator_bits": 10}, ["accumulator_bits"], "acc"),
        ("tflm", {"accumulator_bits": 40, "multiplier_bits": 4}, ["multiplier_bits"], "rescaled"),
        ("litert_xnnpack", {"accumulator_bits": 10}, ["accumulator_bits"], "acc"),
    ],
)
def test_a_word_width_is_named_as_the_difference(base, widths, fields, stage):
    pair = base, runtimes.get(base).replace(**widths)
    found = compare_runtimes(CHAIN, X, runtimes=pair, backend="reference").to_dict()["pairs"][0]["first_departure"]
    assert (list(found["fields"]), found["stage"]) == (fields, stage)
