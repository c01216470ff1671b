"""What each primitive accepts. `fixedpoint` and `reference` share these checks, and no arithmetic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qarith._support.arguments import Array, Shape, choice, integers_within, reals, signed_range
from qarith.errors import DomainError

ROUNDINGS = ("half_away", "half_up", "half_even", "floor", "trunc")
INTEGER_RULES = ("double", "double_up", "single", "reduced")
FLOAT_RULES = ("float32", "float64")
RULES = INTEGER_RULES + FLOAT_RULES

LOWEST_SHIFT = -31
# The table functions multiply their input by 12288 * scale, held in 15 bits and shifted right by 31 at most.
TABLE_SCALES = (2.0**-31 / 12288, 8 / 3)


def highest_shift(rule: str) -> int:
    return 7 if rule == "reduced" else 30


def accumulator_bits(rule: str) -> int:
    return 48 if rule in ("reduced", "float64") else 32


@dataclass(frozen=True)
class Operands:
    """Checked operands, and the form that the result takes."""

    arrays: tuple[Array, ...]
    shape: Shape
    result_bits: int

    def result(self, values: ArrayLike) -> Any:
        """A Python int if every operand was a scalar, else an array of the result's width."""
        array = np.asarray(values).astype(f"int{self.result_bits}", copy=False)
        return array if self.shape else int(array)


def _operands(*arrays: Array, bits: int = 32) -> Operands:
    try:
        return Operands(arrays, np.broadcast_shapes(*(array.shape for array in arrays)), bits)
    except ValueError:
        raise DomainError(f"the shapes {', '.join(str(a.shape) for a in arrays)} do not broadcast") from None


def _word(value: ArrayLike, name: str, bits: int = 32) -> Array:
    return integers_within(value, name, *signed_range(bits))


def _word_size(bits: int) -> int:
    return int(choice(bits, "bits", (16, 32)))


def saturation(x: ArrayLike, bits: int) -> Operands:
    return _operands(_word(x, "x", 64), bits=choice(bits, "bits", (8, 16, 32)))


def word_pair(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Operands:
    bits = _word_size(bits)
    return _operands(_word(a, "a", bits), _word(b, "b", bits), bits=bits)


def word_shift(x: ArrayLike, exponent: ArrayLike, bits: int = 32) -> Operands:
    bits = _word_size(bits)
    return _operands(_word(x, "x", bits), integers_within(exponent, "exponent", 0, bits - 1), bits=bits)


def finite_scale(scale: ArrayLike) -> Operands:
    return _operands(reals(scale, "scale"))


def multipliers(multiplier: ArrayLike) -> Array:
    return integers_within(multiplier, "multiplier", 0, 2**31 - 1)


def shifts(shift: ArrayLike, rule: str) -> Array:
    return integers_within(shift, f"shift (rule {rule})", LOWEST_SHIFT, highest_shift(rule))


def reduction(multiplier: ArrayLike) -> Operands:
    return _operands(multipliers(multiplier), bits=16)


def rescaling(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, rule: str) -> Operands:
    choice(rule, "rule", INTEGER_RULES)
    return _operands(_word(x, "x", accumulator_bits(rule)), multipliers(multiplier), shifts(shift, rule))


def inverse_sqrt(x: ArrayLike) -> Operands:
    return _operands(integers_within(x, "x", 0, 2**31 - 1))


def reciprocal(x: ArrayLike, integer_bits: ArrayLike) -> Operands:
    return _operands(integers_within(x, "x", 1, 2**31 - 1), integers_within(integer_bits, "integer_bits", 0, 31))


def fixed_point(x: ArrayLike, integer_bits: ArrayLike, bits: int, positive: bool = True) -> Operands:
    bits = _word_size(bits)
    lowest, highest = signed_range(bits)
    return _operands(
        integers_within(x, "x", lowest, highest if positive else 0),
        integers_within(integer_bits, "integer_bits", 0, 6 if bits == 16 else 12),
        bits=bits,
    )


def table_lookup(x: ArrayLike, scale: ArrayLike) -> Operands:
    scales = reals(scale, "scale", np.float32).astype(np.float64)
    outside = (scales < TABLE_SCALES[0]) | (scales >= TABLE_SCALES[1])
    if outside.any():
        raise DomainError(f"scale must lie in [{TABLE_SCALES[0]:.3g}, 8/3), but is {scales[outside][0]:g}")
    return _operands(_word(x, "x", 16), scales, bits=16)
