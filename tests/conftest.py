import pytest
from hypothesis import settings

from qarith.cli import main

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
