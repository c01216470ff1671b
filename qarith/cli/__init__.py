"""The command line: arguments in, exit status out. 0 is a match or success, 1 a mismatch, 2 bad input."""

import atexit
import gc
from collections.abc import Sequence

from qarith.cli.streams import INTERRUPTED, tell

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    # Nothing slow is imported before this point, so Ctrl-C during start-up ends quietly too.
    try:
        from qarith.cli.entry import exit_status

        if arguments is None:  # The process is ours. Its last collections would take a sixth of a short run.
            atexit.register(gc.freeze)
        return exit_status(arguments)
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED
