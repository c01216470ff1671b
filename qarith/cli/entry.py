"""Finds the command, and turns every failure into one line and an exit status."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import click

from qarith import __version__
from qarith.errors import QarithError
from qarith.report import printable

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
# Each is a module here with a `command`. They import the library when they run, so that --help loads no Numba.
COMMANDS = ("verify", "run", "inspect", "compare", "vectors", "explore", "quantize", "multiplier", "runtimes")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"qarith.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="qarith")
def qarith() -> None:
    """Bit-exact quantized arithmetic: predict a runtime, check a kernel, explain a mismatch.

    Exit status 0 is a match or success, 1 a mismatch, and 2 bad input.
    """


def _tell(message: object) -> None:
    click.echo(f"qarith: {printable(' '.join(str(message).split()))}", err=True)


class _CompilingNotice(logging.Handler):
    told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.told:
            _tell("compiling kernels for this machine; later runs load them from a cache")
        self.told = True


@contextmanager
def _notices() -> Iterator[None]:
    compiler, notice = logging.getLogger("qarith.compiler"), _CompilingNotice()
    compiler.setLevel(logging.INFO)
    compiler.addHandler(notice)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: _tell(f"warning: {message}")
            yield
    finally:
        compiler.removeHandler(notice)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with _notices():
            return qarith.main(arguments, "qarith", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        _tell(error.format_message())
    except QarithError as error:
        _tell(error)
    except MemoryError:
        _tell("this input needs more memory than there is")
    except OSError as error:
        _tell(f"{error.filename or 'cannot write the output'}: {error.strerror}")
    except SystemExit as stop:  # Click and Rich end a closed pipe with status 1, which here means a mismatch.
        if stop.code == 1:
            return PIPE_CLOSED
        raise
    except click.Abort:
        _tell("interrupted")
        return INTERRUPTED
    return BAD_INPUT
