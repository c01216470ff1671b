"""Takes many steps of a sequence at once, as one batch that starts from the right states.

Up to the first step that an edit changes, that is just what running them in turn would give. Most edits are refuted
there, or change no step at all.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from qarith.reference.exact import Real
from qarith.verify.replay import DUMP, TIME, Replay, Sites, Variant, Visit, is_same

_VALUES_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Stack:
    """Some steps, from `start` on. The operands and the new `states` are [step, batch, channel]."""

    start: int
    operands: list[Real]
    states: list[Real]
    memo: dict[Any, Visit] = field(default_factory=dict)

    def replay(self, variant: Variant) -> Replay:
        x, *states = (values.reshape(-1, values.shape[-1]) for values in self.operands)
        return Replay(replace(variant, inputs=(np.expand_dims(x, variant.plan.time_axis), *states)), memo=self.memo)

    def shaped(self, results: tuple[Real, ...]) -> list[Real]:
        return [new.reshape(right.shape) for new, right in zip(results[1:], self.states, strict=True)]


def stacks_of(right: Variant, sites: Sites) -> list[Stack]:
    """From a survey of the right sequence. There are none if its rows depend on each other."""
    ((_, (_, _, x, *_), (_, *last)),) = sites[TIME]
    names = [address for address in sites if address.stage.startswith("previous ")]
    states = [np.stack([*(visit.result for visit in sites[at]), end]) for at, end in zip(names, last, strict=True)]
    x, stacks, start = np.moveaxis(x, right.plan.time_axis, 0), [], 0
    while start < len(x):
        stop = min(start + max(_VALUES_AT_ONCE // states[0][0].size, 1), len(x)) if start else 1
        operands = [values[start:stop] for values in (x, *states)]
        stack = Stack(start, operands, [values[start + 1 : stop + 1] for values in states])
        replay = stack.replay(right)
        replay.sites = {}
        if not all(map(is_same, stack.shaped(replay.evaluate()), stack.states)):
            return []
        stacks.append(stack)
        start = stop
    return stacks


class Change(NamedTuple):
    """The first step that differs, or the last if the edit `is_inert`."""

    step: int
    output: Real
    is_inert: bool
    work: float


def first_change(stacks: list[Stack], right: Variant, variant: Variant) -> Change | None:
    """None for an edit that reaches across rows or steps."""
    is_by_step = not any(at in (TIME, DUMP) or at.stage.startswith("operand state") for at in variant.hooks)
    if not stacks or not is_by_step or not all(map(is_same, variant.inputs, right.inputs)):
        return None
    work = 0.0
    for stack in stacks:
        replay = stack.replay(variant)
        states = stack.shaped(replay.evaluate())
        if replay.memory:
            return None
        work += replay.work
        differs = np.any([(new != old).any(axis=(1, 2)) for new, old in zip(states, stack.states, strict=True)], axis=0)
        if differs.any():
            return Change(stack.start + int(differs.argmax()), states[0][differs.argmax()], False, work)
    return Change(stack.start + len(differs) - 1, states[0][-1], True, work)
