"""Executes a plan by its formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import Array
from qarith._support.registry import Registry
from qarith.errors import UnsupportedError
from qarith.reference.exact import real
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.rescale import Plan

# Decorates `function(stages, plan, *inputs)`, which gives the output from inputs in float64.
formula = Registry(__name__)


def evaluate(stages: Stages, plan: Plan, *inputs: Array) -> Any:
    """The plan's output in float64. An LSTM gives its output, its output state and its cell."""
    function = formula.find(type(plan))
    if function is None:
        raise UnsupportedError(f"the reference back end has no {type(plan).__name__} operator")
    # Float operators pass infinities and NaN through, as the runtimes do.
    with np.errstate(over="ignore", invalid="ignore"):
        result = function(stages, plan, *map(real, inputs))
    return result if isinstance(result, tuple) else stages.keep("output", result)


def prepare(plan: Plan, dtype: np.dtype[Any]) -> Callable[..., Any]:
    def run(*inputs: Array) -> Any:
        result = evaluate(Stages(), plan, *inputs)
        with np.errstate(over="ignore"):
            if isinstance(result, tuple):
                return tuple(values.astype(given.dtype) for values, given in zip(result, inputs, strict=True))
            return np.array(result, dtype)

    return run
