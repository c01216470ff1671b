"""A state is lost, is kept too long, leaks between sequences, or is updated in place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from qarith.layers import LSTMState
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit, Make, Survey, hooking
from qarith.verify.replay import TIME, Replay, Step, Variant

States = Sequence[Real]
Advance = Callable[..., tuple[Real, ...]]


def _state_positions(variant: Variant) -> list[int]:
    return [position for position, operand in enumerate(variant.plan.operands()) if operand.role == "state"]


def _mixed(chosen: Sequence[int], states: States, others: States) -> list[Real]:
    return [others[number] if number in chosen else state for number, state in enumerate(states)]


def _starting_from(variant: Variant, states: States) -> Variant:
    given = dict(zip(_state_positions(variant), states, strict=True))
    return replace(variant, inputs=tuple(given.get(position, x) for position, x in enumerate(variant.inputs)))


def _first_states(variant: Variant) -> States:
    return [variant.inputs[position] for position in _state_positions(variant)]


def _last_states(variant: Variant) -> States:
    return Replay(variant).evaluate()[len(variant.trial.outputs) :]


def _second_call(chosen: Sequence[int], variant: Variant) -> Variant:
    return _starting_from(variant, _mixed(chosen, _first_states(variant), _last_states(variant)))


def _chained(chosen: Sequence[int], variant: Variant) -> Variant:
    """Each run of the whole batch settles the start of one more sequence."""
    first = _first_states(variant)
    for _ in range(len(first[0]) - 1):
        passed = [
            np.concatenate([start[:1], end[:-1]]) for start, end in zip(first, _last_states(variant), strict=True)
        ]
        variant = _starting_from(variant, _mixed(chosen, first, passed))
    return variant


def _from_reset(variant: Variant) -> Variant:
    if isinstance(variant.trial.arguments["state"], LSTMState):
        return Variant.of(variant.trial.called_with({"state": None}))
    zero_points = [variant.plan.operands()[position].zero_point for position in _state_positions(variant)]
    return _starting_from(variant, list(map(np.full_like, _first_states(variant), zero_points)))


def _stepping(advance: Callable[..., tuple[Real, ...]]) -> Make:
    """`advance` takes the right step, the states that the sequence began with, and then a step's operands."""

    def hook(loop: Step, step: Advance, time_major: bool, x: Real, *first: Real) -> Real:
        return loop(partial(advance, step, first), time_major, x, *first)

    return hooking([TIME], hook)


def _cleared(
    chosen: Sequence[int], gain: int, step: Advance, first: States, x: Real, *states: Real
) -> tuple[Real, ...]:
    return step(x, *_mixed(chosen, states, [gain * state for state in first]))


def _in_place(step: Advance, first: States, x: Real, *states: Real) -> tuple[Real, ...]:
    """Each channel already sees the new outputs of those before it."""
    output, new = states[0].copy(), [state.copy() for state in states]
    for channel in range(output.shape[1]):
        for state, values in zip(new, step(x, output.copy(), *states[1:]), strict=True):
            state[:, channel] = values[:, channel]
        output[:, channel] = new[0][:, channel]
    return tuple(new)


def _shared(chosen: Sequence[int], step: Advance, first: States, x: Real, *states: Real) -> tuple[Real, ...]:
    """The sequences of the batch take turns with one buffer."""
    rows, buffer = [], [state[-1:] for state in states]
    for row in range(len(x)):
        buffer = list(step(x[row : row + 1], *_mixed(chosen, [state[row : row + 1] for state in states], buffer)))
        rows.append(buffer)
    return tuple(map(np.concatenate, zip(*rows, strict=True)))


# What may become of a filter's history, oldest first, and its latest feature.
_PUSHES: dict[str, Callable[[Real, Real], Sequence[Real]]] = {
    "is not moved along, and only its newest value is replaced": lambda old, new: (old[..., :-1], new),
    "is not moved along, and only its oldest value is replaced": lambda old, new: (new, old[..., 1:]),
    "is moved the other way, and takes the latest value at its start": lambda old, new: (new, old[..., :-1]),
    "is moved the other way": lambda old, new: (old[..., :1], old[..., :-2], new),
    "is moved along, but takes the latest value at its start": lambda old, new: (new, old[..., 2:], old[..., -1:]),
    "is read before it is updated": lambda old, new: (old,),
    "is moved along, but does not take the latest value": lambda old, new: (old[..., 1:], old[..., -1:]),
    "is rotated, and does not take the latest value": lambda old, new: (old[..., 1:], old[..., :1]),
    "takes the latest value before it is moved along": lambda old, new: (old[..., 1:-1], new, new),
    "is moved along by two places": lambda old, new: (old[..., 2:], old[..., -1:], new),
    "is copied from the wrong end, so that one value fills it": lambda old, new: (
        old[..., -1:] + 0 * old[..., 1:],
        new,
    ),
    "takes the next filter's oldest value for its latest": lambda old, new: (
        old[..., 1:],
        np.roll(old[..., :1], -1, 1),
    ),
    "has the latest value added to its newest": lambda old, new: (old[..., 1:], old[..., -1:] + new),
}


def _pushed(parts: Callable[[Real, Real], Sequence[Real]], step: Step, history: Real, latest: Real) -> Real:
    return np.concatenate(parts(history, latest), axis=-1)


def edits(survey: Survey) -> Iterator[Edit]:
    for place, (effect, parts) in product(survey.places("push"), _PUSHES.items()):
        yield Edit("stale_value", f"The history of each filter {effect}", place.hooked(partial(_pushed, parts)))
    variant = survey.variant
    names = [variant.plan.operands()[position].name for position in _state_positions(variant)]
    groups = {"The state": range(len(names))} if names else {}
    groups |= {f"Only {name}": range(number, number + 1) for number, name in enumerate(names) if len(names) > 1}
    if names and variant.trial.arguments.get("state") is not None:
        yield Edit("state_cleared", "The state from the call before is lost", _from_reset, replans=True)
    for subject, chosen in groups.items():
        explanation = f"{subject} is left over from an earlier call on the same input"
        yield Edit("state_not_cleared", explanation, partial(_second_call, chosen), replans=True)
        if TIME not in survey.sites:
            continue
        for gain, how in ((1, "cleared"), (0, "cleared to raw zeros")):
            yield Edit("state_cleared", f"{subject} is {how} at every step", _stepping(partial(_cleared, chosen, gain)))
        explanation = f"{subject} is one buffer, which the sequences of the batch take in turn at each step"
        yield Edit("stale_value", explanation, _stepping(partial(_shared, chosen)))
        # This one is slow, and it leaves the first sequence right.
        if not survey.is_wrong.take(0, 1 - variant.plan.time_axis).any():
            explanation = f"{subject} is passed on from each sequence of the batch to the next"
            yield Edit("state_not_cleared", explanation, partial(_chained, chosen), replans=True)
    if TIME in survey.sites:
        explanation = "The output state is updated in place, so that each channel sees the new values before it"
        yield Edit("stale_value", explanation, _stepping(_in_place))
