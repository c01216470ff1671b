"""Check a kernel against a runtime's arithmetic, and name the cause when it is wrong."""

from qarith.verify.checking import check
from qarith.verify.diagnosis import assert_matches, diagnose
from qarith.verify.proof import exhaustive
from qarith.verify.report import Cause, Report

__all__ = ["Cause", "Report", "assert_matches", "check", "diagnose", "exhaustive"]
