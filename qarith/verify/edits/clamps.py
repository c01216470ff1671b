"""A clamp is missing, has other bounds or comes at another point; or a word that should wrap does not."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qarith._support.arguments import signed_range, type_range
from qarith.plans.rescale import Requantize
from qarith.reference.exact import Real, saturate
from qarith.verify.edits.edit import Edit, Place, Survey, Unknown, hooking, together
from qarith.verify.replay import Address, Step

_WRAPS, _EARLY = "wrap_instead_of_clamp", "clamp_before_zero_point"
_IS_EARLY = "The clamp comes before the zero point is added"


class Bounds:
    """A clamp's own, those of the type that it fits values into, and the output's zero point."""

    def __init__(self, step: Step, low: float, high: float) -> None:
        trial, stage = step.replay.variant.trial, step.replay.variant.plan.output_stage
        types = [type_range(trial.dtype)] if trial.dtype.kind in "iu" else []
        fitting = (ends for ends in (*types, signed_range(16), signed_range(32)) if ends[0] <= low and high <= ends[1])
        self.low, self.high = low, high
        ends: tuple[float, float] = next(fitting, (-np.inf, np.inf)) if types else (-np.inf, np.inf)
        self.lowest, self.highest = ends
        self.zero_point = stage.zero_point if stage else trial.call.qparams.zero_point if trial.call.qparams else 0

    def cast(self, values: Real) -> Real:
        return np.mod(values - self.lowest, self.highest - self.lowest + 1) + self.lowest

    def clamp(self, values: Real) -> Real:
        return np.clip(values, self.low, self.high)

    def saturate(self, values: Real) -> Real:
        return np.clip(values, self.lowest, self.highest)

    def activate(self, values: Real) -> Real:
        """Only the bounds that are not the type's."""
        low, high = self.low if self.low > self.lowest else -np.inf, self.high if self.high < self.highest else np.inf
        return np.clip(values, low, high)

    @property
    def has_relu(self) -> bool:
        return self.low > self.lowest or self.low == self.zero_point


_CLAMPS: list[tuple[str, str, Callable[[Real, Bounds], Real]]] = [
    (_WRAPS, "The result is cast without a clamp, and wraps", lambda y, to: to.cast(y)),
    (_WRAPS, "The activation is applied, but beyond the type the result wraps", lambda y, to: to.cast(to.activate(y))),
    (_WRAPS, "The result is cast first, and clamped after it has wrapped", lambda y, to: to.clamp(to.cast(y))),
    (_WRAPS, "Only the upper bound is applied, and low values wrap", lambda y, to: to.cast(np.minimum(y, to.high))),
    (_WRAPS, "Only the lower bound is applied, and high values wrap", lambda y, to: to.cast(np.maximum(y, to.low))),
    ("clamp_dropped", "The result is not clamped at all", lambda y, to: y),
    (
        "narrow_range",
        "The clamp leaves out the lowest code, as in [-127, 127]",
        lambda y, to: np.maximum(to.clamp(y), to.lowest + 1),
    ),
    (
        "relu_at_zero",
        "The ReLU stops at code 0, not at the zero point",
        lambda y, to: np.clip(y, 0 if to.has_relu else to.low, to.high),
    ),
    ("activation_dropped", "The fused activation is not applied", lambda y, to: to.saturate(y)),
    ("wrong_constant", "The upper bound is the type's", lambda y, to: np.clip(y, to.low, to.highest)),
    ("wrong_constant", "The lower bound is the type's", lambda y, to: np.clip(y, to.lowest, to.high)),
    ("wrong_constant", "The lower bound is the zero point", lambda y, to: np.clip(y, to.zero_point, to.high)),
    (
        "wrong_constant",
        "The bounds lack the zero point",
        lambda y, to: to.saturate(to.activate(y + to.zero_point) - to.zero_point),
    ),
    (
        "wrong_constant",
        "The upper bound is one too high, and wraps",
        lambda y, to: to.cast(np.clip(y, to.low, to.high + 1)),
    ),
    ("wrong_value", "What is out of range becomes 0", lambda y, to: np.where(to.clamp(y) == y, y, 0)),
    (
        "wrong_value",
        "What is out of range goes to the upper bound",
        lambda y, to: np.where(y < to.low, to.high, to.clamp(y)),
    ),
]
_ORDERS: list[tuple[str, Callable[[Real, int, Bounds], Real]]] = [
    (f"{_IS_EARLY}, and the sum wraps", lambda y, zero_point, to: to.cast(to.clamp(y) + zero_point)),
    (_IS_EARLY, lambda y, zero_point, to: to.clamp(y) + zero_point),
    (f"{_IS_EARLY}, and the sum saturates", lambda y, zero_point, to: to.saturate(to.clamp(y) + zero_point)),
    (
        "The result saturates to its type before the zero point is added, and is clamped after",
        lambda y, zero_point, to: to.clamp(to.saturate(y) + zero_point),
    ),
]


def _clamped(formula: Callable[[Real, Bounds], Real], step: Step, values: Real, low: float, high: float) -> Real:
    return formula(values, Bounds(step, low, high))


def _reordered(formula: Callable[[Real, int, Bounds], Real], step: Step, rescaled: Real, plan: Requantize) -> Real:
    return formula(rescaled, plan.zero_point, Bounds(step, plan.low, plan.high))


def _saturating(step: Step, values: Real, where: Any = True) -> Real:
    return saturate(values, 32)


def _wraps(place: Place) -> Iterator[Edit]:
    """The runtimes let 32 bits wrap, though in some places only."""
    is_shift = all(address.path[-2:] == ("rescale", "wrap") for address in place.addresses)
    explanation = f"{'The left shift' if is_shift else 'A 32-bit word'} saturates where the runtimes wrap{place.where}"
    yield Edit("left_shift_saturates" if is_shift else "narrow_word", explanation, place.hooked(_saturating))
    is_product = all(address.stage == "product" for address in place.addresses)
    explanation = f"A word does not wrap at 32 bits, as it does in the runtime{place.where}"
    yield Edit("product_64_bits" if is_product else "wrong_value", explanation, place.hooked(lambda _, x, *where: x))
    if is_product:
        explanation = f"The product wraps at 32 bits in every column{place.where}"
        yield Edit("product_32_bits", explanation, place.hooked(lambda step, x, *where: step(x)))


def edits(survey: Survey) -> Iterator[Edit]:
    for place in survey.places("clamp"):
        is_cell = all(address.stage == "cell" for address in place.addresses)
        for id, explanation, formula in _CLAMPS:
            if is_cell and id == "activation_dropped":
                yield Edit("cell_clip_dropped", "The cell is not clipped", place.hooked(_only_saturated))
            elif place.is_minor and id not in (_WRAPS, "narrow_range"):
                continue
            elif id != "activation_dropped" or place.addresses[-1].stage == "output":
                yield Edit(id, explanation + place.where, place.hooked(partial(_clamped, formula)))
    for place in survey.places("offset_and_clamp"):
        for explanation, order in _ORDERS:
            yield Edit(_EARLY, explanation + place.where, place.hooked(partial(_reordered, order)))
    for place in (place for place in survey.places("wrap") if not place.is_minor):
        yield from _wraps(place)


def with_a_cast(edit: Edit) -> Edit:
    cast = hooking([Address("output", ("clamp",))], partial(_clamped, lambda y, to: to.cast(y)))
    explanation = f"{edit.explanation}, and the result is cast without a clamp"
    return replace(edit, explanation=explanation, make=together(edit.make, cast))


def _only_saturated(step: Step, values: Real, low: float, high: float) -> Real:
    return saturate(values, 16) if step.replay.variant.trial.dtype.kind != "f" else values


def _bounded(place: Place, is_upper: bool, offset: int) -> Edit:
    def hook(step: Step, values: Real, low: float, high: float) -> Real:
        return step(values, low, high + offset) if is_upper else step(values, low + offset, high)

    right = place.visits[0].operands[2 if is_upper else 1]
    explanation = f"The {'upper' if is_upper else 'lower'} bound acts as {right + offset:g}, not {right:g}{place.where}"
    return Edit("wrong_constant", explanation, place.hooked(hook))


def _narrowed(place: Place, offset: int) -> Edit:
    explanation = f"Both bounds lie {abs(offset)} further {'out' if offset > 0 else 'in'}{place.where}"
    return Edit(
        "wrong_constant", explanation, place.hooked(lambda step, y, low, high: step(y, low - offset, high + offset))
    )


def unknowns(survey: Survey) -> Iterator[Unknown]:
    for place in (place for place in survey.places("clamp") if not place.is_minor or len(place.addresses) == 1):
        _, low, high = place.visits[0].operands
        if np.ndim(low) == np.ndim(high) == 0 and np.isfinite(high - low):
            yield Unknown(partial(_bounded, place, False), int(high - low), int(low))
            yield Unknown(partial(_bounded, place, True), int(high - low), int(high))
            yield Unknown(partial(_narrowed, place), int(high - low), int(high))
