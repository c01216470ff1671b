"""The integer LSTM's layer normalization."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, IntegerRule
from qarith.runtimes.rows import AS_BASE, Rows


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


ROWS: Rows = {
    "qlstm_layer_norm": {
        "tflm": {"int16": LayerNorm()},
        "litert_ref": {"int16": LayerNorm(exact_vector_products=True)},
        "litert_opt|litert_xnnpack": AS_BASE,
        "acl_ref": {"int16": LayerNorm(product_rounding="half_up", variance_guard=False, flushes_tiny_scale=False)},
        "acl": {"int16": {"exact_vector_products": True, "wrapping_vector_squares": True, "lanes": 8}},
    },
}
