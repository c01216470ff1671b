"""Standard output and error, which may be full, closed, or in an encoding that lacks a tensor's name."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from qarith._support.wording import printable

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def escape_what_cannot_be_encoded() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon(stream: TextIO) -> None:
    """Python flushes it again on leaving, and would change the exit status if that failed."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def tell(message: object) -> None:
    """One line on standard error, if that can be written."""
    try:
        print(f"qarith: {printable(' '.join(str(message).split()))}", file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)
