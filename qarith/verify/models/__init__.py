"""Whole models: verify one against your output, compare the runtimes on it, or inspect it."""

from qarith.verify.models.comparison import compare_runtimes
from qarith.verify.models.inspection import inspect_model
from qarith.verify.models.verification import verify_model

__all__ = ["compare_runtimes", "inspect_model", "verify_model"]
