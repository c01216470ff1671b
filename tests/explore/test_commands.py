import json
from dataclasses import replace

import numpy as np
import pytest

from qarith import QParams, example, explore, tflite
from qarith.cli.explore import _CHOICES
from qarith.explore.lstm_choices import CHOICES
from tests.explore.helpers import every_operator, samples_for

MODEL = every_operator()
SAMPLES = samples_for(MODEL, 3)
QUANTIZE = ("quantize", "float.tflite", "-o", "out.tflite", "--backend=reference")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("float.tflite")
    np.save("x.npy", SAMPLES)
    np.save("nan.npy", SAMPLES * np.nan)
    np.save("short.npy", SAMPLES[..., :3])
    np.save("empty.npy", SAMPLES[:0])
    np.savez("named.npz", labels=[1, 2, 3], input0=SAMPLES, other=SAMPLES)
    np.savetxt("x.csv", SAMPLES.reshape(3, -1), "%.9g", ",")


@pytest.mark.parametrize("data", [("x.npy",), ("x.csv",), ("named.npz",), ("named.npz", "--name", "other")])
def test_quantize_writes_the_model_and_reports_each_tensor(cli, data):
    status, out, err = cli(*QUANTIZE, "--data", *data, "--dtype=int16", "--json")
    assert (status, err) == (0, "")
    assert tflite.load("out.tflite").to_bytes() == explore.quantize_model(MODEL, SAMPLES, "int16").to_bytes()
    report = json.loads(out)
    assert (report["runtime"], report["invocations"], len(report["tensors"])) == ("tflm", 3, 1 + len(MODEL.operators))


def test_names_from_a_model_stay_text(cli, tmp_path):
    tensors = (replace(MODEL.tensors[0], name="<script>$\\x$\x1b[2J"), *MODEL.tensors[1:])
    replace(MODEL, tensors=tensors).save("float.tflite")
    status, out, _ = cli(*QUANTIZE, "--data=x.npy", "--html=page.html")
    page = (tmp_path / "page.html").read_text()
    assert status == 0
    assert "\x1b" not in out
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_explore_a_tensor(cli, tmp_path):
    (tmp_path / "values.txt").write_text("-1\n509\n200\n")
    status, out, _ = cli("explore", "values.txt", "--dtype=uint8", "--asymmetric", "--json", "--html=page.html")
    result = json.loads(out)
    assert status == 0
    assert [choice["method"] for choice in result["choices"]] == ["minmax", "percentile", "mse"]
    assert (result["choices"][0]["scale"], result["choices"][0]["zero_point"]) == (2, 1)
    assert (tmp_path / "page.html").read_text().count("data:image/png") == 2


def test_explore_the_second_lstm_of_a_model(cli):
    arguments = "float.tflite", "--data=x.npy", "--lstm=1", "--vary=dtype", "--backend=reference", "--json"
    status, out, _ = cli("explore", *arguments)
    result = json.loads(out)
    assert (status, result["best"], result["sequences"]) == (0, "int16", 6)
    assert _CHOICES == CHOICES


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*QUANTIZE, "--data=nan.npy"), "NaN"),
        ((*QUANTIZE, "--data=short.npy"), "needs a multiple of 70"),
        ((*QUANTIZE, "--data=missing.npy"), "cannot read"),
        ((*QUANTIZE, "--data=x.npy", "--data=x.npy"), "has 1 input"),
        ((*QUANTIZE, "--data=x.npy", "--dtype=int16", "--runtime=litert_ref"), "would do: tflm"),
        ((*QUANTIZE, "--data=x.npy", "-o", "float.tflite"), "is an input"),
        ((*QUANTIZE, "--data=x.npy", "--html=nowhere/page.html"), "cannot write"),
        (("quantize", example.MODEL, "--data=x.npy", "-o", "out.tflite"), "must be float32"),
        (("quantize", example.FLOAT_MODEL, "--data", example.SAMPLES, "-o", "out.tflite", "--dtype=int16"), "none of"),
        (("explore", "nan.npy"), "nan.npy must be finite"),
        (("explore", "empty.npy"), "empty"),
        (("explore", "named.npz"), "name one of"),
        (("explore", "x.npy", "--axis=4"), "no axis 4"),
        (("explore", "x.npy", "--vary=dtype"), "--vary is for a .tflite model"),
        (("explore", "float.tflite"), "give --data"),
        (("explore", "float.tflite", "--data=x.npy", "--lstm=2"), "2 LSTM operators"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(cli, tmp_path, arguments, cause):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not (tmp_path / "out.tflite").exists()


def test_every_result_plots():
    layer, x = MODEL.lstm(), SAMPLES[0]
    results = (
        explore.sweep(np.zeros(3)),
        explore.sweep_lstm(layer, x, "input_range", [1, 2], runtime="tflm", backend="reference"),
        explore.rounding_rules(0.1),
        explore.layer_norm_errors([20], [0], runtime="acl"),
    )
    assert [len(result.plot().subfigs) for result in results] == [2, 2, 1, 1]
    json.dumps([result.to_dict() for result in results])


def test_quantize_with_a_method_and_a_range(cli):
    status, _, _ = cli(*QUANTIZE, "--data=x.npy", "--method=percentile", "--percentile=99", "--set", "x=-1:2")
    wanted = explore.quantize_model(MODEL, SAMPLES, method="percentile", percentile=99, ranges={0: (-1, 2)})
    assert (status, tflite.load("out.tflite").to_bytes()) == (0, wanted.to_bytes())
    assert wanted.tensors[0].qparams == QParams.from_range(-1, 2)
