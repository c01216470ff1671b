"""A rounding is wrong: any mode at any division or shift, in the integer forms that C gives."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qarith.reference.exact import ROUNDINGS, Real, real, saturate, wrap
from qarith.verify.edits.edit import Edit, Place, Survey, Unknown
from qarith.verify.edits.known import KNOWN, id_for
from qarith.verify.edits.widths import NARROWINGS
from qarith.verify.replay import Step

QUOTIENTS = ("divide", "average", "high_multiply", "shift_product")
C_DIVISIONS = ("trunc", "floor", "half_away", "half_up", "half_even", "nudge_divided")
# Takes a numerator and a positive divisor, both int64 or both real.
Mode = Callable[[Any, Any], Any]


def _truncated(n: Any, d: Any) -> Any:
    return np.sign(n) * (np.abs(n) // d)


def _nearest(tie_goes_up: Callable[[Any], Any], n: Any, d: Any) -> Any:
    floor, rest = np.divmod(n, d)
    return floor + np.where(rest == d - rest, tie_goes_up(floor), rest > d - rest)


def _twice(n: Any, d: Any) -> Any:
    floor, rest = np.divmod(np.abs(n), d)
    return np.sign(n) * (floor + (rest >= d / 4))


MODES: dict[str, tuple[str, Mode]] = {
    "half_away": ("sends ties away from zero", partial(_nearest, lambda floor: floor >= 0)),
    "half_up": ("sends ties up (add half, then floor)", partial(_nearest, lambda floor: True)),
    "half_even": ("sends ties to even", partial(_nearest, lambda floor: floor % 2 == 1)),
    "floor": ("does not round: it floors, as a bare >> does", lambda n, d: n // d),
    "trunc": ("does not round: it truncates toward zero, as a division or a cast does", _truncated),
    "nudge_divided": (
        "adds half on both signs and then truncates toward zero, as (int)(x + 0.5) and (sum + n / 2) / n do",
        lambda n, d: _truncated(n + d // 2, d),
    ),
    "nudge_shifted": (
        "adds half with the value's sign and then floors, where that half needs a division",
        lambda n, d: (n + np.where(n < 0, -1, 1) * (d // 2)) // d,
    ),
    "gemmlowp_shifted": (
        "adds gemmlowp's signed nudge and then shifts, where that nudge needs a division",
        lambda n, d: (n + np.where(n < 0, 1 - d // 2, d // 2)) // d,
    ),
    "half_down": ("sends ties down", partial(_nearest, lambda floor: False)),
    "half_inward": ("sends ties toward zero", partial(_nearest, lambda floor: floor < 0)),
    "half_odd": ("sends ties to odd", partial(_nearest, lambda floor: floor % 2 == 0)),
    "ceiling": ("rounds every fraction up", lambda n, d: -(-n // d)),
    "outward": ("rounds every fraction away from zero", lambda n, d: -np.sign(n) * (-np.abs(n) // d)),
    "sticky": ("sets the last bit if it drops any", lambda n, d: n // d + ((n % d != 0) & (n // d % 2 == 0))),
    "jammed": ("always sets the last bit", lambda n, d: n // d + (n // d % 2 == 0)),
    "twice": ("rounds twice, first to one bit more", _twice),
    "twice_up": ("rounds twice with ties up, first to one bit more", lambda n, d: n // d + (n % d >= d / 4)),
    "quarter": ("adds a quarter, not a half, and then floors", lambda n, d: (n + d // 4) // d),
    "quarter_away": ("adds a quarter away from zero", lambda n, d: _truncated(n + np.sign(n) * (d // 4), d)),
    "whole_up": ("adds a whole step, not a half, and then floors", lambda n, d: n // d + 1),
    "whole_away": ("adds a whole step away from zero, not a half", lambda n, d: _truncated(n, d) + np.sign(n)),
    "upper_half": ("adds (n + 1) / 2, not n / 2", lambda n, d: _truncated(n + np.sign(n) * ((d + 1) // 2), d)),
    "upper_half_up": ("adds (n + 1) / 2 and then floors", lambda n, d: (n + (d + 1) // 2) // d),
    "nudge_negated": ("subtracts the half that it should add", lambda n, d: _truncated(n - np.sign(n) * (d // 2), d)),
    "positive_only": ("rounds only positive values", lambda n, d: (n + np.where(n < 0, 0, (d // 2))) // d),
    "positive_only_trunc": ("truncates negative values", lambda n, d: _truncated(n + (n >= 0) * (d // 2), d)),
    "coarse": ("rounds to one bit fewer, and doubles that", lambda n, d: (n + d) // (2 * d) * 2),
    "exact": ("keeps its fraction", lambda n, d: n / d),
}


class Quotient(NamedTuple):
    """Any of the steps that round. A product is int64, and `finish` narrows its result."""

    numerator: Any
    divisor: Any
    finish: Callable[[Real], Real] = real

    @classmethod
    def of_real(cls, value: Real) -> "Quotient":
        """In quarters, since the modes halve the divisor as a whole number."""
        return cls(4 * real(value), real(4))

    def rounded(self, mode: Mode) -> Real:
        return self.finish(mode(self.numerator, self.divisor))

    @classmethod
    def of(cls, kind: str, operands: tuple[Any, ...]) -> "Quotient":
        if kind in ("divide", "average"):
            numerator, divisor = operands[1:3] if kind == "divide" else operands
            return (
                cls.of_real(numerator) if type(divisor) is int and divisor == 1 else cls(real(numerator), real(divisor))
            )
        _, a, b, places = operands[:4]
        product = real(a).astype(np.int64) * real(b).astype(np.int64)
        if kind == "high_multiply":
            return cls(product, np.int64(2 ** (places - 1)), lambda result: saturate(real(result), places))
        divisor = np.int64(1) << np.clip(places, 0, 62).astype(np.int64)
        return cls(product, divisor, lambda result: real(result.astype(np.int64).astype(np.int32)))


def taken_by(mode: Mode, step: Step, *operands: Any) -> Real:
    return Quotient.of(step.kind, operands).rounded(mode)


def _own_mode(step: Step, operands: tuple[Any, ...]) -> Mode:
    usual = {"average": "half_away", "high_multiply": "half_up"}
    return MODES[usual.get(step.kind) or operands[-1]][1]


def with_operands(change: Callable[[Any, Any], tuple[Any, Any]], step: Step, *operands: Any) -> Real:
    """The step's own rounding, of another numerator and divisor."""
    return taken_by(lambda n, d: _own_mode(step, operands)(*change(n, d)), step, *operands)


def _about(sign: int, mode: Mode, step: Step, *operands: Any) -> Real:
    qparams, stage = step.replay.variant.trial.call.qparams, step.replay.variant.plan.output_stage
    origin = sign * (stage.zero_point if stage else qparams.zero_point if qparams else 0)
    return taken_by(lambda n, d: mode(n - origin * d, d) + origin, step, *operands)


def _by_reciprocal(places: int, held: str, mode: Mode, n: Any, d: Any) -> Any:
    inverse = np.ceil(2.0**places / d) if held == "ceiling" else ROUNDINGS[held](2.0**places / d)
    return mode(n * inverse, real(2.0**places))


def _narrow_product(narrow: Callable[..., Any], bits: int, n: Any, d: Any) -> tuple[Any, Any]:
    if narrow is wrap and n.dtype.kind == "i":
        return n << (64 - bits) >> (64 - bits), d
    return np.clip(n, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if narrow is saturate else narrow(n, bits), d


def _unsigned_factor(step: Step, name: str, x: Real, *others: Any) -> Real:
    return with_operands(lambda n, d: (n, d), step, name, np.mod(x, 2.0**32), *others)


def _modes(place: Place, subject: str, name: str) -> Iterator[Edit]:
    has_fraction = any((q.numerator % q.divisor).any() for q in (Quotient.of(v.kind, v.operands) for v in place.visits))
    for how, (effect, mode) in MODES.items():
        is_usual = f"rounding:{how}" in KNOWN and name not in ("high multiply", "reciprocal of the count", "all")
        id = id_for(f"rounding:{how}" if is_usual else "wrong_rounding", name, how)
        if (has_fraction or how in ("jammed", "whole_up", "whole_away")) and (is_usual or not place.is_minor):
            yield Edit(id, f"{subject} {effect}", place.hooked(partial(taken_by, mode)))


def _offsets(place: Place, subject: str) -> Iterator[Edit]:
    for how, sign in product(("half_away", "half_even", "trunc", "nudge_divided"), (1, -1)):
        effect, mode = MODES[how]
        when = "about the zero point" if sign > 0 else "after the zero point is added"
        id = id_for("wrong_rounding", place.name, when) if how == "half_away" else "wrong_rounding"
        yield Edit(id, f"{subject} is done {when}, and {effect}", place.hooked(partial(_about, sign, mode)))


def _reciprocals(place: Place, subject: str) -> Iterator[Edit]:
    helds = {"floor": "floored", "half_up": "rounded", "ceiling": "rounded up"}
    for (held, verb), how in product(helds.items(), ("half_away", "half_up", "floor", "trunc")):
        for places in (32, 31, 30, 24, 20, 18, *range(16, 3, -1)):
            explanation = f"{subject} is a product with 2^{places} / n, {verb}, and a shift that {MODES[how][0]}"
            hook = partial(taken_by, partial(_by_reciprocal, places, held, MODES[how][1]))
            yield Edit("wrong_rounding", explanation, place.hooked(hook), series=(place, held, how))


def _halves(value: Real) -> tuple[Any, Any]:
    whole = real(value).astype(np.int64)
    return whole >> 16 << 16, whole & 0xFFFF


# From the high and low halves of the value and of the multiplier.
_PARTIAL_PRODUCTS: dict[str, Callable[..., Any]] = {
    "leaves out low times low": lambda a, b, c, d: a * c + a * d + b * c,
    "leaves out the value's high half times the other's low": lambda a, b, c, d: a * c + b * c + b * d,
    "leaves out the value's low half times the other's high": lambda a, b, c, d: a * c + a * d + b * d,
    "keeps only high times high": lambda a, b, c, d: a * c,
    "loses the carries between its parts": lambda a, b, c, d: a * c + (a * d >> 31 << 31) + (b * c >> 31 << 31),
    "loses the carries out of the low word": lambda a, b, c, d: a * c + (a * d >> 32 << 32) + (b * c >> 32 << 32),
    "takes the low halves as signed": lambda a, b, c, d: (a + b - (b >> 15 << 16)) * (c + d - (d >> 15 << 16)),
    "takes the value's low half as signed": lambda a, b, c, d: (a + b - (b >> 15 << 16)) * (c + d),
}


def _from_halves(joined: Callable[..., Any], step: Step, name: str, x: Real, multiplier: Real, *others: Any) -> Real:
    numerator = joined(*_halves(x), *_halves(multiplier))
    return with_operands(lambda n, d: (numerator, d), step, name, x, multiplier, *others)


def _products(place: Place, subject: str, bits: int) -> Iterator[Edit]:
    for (verb, is_signed), narrow in NARROWINGS.items():
        for width in range(bits - 1, 15, -1) if is_signed else ():
            id = "product_32_bits" if (verb, width) == ("wrap", 32) else "narrow_word"
            hook = partial(with_operands, partial(_narrow_product, narrow, width))
            series = None if width == 32 else (place, verb)
            yield Edit(id, f"{subject} has a product that {verb}s at {width} bits", place.hooked(hook), series)
    for effect, joined in _PARTIAL_PRODUCTS.items() if bits > 32 else ():
        explanation = f"{subject} is built from halves of 16 bits, and {effect}"
        yield Edit("low_bits_lost", explanation, place.hooked(partial(_from_halves, joined)))
    explanation = f"{subject} has its product and its nudge in 32 bits, where they need 64"
    nudged = partial(taken_by, lambda n, d: _narrow_product(wrap, 32, n + d // 2, d)[0] // d)
    yield Edit("product_32_bits", explanation, place.hooked(nudged))
    explanation = f"{subject} takes the accumulator as an unsigned number, so that negative ones become huge"
    yield Edit("product_unsigned", explanation, place.hooked(_unsigned_factor))
    yield Edit("product_unsigned", explanation, place.hooked(_unsigned_unclamped))


def _unsigned_unclamped(step: Step, name: str, x: Real, *others: Any) -> Real:
    quotient = Quotient.of(step.kind, (name, np.mod(x, 2.0**32), *others))
    return wrap(real(MODES["half_up"][1](quotient.numerator, quotient.divisor)))


def _unsaturated(step: Step, name: str, a: Real, b: Real, bits: int) -> Real:
    numerator, divisor, _ = Quotient.of(step.kind, (name, a, b, bits))
    return wrap(real(MODES["half_up"][1](numerator, divisor)), bits)


def _divisors(place: Place, subject: str) -> Iterator[Edit]:
    if place.name == "high multiply":
        yield Edit("wrap_instead_of_clamp", f"{subject} does not saturate", place.hooked(_unsaturated))
        for nudge in (1, 0.5, 0):
            hook = partial(taken_by, lambda n, d, nudge=nudge: (n + np.int64(nudge * d)) // (2 * d))  # type: ignore[misc]
            yield Edit("doubling_missing", f"{subject} shifts by one place too many", place.hooked(hook))
        return
    changes: dict[str, tuple[str, Callable[[Any, Any], tuple[Any, Any]]]] = {
        "goes one place too far, which halves the result": ("shift_off_by_one", lambda n, d: (n, 2 * d)),
        "stops one place short, which doubles the result": (
            "shift_off_by_one",
            lambda n, d: (n, np.maximum(d // 2, 1)),
        ),
        "is that of an unsigned number": ("narrow_word", lambda n, d: (n % 2**32, d)),
    }
    for effect, (id, change) in changes.items():
        is_shift = place.name == "last shift" or id != "shift_off_by_one"
        yield Edit(
            id if is_shift else "wrong_constant", f"{subject} {effect}", place.hooked(partial(with_operands, change))
        )


def _nudged(place: Place, half: int, is_by_sign: bool, offset: int) -> Edit:
    nudge = half + offset

    def mode(n: Any, d: Any) -> Any:
        return _truncated(n + np.sign(n) * nudge, d) if is_by_sign else (n + nudge) // d

    how = "away from zero and then truncates" if is_by_sign else "and then floors"
    explanation = f"The {place.name}{place.where} adds {nudge}, not a half, {how}"
    return Edit("wrong_rounding", explanation, place.hooked(partial(taken_by, mode)))


def unknowns(survey: Survey) -> Iterator[Unknown]:
    """The half that does the rounding is a constant, such as that of another shift."""
    for place in (place for place in survey.places(*QUOTIENTS) if not place.is_minor):
        divisor = np.median(Quotient.of(place.visits[0].kind, place.visits[0].operands).divisor)
        for is_by_sign in (False, True) if divisor > 4 else ():
            half = int(divisor) // 2
            yield Unknown(partial(_nudged, place, half, is_by_sign), 16 * half, half)


def edits(survey: Survey) -> Iterator[Edit]:
    for place in survey.places(*QUOTIENTS):
        subject = f"The {place.name}{place.where}"
        yield from _modes(place, subject, place.name)
        if place.is_minor:
            continue
        yield from _divisors(place, subject)
        quotients = [Quotient.of(visit.kind, visit.operands) for visit in place.visits]
        if place.name != "high multiply" and any(
            address.stage in ("rescaled", "output") for address in place.addresses
        ):
            yield from _offsets(place, subject)
        if any((np.frexp(quotient.divisor)[0] != 0.5).any() for quotient in quotients):
            yield from _reciprocals(place, subject)
        if quotients[0].numerator.dtype.kind == "i":
            largest = max(int(np.abs(quotient.numerator).max(initial=0)) for quotient in quotients)
            yield from _products(place, subject, largest.bit_length() + 1)
    addresses = [address for address, visits in survey.sites.items() if visits[0].kind in QUOTIENTS]
    if len({address.path[-1] for address in addresses}) > 1:
        yield from _modes(next(survey.groups(addresses)), "Every division and shift", "all")
