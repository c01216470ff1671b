"""A sum or a maximum is wrong: in which terms it takes, how wide it is on the way, or where it divides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith.reference.exact import Real, real, wrap
from qarith.verify.edits.edit import Edit, Make, Place, Survey, hooking, together
from qarith.verify.edits.roundings import MODES, Mode
from qarith.verify.edits.widths import LEAST_BITS, NARROWINGS, without_low_bits
from qarith.verify.replay import Address, Step, windows

_LANES = (2, 4, 8, 16, 32)
_BLOCKS = (4, 8, 16, 32, 64, 128, 256)
_FEW_CELLS = 25
Narrow = Callable[[Real], Real]
# From the centred input, the weights, the input's zero point and the first of the terms in question to other factors.
Factors = Callable[[Real, Real, int, int], tuple[Real, Real]]
_FACTORS: dict[str, Factors] = {
    "subtracts its products": lambda x, w, zero, first: (x, -w),
    "leaves out its products": lambda x, w, zero, first: (x, 0 * w),
    "leaves out the input's zero point": lambda x, w, zero, first: (x + zero, w),
    "adds the input's zero point": lambda x, w, zero, first: (x + 2 * zero, w),
    "reads the input as unsigned": lambda x, w, zero, first: ((x + zero) % 256 - zero, w),
    "reads the weights as unsigned": lambda x, w, zero, first: (x, w % 256),
    "reads the weights as unsigned nibbles": lambda x, w, zero, first: (x, w % 16),
    "takes the input of the term before": lambda x, w, zero, first: (np.roll(x, 1, -1), w),
    "takes the weight of the term before": lambda x, w, zero, first: (x, np.roll(w, 1, -1)),
    "reads the input from its start again": lambda x, w, zero, first: (np.roll(x, first, -1), w),
    "reads the weights from their start again": lambda x, w, zero, first: (x, np.roll(w, first, -1)),
    "reads both factors from their start again": lambda x, w, zero, first: (
        np.roll(x, first, -1),
        np.roll(w, first, -1),
    ),
}


@dataclass(frozen=True)
class Terms:
    """Those of a plain sum, or the products of x and weights. They lie along the last axis."""

    x: Real
    weights: Real = 1.0
    start: Real = 0.0

    @classmethod
    def of(cls, kind: str, operands: tuple[Any, ...]) -> "Terms":
        if kind != "dot":
            return cls(operands[1], np.ones(operands[1].shape[-1]))
        _, x, weights, bias, depthwise = operands
        return cls(x if depthwise else x[..., None, :], weights, bias)

    def __len__(self) -> int:
        return self.x.shape[-1]

    def sum(self, start: int, stop: int) -> Real:
        if stop == start + 1:
            return self.x[..., start] * self.weights[..., start]
        return np.einsum("...d,...d", self.x[..., start:stop], self.weights[..., start:stop])

    def in_groups(self, size: int) -> Iterator[Real]:
        return (self.sum(start, start + size) for start in range(0, len(self), size))


def _blocks(count: int) -> list[int]:
    """The usual lengths of an inner loop, and those that the sum divides into, such as a row of a window."""
    parts = (count // number for number in range(2, min(count, 50)) if count % number == 0)
    return sorted({*(block for block in _BLOCKS if block < count), *parts})


def _selections(count: int) -> Iterator[tuple[str, str, Callable[[Array, int], Array]]]:
    """How often each term counts, from its place and their number."""
    yield "wrong_sum", "leaves out its last term", lambda at, n: at < n - 1
    yield "wrong_sum", "leaves out its first term", lambda at, n: at > 0
    yield "wrong_sum", "takes its last term twice", lambda at, n: 1 + (at == n - 1)
    yield "wrong_sum", "takes its first term twice", lambda at, n: 1 + (at == 0)
    yield "wrong_sum", "keeps only its last term", lambda at, n: at == n - 1
    yield "wrong_sum", "keeps only its first term", lambda at, n: at == 0
    yield "wrong_sum", "takes every other term", lambda at, n: at % 2 == 0
    yield "wrong_sum", "stops half way", lambda at, n: at < n // 2
    for lanes in (lanes for lanes in _LANES if lanes < count):
        yield from _by_vector(lanes)
    for block in _blocks(count):
        yield "wrong_sum", f"restarts every {block} terms", lambda at, n, b=block: at >= (n - 1) // b * b  # type: ignore[misc]
        yield "wrong_sum", f"stops after {block} terms", lambda at, n, b=block: at < b  # type: ignore[misc]


def _by_vector(lanes: int) -> Iterator[tuple[str, str, Callable[[Array, int], Array]]]:
    tail = f"the terms after the last whole vector of {lanes}"
    yield "vector_tail", f"leaves out {tail}", lambda at, n: at < n - n % lanes
    yield "wrong_sum", f"takes {tail} twice", lambda at, n: 1 + (at >= n - n % lanes)
    yield "wrong_sum", f"keeps only {tail}", lambda at, n: at >= n - n % lanes
    yield "wrong_sum", f"leaves out its last vector of {lanes}", lambda at, n: at < (n - 1) // lanes * lanes
    yield "wrong_sum", f"leaves out the last lane of {lanes}", lambda at, n: at % lanes < lanes - 1
    yield "wrong_sum", f"keeps only the first lane of {lanes}", lambda at, n: at % lanes == 0
    yield (
        "wrong_sum",
        f"ends on a vector of {lanes} that overlaps the one before",
        lambda at, n: 1 + ((at >= n - lanes) & (at < n - n % lanes) & (n % lanes > 0)),
    )


def _selected(times: Callable[[Array, int], Array], step: Step, name: str, x: Real, *others: Any) -> Real:
    counts = times(np.arange(x.shape[-1]), x.shape[-1])
    return step(name, np.where(counts, x, -np.inf) if step.kind == "largest" else x * counts, *others)


def _cell_by_cell(survey: Survey, count: int) -> Iterator[tuple[str, str, Callable[[Array, int], Array]]]:
    """One cell of a small window counts for nothing, or twice."""
    cells = next((prod(place.visits[0].operands[1].size) for place in survey.places("windows")), count)
    for cell, (times, effect) in product(range(cells), ((0, "leaves out"), (2, "counts twice"))):
        if 1 < cells <= _FEW_CELLS:
            yield "wrong_sum", f"{effect} cell {cell} of its {cells}", partial(_at_cells, [cell], cells, times)
    for pair in combinations(range(cells), 2) if cells == 4 else ():
        yield "wrong_sum", f"leaves out the cells {pair[0]} and {pair[1]} of its 4", partial(_at_cells, pair, cells, 0)


def _at_cells(chosen: Sequence[int], cells: int, times: int, at: Array, count: int) -> Array:
    return np.where(np.isin(at * cells // count, chosen), times, 1)


def _in_some_terms(
    chosen: Callable[[Array, int], Array], change: Factors, step: Step, name: str, *operands: Any
) -> Real:
    x, stored, *others = operands
    weights = real(stored)
    at = np.arange(x.shape[-1])
    is_chosen = chosen(at, len(at))
    new_x, new_weights = change(x, weights, step.replay.variant.plan.operands()[0].zero_point, int(is_chosen.argmax()))
    return step(name, np.where(is_chosen, new_x, x), np.where(is_chosen, new_weights, weights), *others)


def _lanes_and_tails(place: Place, subject: str, count: int) -> Iterator[Edit]:
    """An unrolled loop has code for each lane and for its tail, and one of them may be wrong alone."""
    parts: dict[str, Callable[[Array, int], Array]] = {}
    for lanes, lane in ((2, 1), (2, 0), (4, 3), (4, 2), (4, 1), (4, 0)):
        parts[f"in lane {lane} of {lanes}"] = lambda at, n, lanes=lanes, lane=lane: at % lanes == lane  # type: ignore[misc]
    for lanes in (lanes for lanes in _LANES if lanes < count and count % lanes):
        parts[f"after the last whole vector of {lanes}"] = lambda at, n, lanes=lanes: at >= n - n % lanes  # type: ignore[misc]
        parts[f"in the whole vectors of {lanes}"] = lambda at, n, lanes=lanes: at < n - n % lanes  # type: ignore[misc]
    for (where, chosen), (effect, change) in product(parts.items(), _FACTORS.items()):
        yield Edit(
            "wrong_sum", f"{subject} {effect}, but only {where}", place.hooked(partial(_in_some_terms, chosen, change))
        )


def _too_many(lanes: int, beyond: str, step: Step, name: str, x: Real, *others: Any) -> Real:
    """The terms after the last are the first of the next row: one, or enough to fill a vector of `lanes`."""
    count = -x.shape[-1] % lanes if lanes > 1 else 1

    def following(values: Real, zero: float) -> Real:
        first = values[..., :count].reshape(-1, count)
        rolled = np.roll(first, -1, axis=0)
        rolled[-1] = {"0": 0, "code 0": zero, "the start again": first[0], "the last value": values.flat[-1]}[beyond]
        return np.concatenate([values, rolled.reshape(*values.shape[:-1], count)], axis=-1)

    if count:
        x = following(x, -step.replay.variant.plan.operands()[0].zero_point)
    return step(name, x, *([following(others[0], 0), *others[1:]] if others and count else others))


def _regrouped(block: int, step: Step, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
    """Each unit takes blocks of terms that lie a whole row of units apart, and not side by side."""

    def dealt(values: Real) -> Real:
        blocks = values.reshape(*values.shape[:-2], -1, len(weights), block)
        return blocks.swapaxes(-3, -2).reshape(values.shape)

    return step(name, dealt(x), dealt(weights), bias, depthwise)


def _uncentred(terms: Terms, step: Step, origin: int | None) -> Terms:
    """The products are those of x - origin, and the rest of the zero point goes into the bias."""
    if origin is None or step.kind != "dot":
        return terms
    offset = step.replay.variant.plan.operands()[0].zero_point - origin
    return Terms(terms.x + offset, terms.weights, terms.start - offset * terms.weights.sum(axis=-1, dtype=np.float64))


def _in_parts(size: int, narrow: Narrow, origin: int | None, step: Step, *operands: Any) -> Real:
    terms = _uncentred(Terms.of(step.kind, operands), step, origin)
    step.replay.work += len(terms) / size * 10
    return sum(map(narrow, terms.in_groups(size)), terms.start)


def _by_lane(lanes: int, narrow: Narrow, step: Step, *operands: Any) -> Real:
    terms = Terms.of(step.kind, operands)
    step.replay.work += len(terms) * 10
    totals: list[Real] = [0] * lanes
    for at, term in enumerate(terms.in_groups(1)):
        totals[at % lanes] = narrow(totals[at % lanes] + term)
    return sum(totals, terms.start)


def _running(narrow: Narrow, starts_with_bias: bool, step: Step, *operands: Any) -> Real:
    terms = Terms.of(step.kind, operands)
    step.replay.work += len(terms) * 10
    total = terms.start if starts_with_bias else 0
    for term in terms.in_groups(1):
        total = narrow(total + term)
    return total if starts_with_bias else total + terms.start


def _magnitude(values: Real) -> float:
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def _widths(place: Place, subject: str) -> Iterator[Edit]:
    every = [Terms.of(visit.kind, visit.operands) for visit in place.visits]
    has_bias, is_dot = any(np.any(terms.start) for terms in every), place.visits[0].kind == "dot"
    term_bits = max(int(_magnitude(terms.x) * _magnitude(terms.weights)) for terms in every).bit_length() + 1
    sum_bits = max(term_bits, *(int(np.abs(visit.result).max(initial=0)).bit_length() + 2 for visit in place.visits))
    for (verb, is_signed), narrowing in NARROWINGS.items():
        if not is_signed and (is_dot or any(terms.x.min(initial=0) < 0 for terms in every)):
            continue
        ways: dict[str, tuple[int, Callable[..., Any]]] = {"has terms that {}": (term_bits, _each_term)}
        if verb == "saturate" and is_signed:
            ways["has a running total that must {}"] = sum_bits + 1, lambda narrow: partial(_running, narrow, True)
        if verb == "saturate" and has_bias:
            ways["has a running total, without the bias, that must {}"] = sum_bits + 1, _without_bias
        for effect, (needed, hook) in ways.items():
            for bits in range(needed - 1, max(LEAST_BITS, needed - 14), -1):
                explanation = f"{subject} {effect.format(f'{verb} at {bits} bits')}{'' if is_signed else ', unsigned'}"
                make = place.hooked(hook(partial(narrowing, bits=bits)))
                yield Edit("narrow_word", explanation, make, (place, verb, is_signed, effect))
        for size, (origin, operand) in product(
            sorted({2, *_blocks(len(every[0]))} - {1}), _ORIGINS.items() if is_dot else [(None, "terms")]
        ):
            if is_signed and size < len(every[0]) and (size <= 4 or origin is None):
                explanation = f"{subject} adds {size} {operand} at a time in 16 bits, which {verb}"
                make = place.hooked(partial(_in_parts, size, partial(narrowing, bits=16), origin))
                yield Edit("pair_sums_16_bits" if size == 2 else "narrow_word", explanation, make)
        for lanes in _LANES[:4] if is_signed and sum_bits > 16 else ():
            explanation = f"{subject} has {lanes} lanes that each keep a total in 16 bits, which {verb}"
            make = place.hooked(partial(_by_lane, lanes, partial(narrowing, bits=16)))
            yield Edit("narrow_word", explanation, make)
    for rounding, places in product(("floor", "half_up", "trunc", "half_away"), range(1, term_bits - 1)):
        explanation = f"{subject} drops the low {places} bits of each term ({rounding})"
        make = place.hooked(_each_term(partial(without_low_bits, places, rounding)))
        yield Edit("low_bits_lost", explanation, make, (place, rounding))


_ORIGINS = {None: "products", -128: "products with x + 128", 0: "products with the raw codes"}


def _each_term(narrow: Narrow) -> Callable[..., Real]:
    return partial(_in_parts, 1, narrow, None)


def _without_bias(narrow: Narrow) -> Callable[..., Real]:
    return partial(_running, narrow, False)


def _divided_early(mode: Mode, axis: int | None, step: Step, acc: Real, cells: Real) -> Real:
    """Each term is divided, or each row or column of the window is averaged, before the sum."""
    if axis is None:
        return mode(step.replay.last_taken("total")[1], real(cells)[..., None]).sum(axis=-1)
    image, window, _ = step.replay.last_taken("windows")
    patches = windows(step.replay, image, window, np.nan)
    counts = (~np.isnan(patches)).sum(axis=axis)
    means = mode(np.nansum(patches, axis=axis), real(np.maximum(counts, 1)))
    return mode(means.sum(axis=-1), real((counts > 0).sum(axis=-1)))


def _noted(step: Step, *operands: Any) -> Real:
    step.replay.memory[Terms] = Terms.of(step.kind, operands)
    return step(*operands)


def _rescaled_in_parts(size: Callable[[int], int], bias: str, step: Step, acc: Real, plan: Any) -> Real:
    terms = step.replay.memory[Terms]
    parts = list(terms.in_groups(max(size(len(terms)), 1)))
    if bias == "apart":
        parts.append(terms.start + 0 * acc)
    else:
        at = 0 if bias == "with the first" else -1
        parts[at] = parts[at] + terms.start
    return sum(step(part.reshape(acc.shape), plan) for part in parts)


def _early_divisions(survey: Survey, sums: Place) -> Iterator[Edit]:
    for place, how in product(survey.places("average"), ("half_away", "half_up", "trunc", "floor")):
        for axis, what in (
            (None, "Each term is divided"),
            (-1, "Each row is averaged"),
            (-2, "Each column is averaged"),
        ):
            explanation = f"{what} before the sum, and each division {MODES[how][0]}"
            yield Edit("wrong_sum", explanation, place.hooked(partial(_divided_early, MODES[how][1], axis)))
    count = len(Terms.of(sums.visits[0].kind, sums.visits[0].operands))
    sizes: dict[str, Callable[[int], int]] = {"all its terms": lambda n: n, "each half": lambda n: n // 2 + n % 2}
    sizes |= {
        f"every {block} terms": lambda n, b=block: b for block in (1, *_blocks(count)) if count / 32 <= block < count
    }
    rescalings = [address for address in survey.sites if address == Address("rescaled", ("rescale",))]
    for (text, size), bias in (
        product(sizes.items(), ("apart", "with the first", "with the last")) if rescalings else ()
    ):
        make: Make = together(sums.hooked(_noted), hooking(rescalings, partial(_rescaled_in_parts, size, bias)))
        yield Edit("wrong_sum", f"The sum is rescaled for {text} and then added up, with the bias {bias}", make)


def _by_cell(way: str, step: Step, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
    """A cell of a window that holds only real zeros is one that the kernel's loop does not visit."""
    cells = x.reshape(*x.shape[:-1], prod(step.replay.last_taken("windows")[1].size), -1)
    is_visited = cells.any(axis=-1)
    visits = is_visited.cumsum(axis=-1)
    if way == "bias":
        return step(name, x, weights, bias * visits[..., -1:], depthwise)
    is_kept = is_visited & (visits == (1 if way == "first" else visits[..., -1:]))
    return step(name, (cells * is_kept[..., None]).reshape(x.shape), weights, bias, depthwise)


def _cells(place: Place, subject: str) -> Iterator[Edit]:
    effects = {
        "bias": "takes the bias once for every cell of the window",
        "first": "keeps only one cell of the window, as when += is written =",
        "last": "keeps only one cell of the window, as when += is written =",
    }
    for way, effect in effects.items():
        yield Edit("wrong_sum", f"{subject} {effect}", place.hooked(partial(_by_cell, way)))


def _maxima(place: Place, subject: str) -> Iterator[Edit]:
    def chosen_by(key: Callable[[Real], Real], step: Step, name: str, terms: Real) -> Real:
        keys = np.where(np.isfinite(terms), key(terms), -np.inf)
        return np.take_along_axis(terms, keys.argmax(axis=-1)[..., None], -1)[..., 0]

    keys: dict[str, Callable[[Real], Real]] = {
        "compares the codes as unsigned": lambda codes: np.mod(codes, 2**16),
        "compares the codes as signed bytes": lambda codes: np.mod(codes + 128, 256),
        "compares magnitudes": np.abs,
        "is the minimum": np.negative,
    }
    for effect, key in keys.items():
        yield Edit("wrong_sum", f"{subject} {effect}", place.hooked(partial(chosen_by, key)))

    def in_turn(is_greater: Callable[[Real, Real, Real], Real], step: Step, name: str, terms: Real) -> Real:
        best = before = terms[..., 0]
        for term in np.moveaxis(terms, -1, 0)[1:]:
            best, before = np.where(np.isinf(best) | is_greater(term, best, before), term, best), term
        return best

    tests: dict[str, Callable[[Real, Real, Real], Real]] = {
        "compares by a difference that wraps at 8 bits": lambda term, best, _: wrap(term - best, 8) > 0,
        "compares each term with the one before, not with the largest": lambda term, _, before: term > before,
    }
    for effect, test in tests.items():
        yield Edit("wrong_sum", f"{subject} {effect}", place.hooked(partial(in_turn, test)))

    def from_zero_point(step: Step, *operands: Any) -> Real:
        variant = step.replay.variant
        qparams = variant.trial.call.qparams
        return np.maximum(step(*operands), qparams.zero_point if qparams else 0)

    yield Edit("wrong_sum", f"{subject} starts from 0", place.hooked(lambda step, *both: np.maximum(step(*both), 0)))
    yield Edit("wrong_sum", f"{subject} starts from the zero point", place.hooked(from_zero_point))


def edits(survey: Survey) -> Iterator[Edit]:
    for place in survey.places("first_place"):
        hook = place.hooked(lambda step, is_chosen: is_chosen.shape[-1] - 1 - step(is_chosen[..., ::-1]))
        yield Edit("wrong_index", "Of equal values the last is taken, not the first, as when > is written >=", hook)
    for place in (place for place in survey.places("dot", "total", "largest") if not place.is_minor):
        subject, (kind, operands, _) = f"The {place.name}{place.where}", place.visits[0]
        count = max(visit.operands[1].shape[-1] for visit in place.visits)
        for id, effect, times in (*_selections(count), *_cell_by_cell(survey, count)):
            yield Edit(id, f"{subject} {effect}", place.hooked(partial(_selected, times)))
        if kind == "dot" and survey.variant.plan.time_axis is None:
            yield from _lanes_and_tails(place, subject, count)
        for lanes, beyond in product((1, *_LANES[1:4]), ("0", "code 0", "the start again", "the last value")):
            if lanes == 1 or count % lanes:
                more = "one term too many" if lanes == 1 else f"terms up to a whole vector of {lanes}"
                explanation = f"{subject} takes {more}, from the next row; beyond the last lies {beyond}"
                yield Edit("wrong_sum", explanation, place.hooked(partial(_too_many, lanes, beyond)))
        for block in _blocks(count) if kind == "dot" and operands[-1] else ():
            explanation = f"{subject} takes blocks of {block} terms that lie a row of units apart, not side by side"
            yield Edit("wrong_index", explanation, place.hooked(partial(_regrouped, block)))
        if kind == "dot" and not operands[-1] and any(survey.places("windows")):
            yield from _cells(place, subject)
        if kind == "largest":
            yield from _maxima(place, subject)
        elif (operands[1] % 1 == 0).all() and all(np.isfinite(visit.result).all() for visit in place.visits):
            yield from (*_widths(place, subject), *_early_divisions(survey, place))
