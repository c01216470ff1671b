"""Functions of one value, other than LOGISTIC and TANH; and PRELU, which is LEAKY_RELU with a tensor of slopes."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule, ScaleArithmetic
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import ARM64, AS_BASE, Rows, declines, refuses


@dataclass(frozen=True)
class FixedPointFunction(Arithmetic):
    """A function of one code that ends in a multiplier."""

    rule: IntegerRule = "double"
    scale_arithmetic: ScaleArithmetic = "float64"


@dataclass(frozen=True)
class Clamping(FixedPointFunction):
    """RELU and its bounded kinds."""

    # Otherwise the input's codes are clamped as they are, and the output's scale and zero point play no part.
    rescales: bool = True


@dataclass(frozen=True)
class Leaking(FixedPointFunction):
    """LEAKY_RELU. With `ratio_bits`, each slope keeps only so many fraction bits."""

    ratio_bits: int = 0
    # Otherwise a negative alpha is applied by its magnitude, and the rounded result is negated.
    signed_multiplier: bool = False


@dataclass(frozen=True)
class HardSwishing(Arithmetic):
    """HARD_SWISH, in 16-bit fixed point. Whole vectors of `lanes` values may round their shifts otherwise."""

    scale_arithmetic: Literal["float64", "float32"] = "float64"
    vector_rounding: Literal["half_up", None] = None
    lanes: int = 1


@dataclass(frozen=True)
class Sampling(Arithmetic):
    """A function in float32: at every code, or for `interpolated` at 513 points with straight lines between them."""

    method: Literal["float32_away", "float32_even", "truncated", "interpolated"] = "float32_away"
    # The compiler has fused each a * b + c, which then rounds once.
    fused: bool = False


@dataclass(frozen=True)
class EluSampling(Sampling):
    # Otherwise exp(x) is rounded to float32 before 1 is taken from it.
    has_expm1: bool = True


_LITERT = "litert_ref|litert_xnnpack"
_INTERPOLATED = Sampling("interpolated")
# The source of TFLM that CMSIS-NN was built with is older than the wheel, and divides scales in float32.
_OLDER_SOURCE = {"scale_arithmetic": "float32"}
_AS_REFERENCE = {f"litert_opt|{ARM64}": AS_BASE, "litert_xnnpack": {"float32": ACCEPTED}}

ROWS: Rows = {
    "relu|relu6": {
        "tflm": {"int8|int16": Clamping(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16": Clamping(), "float32": ACCEPTED},
        **_AS_REFERENCE,
    },
    "relu": {"tflm_cmsis_nn": {"int8|int16": _OLDER_SOURCE}},
    "relu6": {"tflm": {"int8|int16": {"rescales": False}}, "tflm_cmsis_nn": AS_BASE},
    "relu_n1_to_1|relu_0_to_1": {"litert_ref": {"int8|uint8": Clamping(), "float32": ACCEPTED}, **_AS_REFERENCE},
    "leaky_relu": {
        "tflm": {"int8|int16": Leaking(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16": Leaking(), "float32": ACCEPTED},
        "litert_opt": {"int16": {"signed_multiplier": True}},
        "litert_xnnpack": {
            "int8|uint8": Leaking("single", "float32", ratio_bits=8, signed_multiplier=True),
            "float32": ACCEPTED,
        },
        "tflm_cmsis_nn": {"int8|int16": _OLDER_SOURCE},
        ARM64: AS_BASE,
    },
    "prelu": {
        "tflm": {"int8|int16": FixedPointFunction(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16": FixedPointFunction(), "float32": ACCEPTED},
        "tflm_cmsis_nn": AS_BASE,
        **_AS_REFERENCE,
    },
    "abs|rsqrt": {
        "tflm|litert_ref": {"int8|int16": FixedPointFunction(), "float32": ACCEPTED},
        "tflm_cmsis_nn": {"int8|int16": _OLDER_SOURCE},
        **_AS_REFERENCE,
    },
    "abs": {"litert_ref": {"int32": ACCEPTED}},
    "rsqrt": {"litert_ref": {"int16": _INTERPOLATED}, "litert_ref_arm64|litert_opt_arm64": {"int16": {"fused": True}}},
    "hard_swish": {
        "tflm": {"int8": HardSwishing(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8": HardSwishing("float32"), "float32": ACCEPTED},
        "tflm_cmsis_nn": {"int8": _OLDER_SOURCE},
        "litert_opt_arm64": {"int8|uint8": {"vector_rounding": "half_up", "lanes": 8}},
        **_AS_REFERENCE,
    },
    "elu": {
        "tflm": {"int8": EluSampling(has_expm1=False), "float32": ACCEPTED},
        "litert_ref": {"int8": EluSampling(), "float32": ACCEPTED},
        "litert_xnnpack": {"int8": EluSampling("float32_even"), "float32": ACCEPTED},
        "litert_opt|tflm_cmsis_nn|litert_ref_arm64|litert_opt_arm64": AS_BASE,
        "litert_xnnpack_arm64": {"int8": {"fused": True}},
    },
    "gelu|exp|log": {
        "litert_ref": {"int8": Sampling(), "int16": _INTERPOLATED, "float32": ACCEPTED},
        "litert_ref_arm64|litert_opt_arm64": {"int16": {"fused": True}},
        **_AS_REFERENCE,
    },
    "gelu": {"litert_ref": {"uint8": Sampling()}, "litert_ref_arm64|litert_opt_arm64": {"int8|uint8": {"fused": True}}},
    "exp|log|sqrt|square|neg": {"tflm": {"float32": ACCEPTED}, "tflm_cmsis_nn": AS_BASE},
    "sqrt|square|neg": {"litert_ref": {"float32": ACCEPTED}, **_AS_REFERENCE},
    "sqrt": {"litert_ref": {"int8|int16": Sampling("truncated")}},
    "neg": {"litert_ref": {"int8|int16|int32|int64": ACCEPTED}},
}

_SLOPE = "a slope is out of its range"
_BEYOND_INT32 = "it is undefined for results of 2**31 output steps"
LIMITS = [
    declines("litert_xnnpack", "leaky_relu", "int8|uint8", _SLOPE, slope_sizes=Outside(2**-8, 128)),
    declines("litert_xnnpack", "leaky_relu", "int8|uint8", _SLOPE, negative_slope=Outside(2**-8 - 128, 128)),
    refuses("tflm", "elu", "int8", _BEYOND_INT32, steps=Outside(0, 2**31 - 2**10)),
    refuses(_LITERT, "sqrt", "*", _BEYOND_INT32, steps=Outside(0, 2**31 - 2**10)),
    refuses("tflm", "prelu", "float32", "it aborts with more than four axes", rank=Outside(0, 4)),
    refuses(_LITERT, "prelu", "*", "alpha must broadcast to the input's shape", alpha_enlarges=True),
]
