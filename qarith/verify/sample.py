"""Some of an observation's values, or all, on which to try edits."""

from __future__ import annotations

from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.exact import Real
from qarith.verify.cuts import Cut, Run
from qarith.verify.edits.edit import Edits
from qarith.verify.replay import DUMP, TIME, UNSUITABLE, Replay, Sites, Variant, Visit
from qarith.verify.stacking import Stack, first_change, stacks_of

if TYPE_CHECKING:
    from qarith.verify.observation import Observation

# Each edit's prediction is kept, if it has no more values than this.
_KEPT_VALUES = 4096
# So many values stay in the cache through all the steps of a formula.
VALUES_OF_A_RUN = 2**15


class Sample:
    """With no `cut`, all of them. `got` is NaN beyond a prefix."""

    def __init__(self, seen: Observation, cut: Cut | None) -> None:
        self.seen, self.cut = seen, cut
        self.positions = np.arange(prod(seen.trial.shape)) if cut is None else cut.positions.ravel()
        self.is_given = self.positions < seen.got.size
        self.got = seen.got
        if cut is not None or seen.got.size < self.positions.size:
            self.got = np.where(self.is_given, seen.got.take(self.positions, mode="clip"), np.nan)
        # The edits under which some word has wrapped at 32 bits.
        self.wrapping: set[Edits] = set()
        self._memo: dict[Any, Visit] = {}
        self._predicted: dict[Edits, Real] = {}

    def _replay(self, edits: Edits, stops: bool) -> Replay:
        variant = self.seen.variant(edits)
        return Replay(variant, self.cut, self._memo, self.seen.word, self.got if stops else None)

    @np.errstate(all="ignore")
    def survey(self, edits: Edits) -> Sites:
        return self._replay(edits, stops=False).survey()

    @np.errstate(all="ignore")
    def predicted(self, edits: Edits, stops: bool = True) -> Real:
        """NaN where the edited arithmetic is undefined, and if it `stops`, after a sequence has gone wrong."""
        if stops and edits in self._predicted:
            return self._predicted[edits]
        try:
            values = self._run(edits, stops).reshape(self.positions.shape)
        except UNSUITABLE:
            values = np.full(self.positions.size, np.nan)
        if stops and (not edits or self.positions.size <= _KEPT_VALUES):
            self._predicted[edits] = values
        return values

    def _run(self, edits: Edits, stops: bool) -> Real:
        # The right output is wanted whole, since the edits of a dump start from it.
        replay, right = self._replay(edits, stops and bool(edits)), self.seen.variant(())
        variant = replay.variant
        if edits and variant.plan is right.plan and variant.inputs is right.inputs and variant.hooks.keys() <= {DUMP}:
            values = replay.dumped(self.predicted(()))
        elif (values := self._in_runs(variant)) is not None:
            self.seen.work += values.size / 5
        elif not stops or not edits or (values := self._refuted_at_once(right, variant)) is None:
            values = replay.run()
        self.seen.work += 40 + replay.work
        if replay.has_wrapped:
            self.wrapping.add(edits)
        return values

    def _in_runs(self, variant: Variant) -> Real:
        """A large call, if its outputs stand alone and the edits move nothing; else None."""
        if self.cut is not None or not self.seen.is_taken_in_runs:
            return None
        if any(x.size != self.positions.size for x in variant.inputs):
            return None
        values = np.empty(self.positions.size)
        for start in range(0, values.size, VALUES_OF_A_RUN):
            run = np.s_[start : start + VALUES_OF_A_RUN]
            replay = Replay(variant, Run(self.seen.trial, self.positions[run]), words=self.seen.word)
            values[run] = replay.run()
            if replay.memory:
                return None
        return values

    @cached_property
    def _stacks(self) -> list[Stack]:
        if self.seen.trial.call.plan.time_axis is None or self.seen.trial.steps_at(self.positions).max(initial=0) < 2:
            return []
        sites = self.survey(())
        return stacks_of(self.seen.variant(()), sites) if TIME in sites else []

    def _refuted_at_once(self, right: Variant, variant: Variant) -> Real:
        """A sequence up to the first step that differs, if that settles it; else None."""
        if (change := first_change(self._stacks, right, variant)) is None:
            return None
        step, output, is_inert, work = change
        self.seen.work += work
        values = self.predicted(()).reshape(self.cut.positions.shape if self.cut else self.seen.trial.layout).copy()
        by_step = np.moveaxis(values, variant.plan.time_axis, 0)
        by_step[step], by_step[step + 1 :] = output, np.nan
        if is_inert:
            return values
        return values if (self.errors(values.ravel()) & ~np.isnan(values.ravel())).any() else None

    def errors(self, values: Real) -> Array:
        return self.seen.trial.differ(values, self.got) & self.is_given
