"""How many bits each stage needs, its sign included: at worst for these weights, and on the user's data."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import numpy as np

from qarith.graph.operations import Operation
from qarith.ops.formulas import traces_in_slabs
from qarith.plans.layout import Movement
from qarith.runtimes.record import Runtime
from qarith.verify.models.common.inputs import Stimulus
from qarith.verify.models.common.lineup import Lineup, Progress


@dataclass
class Bits:
    worst: int | None = None
    seen: int | None = None


# By the operator's position, and then by stage.
Widths = dict[int, dict[str, Bits]]


def signed_bits(low: Any, high: Any) -> int:
    """
    >>> signed_bits(-128, 127), signed_bits(0, 128), signed_bits(-129, 0)
    (8, 9, 9)
    """
    return max(~floor(np.min(low)), ceil(np.max(high)), 0).bit_length() + 1


def worst_cases(operations: dict[int, Operation]) -> Widths:
    widths: Widths = defaultdict(lambda: defaultdict(Bits))
    for position, operation in sorted(operations.items()):
        for part in operation.call.plan.spans(*operation.call.inputs):
            widths[position][part.stage].worst = signed_bits(*part.span)
            if part.rescale is not None:
                name = (
                    f"{part.stage.removesuffix('acc')}rescaled"
                    if part.stage.endswith("acc")
                    else f"{part.stage}_rescaled"
                )
                widths[position][name].worst = signed_bits(*part.span.scaled(part.rescale.scale))
    return widths


def with_room(runtime: Runtime) -> Runtime:
    """A sum that a narrow accumulator has cut would seem to fit it."""
    if runtime.accumulator_bits is None:
        return runtime
    return runtime.replace(accumulator_bits=63, accumulator_overflow="wrap")


def add_seen(widths: Widths, lineup: Lineup, stimulus: Stimulus, progress: Progress | None) -> None:
    """`lineup` has one runtime."""
    for moments in lineup.walk(stimulus, progress):
        (moment,) = moments.values()
        call = lineup.first.operation_at(moment).call
        for _, trace in () if isinstance(call.plan, Movement) else traces_in_slabs(call.plan, *call.inputs):
            for stage, values in trace.items():
                if values.dtype.kind != "f" and values.size:
                    bits = widths[moment.position][stage]
                    bits.seen = max(bits.seen or 0, signed_bits(values, values))
