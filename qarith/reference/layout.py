"""Data movement has no arithmetic to state twice, so its plan is its formula."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qarith.reference.backend import formula
from qarith.reference.exact import Real
from qarith.reference.stages import Stages

if TYPE_CHECKING:
    from qarith.plans.layout import Movement


@formula("Movement", "Gathering")
def movement(stages: Stages, plan: Movement, *inputs: Real) -> Real:
    moved = plan.move(*inputs)
    if not isinstance(moved, tuple):
        return moved
    first, *others = moved
    return stages.keep("output", first), *(stages.keep(f"output{at}", part) for at, part in enumerate(others, 1))
