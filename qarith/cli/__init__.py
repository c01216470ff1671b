"""The command line: arguments in, exit status out. 0 is a match or success, 1 a mismatch, 2 bad input."""

from qarith.cli.entry import main

__all__ = ["main"]
