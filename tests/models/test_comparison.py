import numpy as np
import pytest

from qarith import DomainError, UnsupportedError, ops, runtimes
from qarith.tensor import QTensor
from qarith.verify.models.comparison import compare_runtimes
from tests.models.samples import dense_chain, lstm_model, random_inputs, tensors_of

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
    assert [pair["first_departure"] for pair in result.to_dict()["pairs"]] == [None] * 3
    assert "Not on tflm" in str(result)


def test_one_runtime_is_no_comparison():
    with pytest.raises(UnsupportedError, match="only tflm runs the model"):
        compare_runtimes(lstm_model(dtype="int16"))
    with pytest.raises(DomainError, match="two or more"):
        compare_runtimes(CHAIN, runtimes=["tflm", "tflm"])
