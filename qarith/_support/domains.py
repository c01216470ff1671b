"""What each primitive accepts. `fixedpoint` and `reference` share these checks, and no arithmetic."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, choice, integer, integers_within, reals, signed_range
from qarith.errors import DomainError

Rounding = Literal["half_away", "half_up", "half_even", "floor", "trunc"]
IntegerRule = Literal["double", "double_up", "single", "reduced"]
Rule = Literal[IntegerRule, "float32", "float64"]
ROUNDINGS: tuple[str, ...] = get_args(Rounding)
INTEGER_RULES: tuple[str, ...] = get_args(IntegerRule)
FLOAT_RULES = ("float32", "float64")
RULES: tuple[Rule, ...] = get_args(Rule)

LOWEST_SHIFT = -31
# The table functions multiply their input by 12288 * scale, held in 15 bits and shifted right by 31 at most.
TABLE_SCALES = (2.0**-31 / 12288, 8 / 3)


def highest_shift(rule: str) -> int:
    return 7 if rule.startswith("reduced") else 30


def accumulator_bits(rule: str) -> int:
    return 48 if rule in ("reduced", "float64") else 32


@dataclass(frozen=True)
class Operands:
    """Checked operands, and the form that the result takes."""

    arrays: tuple[Array, ...]
    shape: Shape
    result_type: np.dtype[Any]

    def result(self, values: ArrayLike) -> Any:
        """A Python int if every operand was a scalar, else an array of the result's type."""
        array = np.asarray(values).astype(self.result_type, copy=False)
        return array if self.shape else int(array)


class Accepted(NamedTuple):
    """`check` turns one operand into an array, or refuses it. A Python `number` in [low, high] always passes."""

    number: Any
    low: float
    high: float
    check: Callable[[Any], Array]


class Domain:
    def __init__(self, *accepted: Accepted, result_bits: int = 32) -> None:
        self.accepted = accepted
        self.result_type = np.min_scalar_type(signed_range(result_bits)[0])

    def check(self, *values: Any) -> Operands:
        arrays = tuple(accepted.check(value) for accepted, value in zip(self.accepted, values, strict=True))
        try:
            return Operands(arrays, np.broadcast(*arrays).shape, self.result_type)
        except ValueError:
            raise DomainError(f"the shapes {', '.join(str(a.shape) for a in arrays)} do not broadcast") from None


def _integers(name: str, low: int, high: int) -> Accepted:
    return Accepted(int, low, high, lambda value: integers_within(value, name, low, high))


def _word(name: str, bits: int = 32) -> Accepted:
    return _integers(name, *signed_range(bits))


def _shift(rule: str) -> Accepted:
    return _integers(f"shift (rule {rule})", LOWEST_SHIFT, highest_shift(rule))


def _table_scales(scale: ArrayLike) -> Array:
    scales = reals(scale, "scale", np.float32).astype(np.float64)
    outside = (scales < TABLE_SCALES[0]) | (scales >= TABLE_SCALES[1])
    if outside.any():
        raise DomainError(f"scale must lie in [{TABLE_SCALES[0]:.3g}, 8/3), but is {scales[outside][0]:g}")
    return scales


_MULTIPLIER = _integers("multiplier", 0, 2**31 - 1)
REDUCTION = Domain(_MULTIPLIER, result_bits=16)
INVERSE_SQRT = Domain(_integers("x", 0, 2**31 - 1))
RECIPROCAL = Domain(_integers("x", 1, 2**31 - 1), _integers("integer_bits", 0, 31))
TABLE_LOOKUP = Domain(_word("x", 16), Accepted(float, 2.0**-44, 2.5, _table_scales), result_bits=16)


def multipliers(multiplier: ArrayLike) -> Array:
    return _MULTIPLIER.check(multiplier)


def shifts(shift: ArrayLike, rule: str) -> Array:
    return _shift(rule).check(shift)


def narrowing(bits: int) -> Domain:
    return Domain(_word("x", 64), result_bits=integer(bits, "bits", 2, 63))


def word_pair(bits: int) -> Domain:
    bits = integer(bits, "bits", 2, 32)
    return Domain(_word("a", bits), _word("b", bits), result_bits=bits)


def left_shift(bits: int) -> Domain:
    bits = integer(bits, "bits", 2, 32)
    return Domain(_word("x", bits), _integers("exponent", 0, bits - 1), result_bits=bits)


def right_shift(rounding: str) -> Domain:
    choice(rounding, "rounding", ROUNDINGS)
    return left_shift(32)


def half_sum(rounding: str) -> Domain:
    choice(rounding, "rounding", ROUNDINGS)
    return word_pair(32)


def decomposition(bits: int) -> Domain:
    integer(bits, "bits", 2, 32)
    return Domain(Accepted(float, -sys.float_info.max, sys.float_info.max, lambda scale: reals(scale, "scale")))


def rescaling(rule: str) -> Domain:
    choice(rule, "rule", INTEGER_RULES)
    return Domain(_word("x", accumulator_bits(rule)), _MULTIPLIER, _shift(rule))


def _integer_bits(bits: int) -> Accepted:
    """The exponential splits its argument into quarters, and tanh doubles it first, which takes three fraction bits."""
    return _integers("integer_bits", 0, min(6 if bits <= 16 else 12, bits - 4))


def fixed_point(bits: int) -> Domain:
    bits = integer(bits, "bits", 4, 32)
    return Domain(_word("x", bits), _integer_bits(bits), result_bits=bits)


def negative_fixed_point(bits: int) -> Domain:
    bits = integer(bits, "bits", 4, 32)
    return Domain(_integers("x", signed_range(bits)[0], 0), _integer_bits(bits), result_bits=bits)
