"""What every command does when its files, its streams or its user get in the way."""

import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from qarith import example
from tests.tflite.models import dense

ROOT = Path(__file__).parents[2]
QUICK = ("--runtime", "tflm", "--backend", "reference")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named = dense()
    replace(named, tensors=tuple(replace(tensor, name="вход") for tensor in named.tensors)).save("m.tflite")
    np.save("x.npy", np.int8([[1, 2]]))
    return Path("m.tflite")


def process(*arguments, code=None, environment=(), **streams):
    command = [sys.executable, *(("-c", code) if code else ("-m", "qarith")), *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT), **dict(environment)}, timeout=120, **streams
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ("compare", "m.tflite", "--html", "m.tflite"),
        ("verify", "m.tflite", "--html", "link.tflite"),
        ("run", "m.tflite", *QUICK, "--input", "x.npy", "-o", "./x.npy"),
    ],
)
def test_no_output_replaces_an_input(cli, model, arguments):
    Path("link.tflite").symlink_to(model)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, message = cli(*arguments)
    assert (status, "would replace it" in message) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_record_that_would_be_replaced_is_not_called_damaged(cli, model):
    Path("r.json").write_text('{"base": "tflm"}')
    _, _, message = cli("run", model, "--runtime", "r.json", "-o", "r.json", "--output-format", "csv")
    assert message.startswith("qarith: r.json is an input")


@pytest.mark.parametrize("command", ["quantize", "explore"])
@pytest.mark.parametrize(
    ("output", "cause"),
    [("./page", "two outputs"), ("kept", "read-only"), ("samples.npy", "would replace it"), ("m.cc", "xxd -i")],
)
def test_a_bad_output_is_refused_before_another_is_written(cli, model, command, output, cause):
    np.save("samples.npy", np.load(example.SAMPLES)["input0"][:2])
    Path("kept").touch(0o400)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, message = cli(command, example.FLOAT_MODEL, "--data", "samples.npy", "--html", "page", "-o", output)
    assert (status, cause in message) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_set_of_vectors_is_replaced_unless_it_is_an_input_or_read_only(cli, model):
    assert cli("vectors", model, *QUICK[:2], "-o", "set", "--format", "npz")[0] == 0
    Path("set/model.tflite").chmod(0o600)
    assert cli("vectors", model, *QUICK[:2], "-o", "set", "--format", "npz")[0] == 0
    assert stat.S_IMODE(Path("set/model.tflite").stat().st_mode) == 0o600
    assert "would replace it" in cli("vectors", "set/model.tflite", *QUICK[:2], "-o", "set", "--format", "npz")[2]
    Path("set/manifest.json").chmod(0o444)
    status, _, message = cli("vectors", model, *QUICK[:2], "-o", "set", "--format", "npz")
    assert (status, "read-only" in message) == (2, True)


def test_a_replaced_file_keeps_its_permissions_and_a_read_only_one_stays(cli, model):
    command, output = ("run", model, *QUICK, "--input", "x.npy", "-o", "y.npy"), Path("y.npy")
    output.touch(0o600)
    assert cli(*command)[0] == 0
    assert (stat.S_IMODE(output.stat().st_mode), np.load(output).tolist()) == (0o600, [[5, -1]])
    output.write_bytes(b"mine")
    output.chmod(0o400)
    status, _, message = cli(*command)
    assert (status, "read-only" in message, output.read_bytes()) == (2, True, b"mine")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_full_disk_is_no_mismatch(model, flags):
    with open("/dev/full", "w") as full:
        assert process("inspect", model, *flags, stdout=full, stderr=full).returncode == 2


def test_a_name_that_the_console_lacks_is_escaped(model):
    done = process("inspect", model, environment={"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stderr, rb"\u0432" in done.stdout) == (0, b"", True)


def test_a_fault_of_ours_is_no_mismatch(cli, model, monkeypatch):
    monkeypatch.setattr("qarith.tflite.reader.read", lambda *arguments: 1 / 0)
    status, _, message = cli("inspect", model)
    assert (status, "ZeroDivisionError" in message) == (2, True)


@pytest.mark.parametrize("module", ["click", "numpy", "tflite"])
def test_ctrl_c_during_start_up(model, module):
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
sys.addaudithook(lambda event, what: (event, what[:1]) == ("import", ("{module}",)) and signal.raise_signal(2))
from qarith.cli import main
sys.exit(main())"""
    done = process("inspect", model, code=code, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "qarith: interrupted")


def test_ctrl_c_as_a_thread_starts_lets_the_process_end():
    code = """
import threading, qarith
from qarith._support.threads import in_shares
start = threading.Thread.start
def interrupted(thread):
    start(thread)
    raise KeyboardInterrupt
threading.Thread.start = interrupted
qarith.set_num_threads(2)
try:
    in_shares(lambda start, stop: None, 100, 1e9)
except KeyboardInterrupt:
    raise SystemExit(130)"""
    assert process(code=code).returncode == 130
