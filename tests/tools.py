"""What the tests need from outside the project."""

import os
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import pytest

RECORDED = Path(__file__).parents[2] / "shared" / "vectors" / "models"
needs_recorded = pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded models are not here")


def missing(what):
    """Skips the test, except in CI, which must run it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def require(program):
    if shutil.which(program) is None:
        missing(program)


def run(*command, cwd):
    """The bytes that a program prints, which must succeed without a warning."""
    require(command[0])
    result = subprocess.run(command, cwd=cwd, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def peak_of(work):
    """Its result, and the most bytes that it held."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
