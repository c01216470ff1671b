"""One record per runtime: a rule for each stage of each operator, what it accepts, and the version measured."""

from qarith.runtimes.lookup import get, names
from qarith.runtimes.record import Runtime

__all__ = ["Runtime", "get", "names"]
