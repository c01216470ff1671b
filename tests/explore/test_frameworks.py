"""Against outputs that scripts/record_frameworks.py took from the frameworks. The file's `origin` has versions."""

from pathlib import Path

import numpy as np
import pytest

from qarith import DomainError, UnsupportedError, ops
from tests.explore.helpers import lstm_output

RECORD = dict(np.load(Path(__file__).with_name("frameworks.npz")))
KERAS = [RECORD[f"keras_{index}"] for index in range(3)]


def state_dict(name):
    return {key.partition(".")[2]: value for key, value in RECORD.items() if key.startswith(f"{name}.")}


PLAIN = state_dict("plain")
IH, HH, *BIASES = PLAIN.values()


def assert_gives(layer, name):
    np.testing.assert_allclose(lstm_output(layer, RECORD["x"]), RECORD[f"{name}_output"], atol=1e-6)


@pytest.mark.parametrize("name", ["plain", "projected", "unbiased"])
def test_torch_in_every_form(name):
    state = state_dict(name)
    as_cell = {key.removesuffix("_l0"): value for key, value in state.items()}
    for layer in (
        ops.LSTM.from_torch(state),
        ops.LSTM.from_torch({"head.weight": IH, **{f"net.rnn.{key}": value for key, value in state.items()}}),
        ops.LSTM.from_torch(RECORD, prefix=name),
        ops.LSTM.from_torch(RECORD, prefix=f"{name}."),
        ops.LSTM.from_torch(*state.values()),
        ops.LSTM.from_torch(iter(state.values())),
        ops.LSTM.from_torch(**as_cell),
        ops.LSTM.from_torch(as_cell.pop("weight_ih"), as_cell.pop("weight_hh"), **as_cell),
    ):
        assert_gives(layer, name)


def test_keras_in_every_form():
    for layer in (
        ops.LSTM.from_keras(KERAS),
        ops.LSTM.from_keras(*KERAS),
        ops.LSTM.from_keras(*KERAS[:2], bias=KERAS[2]),
    ):
        assert_gives(layer, "keras")
    assert not ops.LSTM.from_keras(KERAS[:2]).forget_gate.bias.any()


@pytest.mark.parametrize(
    ("convert", "weights", "cause"),
    [
        (ops.LSTM.from_torch, PLAIN | {"weight_ih_l1": HH}, "are stacked"),
        (ops.LSTM.from_torch, PLAIN | {"weight_ih_l0_reverse": IH}, "are bidirectional"),
        (ops.LSTM.from_torch, [IH, HH, *BIASES] * 2, "stacked or bidirectional"),
        (ops.LSTM.from_torch, [IH, HH, HH, HH], "stacked or bidirectional"),
        (ops.LSTM.from_keras, KERAS * 2, "stacked or bidirectional"),
    ],
)
def test_more_than_one_layer_or_direction_is_refused_with_advice(convert, weights, cause):
    with pytest.raises(UnsupportedError, match=f"{cause}.*: pass "):
        convert(weights)


def test_the_advice_for_stacked_weights_works():
    assert_gives(ops.LSTM.from_torch({key.replace("l0", "l1"): value for key, value in PLAIN.items()}), "plain")


@pytest.mark.parametrize(
    ("convert", "weights", "cause"),
    [
        (ops.LSTM.from_torch, RECORD, "prefix must name one.*'plain', 'projected'"),
        (ops.LSTM.from_torch, {"weight": IH}, "no key is an LSTM's"),
        (ops.LSTM.from_torch, {"weight_ih_l0": IH}, "lack weight_hh"),
        (ops.LSTM.from_torch, [IH[:12], HH[:12, :4]], "GRU"),
        (ops.LSTM.from_torch, [IH, HH, BIASES[0][:5]], r"shape \(20,\)"),
        (ops.LSTM.from_torch, [IH * np.nan, HH], "NaN"),
        (ops.LSTM.from_torch, KERAS, "transposed"),
        (ops.LSTM.from_keras, [IH, HH], "transposed"),
        (ops.LSTM.from_keras, [*KERAS, IH, BIASES[0]], "the LSTM alone"),
        (ops.LSTM.from_keras, print, "not the layer"),
    ],
)
def test_bad_weights(convert, weights, cause):
    with pytest.raises(DomainError, match=cause):
        convert(weights)
