"""Each page's examples run in order, in one namespace, in a scratch folder that stands for the checkout."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools import require

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(text):
    """Each `$ command` prints what follows it, where `...` stands for anything."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command, want in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
        if (program := command.split()[0]) in ("gcc", "iverilog"):
            require(program)
        done = subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        shows_mismatch = "qarith verify" in command and re.search(r"MISMATCH|values differ \(", done.stdout)
        assert done.returncode == (1 if shows_mismatch else 0), f"{command}: {done.stderr}"
        assert "Traceback" not in done.stderr
        assert not want.strip() or doctest.OutputChecker().check_output(want, done.stdout, FLAGS), done.stdout


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name_of)
def test_examples(page, tmp_path, monkeypatch):
    if page.parent.parent == ROOT / "examples":
        shutil.copytree(page.parent, tmp_path, dirs_exist_ok=True)
    else:
        for folder in ("qarith", "examples"):
            shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    namespace, runner = {}, doctest.DocTestRunner(optionflags=FLAGS)
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            run_console(text)
        else:
            example = doctest.DocTestParser().get_doctest(text, namespace, page.name, str(page), 0)
            assert runner.run(example, clear_globs=False).failed == 0
            namespace = example.globs
    for name, function in list(namespace.items()):
        if name.startswith("test_"):
            function()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
