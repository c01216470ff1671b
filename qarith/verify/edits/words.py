"""All the words of a call: those that its formula has on the way, and its constants."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from qarith._support.arguments import Array
from qarith._support.wording import abridged
from qarith.plans.layout import Movement
from qarith.plans.rescale import Rescale
from qarith.reference.activation import interpolated_table
from qarith.reference.exact import Real, power_of_two, real, up
from qarith.verify.edits.constant_words import argument_words, plan_words
from qarith.verify.edits.edit import Make, Place, Survey, hooking
from qarith.verify.edits.word import STATISTICS, TITLES, Change, Word
from qarith.verify.parts import changed, edited_at
from qarith.verify.replay import DUMP, WORD, Replay, Step, Variant
from qarith.verify.trial import Trial


def _tapped(place: Place, change: Change, moves: bool) -> Make:
    def hook(step: Step, values: Real) -> Real:
        return step.replay.rearranged(step.address, step(values), change) if moves else change(step(values))

    return place.hooked(hook)


def _operand(place: Place, position: int, change: Change, moves: bool) -> Make:
    """One that moves is changed before it is cut."""

    def make(variant: Variant) -> Variant:
        return replace(variant, inputs=edited_at(variant.inputs, (position,), change))

    return make if moves else _tapped(place, change, moves)


def _formula_words(survey: Survey) -> Iterator[Word]:
    operands = [address for address in survey.sites if address.stage.startswith("operand ")]
    for place in survey.places(WORD):
        first, arrays = place.addresses[0], [visit.result for visit in place.visits]
        # A sample may lack the extremes.
        whole = [visit.result for at in place.addresses for visit in (survey.whole or {}).get(at, ())]
        arrays += [np.array([values.min(), values.max()]) for values in whole[:4] if values.size > 1]
        subject = f"The {TITLES.get(place.name, place.name.replace('_', ' '))}{place.where}"
        word = Word(place.name, subject, "stage", arrays, partial(_tapped, place), place.is_minor, place)
        if first in operands:
            yield replace(word, role="operand", changing=partial(_operand, place, operands.index(first)))
        elif first == DUMP:
            yield replace(word, role="dump")
        elif place.name != "output":
            yield word


def _statistics(survey: Survey) -> Iterator[Word]:
    """The stages that have one value for each row are worked out together, and so can go stale together."""
    words = {at: visits[0].result for at, visits in survey.sites.items() if at.is_word and len(at.path) == 1}
    chosen = tuple(at for at, values in words.items() if np.ndim(values) > 1 and (values == values[..., :1]).all())
    if len(chosen) > 1 and survey.variant.plan.locality == "row":
        place = Place(chosen, [survey.sites[at][0] for at in chosen])
        subject = f"Each of {abridged([at.stage for at in chosen], 4)}"
        yield Word(STATISTICS, subject, "stage", [words[at] for at in chosen], partial(_tapped, place), place=place)


def _without_bias(place: Place, change: Change, moves: bool) -> Make:
    def hook(step: Step, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
        products = step(name, x, weights, 0, depthwise)
        return bias + (step.replay.rearranged(step.address, products, change, bias) if moves else change(products))

    return place.hooked(hook)


def _product_words(survey: Survey) -> Iterator[Word]:
    for place in survey.places("dot"):
        if any(np.any(visit.operands[3]) for visit in place.visits) and not place.is_minor:
            arrays = [visit.result - visit.operands[3] for visit in place.visits]
            subject = f"The sum before its bias{place.where}"
            yield Word(place.name, subject, "stage", arrays, partial(_without_bias, place), place=place)


def _folded(place: Place, is_multiplied: bool, change: Change, moves: bool) -> Make:
    def hook(step: Step, name: str, x: Real, weights: Real, bias: Real, depthwise: bool) -> Real:
        zero_point, sums = step.replay.variant.plan.operands()[0].zero_point, weights.sum(-1, np.float64)
        term = change(zero_point * sums) if is_multiplied else zero_point * change(sums)
        return step(name, x, weights, bias + zero_point * sums - term, depthwise)

    return place.hooked(hook)


def _folded_words(survey: Survey) -> Iterator[Word]:
    """Many kernels multiply raw codes, and fold the input's zero point into the bias."""
    plan, places = survey.variant.plan, list(survey.places("dot"))
    if len(places) == 1 and "product" in vars(plan) and (zero_point := plan.operands()[0].zero_point):
        sums = places[0].visits[0].operands[2].sum(-1, np.float64)
        subject = "The sum of the weights, which folds the input's zero point into the bias,"
        yield Word("sum of the weights", subject, "constant", [sums], partial(_folded, places[0], False))
        subject = "The input's zero point times the sum of the weights"
        yield Word("folded term", subject, "constant", [zero_point * sums], partial(_folded, places[0], True))


def _in_table(place: Place, change: Change, moves: bool) -> Make:
    def hook(step: Step, name: str, x: Real, *rest: Any) -> Real:
        gain = rest[-1]
        return step(name, change(up(x * gain)) / gain, *rest)

    return place.hooked(hook)


def _table_words(survey: Survey) -> Iterator[Word]:
    for place in survey.places("approximate"):
        if not place.where and all(visit.operands[3] is interpolated_table for visit in place.visits):
            arrays = [up(visit.operands[1] * visit.operands[-1]) for visit in place.visits]
            subject = f"The position in the table of {place.name}"
            yield Word("position", subject, "stage", [np.concatenate(arrays, axis=None)], partial(_in_table, place))


def _rescaling(place: Place, names: Sequence[str], change: Change, moves: bool) -> Make:
    def hook(step: Step, acc: Real, plan: Rescale) -> Real:
        new = changed(plan, **{name: change(real(vars(plan)[name])) for name in names})
        if "scale" not in names:
            new = changed(new, scale=new.multiplier * power_of_two(new.shift - 31))
        return step(acc, new)

    return place.hooked(hook)


def _rescaling_words(survey: Survey) -> Iterator[Word]:
    for place in survey.places("rescale"):
        plans = list({id(visit.operands[1]): visit.operands[1] for visit in place.visits}.values())
        both = [("multiplier", "shift", "scale")] if any(np.size(plan.shift) > 1 for plan in plans) else []
        for names in (("multiplier",), ("shift",), *both):
            name, arrays = " and ".join(names[:2]), [vars(plan)[names[0]] for plan in plans]
            changing = partial(_rescaling, place, names)
            yield Word(name, f"The {TITLES.get(name, name)}{place.where}", "constant", arrays, changing, place.is_minor)


@lru_cache(maxsize=2)
def _filled_places(trial: Trial) -> Array:
    """The flat outputs that depend on no input."""
    zeros, ones = (
        Replay(Variant(trial, trial.call.plan, tuple(np.full_like(x, code) for x in trial.inputs))).run()
        for code in (0, 1)
    )
    return zeros == ones


def _fill_words(survey: Survey) -> Iterator[Word]:
    def changing(change: Change, moves: bool) -> Make:
        def hook(step: Step, values: Real) -> Real:
            is_filled = _filled_places(step.replay.variant.trial).reshape(values.shape)
            return step(np.where(is_filled, change(values), values))

        return hooking([DUMP], hook)

    trial, plan = survey.variant.trial, survey.variant.plan
    if isinstance(plan, Movement) and plan.only_moves and _filled_places(trial).any():
        yield Word("padding", "The padding", "constant", [trial.expected[_filled_places(trial)][0]], changing)


def words_of(survey: Survey) -> list[Word]:
    kinds = (
        _formula_words,
        _statistics,
        _fill_words,
        _product_words,
        _table_words,
        plan_words,
        _rescaling_words,
        argument_words,
        _folded_words,
    )
    return [word for kind in kinds for word in kind(survey)]
