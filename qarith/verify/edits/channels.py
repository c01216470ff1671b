"""What each channel has of its own goes by another index, or is solved for channel by channel."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import prod

import numpy as np

from qarith._support.arguments import Array, Shape
from qarith._support.wording import abridged
from qarith.errors import DomainError
from qarith.plans.rescale import Rescale
from qarith.reference.exact import Real
from qarith.verify.edits.edit import GAIN_STEPS, Edit, Make, Survey, hooking, together
from qarith.verify.observation import Observation
from qarith.verify.parts import changed, walk
from qarith.verify.replay import ACC, Address, Step

# From flat positions in the output, and its shape, to an index.
Index = Callable[[Array, Shape], Array]
_RESCALING = Address("rescaled", ("rescale",))
_BITS_OF_A_NUMBER = 8


def _along(axis: int, positions: Array, shape: Shape) -> Array:
    return positions // prod(shape[axis:][1:]) % shape[axis]


def _channel(positions: Array, shape: Shape) -> Array:
    return positions % shape[-1]


def _pixel(positions: Array, shape: Shape) -> Array:
    return positions // shape[-1]


def _as_if_channels_first(positions: Array, shape: Shape) -> Array:
    return positions // prod(shape[1:-1] if len(shape) > 2 else shape[:1])


def _indices(step: Step, index: Index, acc: Real) -> Array:
    return index(step.replay.positions(acc.shape), step.replay.variant.trial.shape)


def _bias_by(index: Index, step: Step, acc: Real) -> Real:
    biases = [part for path, part in walk(step.replay.variant.plan) if path[-1:] == ("bias",)]
    if not biases:
        raise DomainError("the call has no bias")
    right, wrong = (np.take(biases[-1], _indices(step, by, acc), mode="wrap") for by in (_channel, index))
    return step(acc) - right + wrong


def _scale_by(index: Index, step: Step, acc: Real, plan: Rescale) -> Real:
    places = _indices(step, index, acc)
    chosen = {name: np.take(vars(plan)[name], places, mode="wrap") for name in ("multiplier", "shift", "scale")}
    return step(acc, changed(plan, **chosen))


def edits(survey: Survey) -> Iterator[Edit]:
    trial = survey.variant.trial
    if ACC not in survey.sites or _RESCALING not in survey.sites or len(trial.shape) < 2:
        return
    names = trial.axis_names(len(trial.shape))
    indices: dict[str, Index] = {f"the {name}": partial(_along, at) for at, name in enumerate(names[:-1])}
    indices |= {"the pixel": _pixel, "the place, as if the channels came first": _as_if_channels_first}
    for text, index in indices.items():
        bias, scale = hooking([ACC], partial(_bias_by, index)), hooking([_RESCALING], partial(_scale_by, index))
        makes: dict[str, Make] = {"bias is": bias, "multiplier and shift are": scale}
        makes["bias, multiplier and shift are"] = together(bias, scale)
        for subject, make in makes.items():
            yield Edit("wrong_index", f"The {subject} indexed by {text}, not by the channel", make)


def _adjusted(index: Index, is_gain: bool, numbers: Real) -> Make:
    def scaled(step: Step, acc: Real, plan: Rescale) -> Real:
        gain = 1 + numbers[_indices(step, index, acc)] / GAIN_STEPS
        multiplier, places = np.frexp(plan.multiplier * gain / 2**31)
        new = changed(plan, multiplier=np.floor(multiplier * 2**31), shift=plan.shift + places, scale=plan.scale * gain)
        return step(acc, new)

    if is_gain:
        return hooking([_RESCALING], scaled)
    return hooking([ACC], lambda step, acc: step(acc) + numbers[_indices(step, index, acc)])


def _bisected(seen: Observation, index: Index, is_gain: bool) -> Real:
    """One number for each index, all at once; or None if the outputs of one call for opposite changes."""
    groups = index(seen.whole.positions, seen.trial.shape)
    direction = np.sign(seen.trace["acc"].ravel()) if is_gain else 1
    numbers, values = np.zeros(groups.max() + 1), seen.expected
    low, high = numbers - (GAIN_STEPS if is_gain else 2**31), numbers + 2**31
    for _ in range(34):
        votes = np.sign(seen.got - values) * direction
        up, down = (np.bincount(groups[side], minlength=numbers.size) > 0 for side in (votes > 0, votes < 0))
        if (up & down).any():
            return None
        if not (up | down).any():
            return numbers
        low, high = np.where(up, numbers, low), np.where(down, numbers, high)
        numbers = np.where(up | down, (low + high) // 2, numbers)
        values = seen.whole.predicted((Edit("", "", _adjusted(index, is_gain, numbers)),), stops=False)
    return None


def solved_by_channel(seen: Observation) -> Iterator[Edit]:
    trial = seen.trial
    if (
        ACC not in seen.sites
        or len(trial.shape) < 2
        or not seen.trace["acc"].size == seen.got.size == prod(trial.shape)
    ):
        return
    indices: dict[str, Index] = {"channel": _channel, "pixel" if len(trial.shape) == 4 else "row": _pixel}
    for (name, index), is_gain in product(indices.items(), (False, True)):
        if (numbers := _bisected(seen, index, is_gain)) is None:
            continue
        if is_gain:
            gains = abridged([f"{1 + number / GAIN_STEPS:.4g}" for number in numbers], 8)
            explanation = f"Each {name} has a wrong scale of its own, which is about {gains} times the right one"
        else:
            why = "bias, or the zero point that is folded into it," if index is _channel else "weights' zero point"
            offsets = abridged([f"{number:+.3g}" for number in numbers], 8)
            explanation = (
                f"Each {name}'s sum is off by a constant of its own, about {offsets}, as when the {why} is wrong"
            )
        freedom = _BITS_OF_A_NUMBER * int(np.count_nonzero(numbers))
        yield Edit("wrong_constant", explanation, _adjusted(index, is_gain, numbers), freedom=freedom)
