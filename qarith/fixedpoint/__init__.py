"""Fixed-point primitives, on scalars, on arrays and inside `@numba.njit`.

Scalars give Python ints and arrays broadcast. In compiled code nothing is checked, results are int64, and string
options must be literals.
"""

from qarith.fixedpoint.primitives import (
    exp_on_negative_values,
    inverse_sqrt_multiplier,
    logistic,
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    reciprocal,
    reduce_multiplier,
    rounding_divide_by_pot,
    rounding_half_sum,
    saturate,
    saturating_add,
    saturating_doubling_high_mul,
    saturating_left_shift,
    saturating_rounding_doubling_high_mul,
    saturating_sub,
    table_logistic,
    table_tanh,
    tanh,
    wrap,
)

__all__ = [
    "exp_on_negative_values",
    "inverse_sqrt_multiplier",
    "logistic",
    "multiply_by_quantized_multiplier",
    "quantize_multiplier",
    "reciprocal",
    "reduce_multiplier",
    "rounding_divide_by_pot",
    "rounding_half_sum",
    "saturate",
    "saturating_add",
    "saturating_doubling_high_mul",
    "saturating_left_shift",
    "saturating_rounding_doubling_high_mul",
    "saturating_sub",
    "table_logistic",
    "table_tanh",
    "tanh",
    "wrap",
]
