"""A data set gives the same result in batches of whole invocations as it does one node of one invocation at a time."""

from dataclasses import replace

import numpy as np
import pytest

from qarith.kernels import backend
from qarith.plans.weighted import FullyConnected
from qarith.verify.models.common import batches
from qarith.verify.models.comparison import compare_runtimes
from qarith.verify.models.verification import verify_model
from tests.models.samples import dense_chain, lstm_model, random_inputs, streaming_model


def in_batches_of(size, monkeypatch):
    monkeypatch.setattr(batches, "TURNS_WORTH_ONE_CALL", 1)
    monkeypatch.setattr(batches, "_MOST_INVOCATIONS", size)


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("make", [dense_chain, lstm_model, streaming_model])
def test_batches_change_no_figure(make, reset, monkeypatch):
    model, found = make(), []
    x = random_inputs(model, 23)
    for size in (1, 5):
        in_batches_of(size, monkeypatch)
        found.append([work(model, x, reset=reset).to_dict() for work in (verify_model, compare_runtimes)])
    assert found[0] == found[1]


def test_a_faulty_kernel_is_caught_within_whole_invocations(monkeypatch):
    model = dense_chain()
    x, weights = random_inputs(model, 23), model.tensors[model.operators[1].inputs[1]].data

    def spoilt(plan, prepare=backend.prepare):
        is_second = isinstance(plan, FullyConnected) and np.array_equal(plan.product.weights, weights)
        return prepare(replace(plan, product=replace(plan.product, bias=plan.product.bias + 9)) if is_second else plan)

    monkeypatch.setattr(backend, "prepare", spoilt)
    checks = []
    for size in (1, 5):
        in_batches_of(size, monkeypatch)
        checks.append(verify_model(model, x, runtime="tflm").kernels["tflm"])
    assert checks[1].failing_operators == [1]
    np.testing.assert_array_equal(checks[0].mismatches, checks[1].mismatches)
