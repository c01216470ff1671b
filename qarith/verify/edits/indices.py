"""An index is wrong, or a value is stale: the right values are there, but in other places."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from qarith._support.arguments import Shape
from qarith.reference.exact import Real
from qarith.tensor import QTensor
from qarith.verify.edits.constant_words import in_arguments
from qarith.verify.edits.edit import Edit, Make, Survey
from qarith.verify.edits.word import Change, Word
from qarith.verify.parts import Path
from qarith.verify.replay import Step, Variant

# An edit that scrambles a large array is slow to try, and leaves more than this share of the output wrong.
_SCRAMBLED, _FEW_VALUES = 0.02, 2**14
_DISTANCES = (1, -1, 2, -2, 3, 4, -3, -4, 5, 6, 7, 8, -8, 16)
# What stands in the places that a shift leaves empty. Each takes the values and the same ones rolled round.
_FILLS: dict[str, Callable[[Real, Real], Real]] = {
    "their own values": lambda values, rolled: values,
    "0": lambda values, rolled: 0,
    "those of the other end": lambda values, rolled: rolled,
}
# Each takes an array whose first axis is the one in question.
_ALONG: dict[str, tuple[str, str, Change]] = {
    "first": ("wrong_index", "is that of the first {} throughout", lambda values: values[:1]),
    "last": ("stale_value", "is that of the last {} throughout", lambda values: values[-1:]),
    "largest": ("stale_value", "is the largest of any {}", lambda values: values.max(axis=0)),
    "total": ("wrong_sum", "is added up over every {}", lambda values: values.sum(axis=0)),
    "reversed": ("wrong_index", "runs backwards from {0} to {0}", lambda values: values[::-1]),
    "summed": ("wrong_sum", "is not cleared from {0} to {0}, and adds up", lambda values: values.cumsum(axis=0)),
    "held": ("stale_value", "is not reset from {0} to {0}, and keeps its maximum", np.maximum.accumulate),
    "carried": ("wrong_sum", "has that of the {} before added", lambda values: values + _late(1, "0", values)),
    "overwritten": (
        "stale_value",
        "of each {} goes to the first, and the rest is 0",
        lambda values: _at(0, values, -1),
    ),
    "only first": ("wrong_index", "is 0 after the first {}", lambda values: _at(0, values, 0)),
    "only last": ("wrong_index", "is 0 before the last {}", lambda values: _at(-1, values, -1)),
    "no first": ("wrong_index", "is left out of the first {}", lambda values: values - _at(0, values, 0)),
    "no last": ("wrong_index", "is left out of the last {}", lambda values: values - _at(-1, values, -1)),
}


class Axis(NamedTuple):
    """Counted from the last, so that it means the same in calls of another rank. None runs through the whole array."""

    number: int | None
    name: str
    size: int


def _along(axis: int | None, change: Change, values: Real) -> Real:
    if axis is None:
        return np.broadcast_to(change(np.ravel(values)), np.size(values)).reshape(np.shape(values))
    if np.ndim(values) < -axis:
        return values
    moved = np.moveaxis(values, axis, 0)
    return np.moveaxis(np.broadcast_to(change(moved), moved.shape), 0, axis)


def _at(place: int, values: Real, source: int) -> Real:
    result = np.zeros_like(values)
    result[place] = values[source]
    return result


def _without_tail(lanes: int, zero_point: int, values: Real) -> Real:
    result = np.array(values)
    result[len(values) // lanes * lanes :] = zero_point
    return result


def _late(places: int, fill: str | float, values: Real) -> Real:
    rolled, empty = np.roll(values, places, axis=0), np.s_[:places] if places > 0 else np.s_[places:]
    if fill == "the nearest":
        rolled[empty] = values[0 if places > 0 else -1]
    else:
        rolled[empty] = _FILLS[fill](values[empty], rolled[empty]) if isinstance(fill, str) else fill
    return rolled


_ONE_LATE: list[tuple[str, str, Change]] = [
    ("stale_value", f"comes one {{}} late, and the first place holds {fill}", partial(_late, 1, fill))
    for fill in _FILLS
]


def _by_index(index: Callable[[Real, int], Real], values: Real) -> Real:
    places = np.arange(len(values))
    chosen = index(places, len(values))
    return values[np.where(chosen < len(values), chosen, places)]


def _reorderings(size: int) -> Iterator[tuple[str, Callable[[Real, int], Real]]]:
    for lanes in (2, 4, 8, 16):
        if lanes <= size:
            yield f"in reverse within each group of {lanes}", lambda at, _, lanes=lanes: at ^ (lanes - 1)  # type: ignore[misc]
    for lanes in (lanes for lanes in (4, 8, 16) if lanes < size):
        yield f"with the even ones first in each group of {lanes}", partial(_in_groups, lanes, 2)
        if lanes > 4:
            yield f"from the two halves of each group of {lanes} in turn", partial(_in_groups, lanes, lanes // 2)
    for times in (2, 4):
        yield f"from {times} times its index", lambda at, size, times=times: at * times % size  # type: ignore[misc]
    for group in (group for group in (2, 3, 4, 8, 16, 32, 64, 128, 256) if group < size):
        yield f"from an index that wraps at {group}", lambda at, _, group=group: at % group  # type: ignore[misc]
        yield f"from the first of each group of {group}", lambda at, _, group=group: at - at % group  # type: ignore[misc]
        yield f"from the index divided by {group}", lambda at, _, group=group: at // group  # type: ignore[misc]
    for group in (group for group in range(2, min(size, 65)) if size % group == 0):
        yield f"in another order, as a matrix of {group} columns is when it is transposed", partial(_transposed, group)


def _in_groups(lanes: int, columns: int, places: Real, size: int) -> Real:
    return places - places % lanes + _transposed(columns, np.arange(lanes), lanes)[places % lanes]


def _transposed(columns: int, places: Real, size: int) -> Real:
    return places if size % columns else places.reshape(-1, columns).T.ravel()


def _gauge(word: Word, axis: Axis) -> Edit:
    """Whatever moves most values along the axis does about as much harm as moving them by one place."""
    change = partial(_along, axis.number, partial(_late, 1, "their own values"))
    return word.edit("stale_value", "", change, moves=True)


def _by_axis(word: Word, axis: Axis, zero_point: int, gauge: Edit) -> Iterator[Edit]:
    def edit(id: str, effect: str, change: Change, *hows: str) -> Edit:
        return word.edit(id, effect, partial(_along, axis.number, change), *hows, moves=True)

    for how, (id, effect, change) in _ALONG.items():
        is_batch = word.role != "operand" or axis.number == -np.ndim(word.arrays[0])
        if word.role in ("stage", "dump") or how not in ("total", "summed", "held", "carried", "overwritten"):
            made = edit(id, effect.format(axis.name), change, how if is_batch else "")
            yield made if how in ("no first", "no last", "held", "largest") else replace(made, gauge=gauge)
    for lanes in (2, 4, 8, 16) if word.role not in ("stage", "dump") else ():
        if lanes < axis.size and axis.size % lanes:
            effect = f"is left out of each {axis.name} after the last whole vector of {lanes}"
            yield edit("wrong_index", effect, partial(_without_tail, lanes, zero_point))
    fills: tuple[str | int, ...] = (*_FILLS, "the nearest", *([zero_point] if zero_point else []))
    for places, fill in product(_DISTANCES if axis.number in (None, -1) else _DISTANCES[:6], fills):
        if (far := abs(places)) < axis.size:
            when = f"{far} {axis.name}{'s' if far > 1 else ''} {'late' if places > 0 else 'early'}"
            effect = f"comes {when}, and the places left over hold {fill}"
            yield replace(
                edit("stale_value", effect, partial(_late, places, fill)),
                family=(word, axis, places) if far > 1 else None,
                gauge=gauge if 2 * far <= axis.size else None,
            )


def _reordered(word: Word, axis: Axis, gauge: Edit) -> Iterator[Edit]:
    if axis.number == -1 or (axis.number is not None and word.role != "stage"):
        for order, index in _reorderings(axis.size):
            change = partial(_along, axis.number, partial(_by_index, index))
            edit = word.edit("wrong_index", f"has each {axis.name} {order}", change, moves=True)
            places = np.arange(min(axis.size, 1024))
            yield replace(edit, gauge=gauge) if (_by_index(index, places) != places).mean() >= 0.5 else edit


def _within_a_step(word: Word, axis: Axis) -> Iterator[Edit]:
    """A sequence has many words, so each gets the likeliest only."""
    for id, effect, change in [_ALONG["first"], _ALONG["last"], _ALONG["summed"], *_ONE_LATE]:
        yield word.edit(id, effect.format(axis.name), partial(_along, axis.number, change), moves=True)


def read_as(order: tuple[int, ...], values: Real) -> Real:
    """What a kernel sees that takes the memory of `values` to be laid out in this order of axes."""
    if np.ndim(values) != len(order):
        return values
    return values.reshape([values.shape[axis] for axis in order]).transpose(np.argsort(order))


def written_as(order: tuple[int, ...], values: Real) -> Real:
    return values.transpose(order).reshape(values.shape) if np.ndim(values) == len(order) else values


def _layouts(word: Word, shape: Shape, names: tuple[str, ...]) -> Iterator[Edit]:
    orders: dict[tuple[int, ...], tuple[int, ...]] = {}
    for order in permutations(range(len(shape))) if len(shape) <= 4 else ():
        orders.setdefault(tuple(axis for axis in order if shape[axis] > 1), order)
    for order in list(orders.values())[1:]:
        layout, digits = f"[{', '.join(names[axis] for axis in order)}]", "".join(map(str, order))
        read, written = partial(read_as, order), partial(written_as, order)
        yield word.edit("wrong_index", f"is read as {layout}", read, "read as", f"read as {digits}", moves=True)
        yield word.edit("wrong_index", f"is stored as {layout}", written, "written as", moves=True)
    if len(shape) == 4:
        yield word.edit("wrong_index", "is flipped", lambda values: values[:, ::-1, ::-1], "flipped", moves=True)


def _in_the_whole(path: Path, change: Change, moves: bool) -> Make:
    def make(variant: Variant) -> Variant:
        uncut = Variant.of(variant.trial.cut_from or variant.trial)
        return replace(variant, inputs=in_arguments([path], change)(uncut).inputs)

    return make


def layouts_before_a_cut(survey: Survey) -> Iterator[Edit]:
    """An operand in another layout brings values to a slab from all over the whole call."""
    trial = survey.variant.trial.cut_from or survey.variant.trial
    if not trial.is_part or survey.wrong_share <= _SCRAMBLED:
        return
    for name in trial.spec.signals:
        given: Any = trial.arguments.get(name)
        path, shape = (name, "data") if isinstance(given, QTensor) else (name,), np.shape(given)
        word = Word(f"operand {name}", f"The whole operand {name}", "argument", [], partial(_in_the_whole, path))
        yield from _layouts(word, shape, trial.axis_names(len(shape)))


def _pitched(axis: int, pitch: Callable[[Shape], int], is_alone: bool, beyond: str, values: Real) -> Real:
    """The stretches from `axis` on are read a wrong number of steps apart, or else written so.

    If that pitch `is_alone`, those of the outer axes are right.
    """
    if np.ndim(values) <= -axis:
        return values
    length, step = prod(values.shape[axis:]), pitch(values.shape)
    count = values.shape[axis - 1] if is_alone else values.size // length
    outer, inner = np.divmod(np.arange(values.size // length), count)
    places = ((outer * count * length + inner * step)[:, None] + np.arange(length)).ravel()
    if beyond == "written":
        memory = np.zeros(max(places.max() + 1, values.size))
        memory[places] = values.ravel()
        return memory[: values.size].reshape(values.shape)
    read = values.take(places, mode="clip" if beyond == "the last value" else "wrap")
    return (np.where(places < values.size, read, 0) if beyond == "0" else read).reshape(values.shape)


def _pitches(word: Word, shape: Shape, names: tuple[str, ...], others: Sequence[Shape]) -> Iterator[Edit]:
    """`others` are the shapes of the call's tensors."""
    for axis in range(1 - len(shape), 0):
        right, inner = prod(shape[axis:]), prod(shape[axis:][1:])
        pitches: dict[str, Callable[[Shape], int]] = {}
        for lanes in (2, 4, 8, 16, 32):
            pitches[f"its size rounded up to a multiple of {lanes} {names[axis]}s"] = partial(
                _padded_size, axis, axis, lanes, 0
            )
        for more in (1, -1, 2):
            pitches[f"its size {more:+} {names[axis]}"] = partial(_padded_size, axis, axis, 1, more)
        for other in range(-len(shape), 0):
            pitches[f"the size of the axis {names[other]}"] = partial(_padded_size, axis, other, 1, 0)
        for other in range(axis, 0) if axis < -1 else ():
            pitches[f"too few values, with no factor for the {names[other]}s,"] = partial(_lacking, axis, other)
        for step in (
            step for other in others if len(other) >= -axis for step in (other[axis] * inner, prod(other[axis:]))
        ):
            pitches[f"{step} values, as another tensor of the call has,"] = lambda _, step=step: step  # type: ignore[misc]
        distinct = {pitch(shape): (text, pitch) for text, pitch in reversed(pitches.items())}
        for step, (text, pitch) in distinct.items():
            if step > max(4 * right, 32 * inner) or step == right:
                continue
            ends = ("0", "the last value", "the start again") if step > right else ("0",)
            ways = (False, True) if prod(shape[: axis - 1]) > 1 else (False,)
            for is_alone, beyond in product(ways, ("written",) if word.role == "dump" else ends):
                effect = f"has a pitch of {text} from one {names[axis - 1]} to the next"
                effect += f", and beyond its end lies {beyond}" if len(ends) > 1 and beyond in ends else ""
                yield word.edit("wrong_index", effect, partial(_pitched, axis, pitch, is_alone, beyond), moves=True)


def _padded_size(axis: int, source: int, lanes: int, more: int, shape: Shape) -> int:
    return (shape[source] + -shape[source] % lanes + more) * prod(shape[axis:][1:])


def _lacking(axis: int, lost: int, shape: Shape) -> int:
    return prod(shape[axis:]) // shape[lost]


def _broadcasts(word: Word, output: Shape) -> Iterator[Edit]:
    """An operand that is smaller than the output is stretched along the wrong axis."""

    def along(axis: int | None, variant: Variant) -> Variant:
        shape = variant.trial.shape

        def stretched(values: Real) -> Real:
            if values.size == prod(shape):
                return values
            if axis is None:
                return np.repeat(values, prod(shape) // values.size).reshape(shape)
            places = np.arange(prod(shape)).reshape(shape) if axis == len(output) else np.indices(shape)[axis]
            return values.take(places, mode="wrap")

        return word.changing(stretched, True)(variant)

    ways = {axis: f"is broadcast by the index along axis {axis}" for axis in range(len(output))}
    ways |= {len(output): "is repeated end to end"}
    yield Edit("wrong_index", f"{word.subject} has each value repeated in turn", partial(along, None))
    yield from (Edit("wrong_index", f"{word.subject} {way}", partial(along, axis)) for axis, way in ways.items())


def _of_an_earlier_step(steps: int, starts_at_zero: bool, step: Step, *operands: Real) -> Real:
    history = step.replay.memory.setdefault((step.address, steps), [])
    history.append(step(*operands))
    if len(history) > steps:
        return history[-1 - steps]
    return 0 * history[0] if starts_at_zero else history[0]


def _in_time(word: Word) -> Iterator[Edit]:
    for steps, starts_at_zero in product((1, 2), (True, False)) if word.place else ():
        start = "0" if starts_at_zero else "the first step's"
        explanation = f"{word.subject} is that of {steps} step{'s' * (steps > 1)} before, and at first {start}"
        yield Edit("stale_value", explanation, word.place.hooked(partial(_of_an_earlier_step, steps, starts_at_zero)))  # type: ignore[union-attr]


def _whole_shape(survey: Survey, word: Word) -> Shape | None:
    """None for a word that is too deep in the formula to be seen whole."""
    if word.place is None and word.role == "stage":
        return None
    if word.place is None:
        return max(map(np.shape, word.arrays), key=prod)
    address = word.place.addresses[0]
    if survey.whole is None or address not in survey.whole:
        return None
    if len(address.path) > 1 and address.is_word and (len(word.place.visits) > 1 or word.name == "centred input"):
        return None
    return np.shape(survey.whole[address][0].result)


def edits(survey: Survey, word: Word) -> Iterator[Edit]:
    trial, plan = survey.variant.trial, survey.variant.plan
    is_stepped = plan.time_axis is not None and word.role == "stage"
    if is_stepped:
        yield from _in_time(word)
    shape = _whole_shape(survey, word)
    is_uniform = word.role == "operand" and plan.time_axis is not None and not np.ptp(word.values)
    if shape is None or prod(shape) < 2 or is_uniform or (word.is_minor and len(shape) < 2):
        return
    names = trial.axis_names(len(shape))
    if word.role in ("constant", "argument"):
        names = {1: ("channel",), 2: ("unit", "depth"), 4: ("unit", "row", "column", "channel")}.get(len(shape), names)
    may_scramble = survey.wrong_share > _SCRAMBLED or prod(trial.shape) < _FEW_VALUES
    is_stored = word.role != "stage" and may_scramble
    if is_stored:
        yield from _layouts(word, shape, names)
    if word.is_minor:
        return
    axes = [Axis(axis - len(shape), names[axis], size) for axis, size in enumerate(shape) if size > 1]
    axes += [Axis(None, "place", prod(shape))] if len(axes) > 1 else []
    if len(shape) > 2 and min(shape[-1], prod(shape[:-2])) > 1 and word.role in ("stage", "dump"):
        yield from _by_pixel(word)
    zero_points = {f"operand {operand.name}": operand.zero_point for operand in plan.operands()}
    zero_points |= {"dump": trial.call.qparams.zero_point} if trial.call.qparams else {}
    for axis in axes:
        if not is_stepped:
            gauge = _gauge(word, axis)
            yield from _by_axis(word, axis, zero_points.get(word.name, 0), gauge)
            yield from _reordered(word, axis, gauge) if may_scramble else ()
        elif axis.number is not None:
            yield from _within_a_step(word, axis)
    if is_stored:
        gauge = _gauge(word, axes[-1])
        others = trial.shape, *map(np.shape, trial.inputs)
        yield from (replace(edit, gauge=gauge) for edit in _pitches(word, shape, names, others))
    if word.role == "operand" and plan.locality == "element" and prod(shape) < prod(trial.shape):
        yield from _broadcasts(word, trial.shape)


def _by_pixel(word: Word) -> Iterator[Edit]:
    """A loop over all the leading axes at once carries its state across their ends."""

    def across(first: int, change: Change, values: Real) -> Real:
        rows = values.reshape(*values.shape[:first], -1, values.shape[-1])
        return _along(-2, change, rows).reshape(values.shape)

    changes = _ALONG["summed"], _ALONG["held"], *_ONE_LATE
    for (id, effect, change), (first, name) in product(changes, enumerate(("position", "pixel of an image"))):
        yield word.edit(id, effect.format(name), partial(across, first, change), moves=True)
