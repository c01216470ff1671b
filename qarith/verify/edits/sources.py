"""Recovers from where a kernel took its values, if each axis of the output reads its own list of places."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, product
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
_MOST_STARTS, _LONGEST_LINE = 64, 8


def _places(source: Real, taken: Real, whole: int) -> dict[int, Array] | None:
    """For each axis, the places of `source` that give `taken`. Runs along the axis `whole` are looked up whole.

    A slice that is found nowhere has the place -1, which stands for zeros.
    """
    source, taken = (np.ascontiguousarray(np.moveaxis(values, whole, -1) + 0.0) for values in (source, taken))
    known = {run.tobytes(): at for at, run in enumerate(source.reshape(-1, source.shape[-1]))}
    found = np.reshape([known.get(run.tobytes(), -1) for run in taken.reshape(-1, taken.shape[-1])], taken.shape[:-1])
    if (found < 0).all():
        return None
    axes = [axis for axis in range(source.ndim) if axis != whole]
    indices = (np.where(found < 0, -1, index) for index in np.unravel_index(np.maximum(found, 0), source.shape[:-1]))
    lists = [np.moveaxis(index, at, 0).reshape(index.shape[at], -1).max(axis=1) for at, index in enumerate(indices)]
    return dict(zip(axes, lists, strict=True))


def _source(trial: Trial) -> Real:
    """What data movement reads is its input. Of any other operator, the right output may be stored elsewhere."""
    is_moved = isinstance(trial.call.plan, Movement) and trial.inputs[0].ndim == len(trial.shape)
    return trial.inputs[0] if is_moved and len(trial.inputs) == 1 else trial.expected.reshape(trial.shape)


def _taken(places: dict[int, Array], trial: Trial) -> Real:
    values = _source(trial)
    for axis, chosen in places.items():
        values = np.insert(values, values.shape[axis], 0, axis).take(chosen, axis)
    if values.shape != trial.shape:
        raise DomainError("the places are those of another shape")
    return values


def _told(theirs: Array, ours: Array) -> str:
    """From the first place at which they part."""
    start = int((theirs != ours).argmax())
    got, right = (
        abridged([str(place) if place >= 0 else "nowhere" for place in places[start:]], 12) for places in (theirs, ours)
    )
    return f"{got} instead of {right}" + (f", starting at place {start}" if start else "")


def _strided(start: int, strides: Sequence[int], trial: Trial) -> Real:
    places = sum(stride * index for stride, index in zip(strides, np.indices(trial.shape, sparse=True), strict=True))
    return _source(trial).take(start + places, mode="wrap")


def _strides(memory: Real, start: int, got: Real) -> Iterator[list[int]]:
    """For each axis, those that give the line of values along it from the first. The shortest come first."""
    for axis, size in enumerate(got.shape):
        line = np.moveaxis(got, axis, 0).reshape(size, -1)[:_LONGEST_LINE, 0]
        steps = np.flatnonzero(memory == line[1]) - start if size > 1 else np.zeros(1, int)
        for at in range(2, len(line)):
            steps = steps[memory.take(start + at * steps, mode="wrap") == line[at]]
        yield sorted(steps.tolist(), key=abs)
        if not steps.size:
            return


def recovered_strides(seen: Observation) -> Iterator[Edit]:
    """Each output comes from a place in memory that is linear in its indices, as from any nest of loops."""
    trial, memory = seen.trial, _source(seen.trial).ravel()
    if 4 * seen.wrong.size < trial.expected.size or seen.got.size != trial.expected.size or memory.size > _MOST_VALUES:
        return
    got, whose = seen.got.reshape(trial.shape), "input" if isinstance(trial.call.plan, Movement) else "right output"
    for start in np.flatnonzero(memory == got.flat[0])[:_MOST_STARTS].tolist():
        for strides in islice(product(*_strides(memory, start, got)), _MOST_STARTS):
            if np.array_equal(_strided(start, strides, trial), got):
                explanation = f"The values lie in the {whose} from its place {start} on, at the strides {list(strides)}"
                freedom = (1 + got.ndim) * log2(memory.size)
                yield Edit("wrong_index", explanation, giving(partial(_strided, start, strides)), freedom=freedom)
                return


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
        if theirs is not None and ours is not None and np.array_equal(_taken(theirs, trial), got):
            wrong = [axis for axis in theirs if not np.array_equal(theirs[axis], ours[axis])]
            lists = (f"along the axis {names[axis]} from {_told(theirs[axis], ours[axis])}" for axis in wrong)
            freedom = sum(np.count_nonzero(theirs[at] != ours[at]) * log2(source.shape[at] + 1) for at in wrong)
            explanation = f"The values come {', and '.join(lists)}"
            yield Edit("wrong_index", explanation, giving(partial(_taken, theirs)), freedom=freedom)
            return
