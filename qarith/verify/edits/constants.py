"""A constant or a value is wrong: it is zero, negated or read in another way, or it is solved for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qarith.reference.exact import Real, real, wrap
from qarith.verify.edits.edit import GAIN_STEPS, Edit, Place, Survey, Unknown
from qarith.verify.edits.word import Change, Word
from qarith.verify.replay import Step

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
