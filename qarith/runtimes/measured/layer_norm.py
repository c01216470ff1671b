"""The integer LSTM's layer normalization."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, IntegerRule
from qarith.runtimes.rows import ARM64, AS_BASE, Rows


@dataclass(frozen=True)
class LayerNorm(Arithmetic):
    rule: IntegerRule = "double"
    product_rounding: Literal["half_away", "half_up"] = "half_away"
    # z * weight + bias wraps at 32 bits, except in whole vectors of `lanes` columns if they are exact.
    exact_vector_products: bool = False
    # In whole vectors, each four squares are summed in 32 bits.
    wrapping_vector_squares: bool = False
    lanes: int = 1
    variance_guard: bool = True
    flushes_tiny_scale: bool = True
    # Whole vectors take this rule, and round the product with ties up.
    vector_rule: Literal[IntegerRule, None] = None
    # The squares are summed in vectors of half as many lanes.
    half_vector_squares: bool = False


ROWS: Rows = {
    "qlstm_layer_norm": {
        "tflm": {"int16": LayerNorm()},
        "litert_ref": {"int16": LayerNorm(exact_vector_products=True)},
        "litert_opt|litert_xnnpack": AS_BASE,
        f"{ARM64}|litert_xnnpack_arm64_a53": AS_BASE,
        "litert_ref_arm64|litert_opt_arm64": {
            "int16": {
                "wrapping_vector_squares": True,
                "half_vector_squares": True,
                "vector_rule": "double_up",
                "lanes": 16,
            }
        },
        "acl_ref": {"int16": LayerNorm(product_rounding="half_up", variance_guard=False, flushes_tiny_scale=False)},
        "acl": {"int16": {"exact_vector_products": True, "wrapping_vector_squares": True, "lanes": 8}},
    },
}
