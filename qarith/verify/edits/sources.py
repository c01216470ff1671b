"""Recovers from where a kernel took its values, if each axis of the output reads its own list of places."""

from collections.abc import Iterator
from functools import partial
from math import log2

import numpy as np

from qarith._support.arguments import Array
from qarith._support.wording import abridged
from qarith.errors import DomainError
from qarith.plans.layout import Movement
from qarith.reference.exact import Real
from qarith.verify.edits.edit import Edit, giving
from qarith.verify.observation import Observation
from qarith.verify.trial import Trial

_MOST_VALUES = 2**18
# Shorter runs of codes recur by chance.
_LEAST_RUN = 3


def _places(source: Real, taken: Real, whole: int) -> dict[int, Array] | None:
    """For each axis, the places of `source` that give `taken`. Runs along the axis `whole` are looked up whole."""
    source, taken = (np.ascontiguousarray(np.moveaxis(values, whole, -1) + 0.0) for values in (source, taken))
    known = {run.tobytes(): at for at, run in enumerate(source.reshape(-1, source.shape[-1]))}
    found = [known.get(run.tobytes()) for run in taken.reshape(-1, taken.shape[-1])]
    if None in found:
        return None
    indices = np.unravel_index(np.reshape(np.array(found), taken.shape[:-1]), source.shape[:-1])
    axes = [axis for axis in range(source.ndim) if axis != whole]
    lists = [np.moveaxis(index, at, 0).reshape(index.shape[at], -1)[:, 0] for at, index in enumerate(indices)]
    return dict(zip(axes, lists, strict=True)) if np.array_equal(source[np.ix_(*lists)], taken) else None


def _source(trial: Trial) -> Real:
    """What data movement reads is its input. Of any other operator, the right output may be stored elsewhere."""
    is_moved = isinstance(trial.call.plan, Movement) and trial.inputs[0].ndim == len(trial.shape)
    return trial.inputs[0] if is_moved and len(trial.inputs) == 1 else trial.expected.reshape(trial.shape)


def _taken(places: dict[int, Array], trial: Trial) -> Real:
    values = _source(trial)
    for axis, chosen in places.items():
        values = values.take(chosen, axis)
    if values.shape != trial.shape:
        raise DomainError("the places are those of another shape")
    return values


def recovered_places(seen: Observation) -> Iterator[Edit]:
    trial, source = seen.trial, _source(seen.trial)
    if source.ndim < 2 or seen.got.size != trial.expected.size or source.size > _MOST_VALUES:
        return
    got, expected, names = (
        seen.got.reshape(trial.shape),
        trial.expected.reshape(trial.shape),
        trial.axis_names(source.ndim),
    )
    for whole in reversed(range(source.ndim)):
        if source.shape[whole] != got.shape[whole] or got.shape[whole] < _LEAST_RUN:
            continue
        theirs, ours = _places(source, got, whole), _places(source, expected, whole)
        if theirs is not None and ours is not None:
            wrong = [axis for axis in theirs if not np.array_equal(theirs[axis], ours[axis])]
            lists = (
                f"along the axis {names[axis]} from {abridged(theirs[axis].tolist(), 12)} "
                f"instead of {abridged(ours[axis].tolist(), 12)}"
                for axis in wrong
            )
            freedom = sum(np.count_nonzero(theirs[at] != ours[at]) * log2(source.shape[at]) for at in wrong)
            explanation = f"The values come {', and '.join(lists)}"
            yield Edit("wrong_index", explanation, giving(partial(_taken, theirs)), freedom=freedom)
            return
