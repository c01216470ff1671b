"""Each operator's kernel against the float64 reference, on the very same inputs.

Where all integer operators agree, so do the two whole runs. A float operator may differ in its last bits, and sharing
the inputs keeps that from turning a code further on.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Array
from qarith.ops.formulas import in_slabs, over_calls
from qarith.plans.protocol import Plan
from qarith.reference.float_bound import disagree, disturbances, is_float_arithmetic, spreads
from qarith.verify.models.common.batches import Batch
from qarith.verify.models.common.moments import Moments
from qarith.verify.models.common.runtime_runner import RuntimeRunner
from qarith.verify.models.common.tally import Tally, difference

_NO_SPREAD = np.zeros(1)


class _Outcome(NamedTuple):
    tally: Tally
    by_invocation: Array


def _spreads(plan: Plan, inputs: Sequence[Array]) -> list[Array]:
    """Of each result."""
    if not is_float_arithmetic(plan, inputs):
        return [_NO_SPREAD] * len(plan.outputs(*inputs))
    return spreads(in_slabs(disturbance.run, plan, *inputs, in_order=True) for disturbance in disturbances())


def _checked(runner: RuntimeRunner, moments: Moments) -> _Outcome:
    count, operation = len(moments), runner.operation(moments.position) or runner.operation_at(moments.at(0))
    stacks = [
        moments.before.get(index, like).reshape(count, *like.shape)
        for index, like in zip(operation.sources, operation.call.inputs, strict=True)
    ]
    expected, outcome = over_calls(operation.call.plan, *stacks), _Outcome(Tally(), np.zeros(count, np.int64))
    spreads_at = cache(lambda turn: _spreads(operation.call.plan, [stack[turn, ...] for stack in stacks]))

    def spread_of(turn: int, result: int) -> Array:
        return spreads_at(turn)[result]

    for target in operation.targets:
        got, ours = (x.reshape(count, x[0].size) for x in (moments.results[target.tensor], expected[target.result]))
        may_differ = disagree(got, ours, lambda: _NO_SPREAD) if ours.dtype.kind == "f" else got != ours
        suspects = np.flatnonzero(may_differ.any(axis=1))
        outcome.tally.total += (count - suspects.size) * ours.shape[1]
        for turn in suspects.tolist():
            apart = difference(got[turn], ours[turn], partial(spread_of, turn, target.result))
            outcome.tally.add(apart)
            outcome.by_invocation[turn] += np.count_nonzero(apart)
    return outcome


class KernelCheck:
    """`mismatches` goes by operator and invocation."""

    def __init__(self, runner: RuntimeRunner, invocations: int) -> None:
        self.runner, self.tally = runner, Tally()
        self.mismatches: Array = np.zeros((len(runner.graph.nodes), invocations), np.int64)

    def count(self, moments: Moments, outcome: _Outcome) -> None:
        self.tally.include(outcome.tally)
        self.mismatches[moments.position, moments.invocations] = outcome.by_invocation

    @property
    def failing_operators(self) -> list[int]:
        return np.flatnonzero(self.mismatches.any(axis=1)).tolist()

    def to_dict(self) -> dict[str, Any]:
        return {**self.tally.to_dict(), "failing_operators": self.failing_operators}


def check_kernels(checks: Mapping[str, KernelCheck], batch: Batch) -> None:
    """The same kernel on the same arrays is checked once for all runtimes."""

    def identity(check: KernelCheck, moments: Moments) -> tuple[int, ...]:
        arrays = (*moments.before.values(), *moments.results.values())
        return id(check.runner.worker(moments.position)), moments.position, *map(id, arrays)

    wanted = [(checks[name], moments) for name, nodes in batch.nodes.items() if name in checks for moments in nodes]
    distinct = {identity(check, moments): (check.runner, moments) for check, moments in wanted}
    outcomes = dict(zip(distinct, batch.map(lambda job: _checked(*job), list(distinct.values())), strict=True))
    for check, moments in wanted:
        check.count(moments, outcomes[identity(check, moments)])
