"""The functions that steps may call, besides Python's abs, min, max, sum and range."""

from typing import NamedTuple


class Function(NamedTuple):
    """One without a `body` is defined by its `meaning` alone."""

    parameters: str
    meaning: str
    body: str | None = None


FUNCTIONS = {
    "wrap": Function("v, bits", "the low bits, signed", "(v + 2**(bits - 1)) % 2**bits - 2**(bits - 1)"),
    "in_16_bits": Function(
        "v, m, n",
        "v * m * 2**(n - 15), with the shift first",
        "shift_up(saturate(v << n if n >= 0 else shift_up(v, -n), 16) * m, 15) "
        "if m < 2**15 else in_16_bits(v, 2**14, n + 1)",
    ),
    "saturate": Function("v, bits", "the nearest signed value", "clamp(v, -2**(bits - 1), 2**(bits - 1) - 1)"),
    "clamp": Function("v, low, high", "within both ends", "min(max(v, low), high)"),
    "high_mul": Function("a, b", "the product of two Q0.31 values, ties up", "(a * b + 2**30) >> 31"),
    "shift_away": Function("v, n", "v / 2**n, ties away from zero", "shift_up(v, n) if v >= 0 else -shift_up(-v, n)"),
    "shift_up": Function("v, n", "v / 2**n, ties up", "(v + (1 << n >> 1)) >> n"),
    "shift_down": Function("v, n", "v / 2**n, rounded down", "v >> n"),
    "divide": Function("a, b", "a / b toward zero, as in C", "a // b if (a >= 0) == (b > 0) else -(-a // b)"),
    "saturating_sum": Function("start, terms, bits", "saturated at the start, and after each term in turn"),
    "bit_length": Function("v", "the position of the highest bit that is set, counted from 1"),
    "product": Function("values", "the product of them all"),
    "ln": Function("v", "the natural logarithm"),
    "float32": Function("v", "the nearest float32; all other real arithmetic is float64"),
    "fused": Function("a, b, c", "a * b + c in float32, rounded once"),
    "round_away": Function("v", "the nearest integer, ties away from zero"),
    "round_even": Function("v", "the nearest integer, ties to even"),
    "truncate": Function("v", "the nearest integer toward zero"),
    "inverse": Function("v", "the multiplier of qarith.reference.reciprocal(v, 31), by Newton's method"),
    "tanh": Function("v, integer_bits, bits", "gemmlowp's polynomial: qarith.reference.tanh"),
    "logistic": Function("v, integer_bits, bits", "gemmlowp's polynomial: qarith.reference.logistic"),
}
