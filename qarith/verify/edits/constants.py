"""A constant or a value is wrong: it is zero, negated, another one or applied elsewhere, or it is solved for."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from qarith.plans.rescale import Rescale
from qarith.plans.window import Window
from qarith.reference.exact import Real, real, wrap
from qarith.runtimes.record import Runtime
from qarith.tensor import QParams, QTensor
from qarith.verify.edits.edit import GAIN_STEPS, Edit, Make, Place, Survey, Unknown, hooking, together
from qarith.verify.edits.words import Change, Word, all_arguments, in_arguments, in_plan, spelled
from qarith.verify.parts import Path, changed, edited_at, part_at, parts_of, walk
from qarith.verify.replay import ACC, Address, Step, Variant

_CHANGES: dict[str, tuple[str, Change]] = {
    "zero": ("is left out, or is 0", lambda value: 0 * value),
    "negated": ("has the wrong sign", lambda value: -value),
    "doubled": ("is doubled, as when it is applied twice", lambda value: 2 * value),
    "+1": ("is one too high", lambda value: value + 1),
    "-1": ("is one too low", lambda value: value - 1),
    "one": ("is 1", lambda value: 0 * value + 1),
    "magnitude": ("loses its sign", np.abs),
    "positive": ("stops at 0", lambda value: np.maximum(value, 0)),
}
_LARGEST_COUNT = 2**20
_COUNTS: dict[str, Change] = {
    "a multiple of 8": lambda count: count + -count % 8,
    "a multiple of 4": lambda count: count + -count % 4,
    "a multiple of 16": lambda count: count + -count % 16,
    "a power of two": lambda count: 2 ** np.ceil(np.log2(count)),
    "a power of two, and halved": lambda count: 2 ** np.floor(np.log2(count)),
}


def _id(word: Word) -> str:
    return "wrong_constant" if word.role in ("constant", "argument") else "wrong_value"


def _times(gain: float, is_integer: bool, values: Real) -> Real:
    return np.floor(values * gain) if is_integer else values * gain


def _plain(survey: Survey, word: Word) -> Iterator[Edit]:
    halved = word.edit(_id(word), "is 2 times too small", partial(_times, 0.5, word.is_integer))
    # If halving a word does too much harm, so does anything cruder.
    gauge = None if word.name in ("zero point", "shift") or word.is_scalar else halved
    for how, (effect, change) in _CHANGES.items():
        if (change(word.values) != word.values).any() and (word.is_integer or how not in ("+1", "-1")):
            edit = word.edit(_id(word), effect, change, how)
            yield replace(edit, gauge=gauge) if how in ("zero", "negated", "doubled", "one") else edit
    if word.name in ("zero point", "shift"):
        return
    yield halved
    for places in () if word.is_minor else (-2, 2, -3, 3, -4, 4, -8, 8):
        effect = f"is {2 ** abs(places)} times too {'large' if places > 0 else 'small'}"
        yield replace(word.edit(_id(word), effect, partial(_times, 2.0**places, word.is_integer)), gauge=halved)
    if word.role == "stage" and word.values.min() >= 1 and word.values.max() <= _LARGEST_COUNT:
        for what, change in _COUNTS.items():
            yield word.edit(_id(word), f"is rounded up to {what}", change, "rounded up")
    if word.role == "stage" and not word.is_minor:
        width = max(survey.variant.trial.shape[-1:] or (2,))
        ratios = (32767, 32768), (255, 256), (127, 128), (width, max(width - 1, 1))
        for over, under in dict.fromkeys(ratios):
            gain = partial(_whole_ratio, over, under) if word.is_integer else partial(_times, over / under, False)
            yield word.edit(_id(word), f"is multiplied by {over} / {under}", gain)
    if word.is_integer and word.values.min() < 0 and not word.is_minor and not word.is_scalar:
        effect = "is one too high where it is negative, as when - is written ~"
        yield word.edit(_id(word), effect, lambda values: np.where(values < 0, values + 1, values))
        effect = "is one too low where it is negative, as when - is written ~"
        yield word.edit(_id(word), effect, lambda values: np.where(values < 0, values - 1, values))


def _whole_ratio(over: int, under: int, values: Real) -> Real:
    return np.floor(values * over / under)


def _replaced(old: int, new: int, codes: Real) -> Real:
    return np.where(codes == old, new, codes)


def _reinterpreted(stored: str, read: str, values: Real) -> Real:
    """The same bytes as another type. Beyond their end lie zeros."""
    memory = np.asarray(values).astype(np.int64).astype(stored).tobytes() + bytes(8 * np.size(values))
    return real(np.frombuffer(memory, read, np.size(values)).reshape(np.shape(values)))


def _encodings(dtype: np.dtype[Any], word: Word) -> Iterator[Edit]:
    """Codes of one type are taken for those of another."""
    bits, is_signed, edit = 8 * dtype.itemsize, dtype.kind == "i", partial(word.edit, _id(word))
    if dtype.kind not in "iu":
        return
    if bits > 8:
        change = partial(_reinterpreted, f"<i{dtype.itemsize}", f">i{dtype.itemsize}")
        yield edit("has the other byte order", change, "bytes swapped")
    for size in (1, 2, 4) if word.role != "dump" else ():
        if size != dtype.itemsize and not word.is_scalar:
            change = partial(_reinterpreted, f"<i{dtype.itemsize}", f"<i{size}")
            effect = f"is stored in {bits} bits, but read through a pointer to {8 * size}"
            yield word.edit("wrong_index", effect, change, moves=True)
    if bits > 16:
        return
    half = 2 ** (bits - 1) * (1 if is_signed else -1)
    yield edit(f"is off by {half:+}, between signed and unsigned codes", lambda codes: codes + half, "half range")
    yield edit(
        "has its top bit flipped, as when a table is indexed by the unsigned code",
        lambda codes: wrap(codes + half, bits) if is_signed else np.mod(codes + half, 2**bits),
        "half range",
    )
    if not is_signed:
        return
    yield edit("is taken for a sign and a magnitude", lambda codes: np.where(codes < 0, -half - codes, codes))
    for code, why in ((half, ", as when it is negated in its own width"), (0, ""), (half - 1, "")):
        yield edit(f"acts as {code} where it is {-half}{why}", partial(_replaced, -half, code))


def edits(survey: Survey, word: Word) -> Iterator[Edit]:
    if word.is_several or (word.role == "argument" and np.ndim(word.arrays[0]) > 1):
        return
    yield from _plain(survey, word)
    trial = survey.variant.trial
    if word.role in ("dump", "operand"):
        yield from _encodings(trial.dtype if word.role == "dump" else trial.call.inputs[0].dtype, word)
    elif word.paths and not word.is_minor and word.name in ("weights", "weight", "bias"):
        for dtype in ("int32", "int64") if word.name == "bias" else ("int8" if word.bits <= 8 else "int16",):
            yield from _encodings(np.dtype(dtype), word)
    if word.role == "dump" and trial.call.qparams and (zero_point := trial.call.qparams.zero_point):
        yield word.edit(
            "unwritten", "is the zero point, as in a buffer that was only cleared", lambda y: 0 * y + zero_point
        )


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


def _acting_as(word: Word, offset: int) -> Edit:
    if len(right := np.unique(word.values)) == 1 and word.role == "constant":
        values = (int(right[0]) + offset, int(right[0]))
        got, expected = (f"{value:#x}" if word.name == "multiplier" else str(value) for value in values)
        return word.edit(_id(word), f"acts as {got}, not {expected}", lambda value: value + offset)
    return word.edit(_id(word), f"is {abs(offset)} too {'high' if offset > 0 else 'low'}", lambda value: value + offset)


def _with_gain(word: Word, steps: int) -> Edit:
    gain = 1 + steps / GAIN_STEPS if steps > 0 else 1 / (1 - steps / GAIN_STEPS)
    effect = f"acts as {word.values[0] * gain:.7g}, not {word.values[0]:.7g}" if word.values.size == 1 else ""
    return word.edit(
        _id(word), effect or f"is {gain:.7g} times what it should be", partial(_times, gain, word.is_integer)
    )


def unknowns(word: Word) -> Iterator[Unknown]:
    if word.is_several or word.name == "weights" or not word.values.size:
        return
    if word.name == "radius" and word.values[0] <= 2**8:
        # A cut-off lowers some shares of a softmax, and so raises the others.
        yield Unknown(partial(_acting_as, word), int(word.values[0]), int(word.values[0]), (-1,), is_monotonic=False)
    if word.is_integer and word.name != "scale":
        origin = int(word.values[0]) if word.is_scalar else 0
        yield Unknown(partial(_acting_as, word), 32 if word.name == "shift" else 2 ** max(word.bits, 9), origin)
    if not word.is_minor and word.values.any() and not (word.is_integer and word.is_scalar) and word.role != "dump":
        yield Unknown(partial(_with_gain, word), 2**12 * GAIN_STEPS)


def _offset_on_one_side(place: Place, subject: str, is_negative: bool, offset: int) -> Edit:
    def hook(step: Step, values: Real) -> Real:
        variant, cut = step.replay.variant, step.replay.cut
        x = cut.operand(variant.inputs[0]) if cut else variant.inputs[0]
        is_chosen = (x < variant.plan.operands()[0].zero_point) == is_negative
        return step(values) + np.where(is_chosen, offset, 0)

    effect = f"is {abs(offset)} too {'high' if offset > 0 else 'low'}"
    side = "negative" if is_negative else "not negative"
    return Edit("wrong_value", f"{subject} {effect}, but only where the input is {side}", place.hooked(hook))


def one_sided_unknowns(survey: Survey, word: Word) -> Iterator[Unknown]:
    """A function of one code often has a branch for each sign."""
    is_of_one_code = survey.variant.plan.locality == "element" and len(survey.variant.inputs) == 1
    if is_of_one_code and word.place and word.is_integer and word.name in ("rescaled", "dump"):
        for is_negative in (True, False):
            yield Unknown(partial(_offset_on_one_side, word.place, word.subject, is_negative), 2 ** max(word.bits, 9))
