"""Against outputs that scripts/record_frameworks.py took from the frameworks. The file's `origin` has versions."""

from pathlib import Path

import numpy as np
import pytest

from qarith import DomainError, UnsupportedError, explore, ops, tflite
from tests.explore.helpers import codes_for, lstm_output, outputs_as_predicted, run_each, sqnr
from tests.live.real import RUNTIMES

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


def network(name, head=None):
    dense = [RECORD[f"{name}_head.{part}"] for part in ("weight", "bias")] if head else None
    layers = ops.LSTM.from_torch(RECORD, prefix=name)
    return tflite.Model.from_lstm(layers, 2, 4, dense, final_states=head == "final_states")


@pytest.mark.parametrize("head", [None, "last_step", "final_states"])
@pytest.mark.parametrize("name", ["stacked", "bidirectional", "both", "pruned"])
def test_stacks_and_pruned_layers_give_what_torch_gives(name, head):
    model, samples, wanted = network(name, head), RECORD["x"][None], RECORD[f"{name}_{head or 'output'}"]
    np.testing.assert_allclose(run_each(model, samples, "litert_ref")[0][0], wanted, atol=1e-6)
    assert sqnr(wanted, run_each(explore.quantize_model(model, samples), samples, "tflm")[0][0]) > 30


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_quantized_stack_runs_as_predicted(real, runtime):
    model = explore.quantize_model(network("both", "last_step"), RECORD["x"])
    outputs_as_predicted(real, runtime, model, [[codes_for(model, RECORD["x"])]])


@pytest.mark.parametrize(
    "keys",
    [["bias_ih_l0_orig"], ["bias_ih_l0_g", "bias_ih_l0_v"], ["parametrizations.bias_ih_l0.original"]],
)
def test_a_bias_whose_value_is_not_there_is_never_dropped(keys):
    state = {key: value for key, value in PLAIN.items() if key != "bias_ih_l0"} | dict.fromkeys(keys, BIASES[0])
    with pytest.raises(DomainError, match=f"bias_ih_l0 is held as rnn.{keys[0]}"):
        ops.LSTM.from_torch({f"rnn.{key}": value for key, value in state.items()})


def test_lists_of_layers_that_make_no_model():
    (forward, backward), second = ops.LSTM.from_torch(RECORD, prefix="both")
    for layers, options, cause in [
        ([forward, second], {}, "layer 1 takes 10 inputs, but is given 5"),
        ([(forward, backward, forward)], {}, "each layer, or each of a pair"),
        ([explore.quantize_lstm(forward, RECORD["x"])], {}, "must be float"),
        ([], {}, "layer must be"),
        ([second], {"final_states": True}, "give dense too"),
        ([second], {"final_states": True, "steps": 2, "dense": (np.ones((1, 20)), None)}, "depth 10, not 20"),
    ]:
        with pytest.raises(DomainError, match=cause):
            tflite.Model.from_lstm(layers, **options)


@pytest.mark.parametrize(
    ("convert", "weights"),
    [
        (ops.LSTM.from_torch, [IH, HH, *BIASES] * 2),
        (ops.LSTM.from_torch, [IH, HH, HH, HH]),
        (ops.LSTM.from_keras, KERAS * 2),
    ],
)
def test_bare_arrays_of_several_layers_are_refused_with_advice(convert, weights):
    with pytest.raises(UnsupportedError, match=r"stacked or bidirectional.*: pass "):
        convert(weights)


def test_one_layer_of_a_stack_on_its_own():
    assert_gives(ops.LSTM.from_torch({key.replace("l0", "l1"): value for key, value in PLAIN.items()}), "plain")


@pytest.mark.parametrize(
    ("convert", "weights", "cause"),
    [
        (ops.LSTM.from_torch, RECORD, "prefix must name one.*'plain', 'projected'"),
        (ops.LSTM.from_torch, {"weight": IH}, "no key is an LSTM's"),
        (ops.LSTM.from_torch, {"weight_ih_l0": IH}, "lack weight_hh"),
        (ops.LSTM.from_torch, PLAIN | {"weight_ih_l1": HH}, "lack weight_hh"),
        (ops.LSTM.from_torch, {k: v for k, v in state_dict("stacked").items() if "l1" not in k}, "lack a layer"),
        (ops.LSTM.from_torch, {k: v for k, v in state_dict("both").items() if "l1_r" not in k}, "or a direction"),
        (ops.LSTM.from_torch, state_dict("pruned") | {"bias_ih_l0_mask": [1]}, "mask must have the shape"),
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
