"""A correct float32 run passes in any order of summation, however large its terms, and a slightly wrong one fails."""

import numpy as np
import pytest

from qarith import ops, tflite
from qarith.ops.spec import spec_of
from qarith.reference.float_bound import disagree, spreads_of
from qarith.tflite.builder import GraphBuilder
from qarith.verify import diagnose
from qarith.verify.models.verification import verify_model

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 2550, (3, 1, 784)).astype(np.float32)
LAYERS = [RNG.normal(0, 0.05, shape).astype(np.float32) for shape in ((64, 784), (64, 64), (10, 64))]


def in_order(x, weights):
    """Each product and each partial sum is rounded to float32."""
    return np.cumsum(x[..., None, :] * weights, axis=-1, dtype=np.float32)[..., -1]


def network():
    builder = GraphBuilder()
    y = x = builder.signal("x", (1, 784), None)
    for weights in LAYERS:
        inputs, output = [y, builder.constant("weights", weights)], builder.signal("y", (1, len(weights)), None)
        y = builder.operator(
            "FULLY_CONNECTED", inputs, output, fused_activation_function=int(weights is not LAYERS[-1])
        )
    return tflite.Model.of(builder.graph([x], [y]))


def run(first_layer):
    return in_order(in_order(in_order(X, first_layer).clip(0), LAYERS[1]).clip(0), LAYERS[2])


def test_the_spread_of_one_sum_is_twice_its_stated_uncertainty():
    call = spec_of(ops.fully_connected).call([[4096.0, -4096.0, 0.0]], [[1.0, 1.0, 1.0]])
    assert spreads_of(call.plan, call.inputs)[0].item() == pytest.approx(2 * 2**-24 * 4**0.5 * 8192, rel=2**-20)


@pytest.mark.parametrize("terms", [np.full(50_000, 0.1), np.r_[1000, np.full(999, 3e-5)], X[0, 0] * LAYERS[0][0]])
def test_sums_whose_roundings_fall_one_way_or_cancel(terms):
    x, ones = terms[None].astype(np.float32), np.ones((1, len(terms)), np.float32)
    call, exact = spec_of(ops.fully_connected).call(x, ones), x.sum(axis=1, dtype=np.float64)
    assert not disagree(in_order(x, ones)[0], exact, lambda: spreads_of(call.plan, call.inputs)[0]).any()
    assert disagree(exact * 1.02, exact, lambda: spreads_of(call.plan, call.inputs)[0]).all()


def test_a_whole_model_with_large_terms():
    expected = tflite.Interpreter(network(), "litert_ref", "reference").run(X[0])[0]
    assert not np.allclose(run(LAYERS[0])[0], expected, 1e-6, 1e-5)
    assert verify_model(network(), X, got=run(LAYERS[0]), runtime="litert_ref").ok


def test_a_whole_model_with_one_column_of_weights_lost():
    lossy = LAYERS[0] * (np.arange(784) < 783)
    assert not verify_model(network(), X, got=run(lossy), runtime="litert_ref").ok


@pytest.mark.parametrize(("weights", "ok"), [(LAYERS[0], True), (LAYERS[0].astype(np.float16), False)])
def test_one_operator_with_large_terms(weights, ok):
    got = in_order(X[:, 0], weights)
    assert not np.allclose(got, X[:, 0].astype(np.float64) @ LAYERS[0].T, 1e-5, 1e-5)
    assert diagnose(got, ops.fully_connected, X[:, 0], LAYERS[0]).ok == ok
