"""The workflows on several outputs, on variables, and on models that qarith can run only in part."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qarith import QParams, dumps, tflite
from qarith.tflite.builder import GraphBuilder
from qarith.tflite.contents import Operator
from qarith.verify.models import compare_runtimes, inspect_model, verify_model
from qarith.verify.vectors import model_vectors, verify_vector_set
from tests.models.samples import dense_chain, random_inputs, streaming_model, tensors_of

STREAM = streaming_model()
X = random_inputs(STREAM, 40)
QUICK = "--backend", "reference"


def outputs_of(runtime, reset=False):
    interpreter, found = tflite.Interpreter(STREAM, runtime, "reference"), []
    for x in X:
        if reset:
            interpreter.reset()
        found.append(interpreter.run(x))
    return tuple(map(np.stack, zip(*found, strict=True)))


def test_each_output_is_judged_and_a_variable_is_state():
    left, right = outputs_of("tflm")
    assert verify_model(STREAM, X, got=(left, right), runtime="tflm", backend="reference").ok
    right[7, 0, 1] ^= 1
    got = verify_model(STREAM, X, got=(left, right), runtime="tflm", backend="reference").to_dict()["got"]
    assert [got["first_mismatch"][key] for key in ("tensor", "invocation", "index")] == [STREAM.outputs[1], 7, [0, 1]]
    cleared = verify_model(STREAM, X, got=outputs_of("tflm", reset=True), runtime="tflm", backend="reference")
    assert [cause["ids"] for cause in cleared.to_dict()["got"]["causes"]] == [["state_cleared"]]


def test_a_comparison_counts_every_output_of_an_operator():
    names = "tflm", "litert_xnnpack"
    (pair,) = compare_runtimes(STREAM, X, runtimes=names, backend="reference").to_dict()["pairs"]
    differing = np.count_nonzero(np.not_equal(*map(outputs_of, names)))
    assert [operator["name"] for operator in pair["operators"]] == [operator.name for operator in STREAM.operators]
    assert [pair["operators"][-1]["accumulated"][key] for key in ("total", "mismatches")] == [40 * 6, differing]


def test_vectors_hold_the_variable_and_every_output(tmp_path):
    vectors = model_vectors(STREAM, X, runtime="tflm")
    files = vectors.save(tmp_path / "set", ["npz", "tflite"])
    variable = STREAM.operators[1].outputs[0]
    assert np.array_equal(vectors.arrays[f"tensor{variable}"], X)
    assert vectors.arrays[f"tensor{variable}_initial"].tolist() == [[1, 2, 3, 4, 5, 6]]
    assert [name for name in files if name.startswith("operator")] == ["operator3.tflite", "operator5.tflite"]
    total = np.concatenate(outputs_of("tflm"), axis=-1)[0]
    halves = tflite.Interpreter(tmp_path / "set/operator5.tflite", "tflm", "reference").run(total)
    assert [half.tolist() for half in halves] == [vectors.arrays[f"output{n}"][0].tolist() for n in (0, 1)]
    dumps.write(tmp_path / "both.txt", np.concatenate(outputs_of("tflm"), axis=None))
    assert verify_vector_set(tmp_path / "set", [tmp_path / "both.txt"]).ok


@pytest.fixture
def detector(tmp_path, monkeypatch):
    """The chain, and then a custom operator on its first and last layers."""
    monkeypatch.chdir(tmp_path)
    chain = dense_chain()
    last = Operator("CUSTOM", (3, 9), (len(chain.tensors),), custom_code="PostProcess")
    boxes = replace(chain.tensors[9], name="boxes")
    replace(chain, tensors=(*chain.tensors, boxes), operators=(*chain.operators, last), outputs=last.outputs).save(
        "m.tflite"
    )
    np.save("x.npy", random_inputs(chain, 3))
    return tensors_of(chain, "tflm", np.load("x.npy"))


def test_a_model_runs_and_verifies_up_to_a_custom_operator(cli, detector):
    arguments = "m.tflite", "--runtime", "tflm", "--input", "x.npy", *QUICK
    status, _, message = cli("run", *arguments)
    assert (status, "PostProcess" in message, "--up-to 3" in message) == (2, True, True)
    assert cli("run", *arguments, "--up-to", 3, "-o", "y.npz")[0] == 0
    assert [array.tolist() for array in np.load("y.npz").values()] == [detector[3].tolist(), detector[9].tolist()]
    assert cli("verify", *arguments, "--up-to", 3, "--got", "y.npz")[0] == 0


def test_inspect_lists_all_that_is_lacking_or_refused(cli, detector):
    model = tflite.load("m.tflite")
    replace(model, operators=(replace(model.operators[0], name="WHILE"), *model.operators[1:])).save("m.tflite")
    status, out, _ = cli("inspect", "m.tflite", "--json")
    found = json.loads(out)
    assert (status, len(found["lacking"]), "tflm" in found["operators"][2]["constants"]) == (0, 2, True)
    assert all(name in cli("inspect", "m.tflite")[1].partition("Refused on")[2] for name in ("WHILE", "PostProcess"))


def test_one_refusal_hides_no_other():
    builder = GraphBuilder()
    x = y = builder.signal("x", (1, 4), QParams(0.1, 3, "int16"))
    for name in ("TANH", "LOGISTIC"):
        y = builder.operator(name, [x], builder.signal(name, (1, 4), QParams(2**-15, 0, "int16")))
    result = inspect_model(tflite.Model.of(builder.graph([x], [y])), "tflm")
    assert [list(operator["refused"]) for operator in result.to_dict()["operators"]] == [["tflm"], ["tflm"]]
    assert str(result).count("needs zero points of 0") == 2
