"""The public primitives. Each checks its arguments and applies its scalar body.

In the formulas N is `bits`, from 2 to 32, sat clamps to N bits, wrap32 keeps the low 32, `up` rounds to nearest with
ties toward +infinity, and `away` rounds to nearest with ties away from zero.
"""

from typing import Any

from numpy.typing import ArrayLike

from qarith._support import domains
from qarith._support.domains import IntegerRule, Rounding
from qarith.fixedpoint import elementary, functions, rescaling, tables
from qarith.fixedpoint.faces import by_option, checked, compiles_to

_RULE_CODES = {rule: rescaling.RULE_CODES[rule] for rule in domains.INTEGER_RULES}

_saturate = by_option(elementary.saturate, domains.narrowing)
_wrap = by_option(elementary.wrap, domains.narrowing)
_add = by_option(elementary.saturating_add, domains.word_pair)
_sub = by_option(elementary.saturating_sub, domains.word_pair)
_left_shift = by_option(elementary.saturating_left_shift, domains.left_shift)
_rounding_high_mul = by_option(elementary.saturating_rounding_doubling_high_mul, domains.word_pair)
_high_mul = by_option(elementary.saturating_doubling_high_mul, domains.word_pair)
_right_shift = by_option(elementary.rounding_divide_by_pot, domains.right_shift, elementary.ROUNDING_CODES)
_half_sum = by_option(elementary.rounding_half_sum, domains.half_sum, elementary.ROUNDING_CODES)
_decompose = by_option(rescaling.quantize_multiplier, domains.decomposition, results=2)
_reduce = checked(rescaling.reduce_multiplier, domains.REDUCTION)
_rescale = by_option(rescaling.multiply_by_quantized_multiplier, domains.rescaling, _RULE_CODES)
_inverse_sqrt = checked(functions.inverse_sqrt_multiplier, domains.INVERSE_SQRT, results=2)
_reciprocal = checked(functions.reciprocal, domains.RECIPROCAL, results=2)
_exp = by_option(functions.exp_on_negative_values, domains.negative_fixed_point)
_tanh = by_option(functions.tanh, domains.fixed_point)
_logistic = by_option(functions.logistic, domains.fixed_point)
_table_tanh = checked(tables.table_tanh, domains.TABLE_LOOKUP)
_table_logistic = checked(tables.table_logistic, domains.TABLE_LOOKUP)


@compiles_to(elementary.saturate)
def saturate(x: ArrayLike, bits: int) -> Any:
    """sat(x): clamp any 64-bit x to a signed word of 2 to 63 bits. Nothing is rounded.

    >>> saturate([-200, 5, 200], 8)
    array([-128,    5,  127], dtype=int8)
    """
    return _saturate(bits)(x)


@compiles_to(elementary.wrap)
def wrap(x: ArrayLike, bits: int) -> Any:
    """The low 2 to 63 bits of any 64-bit x, read as a signed word. Nothing is rounded.

    >>> wrap(2**23, 24)
    -8388608
    """
    return _wrap(bits)(x)


@compiles_to(elementary.saturating_add)
def saturating_add(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """sat(a + b), for any N-bit a and b. Nothing is rounded.

    >>> saturating_add(30000, 30000, bits=16)
    32767
    """
    return _add(bits)(a, b)


@compiles_to(elementary.saturating_sub)
def saturating_sub(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """sat(a - b), for any N-bit a and b. Nothing is rounded.

    >>> saturating_sub(0, -2**31)
    2147483647
    """
    return _sub(bits)(a, b)


@compiles_to(elementary.saturating_left_shift)
def saturating_left_shift(x: ArrayLike, exponent: ArrayLike, bits: int = 32) -> Any:
    """sat(x * 2**exponent), for any N-bit x and 0 <= exponent < N. Nothing is rounded.

    >>> saturating_left_shift(-3, 14, bits=16)
    -32768
    """
    return _left_shift(bits)(x, exponent)


@compiles_to(elementary.saturating_rounding_doubling_high_mul)
def saturating_rounding_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """sat(up(a * b / 2**(N - 1))), for any N-bit a and b: NEON's SQRDMULH.

    Ties go toward +infinity. It saturates only where both operands are the lowest value.

    >>> saturating_rounding_doubling_high_mul(-3, 2**30)  # -1.5
    -1
    """
    return _rounding_high_mul(bits)(a, b)


@compiles_to(elementary.saturating_doubling_high_mul)
def saturating_doubling_high_mul(a: ArrayLike, b: ArrayLike, bits: int = 32) -> Any:
    """sat(floor(a * b / 2**(N - 1))), for any N-bit a and b: NEON's SQDMULH. Ties, like all else, go down.

    >>> saturating_doubling_high_mul(-3, 2**30)  # -1.5
    -2
    """
    return _high_mul(bits)(a, b)


@compiles_to(elementary.rounding_divide_by_pot, elementary.ROUNDING_CODES)
def rounding_divide_by_pot(x: ArrayLike, exponent: ArrayLike, rounding: Rounding = "half_away") -> Any:
    """x / 2**exponent, for any 32-bit x and 0 <= exponent <= 31.

    `rounding` is half_away (ties away from zero), half_up (ties toward +infinity), half_even, floor or trunc.

    >>> rounding_divide_by_pot(-5, 1), rounding_divide_by_pot(-5, 1, "half_up")  # -2.5
    (-3, -2)
    """
    return _right_shift(rounding)(x, exponent)


@compiles_to(elementary.rounding_half_sum, elementary.ROUNDING_CODES)
def rounding_half_sum(a: ArrayLike, b: ArrayLike, rounding: Rounding = "half_away") -> Any:
    """(a + b) / 2, for any 32-bit a and b, with the roundings of `rounding_divide_by_pot`.

    gemmlowp's scalar code sends ties away from zero; its SSE4 and NEON code sends them up.

    >>> rounding_half_sum(-1, 0), rounding_half_sum(-1, 0, "half_up")
    (-1, 0)
    """
    return _half_sum(rounding)(a, b)


@compiles_to(rescaling.quantize_multiplier)
def quantize_multiplier(scale: ArrayLike, bits: int = 32) -> tuple[Any, Any]:
    """(multiplier, shift), worth multiplier * 2**(shift - (N - 1)), for any finite scale.

    With scale = f * 2**shift and 1/2 <= |f| < 1, the multiplier is away(f * 2**(N - 1)): ties go away from zero.
    2**(N - 1) is halved, with the next shift. Zero, and a shift below -31, give (0, 0).

    >>> quantize_multiplier(0.1), quantize_multiplier(0.1, bits=18)
    ((1717986918, -3), (104858, -3))
    """
    return _decompose(bits)(scale)


@compiles_to(rescaling.reduce_multiplier)
def reduce_multiplier(multiplier: ArrayLike) -> Any:
    """min(up(multiplier / 2**16), 32767), for 0 <= multiplier < 2**31. Ties go up, and the shift is kept.

    >>> reduce_multiplier(2**31 - 1)
    32767
    """
    return _reduce(multiplier)


@compiles_to(rescaling.multiply_by_quantized_multiplier, _RULE_CODES)
def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, rule: IntegerRule = "double"
) -> Any:
    """x * multiplier * 2**(shift - 31), for 32-bit x, 0 <= multiplier < 2**31 and -31 <= shift <= 30.

    With h = up(wrap32(x * 2**max(shift, 0)) * multiplier / 2**31) and R = max(-shift, 0), the rules and their ties are

        double      away(h / 2**R)
        double_up   up(h / 2**R)
        single      wrap32(up(x * multiplier / 2**(31 - shift)))
        reduced     wrap32(up(x * reduce_multiplier(multiplier) / 2**(15 - shift))), for 48-bit x and shift <= 7

    >>> [multiply_by_quantized_multiplier(-6, 2**30, -1, rule) for rule in ("double", "single")]  # -1.5
    [-2, -1]
    """
    return _rescale(rule)(x, multiplier, shift)


@compiles_to(functions.inverse_sqrt_multiplier)
def inverse_sqrt_multiplier(x: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, shift) with multiplier * 2**(shift - 31) near 1 / sqrt(x), for 0 <= x < 2**31.

    Five Newton steps, each product with ties up. The multiplier is not normalized. 0 and 1 give (2**31 - 1, 0).

    >>> inverse_sqrt_multiplier(100)
    (214748363, 0)
    """
    return _inverse_sqrt(x)


@compiles_to(functions.reciprocal)
def reciprocal(x: ArrayLike, integer_bits: ArrayLike) -> tuple[Any, Any]:
    """(multiplier, bits_over_unit) for 1 <= x < 2**31 with 0 to 31 integer bits.

    1 / (x * 2**(integer_bits - 31)) is near multiplier * 2**(-31 - bits_over_unit). Three Newton steps, each
    product with ties up. A power of two gives the multiplier 2**31 - 1.

    >>> reciprocal(2**20, 12)  # 1 / 2
    (2147483647, 1)
    """
    return _reciprocal(x, integer_bits)


@compiles_to(functions.exp_on_negative_values)
def exp_on_negative_values(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's exp(x / 2**(N - 1 - integer_bits)) with N - 1 fraction bits, for N-bit x <= 0.

    N is 4 or more. `integer_bits` is at most N - 4, and at most 6 up to 16 bits or 12 beyond. Products send ties up,
    and shifts away from zero.

    >>> exp_on_negative_values(-4096, 3, bits=16)  # exp(-1) is 12054.7
    12055
    """
    return _exp(bits)(x, integer_bits)


@compiles_to(functions.tanh)
def tanh(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's sign(x) * (1 - e) / (1 + e) with e = exp(-2|x|), for any N-bit x.

    Formats and ties are those of `exp_on_negative_values`. It is not monotonic:

    >>> tanh([0, 1, 2, 3, 4], 3, bits=16)
    array([ 0,  8, 24, 20, 36], dtype=int16)
    """
    return _tanh(bits)(x, integer_bits)


@compiles_to(functions.logistic)
def logistic(x: ArrayLike, integer_bits: ArrayLike, bits: int = 32) -> Any:
    """gemmlowp's 1 / (1 + exp(-x)), for any N-bit x. Formats and ties are those of `exp_on_negative_values`.

    The values at x and -x add up to one less than 2**(N - 1):

    >>> logistic(4096, 3, bits=16) + logistic(-4096, 3, bits=16)
    32767
    """
    return _logistic(bits)(x, integer_bits)


@compiles_to(tables.table_tanh)
def table_tanh(x: ArrayLike, scale: ArrayLike) -> Any:
    """TFLite's tanh(x * scale) in Q0.15, interpolated in 256 entries, for 16-bit x and float32 scale below 8/3.

    The scaled input sends ties up, and the result away from zero. Within 0.07% of 2**-12 or 2**-11, a scale counts
    as that power of two.

    >>> table_tanh([-32768, 0, 32767], 2**-11)
    array([-32767,      0,  32767], dtype=int16)
    """
    return _table_tanh(x, scale)


@compiles_to(tables.table_logistic)
def table_logistic(x: ArrayLike, scale: ArrayLike) -> Any:
    """TFLite's 1 / (1 + exp(-x * scale)) in Q0.15, from the table of `table_tanh` and with its domain.

    The scaled input sends ties up, and the result away from one half. Within 0.07% of 2**-12, a scale counts as that.

    >>> table_logistic(0, 2**-12)
    16384
    """
    return _table_logistic(x, scale)
