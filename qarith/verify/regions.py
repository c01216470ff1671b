"""Parts of an output that a kernel may compute by code of their own, and so get wrong alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.window import Window
from qarith.verify.cuts import window_cells
from qarith.verify.parts import walk
from qarith.verify.trial import Trial

_LANES = (4, 8, 16, 32)
# Each takes indices along an axis, and its length.
_PLACES: dict[str, Callable[[Array, int], Array]] = {
    "in the last {}": lambda at, size: at == size - 1,
    "in the first {}": lambda at, size: at == 0,
    "after the first {}": lambda at, size: at > 0,
    "in every odd {}": lambda at, size: at % 2 == 1,
    "in every even {}": lambda at, size: at % 2 == 0,
    "in the last {} of every 4": lambda at, size: at % 4 == 3,
    "in the first {} of every 4": lambda at, size: at % 4 == 0,
    "in each {} after the last whole block of 4": lambda at, size: at >= size - size % 4,
    "in each {} after the last whole block of 8": lambda at, size: at >= size - size % 8,
    "from the middle {} on": lambda at, size: at >= size // 2,
}


@dataclass(frozen=True)
class Region:
    """`holds` takes flat positions in the output of a trial."""

    text: str
    holds: Callable[[Array, Trial], Array]
    is_of_vectors: bool = False


def _of_vectors(lanes: int, by_row: bool, is_tail: bool) -> Region:
    """What is left after the last whole vector of each row or of the whole tensor; or else all before that."""

    def holds(positions: Array, trial: Trial) -> Array:
        run = max(prod(trial.shape[-1:] if by_row else trial.shape), 1)
        return (positions % run >= run - run % lanes) == is_tail

    where = "after the last whole vector" if is_tail else "in the whole vectors"
    return Region(f"{where} of {lanes}{' in each row' if by_row else ''}", holds, is_of_vectors=True)


ROW_TAILS = [_of_vectors(lanes, by_row=True, is_tail=True) for lanes in _LANES]
TAILS = [_of_vectors(lanes, by_row=False, is_tail=True) for lanes in _LANES] + ROW_TAILS
VECTOR_REGIONS = TAILS + [_of_vectors(lanes, by_row, is_tail=False) for by_row, lanes in product((False, True), _LANES)]


def _along(axis: int | None, chosen: Callable[[Array, int], Array], positions: Array, trial: Trial) -> Array:
    """The axis counts from the last. None runs through all the pixels."""
    shape = (prod(trial.shape[:-1]), *trial.shape[-1:]) if axis is None else (1, 1, 1, *trial.shape)
    axis = -2 if axis is None else axis
    return chosen(positions // prod(shape[axis:][1:]) % shape[axis], shape[axis])


def _by_sign(is_negative: bool, positions: Array, trial: Trial) -> Array:
    if "acc" in trial.trace:
        return (trial.trace["acc"].take(positions, mode="clip") < 0) == is_negative
    return (trial.inputs[0].take(positions, mode="clip") < trial.call.plan.operands()[0].zero_point) == is_negative


def _beyond(measure: Callable[[Array], Array], least: float, positions: Array, trial: Trial) -> Array:
    return measure(trial.inputs[0].take(positions, mode="clip")) >= least


def _by_input(trial: Trial, wrong: Array) -> Iterator[Region]:
    """A function of one code may have a branch, or a part of its table, for the inputs beyond some limit."""
    codes = trial.inputs[0].take(wrong, mode="clip")
    yield Region(f"where the input is {codes.min():g} or more", partial(_beyond, np.positive, codes.min()))
    yield Region(f"where the input is {codes.max():g} or less", partial(_beyond, np.negative, -codes.max()))
    least = np.abs(codes).min()
    yield Region(f"where the input's magnitude is {least:g} or more", partial(_beyond, np.abs, least))


def _at_the_border(is_border: bool, positions: Array, trial: Trial) -> Array:
    window = next(part for _, part in walk(trial.call.plan, (Window,)) if isinstance(part, Window))
    _, row, column = window_cells(window, trial.shape[0], positions // trial.shape[-1])
    beyond = (row < 0) | (row >= window.image[0]) | (column < 0) | (column >= window.image[1])
    return np.asarray(beyond.any(axis=(-2, -1)) == is_border)


def other_regions(trial: Trial, wrong: Array) -> Iterator[Region]:
    plan, rank = trial.call.plan, len(trial.shape)
    if "acc" in trial.trace or plan.locality == "element":
        word = "accumulator" if "acc" in trial.trace else "input"
        yield Region(f"where the {word} is negative", partial(_by_sign, True))
        yield Region(f"where the {word} is not negative", partial(_by_sign, False))
    if plan.locality == "element" and len(trial.inputs) == 1 and plan.output_stage is not plan:
        yield from _by_input(trial, wrong)
    if plan.locality == "window":
        yield Region("where the window meets the padding", partial(_at_the_border, True))
        yield Region("where the window does not meet the padding", partial(_at_the_border, False))
    axes: dict[int | None, str] = dict(zip(range(-rank, 0), trial.axis_names(rank), strict=True))
    axes |= {None: "pixel"} if rank == 4 else {}
    for (axis, name), (text, chosen) in product(axes.items(), _PLACES.items()):
        if axis is None or (axis >= -4 and trial.shape[axis] > 1):
            yield Region(text.format(name), partial(_along, axis, chosen))
