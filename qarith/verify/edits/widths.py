"""A word is too narrow: it loses its high bits, or its low ones."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from qarith.reference.exact import ROUNDINGS, Real, real, saturate, to_float32, wrap
from qarith.verify.edits.edit import Edit, Survey, Unknown
from qarith.verify.edits.word import Word

LEAST_BITS = 4
_USUAL_BITS = (32, 16, 8)
_COMMON_BITS = (*_USUAL_BITS, 4, 12, 18, 20, 24, 40, 48)
# By the verb that tells of it, and whether the word has a sign.
NARROWINGS: dict[tuple[str, bool], Callable[..., Real]] = {
    ("wrap", True): wrap,
    ("saturate", True): saturate,
    ("wrap", False): lambda value, bits: np.mod(value, 2.0**bits),
    ("saturate", False): lambda value, bits: np.clip(value, 0, 2.0**bits - 1),
}
_LOSSES = {"floor": "are cleared", "half_up": "are rounded off", "trunc": "are cut off toward zero"}
_LOSSES |= {"half_away": "are rounded off, with ties away from zero"}


def _high_bits(word: Word, output_bits: int, most_lacking: int) -> Iterator[Edit]:
    low, high = word.values.min(), word.values.max()
    is_negative = low < 0
    for (verb, is_signed), narrow in NARROWINGS.items():
        needed = word.bits + (2 if is_negative else -1) if not is_signed else word.bits
        for bits in sorted(
            {*range(LEAST_BITS, needed), *(_USUAL_BITS if is_negative and not is_signed else ())}, reverse=True
        ):
            # A word that is far too narrow has the width of some type or port.
            if bits < word.bits - most_lacking and bits not in _COMMON_BITS:
                continue
            if is_negative and not is_signed and bits not in _COMMON_BITS and abs(bits - word.bits) > 1:
                continue
            effect = f"{verb}s at {bits} bits" + ("" if is_signed else ", as an unsigned number")
            sign = "signed" if is_signed else "unsigned"
            hows = [f"{verb} {bits}"] if is_signed else []
            hows += [f"{sign} {verb}"] if bits == output_bits else []
            is_apart = is_negative and not is_signed and (bits in _USUAL_BITS)
            series = None if is_apart else (word, verb, is_signed)
            if low == high or (verb == "saturate" and narrow(low, bits) == narrow(high, bits)):
                effect += f", or is {narrow(low, bits):.10g} for any other reason: these values cannot tell which"
            yield word.edit("narrow_word", effect, partial(narrow, bits=bits), *hows, series=series)


def without_low_bits(places: Real, rounding: str, values: Real) -> Real:
    return ROUNDINGS[rounding](values / 2.0**places) * 2.0**places


def _middle(places: int, values: Real) -> Real:
    return without_low_bits(places, "floor", values) + 2.0 ** (places - 1)


def _coarse(places: int, bits: int, values: Real) -> Real:
    return np.minimum(without_low_bits(places, "half_up", values), 2.0 ** (bits - 1) - 2.0**places)


def _low_bits(word: Word) -> Iterator[Edit]:
    roundings = _LOSSES if word.values.min() < 0 else ("floor", "half_up")
    used, highest = int(np.bitwise_or.reduce(word.values.astype(np.int64))), int(word.values.max())
    for rounding, places in product(roundings, range(1, word.bits - 1)):
        change = partial(without_low_bits, places, rounding)
        if used % 2**places or word.is_scalar:
            effect = f"is too coarse: its low {places} bits {_LOSSES[rounding]}"
            yield word.edit("low_bits_lost", effect, change, f"{rounding} {places}", series=(word, rounding))
    for places in range(1, word.bits - 1):
        # A value that rounds up beyond the word has to stay at its highest step.
        if highest + 2 ** (places - 1) >= 2 ** (word.bits - 1) and word.bits in _USUAL_BITS:
            effect = f"is too coarse: its low {places} bits are rounded off, and it saturates"
            yield word.edit("low_bits_lost", effect, partial(_coarse, places, word.bits), series=(word, _coarse))
    for places in range(1, word.bits - 1) if word.role == "operand" else ():
        effect = f"counts as the middle of its step of {2**places}"
        yield word.edit("low_bits_lost", effect, partial(_middle, places), series=(word, _middle))


def _significant(bits: int, rounding: str, values: Real) -> Real:
    return without_low_bits(np.maximum(np.frexp(values)[1] - bits, 0), rounding, values)


def _leading_bits(word: Word) -> Iterator[Edit]:
    for rounding, bits in product(("floor", "half_up"), range(12, 0, -1)):
        effect = f"keeps only its leading {bits} bits, as for the index of a table, and the rest {_LOSSES[rounding]}"
        yield word.edit(
            "low_bits_lost", effect, partial(_significant, bits, rounding), series=(word, _significant, rounding)
        )


def _mirrored(places: int, last: int, values: Real) -> Real:
    fraction = np.abs(values) % 2**places
    return values + np.sign(values) * (last - 2 * fraction)


def _fractions(word: Word) -> Iterator[Edit]:
    """The low bits of a position in a table weigh its two entries."""
    for places in (7, 8, 9):
        subject = f"has a fraction, its low {places} bits, that"
        for last in (2**places - 1, 2**places):
            effect = f"{subject} runs backwards, as when the two entries are exchanged"
            yield word.edit("wrong_value", effect, partial(_mirrored, places, last))
        for gain, effect in ((0, "is left out"), (0.5, "counts half")):
            yield word.edit("wrong_value", f"{subject} {effect}", partial(_with_fraction, places, gain))


def _with_fraction(places: int, gain: float, values: Real) -> Real:
    return values - np.fmod(values, 2**places) + np.trunc(gain * np.fmod(values, 2**places))


def _with_bit(place: int, level: int, of_magnitude: bool, values: Real) -> Real:
    sign = np.sign(values) if of_magnitude else 1
    return values + sign * (level - np.floor(sign * values / 2.0**place) % 2) * 2.0**place


def _stuck_bits(word: Word) -> Iterator[Edit]:
    ways = [(0, False), (1, False)] + ([(0, True)] if word.values.min() < 0 else [])
    for (level, of_magnitude), place in product(ways, range(word.bits - 1)):
        effect = f"has bit {place}{' of its magnitude' if of_magnitude else ''} stuck at {level}, as under a wrong mask"
        change = partial(_with_bit, place, level, of_magnitude)
        yield word.edit("wrong_value", effect, change, series=(word, level, of_magnitude))


@np.errstate(over="ignore")
def _in_float16(values: Real) -> Real:
    return real(real(values).astype(np.float16))


def _in_bfloat16(values: Real) -> Real:
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


def _fraction_bits(places: int, rounding: str, values: Real) -> Real:
    return without_low_bits(-places, rounding, values)


def edits(survey: Survey, word: Word) -> Iterator[Edit]:
    if word.is_minor or word.is_several or (word.role == "argument" and word.name != "scale"):
        return
    if word.is_integer and word.role != "argument":
        yield from _high_bits(
            word, 8 * survey.variant.trial.dtype.itemsize, 10 if survey.variant.plan.time_axis is None else 6
        )
        yield from _low_bits(word)
        yield from _leading_bits(word) if word.role == "stage" and word.values.min() > 0 and word.bits > 12 else ()
        yield from _fractions(word) if word.name == "position" else ()
        # A sequence has too many stages for this.
        if word.role != "stage" or survey.variant.plan.time_axis is None:
            yield from _stuck_bits(word) if not word.is_scalar else ()
    elif word.role != "argument":
        for rounding, places in product(("floor", "half_up"), range(20, 1, -1)):
            effect = f"keeps only {places} bits of fraction, and the rest {_LOSSES[rounding]}"
            yield word.edit("low_bits_lost", effect, partial(_fraction_bits, places, rounding), series=(word, rounding))
    for name, change in (("float32", to_float32), ("float16", _in_float16), ("bfloat16", _in_bfloat16)):
        if (change(word.values) != word.values).any():
            yield word.edit("low_bits_lost", f"is held in {name}", change)


def _limited(word: Word, low: int | None, high: int | None, inward: int) -> Edit:
    bounds = None if low is None else low + inward, None if high is None else high - inward
    ends = " and ".join(
        f"{way} {bound}" for way, bound in zip(("below", "above"), bounds, strict=True) if bound is not None
    )
    return word.edit("narrow_word", f"does not go {ends}", lambda values: np.clip(values, *bounds))


def unknowns(word: Word) -> Iterator[Unknown]:
    """A word stops at a limit that is no power of two, as where a table ends."""
    if word.role in ("stage", "operand") and word.is_integer and not word.is_minor and not word.is_several:
        low, high = int(word.values.min()), int(word.values.max())
        reach = max(-low, high)
        yield Unknown(partial(_limited, word, None, high), high - low, -high, signs=(1,))
        yield Unknown(partial(_limited, word, low, None), high - low, low, signs=(1,))
        if low < 0 < high:
            yield Unknown(partial(_limited, word, -reach, reach), reach, -reach, signs=(1,))
