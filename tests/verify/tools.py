import os
import shutil
import subprocess

import pytest


def require(program):
    """A missing tool skips a test, except in CI, which must run it."""
    if shutil.which(program) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def run(*command, cwd):
    require(command[0])
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
