"""What a port needs comes out, and what it prints goes back in."""

import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import qarith
from qarith import dumps, tflite
from tests.models.samples import dense_chain, lstm_model, output_of, random_inputs, tensors_of
from tests.tools import run

CHAIN, LSTM = dense_chain(), lstm_model(steps=3, cells=5)
X = random_inputs(CHAIN, 4)
ON_TFLM = "--runtime", "tflm"
MODEL = "m.tflite", *ON_TFLM, "--input", "x.npy"
QUICK = "--backend", "reference"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CHAIN.save("m.tflite")
    np.save("x.npy", X)


@pytest.fixture
def verify(cli):
    def run(*arguments):
        status, out, err = cli("verify", *arguments, "--json")
        assert status in (0, 1), err
        return status, json.loads(out)

    return run


@pytest.fixture
def lstm_set(cli):
    assert (
        cli("vectors", "lstm", *ON_TFLM, "--cases", 2, "--shape", "x=1,3,4", "--shape", "output=1,3,5", "-o", "set")[0]
        == 0
    )
    return dict(np.load("set/vectors.npz"))


def test_a_wrong_stage_fails_where_the_output_is_right(cli, verify, lstm_set):
    cell = lstm_set["stage_cell"].copy()
    np.savez("right.npz", expected=lstm_set["expected"], stage_cell=cell, stage_cel=cell)
    status, report = verify("set", "--got", "right.npz")
    assert (status, report["total"], "stage_cel." in report["notes"][0]) == (0, 60, True)
    cell[22] += 3
    np.savez("wrong.npz", expected=lstm_set["expected"], stage_cell=cell, stage_hidden=lstm_set["stage_hidden"])
    status, report = verify("set", "--got", "wrong.npz")
    assert (status, report["mismatches"], report["first_bad_stage"], report["first_bad_step"]) == (1, 1, "cell", 1)
    assert re.search(rf"cell +{cell[22] - 3} +{cell[22]}\b", cli("verify", "set", "--got", "wrong.npz")[1])


def test_a_file_named_after_a_stage_is_that_stage(cli, verify, lstm_set):
    dumps.write("stage_cell.hex", lstm_set["stage_cell"])
    status, report = verify("set", "--got", "stage_cell.hex")
    assert (status, report["total"], "None of" in report["notes"][0]) == (0, 30, True)
    dumps.write("stage_cel.hex", lstm_set["expected"])
    assert cli("verify", "set", "--got", "stage_cel.hex")[0] == 2


@pytest.mark.parametrize("target", [("set",), ("lstm.tflite", *ON_TFLM, "--input", "set/vectors.npz", *QUICK)])
def test_a_models_stages_are_checked_in_the_order_of_time(cli, verify, target):
    LSTM.save("lstm.tflite")
    cli("vectors", "lstm.tflite", *ON_TFLM, "--invocations", 3, "-o", "set")
    arrays = {name: values for name, values in np.load("set/vectors.npz").items() if re.search("output0|_stage_", name)}
    np.savez("got.npz", **arrays)
    assert verify(*target, "--got", "got.npz")[0] == 0
    arrays["operator0_stage_forget_gate_input"][1, 0, 2, 0] += 1
    arrays["operator0_stage_cell"][1, 0, 1, 4] += 1
    arrays["operator0_stage_hidden"][1, 0, 1, 0] += 1
    np.savez("got.npz", **arrays)
    status, result = verify(*target, "--got", "got.npz")
    first, cell = result["got"]["first_mismatch"], arrays["operator0_stage_cell"][1, 0, 1, 4]
    assert (status, first["stage"], first["invocation"], first["index"]) == (1, "cell", 1, [0, 1, 4])
    assert (first["expected"], first["got"]) == (cell - 1, cell)


def test_one_log_or_one_folder_is_one_got(verify):
    inner = tensors_of(CHAIN, "tflm", X)
    lines = ["boot ok"]
    for turn in range(len(X)):
        for label, index in (("first", 3), ("Tensor 6", 6), ("op2 output", 9), ("scratch", 3)):
            lines.append(f"[{turn}.25] nn: {label}: {', '.join(map(str, inner[index][turn].flat))}")
    Path("uart.log").write_text("\r\n".join(lines) + "\r\n")
    Path("dumps").mkdir()
    for name, index in (("first.bin", 3), ("tensor6.hex", 6), ("output0.csv", 9), ("scratch.npy", 3)):
        dumps.write(f"dumps/{name}", inner[index])
    for got in ("uart.log", "dumps"):
        status, result = verify(*MODEL, *QUICK, "--got", got)
        (unused,) = result["got"]["unused"]
        assert (status, result["got"]["runtimes"]["tflm"]["total"], unused[-7:]) == (0, 3 * 4 * 24, "scratch")


def test_a_name_picks_from_a_file_for_a_set_too(cli, verify):
    cli("vectors", *MODEL, "-o", "set")
    np.savez("both.npz", mine=output_of(CHAIN, "tflm", X), other=np.zeros((4, 1, 24), np.int8))
    assert [verify("set", "--got", "both.npz", "--got-name", name)[0] for name in ("mine", "other")] == [0, 1]


@pytest.mark.parametrize("format", ["hex", "memb", "coe", "mif"])
def test_narrow_and_packed_words_go_out_and_back_in(cli, verify, format):
    layout = "--width", "acc=18", "--width", "x=6", "--per-word", "expected=4"
    assert cli("vectors", "fully_connected", *ON_TFLM, "--cases", 2, *layout, "-o", "set", "--format", format)[0] == 0
    assert verify("set", "--got", f"set/expected.{format}", "--got", f"set/stage_acc.{format}")[1]["total"] == 2 * 250


def test_words_of_a_stated_width_need_no_comment(cli, verify):
    cli("vectors", *MODEL, "--stages", "-o", "set", "--format", "npz", "--format", "hex", "--width", "*stage_acc=21")
    acc = np.load("set/vectors.npz")["operator1_stage_acc"].ravel().tolist()
    Path("operator1_stage_acc.hex").write_text("".join(f"{value % 2**21:06x}\n" for value in acc))
    got = "--got", "operator1_stage_acc.hex"
    assert min(acc) < 0
    assert [verify(*target, *got)[0] for target in (["set"], [*MODEL, *QUICK, "--got-bits", 21], [*MODEL, *QUICK])] == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("format", ["hex", "memb"])
def test_the_verilog_set_loads_its_own_memories(cli, tmp_path, format):
    layout = "--width", "operator0_bias=12", "--per-word", "operator0_weights=4"
    assert cli("vectors", *MODEL, "-o", "set", "--format", format, *layout)[0] == 0
    shown = "operator0_bias_mem[5], $signed(`operator0_weights_mem[1][15:8]), OPERATOR2_OUTPUT_ZERO_POINT"
    includes = '`include "set/vectors.vh"\n`include "set/memories.vh"'
    Path("t.v").write_text(f'module t;\n{includes}\ninitial #1 $display("%0d %0d %0d", `{shown});\nendmodule\n')
    run("iverilog", "-o", "t", "t.v", cwd=tmp_path)
    wanted = CHAIN.tensors[2].data[5], CHAIN.tensors[1].data.flat[5], -5
    assert run("vvp", "t", cwd=tmp_path).split() == [b"%d" % value for value in wanted]


def test_every_exported_array_is_explained(cli):
    cli("vectors", *MODEL, "-o", "set")
    manifest = json.loads(Path("set/manifest.json").read_text())
    assert all(len(entry["meaning"].split()) > 3 for entry in manifest["arrays"].values())
    assert manifest["operators"][1]["tensors"] == {
        "x": "tensor3",
        "weights": "tensor4",
        "bias": "tensor5",
        "output": "tensor6",
    }


def test_real_inputs_are_quantized_only_on_request(cli):
    # The scale is the float32 nearest 0.02, and the zero point 3.
    step = float(np.float32(0.02))
    Path("real.txt").write_text(f"{-2.5 * step!r} {0.5 * step!r} 0.031 9\n")
    arguments = "run", "m.tflite", *ON_TFLM, "--input", "real.txt", "--json", *QUICK
    status, _, message = cli(*arguments)
    assert (status, "--real" in message) == (2, True)
    codes = np.array([[[0, 4, 5, 127]]], np.int8)
    assert json.loads(cli(*arguments, "--real")[1])["output0"] == output_of(CHAIN, "tflm", codes).tolist()


def test_inspect_gives_the_bits_at_worst_and_on_the_data(cli):
    bits = json.loads(cli("inspect", *MODEL, "--json")[1])["operators"][0]["bits"]
    weights, bias = (CHAIN.tensors[index].data.astype(int) for index in (1, 2))
    seen = (X[:, 0] - np.int64(3)) @ weights.T + bias
    extremes = [(pick(weights * 124, weights * -131).sum(axis=1) + bias) for pick in (np.minimum, np.maximum)]
    for found, values in ((bits["acc"]["seen"], seen), (bits["acc"]["worst"], np.array(extremes))):
        assert 2 ** (found - 2) <= max(values.max(), -values.min() - 1) < 2 ** (found - 1)


def test_inspect_spells_out_one_operator(cli):
    status, out, _ = cli("inspect", "m.tflite", *ON_TFLM, "--operator", 1)
    exact = Fraction(float(np.float32(0.031))) / 128 / Fraction(float(np.float32(0.11)))
    assert (status, f"shift_away(high_mul(acc[n, c], {round(exact * 2**39)}), 8)" in out) == (0, True)
    steps = json.loads(cli("inspect", "m.tflite", *ON_TFLM, "--operator", 1, "--json")[1])["steps"]
    weights, bias = (CHAIN.tensors[index].data.astype(int) for index in (4, 5))
    assert steps["constants"]["folded_bias"] == (bias + 5 * weights.sum(axis=1)).tolist()


def test_a_file_does_not_hide_an_operator(cli):
    CHAIN.save("mul")
    assert "mul on tflm" in cli("vectors", "mul", *ON_TFLM, "--cases", 1, "-o", "set")[1]
    assert "a model" in cli("vectors", "./mul", *ON_TFLM, "--invocations", 1, "-o", "set")[1]
    assert tflite.load("set/model.tflite").outputs == CHAIN.outputs


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("vectors m.tflite --runtime tflm -o set --format hex --width input0=4", "input0: -128 does not fit 4 bits"),
        ("vectors m.tflite --runtime tflm -o set --format hex --width nothing=4", "names 'nothing'"),
        ("vectors m.tflite --runtime tflm -o set --per-word input0=4", "are for the formats"),
        ("vectors m.tflite --runtime tflm -o set --shape x=1,4", "--shape is for the vectors of an operator"),
        ("vectors mul --runtime tflm -o set --width a", "--width takes NAME=VALUE"),
        ("inspect m.tflite --operator 1", "needs a --runtime"),
        ("inspect m.tflite --runtime tflm --operator 3", "operator"),
        ("run m.tflite --runtime tflm --up-to 4", "has 3 operators"),
        ("run m.tflite --runtime tflm --real", "describe --input"),
        ("verify m.tflite --input x.npy --got .", "no file in . is named after"),
        ("verify m.tflite --input x.npy --got stage_acc=x.npy", "several operators have stage_acc"),
    ],
)
def test_bad_input_gets_one_line(cli, command, told):
    status, out, err = cli(*command.split())
    assert (status, out, err.count("\n"), Path("set").exists()) == (2, "", 1, False)
    assert told in err


def test_the_bits_seen_are_those_before_a_narrow_accumulator_cuts_them(cli):
    Path("narrow.json").write_text('{"base": "tflm", "accumulator_bits": 10}')
    x, weights, bias = (CHAIN.tensors[index] for index in CHAIN.operators[0].inputs)
    rows = X.reshape(-1, weights.shape[1]).astype(int) - x.qparams.zero_point
    sums = rows @ weights.data.T + bias.data
    needed = int(max(sums.max(), ~sums.min())).bit_length() + 1
    found = json.loads(cli("inspect", "m.tflite", "--runtime", "narrow.json", "--input", "x.npy", "--json")[1])
    assert found["operators"][0]["bits"]["acc"]["seen"] == needed > 10
    assert "Accumulators have 10 bits" in cli("runtimes", "narrow.json")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fully_conected"], "did you mean fully_connected?"),
        (["fully_connected", "--shape", "weights=8x16"], "as in --shape x=1,8,8,3, not '8x16'"),
    ],
)
def test_a_slip_of_the_keys_gets_a_hint(cli, arguments, message):
    status, _, err = cli("vectors", *arguments, *ON_TFLM, "-o", "set")
    assert status == 2
    assert message in err


def test_packed_results_are_checked_from_python():
    qarith.verify.vectors.model_vectors(CHAIN, X, runtime="tflm").save("set")
    words = output_of(CHAIN, "tflm", X).astype(np.uint8).reshape(-1, 2)
    Path("packed.hex").write_text("".join(f"{high:02x}{low:02x}\n" for low, high in words))
    assert qarith.verify.vectors.verify_vector_set("set", ["packed.hex"], per_word=2).ok
