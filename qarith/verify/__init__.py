"""Check a kernel against a runtime's arithmetic, and name the cause when it is wrong."""

from importlib import import_module
from types import ModuleType

from qarith.verify.checking import check
from qarith.verify.diagnosis import assert_matches, diagnose
from qarith.verify.proof import exhaustive
from qarith.verify.report import Cause, Report

__all__ = ["Cause", "Report", "assert_matches", "check", "diagnose", "exhaustive"]


def __getattr__(name: str) -> ModuleType:
    """These load on first use, since checking a kernel needs none of them."""
    if name in ("models", "strategies", "vectors"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
