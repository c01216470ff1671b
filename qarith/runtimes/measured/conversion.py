"""QUANTIZE and DEQUANTIZE."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, Rescaling
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows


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
    # As on Arm: what int32 cannot hold becomes its nearest end, and NaN becomes 0. `saturates` then says whether
    # adding the zero point does so too, or wraps.
    conversion_saturates: bool = False


@dataclass(frozen=True)
class Dequantizing(Arithmetic):
    """DEQUANTIZE. `distributed` rounds code * scale and zero_point * scale apart; `fused` only the latter."""

    method: Literal["product", "distributed"] = "product"
    vector_method: Literal["distributed", "fused", None] = None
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
        EVERY_ARM: AS_BASE,
        "tflm_cmsis_nn": {"float32->int8|float32->int16": {"conversion_saturates": True}},
        "litert_ref_arm64|litert_opt_arm64": {_FROM_FLOAT: {"conversion_saturates": True}},
        "litert_xnnpack_arm64": {"float32->int8|float32->uint8": {"conversion_saturates": True}},
    },
    "dequantize": {
        "tflm": {"int8|uint8|int16": Dequantizing()},
        "litert_ref": {"int8|uint8": Dequantizing(), "int16": Dequantizing(accepts_zero_points=False)},
        "litert_opt": {"int8|uint8|int16": {"vector_method": "distributed", "lanes": 8}},
        "litert_xnnpack": {"int8|uint8": Dequantizing()},
        EVERY_ARM: AS_BASE,
        "litert_opt_arm64": {"int8|uint8|int16": {"vector_method": "fused"}},
    },
}
