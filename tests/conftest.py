from importlib.util import find_spec

import pytest
from hypothesis import settings

import qarith
from qarith.cli import main
from tests.tools import missing

# It is a program for a child process, and imports wheels that may be missing.
collect_ignore = ["live/server.py"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its exit status, its output and its messages."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, out, "".join(line for line in err.splitlines(keepends=True) if "compiling kernels" not in line)

    return run


@pytest.fixture
def threads():
    """Sets the number of threads for this test alone."""
    yield qarith.set_num_threads
    qarith.set_num_threads(None)


@pytest.fixture(scope="session")
def real():
    """The real TFLM and LiteRT, in a child process."""
    from tests.live.real import RealRuntimes

    for package in ("ai_edge_litert", "tflite_micro"):
        if find_spec(package) is None:
            missing(package)
    runtimes = RealRuntimes()
    yield runtimes
    runtimes.close()
