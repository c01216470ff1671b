import dataclasses
import json
import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from qarith import FormatError, QarithError, QTensor, dumps, ops, runtimes, tflite
from qarith.ops.spec import SPECS
from qarith.verify.cases import CASES
from qarith.verify.vectors import folder as folders
from qarith.verify.vectors import model_vectors, operator_vectors, verify_vector_set
from scripts.aimed_models import call
from tests.random_layers import random_input, random_layer
from tests.tools import run
from tests.verify import planted

STORED = Path(__file__).with_name("vectors_v1")
HOSTILE = '../../x */ int y; /* \n=cmd()|"`define A'
NO_FILE_OPERATOR = ("requantize", "requantize_fixed", "qlstm_layer_norm")


def flags(name):
    runtime = ["--runtime", "tflm"] * ("runtime" in CASES[name].signature.parameters)
    window = ["--set", "padding=same", "--set", "stride=2,1"] * ("2d" in name)
    return [name, *runtime, *window, "--cases", 1 if name == "lstm" else 3]


def lstm_model():
    model = tflite.Model.from_lstm(random_layer(cells=5), batch=1, steps=3)
    return dataclasses.replace(model, tensors=tuple(dataclasses.replace(t, name=HOSTILE) for t in model.tensors))


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["requantize", "conv_2d", "softmax", "quantize", "split", "lstm"])
def test_every_format_holds_the_same_and_closes_the_loop(name, cli, tmp_path):
    formats = [word for format in ("npz", "c", "hex", "csv") for word in ("--format", format)]
    assert cli("vectors", *flags(name), "-o", tmp_path / "set", *formats)[0] == 0
    header = dumps.read_all(tmp_path / "set/vectors.h")
    for key, array in np.load(tmp_path / "set/vectors.npz").items():
        copies = [header[key], *(dumps.read(tmp_path / f"set/{key}.{kind}", array.dtype) for kind in ("hex", "csv"))]
        assert all(np.array_equal(copy, array.ravel()) for copy in copies), key
    for file in ("vectors.npz", "vectors.h", "expected.hex", "expected.csv"):
        assert cli("verify", tmp_path / "set", "--got", tmp_path / "set" / file)[0] == 0
    run("gcc", "-std=c99", "-pedantic", "-Werror", "-fsyntax-only", "-xc", "set/vectors.h", cwd=tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_every_operator_has_explained_vectors_and_models_that_give_them(name, tmp_path):
    spec, has_models = CASES[name], name in SPECS and name not in NO_FILE_OPERATOR
    runtime = "tflm" if "int8" in runtimes.get("tflm").operators.get(name, {}) else "litert_ref"
    options = {"runtime": runtime} if "runtime" in spec.signature.parameters else {}
    options |= {"size": 2} if "pool" in name else {}
    operator_vectors(spec.function, cases=2, from_rest=True, **options).save(
        tmp_path, ["npz", *["tflite"] * has_models]
    )
    arrays = json.loads((tmp_path / "manifest.json").read_text())["arrays"]
    assert [key for key, entry in arrays.items() if re.fullmatch(r"\w+ of [\w.]+", entry["meaning"])] == []
    assert verify_vector_set(tmp_path, [tmp_path / "vectors.npz"]).ok
    for case in ("case0000", "case0001") if has_models else ():
        inputs = [np.load(path) for path in sorted(tmp_path.glob(f"{case}_input*"))]
        outputs = tflite.Interpreter(tmp_path / f"{case}.tflite", runtime, "reference").run(*inputs)
        assert np.concatenate(outputs, axis=None).tobytes() == np.load(tmp_path / f"{case}_expected.npy").tobytes()
    if has_models:
        assert verify_vector_set(tmp_path, sorted(tmp_path.glob("*_expected.npy"), reverse=True)).ok


def test_the_columns_are_enough_for_a_kernel():
    v = operator_vectors(ops.fully_connected, runtime="tflm", cases=6).arrays
    for case in range(6):
        x, weights, bias, multiplier, shift, expected = (
            v[key][slice(*v[f"{key}_start"][case : case + 2])].reshape(v[f"{key}_shape"][case]).astype(np.int64)
            for key in ("x", "weights", "bias", "output_multiplier", "output_shift", "expected")
        )
        acc = (x - v["acc_input_zero_point"][case]) @ weights.T + bias
        got = planted.requantize(acc, multiplier * 2.0 ** (shift - 31), v["output_zero_point"][case])
        assert np.array_equal(got, expected)


def test_a_record_of_ones_own_is_kept(cli, tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps(runtimes.get("tflm").replace(rule="single").to_dict()))
    for folder, runtime in (("mine", tmp_path / "mine.json"), ("tflm", "tflm")):
        cli("vectors", "mul", "--runtime", runtime, "--seed", 7, "--cases", 4, "-o", tmp_path / folder)
    (tmp_path / "mine.json").unlink()
    manifest = json.loads((tmp_path / "mine/manifest.json").read_text())
    assert (manifest["seed"], manifest["runtime"]["operators"]["mul"]["int8"]["rule"]) == (7, "single")
    status, out, _ = cli("verify", tmp_path / "mine", "--got", tmp_path / "tflm/vectors.npz", "--json")
    assert (status, json.loads(out)["causes"][0]["ids"]) == (1, ["runtime:tflm"])


def test_short_results_need_a_prefix(tmp_path):
    operator_vectors(ops.requantize, cases=3).save(tmp_path / "set")
    expected = np.load(tmp_path / "set/vectors.npz")["expected"]
    for name, values in (("short.npy", expected[:400]), ("case0000.npy", expected[:341])):
        np.save(tmp_path / name, values)
        with pytest.raises(FormatError, match="prefix"):
            verify_vector_set(tmp_path / "set", [tmp_path / name])
        report = verify_vector_set(tmp_path / "set", [tmp_path / name], prefix=True)
        assert (report.ok, report.total) == (True, values.size)


def test_a_models_tensors_and_stages(cli, tmp_path):
    model, folder = lstm_model(), tmp_path / "deep/set"
    x = random_input(model.lstm(), 2, 1, 3)
    model.save(tmp_path / "model.tflite")
    np.save(tmp_path / "x.npy", x)
    formats = [word for format in ("npz", "c", "hex", "csv", "tflite") for word in ("--format", format)]
    arguments = tmp_path / "model.tflite", "--runtime", "tflm", "--input", tmp_path / "x.npy"
    assert cli("vectors", *arguments, "-o", folder, *formats)[0] == 0
    both = ops.lstm(x.reshape(1, 6, -1), model.lstm(), runtime="tflm", trace=True, backend="reference")
    arrays = np.load(folder / "vectors.npz")
    assert np.array_equal(
        arrays["operator0_stage_cell_gate_activation"].ravel(), both.trace["cell_gate.activation"].ravel()
    )
    assert np.array_equal(
        tflite.Interpreter(folder / "operator0.tflite", "tflm", "reference").run(x[0])[0], arrays["output0"][0]
    )
    assert verify_vector_set(folder, [folder / "output0.hex"]).ok
    np.save(
        tmp_path / "y.npy",
        ops.lstm(x.reshape(1, 6, -1), model.lstm(), runtime="tflm", backend="reference").output.data + 1,
    )
    status, out, _ = cli("verify", folder, "--got", tmp_path / "y.npy")
    assert status == 1
    assert "LSTM" in out
    # The hostile name stayed in its comment, its cell and its folder.
    assert {path.name for path in tmp_path.iterdir()} == {"deep", "model.tflite", "x.npy", "y.npy"}
    assert np.array_equal(dumps.read(folder / "input0.csv", "int8"), x.ravel())
    run("gcc", "-Werror", "-fsyntax-only", "-xc", "vectors.h", cwd=folder)
    bench = 'module t;\n`include "vectors.vh"\nreg signed [7:0] x[0:INPUT0_SIZE-1];\n'
    (tmp_path / "t.v").write_text(
        bench + 'initial begin $readmemh("input0.hex", x); $display("%0d", x[41]); end endmodule'
    )
    run("iverilog", "-o", "../../t", "../../t.v", cwd=folder)
    assert run("vvp", "../../t", cwd=folder).split() == [b"%d" % x.flat[41]]


@pytest.mark.parametrize("name", ["fully_connected", "lstm", "model"])
def test_stored_sets_of_version_1_still_verify(name, tmp_path):
    assert verify_vector_set(STORED / name, [STORED / name / "vectors.npz"]).ok
    key = "output0" if name == "model" else "expected"
    np.save(tmp_path / "got.npy", np.load(STORED / name / "vectors.npz")[key].view(np.uint8))
    assert "sign_extension_lost" in str(verify_vector_set(STORED / name, [tmp_path / "got.npy"]))


def test_an_unknown_version_is_refused(cli, tmp_path):
    folder = shutil.copytree(STORED / "fully_connected", tmp_path / "set")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    status, _, message = cli("verify", folder, "--got", folder / "vectors.npz")
    assert status == 2
    assert "has version 2, but this qarith reads version 1" in message


def _damaged(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        copy = value.copy()
        key = rng.choice(
            [key for key in copy if key not in ("arrays", "files")] if isinstance(copy, dict) else range(len(copy))
        )
        if rng.random() < 0.1:
            del copy[key]
        else:
            copy[key] = _damaged(copy[key], rng)
        return copy
    return rng.choice(
        [None, True, 0, -1, 3, 2**70, 0.5, 1e300, float("nan"), "", "lstm", "int16", "QParams", [], [[1]], {}]
    )


def test_damaged_sets_give_a_result_or_an_error(tmp_path):
    rng, outcomes = random.Random(1), set()
    sets = [shutil.copytree(folder, tmp_path / folder.name) for folder in sorted(STORED.iterdir())]
    for _ in range(int(os.environ.get("QARITH_FUZZ_TRIALS", 300))):
        folder = rng.choice(sets)
        path = rng.choice([folder / "manifest.json"] * 6 + sorted(folder.iterdir()))
        original = path.read_bytes()
        if path.suffix == ".json" and rng.random() < 0.9:
            data = json.dumps(_damaged(json.loads(original), rng)).encode()
        else:
            at = rng.randrange(len(original))
            data = original[:at] + rng.choice([b"", rng.randbytes(1) + original[at + 1 :]])
        path.write_bytes(data)
        try:
            outcomes.add(verify_vector_set(folder, [folder / "vectors.npz"]).to_dict()["ok"])
        except QarithError as error:
            outcomes.add(type(error))
        path.write_bytes(original)
    assert outcomes >= {True, FormatError}


@pytest.mark.parametrize(
    ("owner", "step", "error"), [(folders, "fill", OSError(28, "No space")), (Path, "rename", KeyboardInterrupt())]
)
def test_a_failed_write_keeps_the_earlier_set(owner, step, error, tmp_path, monkeypatch):
    operator_vectors(ops.requantize, cases=1).save(tmp_path / "set")
    before, real, calls = contents(tmp_path), getattr(owner, step), []

    def second_call_fails(path, argument):
        calls.append(path)
        if len(calls) == 2:
            raise error
        return real(path, argument)

    monkeypatch.setattr(owner, step, second_call_fails)
    with pytest.raises((FormatError, KeyboardInterrupt)):
        operator_vectors(ops.requantize, cases=2).save(tmp_path / "set", ["hex"])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("options", [{}, {"peephole": True, "projection": True, "outputs": 11, "gain": 3}], ids=str)
def test_many_invocations_have_the_stages_of_each_alone(time_major, options, monkeypatch):
    monkeypatch.setattr("qarith.verify.vectors.stage_log._MOST_WAITING_VALUES", 500)
    layer, state = random_layer(**options), None
    x = random_input(layer, 32, *((2, 3) if time_major else (3, 2)))
    model, _ = call(ops.lstm, QTensor(x[0], layer.quantization.input), layer, time_major=time_major)
    arrays = model_vectors(model, x, runtime="litert_opt").arrays
    for invocation, codes in enumerate(x):
        alone = ops.lstm(
            codes, layer, runtime="litert_opt", state=state, time_major=time_major, trace=True, backend="reference"
        )
        state = alone.state
        for stage in ("forget_gate.recurrent", "output_gate.activation", "cell", "hidden"):
            ours = arrays[f"operator0_stage_{stage.replace('.', '_')}"][invocation]
            assert np.array_equal(ours, alone.trace[stage])


def test_only_an_earlier_set_is_written_over(tmp_path):
    vectors = model_vectors(lstm_model(), runtime="litert_ref")
    vectors.save(tmp_path, ["hex"])
    assert sorted(vectors.save(tmp_path)) == sorted(contents(tmp_path))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FormatError, match=r"notes\.txt"):
        vectors.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("convolution", "must be one of"),
        ("conv_2d", "runtime"),
        ("requantize --format tflite", "no operator for requantize"),
        ("requantize --reset", "--reset is for the vectors of a model"),
        ("requantize --set colour=red", "colour"),
        ("requantize --set scale=big", "scale"),
        ("requantize_fixed --set multiplier=1,2 --set shift=1,2,3", "shift"),
        ("requantize --set zero_point=half", "zero_point"),
        ("add --runtime tflm --set a=3", "QTensor"),
        ("conv_2d --runtime tflm --set dilation=30000", "limit"),
        ("missing.tflite --runtime tflm", "cannot read"),
    ],
)
def test_bad_input_writes_nothing(arguments, told, cli, tmp_path):
    status, _, message = cli("vectors", *arguments.split(), "-o", tmp_path / "set")
    assert (status, message.count("\n"), contents(tmp_path)) == (2, 1, {})
    assert told in message
