"""Finds the command, and turns every failure into one line and an exit status."""

import logging
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

import click

from qarith import __version__
from qarith._support.files import sparing_inputs
from qarith.cli.streams import BAD_INPUT, PIPE_CLOSED, abandon, escape_what_cannot_be_encoded, tell
from qarith.errors import QarithError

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

    Exit status 0 is a match or success, 1 a mismatch, and 2 bad input or any other failure.
    """


class _CompilingNotice(logging.Handler):
    told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.told:
            tell("compiling kernels for this machine; later runs load them from a cache")
        self.told = True


@contextmanager
def _notices() -> Iterator[None]:
    compiler, notice = logging.getLogger("qarith.compiler"), _CompilingNotice()
    compiler.setLevel(logging.INFO)
    compiler.addHandler(notice)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: tell(f"warning: {message}")
            yield
    finally:
        compiler.removeHandler(notice)


def _was_interrupted(error: BaseException | None) -> bool:
    """Ctrl-C while an extension module loads comes out as another error."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__context__))


def _report(error: Exception) -> None:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
    elif isinstance(error, click.ClickException):
        tell(error.format_message())
    elif isinstance(error, QarithError):
        tell(error)
    elif isinstance(error, MemoryError):
        tell("this input needs more memory than there is")
    elif isinstance(error, OSError):
        tell(f"{error.filename or 'cannot write the output'}: {error.strerror}")
    else:
        traceback.print_exception(error)
        tell("this is a fault in qarith, and says nothing of your data")


def exit_status(arguments: Sequence[str] | None) -> int:
    """1 means a mismatch and nothing else."""
    escape_what_cannot_be_encoded()
    try:
        with _notices(), sparing_inputs():
            status = qarith.main(arguments, "qarith", standalone_mode=False) or 0
        sys.stdout.flush()
        return status
    except SystemExit as stop:  # Click and Rich end a closed pipe with status 1.
        if stop.code == 1:
            return PIPE_CLOSED
        raise
    except Exception as error:
        if isinstance(error, click.Abort) or _was_interrupted(error):
            raise KeyboardInterrupt from None
        with suppress(OSError):
            _report(error)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            abandon(stream)
    return BAD_INPUT
