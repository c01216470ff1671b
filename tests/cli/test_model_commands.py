import json
import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from qarith import dumps
from tests.models.samples import dense_chain, lstm_model, output_of, random_inputs, tensors_of, two_way_model
from tests.random_layers import RUNTIMES

CHAIN = dense_chain(names=("first", "<script>alert(1)</script>", "third"))
X = random_inputs(CHAIN, 60)
Y = output_of(CHAIN, "tflm", X)
QUICK = "--backend", "reference"
SUFFIXES = ".npy", ".npz", ".bin", ".h", ".hex", ".csv", ".txt"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CHAIN.save("m.tflite")
    two_way_model().save("two.tflite")
    np.save("x.npy", X)
    np.save("y.npy", Y)


def verify(cli, *arguments):
    status, out, _ = cli("verify", "m.tflite", "--input", "x.npy", "--json", *QUICK, *arguments)
    return status, json.loads(out)["got"]


def test_the_example_verifies(cli):
    status, out, err = cli("verify", "--example")
    assert (status, err) == (0, "")
    assert "OK: the kernels and the reference agree" in out


@pytest.mark.parametrize("at_once", [5, 50])
def test_printing_in_pieces_changes_no_text(cli, monkeypatch, at_once):
    monkeypatch.setattr("qarith.cli.output._VALUES_AT_ONCE", at_once)
    monkeypatch.setattr("qarith.verify.models.running._VALUES_AT_ONCE", at_once)
    run = "run", "m.tflite", "--runtime", "tflm", "--input", "x.npy", *QUICK
    fields = {"runtime": "tflm", "invocations": len(Y), "output0": Y.tolist()}
    assert cli(*run, "--json")[1] == json.dumps(fields, indent=2) + "\n"
    assert cli(*run)[1].splitlines()[2:] == [f"output0: {y.ravel().tolist()}" for y in Y]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_goes_in_and_out(cli, suffix):
    dumps.write(f"in{suffix}", X[:3])
    assert cli("run", "m.tflite", "--runtime", "tflm", "--input", f"in{suffix}", "-o", f"out{suffix}", *QUICK)[0] == 0
    assert np.array_equal(dumps.read(f"out{suffix}", "int8", Y[:3].shape), Y[:3])
    assert cli("verify", "m.tflite", "--input", f"in{suffix}", "--got", f"out{suffix}", *QUICK)[0] == 0


@pytest.mark.parametrize("x", [X[0], X[0, 0], X[:1]], ids=["own shape", "flat", "leading axis"])
def test_one_invocation_is_saved_in_the_shape_of_the_tensor(cli, x):
    np.save("one.npy", x)
    cli("run", "m.tflite", "--runtime", "tflm", "--input", "one.npy", "-o", "out.npy", *QUICK)
    assert np.array_equal(np.load("out.npy"), Y[0])


@pytest.mark.parametrize("count", [1, 60])
def test_printed_output_reads_back(cli, tmp_path, count):
    taken = "--invocations", count
    (tmp_path / "y.log").write_text(cli("run", "m.tflite", "--runtime", "tflm", "--input", "x.npy", *taken, *QUICK)[1])
    assert verify(cli, "--got", "y.log", "--runtime", "tflm", *taken)[0] == 0


def test_the_status_follows_the_named_runtime(cli):
    statuses = [verify(cli, "--got", "y.npy", *named)[0] for named in ((), ("--runtime", "tflm"))]
    status, got = verify(cli, "--got", "y.npy", "--runtime", "litert_ref")
    assert (statuses, status, got["causes"][0]["ids"]) == ([0, 0], 1, ["runtime:tflm"])


def test_names_and_formats_pick_from_a_file(cli):
    np.savez("both.npz", **{"input0": X, "tflm/output0": Y, "litert_ref/output0": output_of(CHAIN, "litert_ref", X)})
    for choice in (("--runtime", "tflm"), ("--got-name", "tflm"), ("--got-name", "tflm/output0")):
        assert verify(cli, "--got", "both.npz", *choice)[1]["matching"] == ["tflm", "tflm_cmsis_nn"]
    np.savez("named.npz", other=X[::-1], wanted=X)
    Y.tofile("y.dat")
    options = "--input", "named.npz", "--name", "wanted", "--got", "y.dat", "--got-format", "raw"
    assert cli("verify", "m.tflite", *options, *QUICK)[0] == 0


def test_values_beyond_the_type_are_a_mismatch_with_a_cause(cli):
    np.save("unsigned.npy", Y.view(np.uint8))
    status, got = verify(cli, "--got", "unsigned.npy")
    assert (status, got["causes"][0]["ids"]) == (1, ["sign_extension_lost"])


def test_inner_tensors_come_by_index_by_name_or_in_one_file(cli):
    inner = tensors_of(CHAIN, "tflm", X)
    np.save("first.npy", inner[3])
    np.save("second.npy", inner[6])
    separate = "--got", "first=first.npy", "--got", "6=second.npy", "--got", "y.npy"
    cli("run", "m.tflite", "--runtime", "tflm", "--input", "x.npy", "--all-tensors", "-o", "all.h", *QUICK)
    for got in (separate, ("--got", "all.h")):
        status, found = verify(cli, *got, "--runtime", "tflm")
        assert (status, found["runtimes"]["tflm"]["total"]) == (0, 3 * Y.size)


def test_several_inputs_and_outputs(cli):
    model = two_way_model()
    left, right = (random_inputs(model, 3, position) for position in (0, 1))
    np.save("a.npy", left)
    np.save("b.npy", right)
    np.savez("ab.npz", right=right, left=left)
    expected = [array.tolist() for array in tensors_of(model, "tflm", left, right).values()]
    for inputs in (("--input", "a.npy", "--input", "b.npy"), ("--input", "ab.npz")):
        cli("run", "two.tflite", "--runtime", "tflm", *inputs, "-o", "sum.npy", "-o", "product.npy", *QUICK)
        assert [np.load(path).tolist() for path in ("sum.npy", "product.npy")] == expected
    assert cli("verify", "two.tflite", *inputs, "--got", "sum.npy", "--got", "product.npy", *QUICK)[0] == 0
    assert cli("verify", "two.tflite", *inputs, "--got", "product.npy", "--got", "sum.npy", *QUICK)[0] == 1


@pytest.mark.parametrize("reset", [False, True])
def test_run_carries_or_clears_the_state_and_saves_its_seeded_inputs(cli, reset):
    model = lstm_model(steps=2)
    model.save("lstm.tflite")
    cli("run", "lstm.tflite", "--runtime", "tflm", "--seed", 4, "-o", "run.npz", *["--reset"] * reset, *QUICK)
    saved = np.load("run.npz")
    assert np.array_equal(saved["output0"], output_of(model, "tflm", saved["input0"], reset=reset))


def test_an_edited_record_is_a_runtime(cli, tmp_path):
    record = json.loads(cli("runtimes", "tflm", "--json")[1])
    record["operators"]["fully_connected"]["int8"]["rule"] = "float64"
    (tmp_path / "mine.json").write_text(json.dumps(record))
    np.save("ref.npy", output_of(CHAIN, "litert_ref", X))
    status, got = verify(cli, "--got", "ref.npy", "--runtime", "mine.json")
    assert (status, got["matching"][0]) == (0, "tflm (edited)")
    assert all(name in cli("runtimes")[1] for name in (*RUNTIMES, "acl_ref"))


@pytest.mark.parametrize(
    ("command", "charts"), [(("verify", "--got", "6=y.npy", "--runtime", "tflm"), 1), (("compare",), 3)]
)
def test_pages_hold_their_charts_and_keep_names_as_text(cli, tmp_path, command, charts):
    cli(*command, "m.tflite", "--input", "x.npy", "--html", "page.html", *QUICK)
    page = (tmp_path / "page.html").read_text()
    assert (page.count("data:image/png"), "<script>" in page) == (charts, False)


def test_multiplier_takes_three_scales_back_to_float32(cli):
    result = json.loads(cli("multiplier", "0.0245", "0.00404", "1/75", "--json")[1])
    a, b, divisor = (Fraction(float(np.float32(scale))) for scale in (0.0245, 0.00404, 1 / 75))
    assert (result["multiplier"], result["shift"]) == (round(a * b / divisor * 2**38), -7)
    assert result["reduced_multiplier"] == round(a * b / divisor * 2**22)


def test_multiplier_shows_where_the_rules_differ(cli):
    rows = json.loads(cli("multiplier", "0.25", "--acc", 1, "--acc", -2, "--json")[1])["accumulators"]
    rules = [[row["rules"][rule] for rule in ("double", "double_up", "single", "float64")] for row in rows]
    assert rules == [[1, 1, 0, 0], [-1, 0, 0, -1]]


def test_multiplier_of_a_stated_width(cli):
    """0.1 is 0.8 * 2**-3, and 0.8 * 2**7 is 102.4."""
    result = json.loads(cli("multiplier", "0.1", "--bits", 8, "--acc", 10240, "--json")[1])
    assert (result["bits"], result["multiplier"], result["shift"], result["reduced_multiplier"]) == (
        8,
        102,
        -3,
        102 << 8,
    )
    assert result["relative_error"] == pytest.approx(-0.4 / 102.4)
    assert set(result["accumulators"][0]["rules"].values()) == {1020}
    assert "2**(shift - 7)" in cli("multiplier", "0.1", "--bits", 8)[1]


BAD_INPUT = {
    "verify": "give a model",
    "verify none.tflite": "cannot read none.tflite",
    "verify m.tflite --runtime litert": "three kernel sets",
    "verify m.tflite --runtime acl": "acl refuses",
    "verify m.tflite --got y.npy": "needs the --input",
    "verify m.tflite --prefix": "describe --got",
    "verify m.tflite --backend reference": "against itself",
    "verify m.tflite --backend gpu": "backend must be",
    "verify m.tflite --input x.npy --seed 1": "does not go with --input",
    "verify m.tflite --input x.npy --got x.npy": "use --prefix",
    "verify m.tflite --input x.npy --got 1=y.npy": "no tensor that the model writes",
    "verify m.tflite --input x.npy --got y.npy --got y.npy": "more --got files than outputs",
    "verify m.tflite --input x.npy --got y.npy --got output0=y.npy": "twice",
    "verify m.tflite --input x.npy --invocations 61": "holds 60",
    "verify . --got y.npy --seed 0": "holds its own inputs",
    "compare two.tflite --input x.npy": "has 2 inputs",
    "compare m.tflite --invocations 1000000000000": "number of invocations",
    "compare m.tflite --input m.tflite": "is not text",
    "run m.tflite": "needs a runtime",
    "run m.tflite --runtime none.json": "cannot read",
    "run m.tflite --runtime tflm -o y.what": "needs --output-format",
    "run m.tflite --runtime tflm -o no/y.npy": "folder does not exist",
    "compare m.tflite --html no/page.html": "folder does not exist",
    "compare m.tflite --html .": "is a directory",
    "quantize m.tflite --data x.npy -o no/q.tflite": "folder does not exist",
    "vectors requantize --set op=1 -o set": "op",
    "run two.tflite --runtime tflm -o y.npy": "for each of the model's outputs",
    "inspect x.npy": "x.npy",
    "multiplier -0.5": "must be positive",
    "multiplier nan": "finite",
    "multiplier 1/0": "nor a scale",
    "multiplier 1 2": "one scale, or three",
    "runtimes cmsis": "tflm",
}


@pytest.mark.parametrize("command", BAD_INPUT)
def test_bad_input_gets_one_line(cli, command):
    status, out, err = cli(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert BAD_INPUT[command] in err


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_no_mismatch(flags):
    reader, writer = os.pipe()
    os.close(reader)
    script = "from qarith.cli import main; raise SystemExit(main())"
    done = subprocess.run([sys.executable, "-c", script, "runtimes", *flags], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_gets_one_line(cli, monkeypatch):
    def write(text):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys.stdout, "write", write)
        result = cli("runtimes", "--json")
    assert result == (2, "", "qarith: cannot write the output: No space left on device\n")


def test_a_set_of_vectors_passes_on_the_models_own_output(cli):
    assert cli("vectors", "m.tflite", "--runtime", "tflm", "--input", "x.npy", "-o", "set")[0] == 0
    status, out, err = cli("verify", "set", "--got", "y.npy", "--json")
    assert (status, json.loads(out)["ok"], err) == (0, True, "")


def test_help_loads_no_numba_and_inspect_no_kernel():
    script = """
import sys
from qarith.cli import main
main(["--help"])
assert "numba" not in sys.modules
assert main(["inspect", "m.tflite"]) == main(["multiplier", "0.1", "--acc", "5"]) == 0
assert "qarith.kernels.backend" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
