"""Executes a plan by its formulas."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import Array
from qarith._support.registry import Registry
from qarith.errors import UnsupportedError
from qarith.reference.exact import real
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.protocol import Plan

# Decorates `function(stages, plan, *inputs)`, which gives the output from inputs in float64.
formula = Registry(__name__)


def evaluate(stages: Stages, plan: Plan, *inputs: Array) -> Any:
    """The plan's output in float64. With several, or with states, a tuple."""
    function = formula.find(type(plan))
    if function is None:
        raise UnsupportedError(f"the reference back end has no {type(plan).__name__} operator")
    # Float operators pass infinities and NaN through, as the runtimes do.
    with np.errstate(over="ignore", invalid="ignore"):
        result = function(stages, plan, *map(real, inputs))
    return result if isinstance(result, tuple) else stages.keep("output", result)
