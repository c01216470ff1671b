"""The rescaling stage as kernel authors write it, in int64, with each step open to a mistake."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from qarith._support.arguments import Array
from qarith.plans.rescale import Rescale
from qarith.reference.exact import ROUNDINGS, Real, to_float32

LAST_ROUNDING = {
    "double": "half_away",
    "double_up": "half_up",
    "double_floor": "floor",
    "single": "half_up",
    "single_away": "half_away",
    "reduced": "half_up",
    "float32": "half_even",
    "float64": "half_away",
}
# Whether a quotient goes up, given its floor, twice the remainder and the divisor.
_GOES_UP: dict[str, Callable[[Array, Array, Array], Real]] = {
    "half_away": lambda floor, twice, divisor: twice + (floor >= 0) > divisor,
    "half_up": lambda floor, twice, divisor: twice >= divisor,
    "half_even": lambda floor, twice, divisor: twice + (floor & 1) > divisor,
    "floor": lambda floor, twice, divisor: False,
    "trunc": lambda floor, twice, divisor: (floor < 0) & (twice > 0),
}
# Two mixed-up ways to round: the sign of the half that a negative value gets, and what then drops the fraction.
_NUDGES = {"nudge_divided": (1, "trunc"), "nudge_shifted": (-1, "floor")}


def to_whole(value: Real, rounding: str) -> Real:
    if rounding in _NUDGES:
        sign, rounding = _NUDGES[rounding]
        value = value + np.where(value < 0, sign, 1) / 2
    return ROUNDINGS[rounding](value)


def shift_right(value: Array, places: Real, rounding: str) -> Array:
    places = np.minimum(places, 62)
    if rounding in _NUDGES:
        sign, rounding = _NUDGES[rounding]
        value = value + np.where(value < 0, sign, 1) * (np.int64(1) << places >> 1)
    floor = value >> places
    return floor + _GOES_UP[rounding](floor, 2 * (value - (floor << places)), np.int64(1) << places)


def wrap32(value: Array) -> Array:
    return value.astype(np.int32).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Scaling(Rescale):
    """A `Rescale` whose steps can be exchanged. With the defaults it is the reference's."""

    rounding: str | None = None
    shift_left: Callable[[Array, Array], Array] = lambda x, places: wrap32(x << places)
    multiply: Callable[[Array, Array], Array] = np.multiply
    high_half: Callable[[Array], Array] = lambda product: (product + 2**30) >> 31
    right_places: Callable[[Array], Array] = lambda shift: np.maximum(-shift, 0)
    # Takes the result and the shift.
    finish: Callable[[Array, Array], Array] = lambda result, shift: result

    def apply(self, rule: str, acc: Real, pick: Callable[[Array], Array], note: Callable[[str, Real], Real]) -> Real:
        """`pick` takes a constant to the positions of `acc`, and `note` sees the steps between."""
        if rule == "exact":
            return acc * pick(self.scale)
        rounding = self.rounding or LAST_ROUNDING[rule]
        if rule == "float64":
            return to_whole(acc * pick(self.scale), rounding)
        if rule == "float32":
            return to_whole(to_float32(to_float32(acc) * to_float32(pick(self.scale))), rounding)
        x, multiplier, shift = map(partial(np.asarray, dtype=np.int64), (acc, pick(self.multiplier), pick(self.shift)))
        if rule.startswith("double"):
            product = self.multiply(self.shift_left(x, np.maximum(shift, 0)), multiplier)
            result = shift_right(note("high multiply", self.high_half(product)), self.right_places(shift), rounding)
        else:
            if rule == "reduced":
                multiplier = np.minimum((multiplier + 2**15) >> 16, 32767)
            places = np.maximum((15 if rule == "reduced" else 31) - shift, 0)
            result = wrap32(shift_right(self.multiply(x, multiplier), places, rounding))
        return self.finish(result, shift).astype(np.float64)
