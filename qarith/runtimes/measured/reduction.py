"""Reductions over axes."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import ARM, ARM64, AS_BASE, Rows, declines, refuses


@dataclass(frozen=True)
class Summing(Arithmetic):
    """From a 32-bit sum of codes to the output. `float32_even` rounds after it adds the output's zero point, and
    `float32_away` before."""

    method: Literal["integer", "float32_even", "float32_away"] = "integer"
    rule: IntegerRule = "double"
    fuses_multiply_add: bool = False
    # Otherwise a float beyond int32 becomes the lowest int32, whatever its sign.
    saturates: bool = True


@dataclass(frozen=True)
class Averaging(Summing):
    # Over an image's rows and columns with keep_dims, raw codes are summed and the zero point is rescaled by itself.
    rescales_image_zero_point: bool = False
    # The rule there for whole vectors of `lanes` channels.
    vector_rule: Literal[IntegerRule, None] = None
    lanes: int = 1


ROWS: Rows = {
    "mean": {
        "tflm": {"int8|int16": Averaging(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16": Averaging(), "float32": ACCEPTED},
        "litert_opt": {"int8|uint8": {"rescales_image_zero_point": True, "vector_rule": "double_up", "lanes": 16}},
        "litert_xnnpack": {"int8|uint8": Averaging("float32_even"), "float32": ACCEPTED},
        ARM: AS_BASE,
        "litert_xnnpack_arm64": {"int8|uint8": {"fuses_multiply_add": True}},
    },
    "sum": {
        "tflm": {"int8|int16": Summing(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16": Summing(), "int32|float32": ACCEPTED},
        "litert_opt": {"int8|uint8|int16": {"method": "float32_away", "saturates": False}},
        "litert_xnnpack": {"int8|uint8": Summing("float32_even"), "float32": ACCEPTED},
        ARM: AS_BASE,
        "litert_opt_arm64": {"int8|uint8|int16": {"fuses_multiply_add": True, "saturates": True}},
        "litert_xnnpack_arm64": {"int8|uint8": {"fuses_multiply_add": True}},
    },
    "reduce_max|reduce_min": {
        "tflm": {"int8|float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int16|int32|float32": ACCEPTED},
        "litert_opt": AS_BASE,
        "litert_xnnpack": {"int8|uint8|float32": ACCEPTED},
        ARM: AS_BASE,
    },
    "reduce_prod": {"litert_ref": {"int32|float32": ACCEPTED}, f"litert_opt|litert_xnnpack|{ARM64}": AS_BASE},
    "arg_max|arg_min": {
        "tflm": {"int8|float32": ACCEPTED},
        "litert_ref": {"int8|uint8|int32|float32": ACCEPTED},
        f"litert_opt|litert_xnnpack|{ARM}": AS_BASE,
    },
}

_EXTREMES = "reduce_max|reduce_min"
_DELEGATED = f"mean|sum|{_EXTREMES}"

LIMITS = [
    declines("litert_xnnpack", _DELEGATED, "*", "the axes are not constant", computed_indices=True),
    refuses("tflm|litert_ref", f"{_DELEGATED}|reduce_prod", "*", "the axes must be int32", int64_indices=True),
    declines("litert_xnnpack", _DELEGATED, "*", "the axes are not int32", int64_indices=True),
    declines("litert_xnnpack", _DELEGATED, "*", "it takes one to six axes", listed_axes=Outside(1, 6)),
    refuses("litert_xnnpack", _DELEGATED, "*", "the delegate fails above rank 6", input_rank=Outside(0, 6)),
    refuses("tflm", "mean", "float32", "a list of more than four axes overruns a buffer", listed_axes=Outside(0, 4)),
    refuses("litert_ref", _DELEGATED, "int16", "its zero points must be 0", has_zero_point=True),
    refuses("tflm|litert_ref", _EXTREMES, "*", "the output must be quantized as the input is", requantizes=True),
    refuses("tflm", "arg_max|arg_min", "*", "the output must be int32", output_type="int64"),
    refuses("tflm", "arg_max|arg_min", "*", "the axis must be int32", int64_indices=True),
]
