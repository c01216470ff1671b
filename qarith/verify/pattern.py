"""Describes where and how values are wrong, which is the lead to follow when no cause fits."""

from collections.abc import Iterator
from itertools import combinations, islice
from math import prod

import numpy as np

from qarith._support.arguments import Array
from qarith._support.wording import abridged
from qarith.plans.window import Window
from qarith.reference.exact import Real
from qarith.report import Axis, HeatMap
from qarith.verify.cuts import window_cells
from qarith.verify.edits.lines import recovered_table
from qarith.verify.observation import Observation
from qarith.verify.parts import walk
from qarith.verify.regions import ROW_TAILS, TAILS

# A pattern is told only if chance would give it less often than this.
_CHANCE = 0.01
_WAYS = {"away from": 1, "toward": -1}
_ENOUGH, _ENOUGH_FOR_A_FIT = 8, 2**16


def _listed(values: Array) -> str:
    return abridged(values.tolist(), 8)


def _is_confined(seen: Observation, inside: Array) -> bool:
    inside = inside[: seen.got.size]
    return bool(inside[seen.wrong].all() and inside.mean() ** seen.wrong.size < _CHANCE)


def _values(seen: Observation) -> Iterator[str]:
    """What the kernel gave, where that says more than how far off it is."""
    wrong, right = seen.got[seen.wrong], seen.expected[seen.wrong]
    if seen.got.size >= _ENOUGH and seen.got.min() == seen.got.max():
        yield f"The output is constant: every value is {seen.got[0]:.10g}."
    elif seen.got.size >= _ENOUGH and seen.trial.is_at_a_rail(seen.got).all():
        yield "The output is saturated: every value is at an end of the clamp."
    elif wrong.size >= _ENOUGH and wrong.min() == wrong.max():
        yield f"Every wrong value is {wrong[0]:.10g}."
    elif (
        wrong.size >= _ENOUGH
        and np.isclose(wrong.sum(), right.sum())
        and np.array_equal(np.sort(wrong), np.sort(right))
    ):
        yield "The values are the right ones in another order, so look at the output's index."


def _sizes(seen: Observation, errors: Real) -> Iterator[str]:
    kinds, counts = np.unique(errors, return_counts=True)
    if kinds.size <= 4:
        shares = ", ".join(f"{kind:+.10g} ({count:,})" for kind, count in zip(kinds, counts, strict=True))
        yield f"got - expected is {shares}."
        return
    yield f"got - expected runs from {kinds[0]:+.10g} to {kinds[-1]:+.10g}."
    got, expected = seen.got[:_ENOUGH_FOR_A_FIT], seen.expected[:_ENOUGH_FOR_A_FIT]
    inside = (got > got.min()) & (got < got.max()) & (np.abs(expected) < np.abs(expected).max())
    x, y = expected[inside], got[inside]
    if 2 * seen.wrong.size <= seen.got.size or x.size <= _ENOUGH or not x.std() or not y.std():
        return
    channels = np.flatnonzero(inside) % seen.trial.shape[-1]
    offsets = np.bincount(channels, y - x) / np.maximum(np.bincount(channels), 1)
    if x.size > 4 * offsets.size and np.abs(y - x - offsets[channels]).max() <= 1 < offsets.std():
        yield "Each channel is off by a constant of its own, so look at the bias and at what is folded into it."
    elif abs(np.corrcoef(x, y)[0, 1]) > 0.99:
        slope, offset = np.polyfit(x, y, 1)
        yield f"Between the rails, got is close to {slope:.3g} * expected {offset:+.3g}."


def _signs(seen: Observation, errors: Real) -> Iterator[str]:
    acc = seen.trace.get("acc")
    has_acc = acc is not None and acc.size == prod(seen.trial.shape)
    centred, name = (np.ravel(acc)[: seen.got.size], "accumulator") if has_acc else (seen.expected, "expected value")  # type: ignore[arg-type]
    sides = [sign for sign, side in (("negative", centred < 0), ("positive", centred > 0)) if _is_confined(seen, side)]
    yield from (f"Every wrong value has a {sign} {name}." for sign in sides)
    # That speaks of a rounding, and a larger error has no direction: it may have wrapped.
    if not sides and 0.5**errors.size < _CHANCE and np.abs(errors).max() <= 2:
        outward = errors * centred[seen.wrong]
        yield from (f"Every error points {way} zero." for way, sign in _WAYS.items() if (sign * outward > 0).all())
    if _is_confined(seen, seen.trial.is_at_a_rail(seen.expected)):
        yield "Every wrong value should have been at an end of the clamp."


def _function(seen: Observation) -> Iterator[str]:
    if seen.trial.call.inputs[0].itemsize > 2:
        return
    got = recovered_table(seen, seen.got)
    right = got and recovered_table(seen, seen.expected)
    if got is not None and right is not None and 2 * got[0].size <= seen.got.size and seen.wrong.size >= _ENOUGH:
        codes = got[0][got[1] != right[1]]
        entries = (
            f"{codes.size:,} of its {got[0].size:,} entries are wrong, for inputs from {codes[0]:g} to {codes[-1]:g}"
        )
        yield f"Equal inputs give equal outputs, as from a table: {entries}."


def _padded_edges(seen: Observation, window: Window) -> Iterator[str]:
    _, row, column = window_cells(window, 1, None)
    beyond = {"top row": row < 0, "bottom row": row >= window.image[0]}
    beyond |= {"left column": column < 0, "right column": column >= window.image[1]}
    edges = {
        name: np.broadcast_to(np.expand_dims(cells.any(axis=(-2, -1)), -1), seen.trial.shape)
        for name, cells in beyond.items()
    }
    for chosen in (chosen for count in (1, 2, 3, 4) for chosen in combinations(edges, count)):
        if _is_confined(seen, np.ravel(np.any([edges[name] for name in chosen], axis=0))):
            yield f"They lie only in the {' and the '.join(chosen)}, where the window meets the padding."
            return


def _along_axes(seen: Observation) -> Iterator[str]:
    shape, wrong = seen.trial.shape, seen.wrong
    names = seen.trial.axis_names(len(shape))
    for name, place in zip(names, np.unravel_index(np.arange(seen.got.size), shape), strict=True):
        hit, count, plural = np.unique(place[wrong]), int(place.max()) + 1, name + ("es" if name == "batch" else "s")
        # There are at most count**n ways to choose n of them, of which one may have come up by chance.
        choices = min(hit.size, count - hit.size) * np.log(count)
        if choices + wrong.size * np.log(hit.size / count) >= np.log(_CHANCE):
            continue
        rest, right = np.unique(seen.got[np.isin(place, hit)]), np.setdiff1d(np.arange(count), hit)
        if right.size < hit.size:
            others = f"all {rest[0]:.10g}" if rest.size == 1 else "wrong"
            subject = f"{name} {right[0]} is" if right.size == 1 else f"{plural} {_listed(right)} are"
            yield f"Only {subject} right, and the rest are {others}."
        else:
            yield f"Only {hit.size} of {count} {plural} have errors: {_listed(hit)}."


def _places(seen: Observation) -> Iterator[str]:
    shape, positions, wrong = seen.trial.shape, seen.whole.positions[: seen.got.size], seen.wrong
    windows = (part for _, part in walk(seen.trial.call.plan, (Window,)) if isinstance(part, Window))
    lines = [line for window in windows if shape[1:3] == window.output for line in _padded_edges(seen, window)]
    lines += _along_axes(seen) if len(shape) > 1 else ()
    tails = (region for region in (ROW_TAILS if lines else TAILS) if region.holds(wrong[:1], seen.trial).all())
    tails = (region for region in tails if _is_confined(seen, region.holds(positions, seen.trial)))
    yield from (f"They all lie {region.text}." for region in islice(tails, 1))
    if not lines and wrong.size > 3 and wrong[-1] - wrong[0] < min(1.25 * wrong.size, positions.size / 2):
        yield f"They form one run, from flat index {wrong[0]} to {wrong[-1]}, as when memory is reused."
    yield from lines


@np.errstate(all="ignore")
def describe(seen: Observation) -> list[str]:
    errors = seen.got[seen.wrong] - seen.expected[seen.wrong]
    if not np.isfinite(errors).all():
        return ["Some of the differences are not finite.", *_places(seen)]
    values = list(_values(seen))
    if values and seen.wrong.size > seen.got.size / 2:
        return [*values, *_places(seen)]
    return [*values, *_sizes(seen, errors), *_signs(seen, errors), *_function(seen), *_places(seen)]


def mismatch_map(seen: Observation) -> HeatMap:
    size, shape = prod(seen.trial.shape), seen.trial.shape
    width = shape[-1] if len(shape) > 1 else 2 ** (size.bit_length() // 2)
    errors = np.zeros(size + -size % width)
    with np.errstate(invalid="ignore"):
        errors[seen.wrong] = np.nan_to_num(seen.got[seen.wrong] - seen.expected[seen.wrong], nan=1, posinf=1, neginf=-1)
    x, y = ("channel", "row") if len(shape) > 1 else (f"index % {width}", f"index // {width}")
    return HeatMap("Mismatches", errors.reshape(-1, width), Axis(x), Axis(y), "got - expected", sparse=True)
