"""Two words are mixed up: one stands for another, they change places, or a constant is applied at another stage."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from qarith.plans.rescale import Rescale
from qarith.plans.window import Window
from qarith.reference.exact import Real, real
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor
from qarith.verify.edits.constant_words import all_arguments, in_arguments, in_plan, spelled
from qarith.verify.edits.edit import Edit, Make, Survey, hooking, together
from qarith.verify.edits.word import Word
from qarith.verify.parts import Path, changed, edited_at, part_at, parts_of, walk
from qarith.verify.replay import ACC, Address, Step, Variant


def with_constant(source: Word, make: Callable[[Real], Make]) -> Make:
    """`make` takes the value that `source` has in the call at hand."""

    def lazily(variant: Variant) -> Variant:
        root = variant.trial.call.plan if source.role == "constant" else all_arguments(variant)
        value = part_at(root, source.paths[0])
        return variant if value is None else make(real(value))(variant)

    return lazily


def lone_constants(words: Sequence[Word], name: str) -> list[Word]:
    """One for each value that such constants have."""
    lone = (word for word in reversed(words) if word.name == name and len(word.paths) == 1)
    return list({real(word.arrays[0]).tobytes(): word for word in lone}.values())


def _becomes(word: Word, value: Real) -> Make:
    return word.changing(lambda old: 0 * old + value, False)


def _plus(word: Word, sign: int, value: Real) -> Make:
    return word.changing(lambda old: old + sign * value, False)


def _mixed_up(words: Sequence[Word]) -> Iterator[Edit]:
    for name in ("zero point", "scale"):
        targets = [word for word in words if word.name == name and not word.is_minor]
        sources = [word for word in lone_constants(words, name) if word.is_scalar and not word.is_minor]
        for word, source in product(targets, sources):
            if (word.values != source.values[0]).any():
                explanation = f"{word.subject} has the value of {spelled(source.paths[0])}"
                make = with_constant(source, partial(_becomes, word))
                yield Edit("wrong_constant", explanation, make, replans=word.role == "argument")


def _misplaced(words: Sequence[Word]) -> Iterator[Edit]:
    """An offset goes into another word: instead of its own, or as well."""
    stages = [word for word in words if word.role in ("stage", "operand") and not (word.is_minor or word.is_several)]
    offsets = [word for word in words if word.name in ("zero point", "bias") and word.role == "constant"]
    for source, word in product(offsets, stages):
        if len(source.paths) > 1 or source.is_minor or not source.values.any():
            continue
        what, whereto = source.subject, word.subject.lower()
        added, taken = (with_constant(source, partial(_plus, word, sign)) for sign in (1, -1))
        dropped = source.changing(lambda value: 0 * value, False)
        is_known = source.paths[0][-1] == "zero_point" and word.name == "acc"
        id = "zero_point_before_scaling" if is_known else "wrong_constant"
        yield Edit(id, f"{what} is added to {whereto}, and not where it belongs", together(added, dropped))
        yield Edit(
            "wrong_constant", f"{what} is taken off {whereto}, and not where it belongs", together(taken, dropped)
        )
        yield Edit("wrong_constant", f"{what} is also added to {whereto}", added)
        yield Edit("wrong_constant", f"{what} is also taken off {whereto}", taken)


def _copy_of(source: Address, step: Step, values: Real) -> Real:
    earlier = step.replay.latest.get(source)
    return step(values) if earlier is None else np.broadcast_to(earlier.result, np.shape(values))


def _other_words(survey: Survey, words: Sequence[Word]) -> Iterator[Edit]:
    """A stage is skipped, or a word is taken for its neighbour or for its like in another gate."""
    order = [address for address in survey.sites if address.is_word and len(address.path) == 1]
    for word in words:
        if word.place is None or len(word.place.addresses) > 1 or (address := word.place.addresses[0]) not in order:
            continue
        earlier = order[: order.index(address)]
        alike = [other for other in earlier if other.path == address.path]
        for source in dict.fromkeys([*earlier[-3:], *alike, *(earlier[:2] if word.role == "dump" else ())]):
            explanation = f"{word.subject} has the values of {source.stage}"
            yield Edit("wrong_value", explanation, word.place.hooked(partial(_copy_of, source)))


def _coupled_gates(survey: Survey) -> Iterator[Edit]:
    def make(variant: Variant) -> Variant:
        gates = {name: gate for name, gate in variant.plan.gates.items() if name != "input_gate"}
        return replace(variant, plan=changed(variant.plan, gates=gates))

    if "input_gate" in vars(survey.variant.plan).get("gates", ()):
        yield Edit("wrong_value", "The input gate is 1 less the forget gate, as if the two were coupled", make)


def _permuted(sources: dict[Any, Any], holder: Any) -> Any:
    parts = parts_of(holder)
    moved = {to: parts[of] for to, of in sources.items() if parts.get(of) is not None and parts.get(to) is not None}
    if len(moved) < len(sources):
        return holder
    return tuple((parts | moved).values()) if type(holder) is tuple else replace(holder, **moved)


def _like_parts(holder: Any) -> Iterator[dict[Any, Any]]:
    """Each other order of the parts that are of one kind, as the source of each that moves."""
    parts = parts_of(holder)
    for kind in dict.fromkeys(map(type, parts.values())):
        keys = [key for key, part in parts.items() if type(part) is kind and (parts_of(part) or type(holder) is tuple)]
        for order in permutations(keys) if len(keys) <= 4 else ():
            if sources := {to: of for to, of in zip(keys, order, strict=True) if to != of}:
                yield sources


def _exchanged(survey: Survey) -> Iterator[Edit]:
    """Parts of one kind change places: the gates of a layer, or the constants of two operands."""
    roots = (in_plan, survey.variant.plan), (in_arguments, all_arguments(survey.variant))
    for within, root in roots:
        for path, holder in walk(root, (Runtime, Window, QTensor, QParams)):
            is_chosen = type(holder) is tuple if within is in_plan else len(path) == 1 and not isinstance(holder, list)
            for sources in _like_parts(holder) if is_chosen and not str(path[-1]).endswith("shape") else ():
                moves = "; ".join(f"{spelled((*path, to))} is {spelled((*path, of))}" for to, of in sources.items())
                id = "gate_order" if all(str(key).endswith("gate") for key in sources) else "wrong_constant"
                make = within([path], partial(_permuted, sources))
                yield Edit(id, f"These are in another order: {moves}", make, replans=within is in_arguments)


def _swapped(first: Path, second: Path, variant: Variant) -> Variant:
    a, b = part_at(variant.plan, first), part_at(variant.plan, second)
    return together(in_plan([first], lambda _: b), in_plan([second], lambda _: a))(variant)


def _exchanged_arrays(words: Sequence[Word]) -> Iterator[Edit]:
    """Two arrays of one name and shape change places, as the biases of two gates do."""
    arrays = [word for word in words if word.role == "constant" and len(word.paths) == 1 and not word.is_scalar]
    for a, b in combinations([word for word in arrays if word.values.any()], 2):
        if a.name == b.name and np.shape(a.arrays[0]) == np.shape(b.arrays[0]):
            explanation = f"{spelled(a.paths[0])} and {spelled(b.paths[0])} are exchanged"
            yield Edit("wrong_constant", f"The arrays {explanation}", partial(_swapped, a.paths[0], b.paths[0]))


def _with_term(side: int, times: int, variant: Variant) -> Variant:
    """The product is expanded into four terms, and the one with this side's zero point counts so many `times`."""
    (first, second), plan = variant.plan.zero_points, variant.plan
    is_transposed = variant.trial.arguments.get("transpose_a")
    depth = 1 if plan.locality == "element" else variant.inputs[0].shape[-2 if is_transposed else -1]
    rest = hooking([ACC], lambda step, acc: step(acc) + (1 - times) * depth * first * second)
    return together(in_plan([("zero_points", side)], lambda zero_point: times * zero_point), rest)(variant)


def _expanded_products(survey: Survey) -> Iterator[Edit]:
    if survey.variant.trial.spec.name in ("mul", "batch_matmul") and ACC in survey.sites:
        for side, (times, effect) in product((0, 1), ((0, "is left out"), (-1, "has the wrong sign"))):
            explanation = f"Of the expanded product, the term with only the zero point of {'ab'[side]} {effect}"
            yield Edit("wrong_sum", explanation, partial(_with_term, side, times))


def _with_part(to: Any, source: Any, holder: Any) -> Any:
    return edited_at(holder, (to,), lambda _: parts_of(holder)[source])


def _borrowed_rescalings(survey: Survey) -> Iterator[Edit]:
    """One multiplier and shift serve two stages, in every part of the plan that has both."""
    holders = defaultdict(list)
    for path, holder in walk(survey.variant.plan, (Rescale,)):
        for pair in permutations([key for key, part in parts_of(holder).items() if isinstance(part, Rescale)], 2):
            holders[pair].append(path)
    for (to, source), paths in holders.items():
        explanation = (
            f"The multiplier and shift of {spelled((*paths[0], to))} are those of {spelled((*paths[0], source))}"
        )
        explanation += ", and likewise in the others" if len(paths) > 1 else ""
        yield Edit("wrong_constant", explanation, in_plan(paths, partial(_with_part, to, source)))


def crossed(survey: Survey, words: Sequence[Word]) -> Iterator[Edit]:
    """The edits that are not of one word."""
    yield from (*_borrowed_rescalings(survey), *_coupled_gates(survey), *_expanded_products(survey))
    yield from _exchanged_arrays(words)
    yield from (*_mixed_up(words), *_misplaced(words), *_other_words(survey, words), *_exchanged(survey))
