"""The readable specification: whole-array NumPy float64, with no Numba and no arithmetic from `fixedpoint`.

Each public function is the twin of its namesake in `qarith.fixedpoint`.
"""

from qarith.reference.primitives import (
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
