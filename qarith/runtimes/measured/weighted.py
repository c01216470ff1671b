"""FULLY_CONNECTED, CONV_2D and DEPTHWISE_CONV_2D."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, Rescaling, ScaleArithmetic, Treatment
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import Rows, declines, refuses

WIDE = "int16, int64 bias"


@dataclass(frozen=True)
class Weighted(Rescaling):
    """FULLY_CONNECTED and the convolutions."""

    # What becomes of a zero point on int8 weights.
    weight_zero_point: Treatment = "refused"
    # Otherwise a multiplier of 256 or more is refused.
    large_multipliers: bool = True


@dataclass(frozen=True)
class WideRescaling(Arithmetic):
    """From a 64-bit accumulator to the output."""

    rule: Literal["reduced", "float64"] = "reduced"
    scale_arithmetic: ScaleArithmetic = "float64"
    # Otherwise a call with no bias takes the 32-bit accumulator.
    without_bias: bool = True


_UNCENTRED = Weighted(weight_zero_point="ignored")
_FLOAT32 = Weighted("float32", scale_arithmetic="float32", large_multipliers=False)

ROWS: Rows = {
    "fully_connected": {
        "tflm": {
            "int8": Weighted(weight_zero_point="honoured"),
            "int16": Weighted(),
            WIDE: WideRescaling(),
            "float32": ACCEPTED,
        },
        "litert_ref": {
            "int8": Weighted("float64", weight_zero_point="honoured"),
            "uint8|int16": Weighted("float64"),
            WIDE: WideRescaling("float64"),
            "float32": ACCEPTED,
        },
        "litert_opt": {"int8|uint8|int16": {"rule": "double_up"}, WIDE: {"without_bias": False}},
        "litert_xnnpack": {"int8|uint8": _FLOAT32, "float32": ACCEPTED},
    },
    "conv_2d": {
        "tflm": {"int8": _UNCENTRED, "int16": Weighted(), WIDE: WideRescaling()},
        "litert_ref": {"int8|uint8|int16": Weighted(), WIDE: WideRescaling()},
        "litert_opt": {"int8|uint8|int16": {"rule": "double_up"}},
        "litert_xnnpack": {"int8|uint8": _FLOAT32},
    },
    "depthwise_conv_2d": {
        "tflm": {"int8": _UNCENTRED, WIDE: WideRescaling()},
        "litert_ref": {"int8": _UNCENTRED, "uint8": Weighted(), WIDE: WideRescaling()},
        "litert_opt": {"int8": {"vector_rule": "double_up", "lanes": 8}},
        "litert_xnnpack": {"int8|uint8": _FLOAT32},
    },
}

_ALL = "fully_connected|conv_2d|depthwise_conv_2d"
LIMITS = [
    refuses(
        "tflm|litert_ref", _ALL, "*", "the bias's scale is not the input's times the weights'", wrong_bias_scale=True
    ),
    declines("litert_xnnpack", _ALL, "*", "the weights or the bias are not constants", computed_weights=True),
    declines("litert_xnnpack", _ALL, "*", "the bias has no scale", unscaled_bias=True),
    declines("litert_xnnpack", "fully_connected", "int8", "the weights have a zero point", weight_zero_point=True),
    declines(
        "litert_xnnpack",
        "depthwise_conv_2d",
        "*",
        "depth_multiplier does not divide the weights' channels",
        invalid_depth_multiplier=True,
    ),
    refuses(
        "litert_xnnpack",
        "depthwise_conv_2d",
        "*",
        "the delegate fails on a depth_multiplier that does not fit the weights",
        wrong_depth_multiplier=True,
    ),
    refuses(
        "litert_xnnpack",
        "fully_connected",
        "*",
        "the delegate fails on an input of rank above 6",
        input_rank=Outside(0, 6),
    ),
]
