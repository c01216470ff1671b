"""Another runtime or rule, and the mistakes that are particular to a multiplier and its shift."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import permutations, product
from typing import Any

import numpy as np

from qarith import runtimes
from qarith._support.domains import FLOAT_RULES, INTEGER_RULES
from qarith.plans.rescale import Rescale, vector_body
from qarith.reference.exact import Real, away, power_of_two, real, to_float32, wrap
from qarith.reference.formulas import decompose
from qarith.tensor import QParams
from qarith.verify.edits.constant_words import all_arguments, in_arguments, spelled
from qarith.verify.edits.edit import GAIN_STEPS, Edit, Make, Place, Survey, Unknown, hooking, together
from qarith.verify.edits.roundings import C_DIVISIONS, MODES, Mode
from qarith.verify.parts import Path, changed, part_at, walk
from qarith.verify.replay import Step, Variant

_RULES = {
    "single": "The product is rounded once, with ties up, as under TFLITE_SINGLE_ROUNDING",
    "double": "The product is rounded twice, in the high multiply and then in a shift with ties away from zero",
    "double_up": "The product is rounded twice, and the shift sends ties up, as NEON's rounding shift does",
    "float32": "The scale is applied in float32, with ties to even",
    "float64": "The scale is applied in float64, with ties away from zero",
    "reduced": "The multiplier is reduced to 16 bits and the product is rounded once",
}
_ORDERS: dict[str, Callable[[Any, Any, Any], Real]] = {
    "a * b / c in float32": lambda a, b, c: a * b / c,
    "a * b in float32, divided by c in float64": lambda a, b, c: a * b / np.float64(c),
    "a * b / c in float64": lambda a, b, c: np.float64(a) * b / c,
    "a / c * b in float32": lambda a, b, c: a / c * b,
    "a * (b / c) in float32": lambda a, b, c: a * (b / c),
    "a * b * (1 / c) in float32": lambda a, b, c: a * b * (1 / c),
}


def _paired(plan: Rescale, multiplier: Real, shift: Real, chosen: Real = True) -> Rescale:
    """With another pair for the `chosen` channels."""
    multiplier, shift = np.where(chosen, multiplier, plan.multiplier), np.where(chosen, shift, plan.shift)
    scale = np.where(chosen, multiplier * power_of_two(shift - 31), plan.scale)
    return changed(plan, multiplier=multiplier, shift=shift, scale=scale)


def _scaled(plan: Rescale, scale: Real) -> Rescale:
    return changed(_paired(plan, *decompose(real(scale))), scale=real(scale))


def _unrounded(plan: Rescale) -> tuple[Real, Real]:
    fraction, exponent = np.frexp(plan.scale)
    return fraction * 2.0**31, exponent


def _truncated(plan: Rescale) -> Rescale:
    multiplier, shift = _unrounded(plan)
    return _paired(plan, np.floor(multiplier), shift, np.floor(multiplier) == plan.multiplier - 1)


def _uncarried(plan: Rescale) -> Rescale:
    multiplier, shift = _unrounded(plan)
    return _paired(plan, -(2**31), shift, away(multiplier) == 2.0**31)


def _unflushed(plan: Rescale) -> Rescale:
    multiplier, shift = _unrounded(plan)
    return _paired(plan, np.floor(multiplier), -(-shift % 32), shift < -31)


def _in_steps(places: int, whole: Callable[[Real], Real], plan: Rescale) -> Rescale:
    return _scaled(plan, whole(plan.scale * 2.0**places) / 2.0**places)


def _shifted(places: int, plan: Rescale) -> Rescale:
    return _paired(plan, plan.multiplier, plan.shift + places)


def _count_wrapped(bits: int, plan: Rescale) -> Rescale:
    return _paired(plan, plan.multiplier, -(-plan.shift % 2**bits), plan.shift < 0)


def _ruled(rule: str, plan: Rescale) -> Rescale:
    # That rule stands for a plain shift, which no kernel does with its multiplying routine.
    return plan if plan.rule == "single_away" else changed(plan, rule=rule, vector=None)


_CONSTANTS: list[tuple[str, str, Callable[[Rescale], Rescale]]] = [
    ("shift_counted_twice", "The result is shifted by 31 - shift after the high multiply", partial(_shifted, -31)),
    ("output_shift_dropped", "The shift lacks the 12 bits of an output in Q3.12", partial(_shifted, -12)),
    (
        "multiplier_q15",
        "A Q15 multiplier is used where the shifts expect Q31",
        lambda plan: _paired(plan, plan.multiplier // 65536, plan.shift),
    ),
    ("multiplier_q16", "The scale is rounded to k / 2^16", partial(_in_steps, 16, away)),
    ("multiplier_q16", "The scale is truncated to k / 2^16", partial(_in_steps, 16, np.floor)),
    (
        "scale_derivation",
        "The scale is rounded to float32 before it becomes a multiplier",
        lambda plan: _scaled(plan, to_float32(plan.scale)),
    ),
    ("multiplier_truncated", "The multiplier is truncated to 31 bits, not rounded", _truncated),
    ("multiplier_overflow", "A multiplier that rounds up to 2^31 wraps to a negative one", _uncarried),
    ("tiny_scale_kept", "A scale below 2^-32 is not made zero, and its shift count wraps", _unflushed),
    (
        "left_shift_dropped",
        "A positive shift is ignored, so that scales of 1 and more come out too small",
        lambda plan: _paired(plan, plan.multiplier, 0, plan.shift > 0),
    ),
    ("wrong_constant", "The scale is a bare shift", lambda plan: _paired(plan, 2**30, plan.shift + 1)),
    ("wrong_constant", "The scale is a power of two", lambda plan: _scaled(plan, 2 ** away(np.log2(plan.scale)))),
    ("wrong_constant", "The scale is inverted", lambda plan: _scaled(plan, 1 / plan.scale)),
    ("narrow_word", "The count of the right shift wraps at 3 bits", partial(_count_wrapped, 3)),
    ("narrow_word", "The count of the right shift wraps at 4 bits", partial(_count_wrapped, 4)),
]
_AT_SHIFT_ZERO: dict[str, Callable[[Real], Real]] = {
    "the rounding term is 1, not 0": lambda result: result + 1,
    "the rounding term is 1 away from zero, not 0": lambda result: result + np.where(result < 0, -1, 1),
    "the rounding term is 1 << -1, which is taken as 1 << 31": lambda result: wrap(result + 2**31),
}


def _with_plan(place: Place, change: Callable[[Rescale], Rescale]) -> Make:
    return place.hooked(lambda step, acc, plan: step(acc, change(plan)))


def _late_left_shift(step: Step, acc: Real, plan: Rescale) -> Real:
    return step(acc, _paired(plan, plan.multiplier, 0, plan.shift > 0)) * power_of_two(np.maximum(plan.shift, 0))


def _early_right_shift(mode: Mode, step: Step, acc: Real, plan: Rescale) -> Real:
    shifted = mode(acc, power_of_two(np.maximum(-plan.shift, 0)))
    return step(shifted, _paired(plan, plan.multiplier, 0, plan.shift < 0))


def _at_shift_zero(finish: Callable[[Real], Real], step: Step, acc: Real, plan: Rescale) -> Real:
    result = step(acc, plan)
    return np.where(plan.shift >= 0, finish(result), result)


def _in_vectors(lanes: int, body: str, tail: str, step: Step, acc: Real, plan: Rescale) -> Real:
    return step(acc, changed(plan, rule=tail, vector=vector_body(body, lanes, acc.shape[-1])))


def _own_edits(place: Place) -> Iterator[Edit]:
    for id, explanation, change in _CONSTANTS:
        yield Edit(id, explanation + place.where, _with_plan(place, change))
    for verb, whole in (("rounded", away), ("truncated", np.floor)):
        for places in range(28, 3, -1):
            make = _with_plan(place, partial(_in_steps, places, whole))
            yield Edit("low_bits_lost", f"The scale is {verb} to k / 2^{places}{place.where}", make, (place, verb))
    explanation = f"A positive shift is applied after the high multiply, not before it{place.where}"
    yield Edit("left_shift_late", explanation, place.hooked(_late_left_shift))
    for effect, mode in (MODES[how] for how in C_DIVISIONS[:4]):
        explanation = f"The right shift comes before the multiply{place.where}, and {effect}"
        yield Edit("low_bits_lost", explanation, place.hooked(partial(_early_right_shift, mode)))
    for effect, finish in _AT_SHIFT_ZERO.items():
        hook = partial(_at_shift_zero, finish)
        yield Edit("shift_zero", f"With no right shift, {effect}{place.where}", place.hooked(hook))


def _derived(place: Place, order: Callable[[Any, Any, Any], Real], variant: Variant) -> Variant:
    a, b, c = _scales(variant)
    return _with_plan(place, lambda plan: _scaled(plan, order(a, b, c)))(variant)


def _scales(variant: Variant) -> list[Any]:
    given = walk(dict(variant.trial.arguments), (QParams, runtimes.Runtime))
    return [part.scale for path, part in given if isinstance(part, QParams) and path[0] != "bias"]


def _derivations(survey: Survey, place: Place) -> Iterator[Edit]:
    """Where the one scale is that of two operands over the output's."""
    if len(_scales(survey.variant)) == 3 and len(place.visits) == 1:
        for text, order in _ORDERS.items():
            explanation = f"From the operands' scales a and b and the output's c, the scale is derived as {text}"
            yield Edit("scale_derivation", explanation, partial(_derived, place, order))


def _with_gain(place: Place, gain: float) -> Make:
    return _with_plan(place, lambda plan: _scaled(plan, plan.scale * gain))


def _other_scales(survey: Survey, place: Place) -> Iterator[Edit]:
    """One scale stands for another in this stage alone."""
    given = walk(dict(survey.variant.trial.arguments), (QParams, runtimes.Runtime))
    scales = {
        float(part.scale): path
        for path, part in given
        if isinstance(part, QParams) and part.axis is None and not spelled(path).endswith(("weights", "bias"))
    }

    def make(wrong: Path, right: Path, variant: Variant) -> Variant:
        a, b = (part_at(dict(variant.trial.arguments), path) for path in (wrong, right))
        return variant if a is None or b is None else _with_gain(place, real(a.scale) / real(b.scale))(variant)

    for wrong, right in permutations(list(scales.values())[:4], 2):
        explanation = f"The scale{place.where} is off by the scale of {spelled(wrong)} over that of {spelled(right)}"
        yield Edit("wrong_constant", f"{explanation}, as when one is taken for the other", partial(make, wrong, right))


def _gained(place: Place, steps: int) -> Edit:
    gain = 1 + steps / GAIN_STEPS if steps > 0 else 1 / (1 - steps / GAIN_STEPS)
    ratio = Fraction(gain).limit_denominator(64)
    about = f", about {ratio}," if ratio.denominator > 1 and abs(ratio / gain - 1) < 1e-4 else ""
    explanation = (
        f"The scale that the multiplier and shift stand for{place.where} is {gain:.6g}{about} times the right one"
    )
    return Edit("wrong_constant", explanation, _with_gain(place, gain))


def unknowns(survey: Survey) -> Iterator[Unknown]:
    for place in survey.places("rescale"):
        yield Unknown(partial(_gained, place), 2**12 * GAIN_STEPS)


def _divided_apart(mode: Mode, when: str, step: Step, acc: Real, plan: Rescale) -> Real:
    variant = step.replay.variant
    count, scales = variant.inputs[0].size // acc.size, _scales(variant)
    plan, origin = _scaled(plan, real(scales[0]) / real(scales[-1])), variant.plan.operands()[0].zero_point
    if when == "after it is rescaled":
        return mode(step(acc, plan), real(count))
    origin = origin if when == "as raw codes" else 0
    return step(mode(acc + origin * count, real(count)) - origin, plan)


def _divided_in_turn(mode: Mode, order: int, is_centred: bool, step: Step, acc: Real, plan: Rescale) -> Real:
    """An `order` of 1 or -1 takes the axes one at a time, and 0 divides each term."""
    variant = step.replay.variant
    (x,), scales, zero_point = variant.inputs, _scales(variant), variant.plan.operands()[0].zero_point
    axes = tuple(sorted({int(axis) % x.ndim for axis in np.ravel(variant.trial.arguments["axes"])}))
    origin = zero_point if is_centred else 0
    means = x - origin if order else mode(x - origin, real(x.size // acc.size)).sum(axes)
    for axis in axes[::order] if order else ():
        means = mode(means.sum(axis, keepdims=True), real(x.shape[axis]))
    return step(means.reshape(acc.shape) + origin - zero_point, _scaled(plan, real(scales[0]) / real(scales[-1])))


def _folded_divisions(survey: Survey, place: Place) -> Iterator[Edit]:
    """Where a sum is rescaled, its multiplier may hold the division by the count."""
    if survey.variant.plan.locality == "whole" and "axes" in survey.variant.trial.arguments:
        for when, how in product(("before it is rescaled", "as raw codes", "after it is rescaled"), C_DIVISIONS):
            effect, mode = MODES[how]
            explanation = f"The sum is divided by its count {when}, and that division {effect}"
            yield Edit("wrong_sum", explanation, place.hooked(partial(_divided_apart, mode, when)))
        ways = {0: "Each term is divided before the sum"}
        ways |= dict.fromkeys((1, -1), "The mean is taken along one axis after the other")
        for (order, way), is_centred, how in product(ways.items(), (True, False), C_DIVISIONS):
            make = place.hooked(partial(_divided_in_turn, MODES[how][1], order, is_centred))
            yield Edit("wrong_sum", f"{way}, and each division {MODES[how][0]}", make)


def _apart(place: Place, rule: str | None, keeps_low_bits: bool, variant: Variant) -> Variant:
    """The last rescaling is folded into those before it."""
    last = variant.plan.output_stage.rescale

    def folded(step: Step, acc: Real, plan: Rescale) -> Real:
        unit = 1 if keeps_low_bits else 2 ** _spare_bits(acc)
        return step(acc / unit, changed(_scaled(plan, plan.scale * last.scale * unit), rule=rule or plan.rule))

    return together(hooking(place.addresses[:-1], folded), hooking(place.addresses[-1:], lambda _, acc, plan: acc))(
        variant
    )


def _in_common_steps(place: Place, pick: Callable[[list[Any]], Any], variant: Variant) -> Variant:
    """The operands are rounded to the scale of one of them."""
    *scales, output = map(real, _scales(variant))
    common, left = pick(scales), 2.0 ** vars(variant.plan).get("left_shift", 0)
    makes = [
        hooking([at], lambda step, acc, plan, scale=scale: step(acc / left, _scaled(plan, scale / common)))
        for at, scale in zip(place.addresses[:-1], scales, strict=True)
    ]
    last = hooking(place.addresses[-1:], lambda step, acc, plan: step(acc, _scaled(plan, common / output)))
    return together(*makes, last)(variant)


def _with_fewer_spare_bits(place: Place, fewer: int) -> Make:
    """The operands are shifted less far to the left, and the last rescaling makes up for that."""
    operands = hooking(place.addresses[:-1], lambda step, acc, plan: step(acc / 2**fewer, plan))
    return together(operands, hooking(place.addresses[-1:], lambda step, acc, plan: step(acc, _shifted(fewer, plan))))


def _spare_bits(acc: Real) -> int:
    """How many of the low bits are 0 in every value."""
    every = int(np.bitwise_or.reduce(acc.astype(np.int64), axis=None))
    return max((every & -every).bit_length() - 1, 0)


def _sums_of_rescaled(survey: Survey, place: Place) -> Iterator[Edit]:
    if len(place.addresses) < 2 or survey.variant.plan.output_stage is None:
        return
    for rule, keeps_low_bits in ((None, False), (None, True), ("float64", True), ("float32", True), ("single", True)):
        make = partial(_apart, place, rule, keeps_low_bits)
        yield Edit("operands_rounded_apart", "Each operand is rounded to the output's scale", make)
    for which, pick in (("larger", max), ("smaller", min)):
        explanation = f"The operands are rounded to the {which} of their scales before they are added"
        yield Edit("low_bits_lost", explanation, partial(_in_common_steps, place, pick))
    spare = min(_spare_bits(visit.operands[0]) for visit in place.visits[:-1])
    for fewer in (*range(1, spare + 1), *range(-1, -13, -1)):
        explanation = f"The operands are shifted left by {spare - fewer} before they are rescaled, not by {spare}"
        yield Edit(
            "low_bits_lost" if fewer > 0 else "wrong_constant", explanation, _with_fewer_spare_bits(place, fewer)
        )
    unrounded = hooking(place.addresses[:-1], lambda _, acc, plan: acc * plan.scale)
    last = hooking(place.addresses[-1:], lambda step, acc, plan: step(acc, _ruled("float64", plan)))
    explanation = "The operands are added as real numbers, and the one rounding sends ties away from zero"
    yield Edit("rule:float64", explanation, together(unrounded, last))


def arithmetics(survey: Survey) -> Iterator[Edit]:
    """Other runtimes and other rules."""
    if (runtime := all_arguments(survey.variant).get("runtime")) is not None:
        for name in runtimes.names():
            summary = f"These are the bits of {name}: {runtimes.get(name).summary}"
            make = in_arguments([("runtime",)], lambda _, name=name: name)  # type: ignore[misc]
            yield Edit(f"runtime:{name}", summary, make, replans=True)
    places = list(survey.places("rescale"))
    for rule, explanation in _RULES.items():
        for place in places:
            yield Edit(f"rule:{rule}", explanation + place.where, _with_plan(place, partial(_ruled, rule)))
        if runtime is not None and rule not in FLOAT_RULES and len(places) > 1:
            # The record knows which of the stages can take the rule.
            make = in_arguments([("runtime",)], lambda old, rule=rule: runtimes.get(old).replace(rule=rule))  # type: ignore[misc]
            yield Edit(f"rule:{rule}", explanation, make, replans=True)


def edits(survey: Survey) -> Iterator[Edit]:
    places = [place for place in survey.places("rescale") if not place.is_minor]
    for place in places:
        yield from _own_edits(place)
    for place in survey.places("rescale") if len(places) > 1 or survey.variant.plan.time_axis is not None else ():
        yield from _other_scales(survey, place)
    for place in places[:1]:
        yield from (*_derivations(survey, place), *_sums_of_rescaled(survey, place), *_folded_divisions(survey, place))
    # A sequence spreads the errors of a tail, so that no region of its output holds them.
    for place in list(survey.places("rescale"))[:2] if survey.variant.plan.time_axis is not None else ():
        for lanes in (4, 8, 16):
            for body, tail in (rules for rules in permutations(INTEGER_RULES[:3], 2) if "double" in rules):
                explanation = f"Whole vectors of {lanes} take rule {body}, and the rest {tail}{place.where}"
                yield Edit("vector_tail", explanation, place.hooked(partial(_in_vectors, lanes, body, tail)))
