"""QUANTIZE and DEQUANTIZE."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, Rescaling
from qarith.runtimes.rows import Rows


@dataclass(frozen=True)
class Requantizing(Rescaling):
    """QUANTIZE between integer types. With `ratio_bits`, the ratio of the scales keeps only so many fraction bits."""

    ratio_bits: int = 0
    accepts_zero_points: bool = True


@dataclass(frozen=True)
class Quantizing(Arithmetic):
    """QUANTIZE from float32: a quotient with ties away, or a product by the reciprocal with ties to even."""

    method: Literal["divide_float32", "divide_float64", "reciprocal"] = "divide_float32"
    vector_method: Literal["reciprocal", None] = None
    lanes: int = 1
    # Otherwise NaN, and what int32 cannot hold, become the lowest int32 before the zero point is added.
    saturates: bool = False


@dataclass(frozen=True)
class Dequantizing(Arithmetic):
    """DEQUANTIZE. `distributed` rounds code * scale and zero_point * scale apart."""

    method: Literal["product", "distributed"] = "product"
    vector_method: Literal["distributed", None] = None
    lanes: int = 1
    accepts_zero_points: bool = True


_FROM_FLOAT = "float32->int8|float32->uint8|float32->int16"
_BETWEEN_8_BITS = "int8->int8|int8->uint8|uint8->int8|uint8->uint8"

ROWS: Rows = {
    "quantize": {
        "tflm": {
            "float32->int8|float32->int16": Quantizing(),
            "int8->int8|int8->uint8|int8->int16|int8->int32|uint8->int8": Requantizing(),
            "int16->int8|int16->int16|int16->int32|int32->int8|int32->int16": Requantizing(),
        },
        "litert_ref": {
            _FROM_FLOAT: Quantizing(),
            _BETWEEN_8_BITS: Requantizing(),
            "int8->int16|uint8->int16|int16->int8|int16->int32|int32->int8|int32->int16": Requantizing(),
            "int16->int16": Requantizing(accepts_zero_points=False),
        },
        "litert_opt": {
            _FROM_FLOAT: Quantizing("divide_float64", "reciprocal", lanes=8),
            _BETWEEN_8_BITS: {"vector_rule": "double_up", "lanes": 16},
        },
        "litert_xnnpack": {
            "float32->int8|float32->uint8": Quantizing("reciprocal", saturates=True),
            "int8->int8|uint8->uint8": Requantizing("single", scale_arithmetic="float32", ratio_bits=8),
        },
    },
    "dequantize": {
        "tflm": {"int8|uint8|int16": Dequantizing()},
        "litert_ref": {"int8|uint8": Dequantizing(), "int16": Dequantizing(accepts_zero_points=False)},
        "litert_opt": {"int8|uint8|int16": {"vector_method": "distributed", "lanes": 8}},
        "litert_xnnpack": {"int8|uint8": Dequantizing()},
    },
}
