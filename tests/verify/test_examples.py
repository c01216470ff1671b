"""The walk-throughs are run as their READMEs show them, and must print what those show."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.verify.tools import require

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "tool", "statuses"), [("c_requantizer", "gcc", [0, 1, 0]), ("verilog_requantizer", "iverilog", [0, 0])]
)
def test_a_walk_through(name, tool, statuses, cli, tmp_path, monkeypatch):
    require(tool)
    monkeypatch.chdir(shutil.copytree(EXAMPLES / name, tmp_path / name))
    text, seen = Path("README.md").read_text(), []
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", text, re.MULTILINE):
        if command.startswith("qarith"):
            status, printed, _ = cli(*shlex.split(command)[1:])
            seen.append(status)
        else:
            printed = subprocess.check_output(command, shell=True, stderr=subprocess.STDOUT, text=True)
        assert printed == shown
    assert seen == statuses
    assert ("rounding:half_up" in text) == (1 in statuses)
