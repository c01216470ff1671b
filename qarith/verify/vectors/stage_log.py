"""The stages of one operator over many invocations."""

from typing import Any

import numpy as np

from qarith.ops.calls import Call
from qarith.plans.batches import batch_of
from qarith.verify.vectors.columns import Column, Columns, stage_columns

_MOST_WAITING_VALUES = 2**15


def _alone(call: Call[Any]) -> Columns:
    stages = stage_columns(call, call.trace())
    return {name: Column(values[np.newaxis], meaning) for name, (values, meaning) in stages.items()}


def _as_one_batch(calls: list[Call[Any]]) -> Columns:
    stacks = [np.stack(arrays) for arrays in zip(*(call.inputs for call in calls), strict=True)]
    batch = batch_of(calls[0].plan, stacks)
    assert batch is not None, "its sequences are kept apart"
    joined: Call[Any] = Call(batch.plan, batch.inputs)
    stages = stage_columns(joined, joined.trace())
    return {name: Column(batch.by_call(values), meaning) for name, (values, meaning) in stages.items()}


class StageLog:
    """The reference takes as long over a small batch as over one sequence, so calls wait to be traced as one."""

    def __init__(self) -> None:
        self._waiting: list[Call[Any]] = []
        # Each has a leading axis of invocations.
        self._pieces: list[Columns] = []

    def add(self, call: Call[Any], has_fixed_plan: bool) -> None:
        self._waiting.append(call)
        is_full = len(self._waiting) * np.prod(call.shape) >= _MOST_WAITING_VALUES
        if is_full or not (has_fixed_plan and call.plan.keeps_sequences_apart):
            self._trace_waiting()

    def _trace_waiting(self) -> None:
        calls, self._waiting = self._waiting, []
        self._pieces.append(_alone(calls[0]) if len(calls) == 1 else _as_one_batch(calls))

    def columns(self) -> Columns:
        if self._waiting:
            self._trace_waiting()
        return {
            name: Column(np.concatenate([piece[name].values for piece in self._pieces]), meaning)
            for name, (_, meaning) in (self._pieces[0].items() if self._pieces else ())
        }
