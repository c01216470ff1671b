"""Reductions over axes."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import ARM, AS_BASE, Rows, declines, refuses


@dataclass(frozen=True)
class Summing(Arithmetic):
    """From a 32-bit sum of codes to the output. `float32_even` rounds after it adds the output's zero point."""

    method: Literal["integer", "float32_even"] = "integer"
    rule: IntegerRule = "double"
    fuses_multiply_add: bool = False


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
        "tflm_cmsis_nn": {"float32": None},
        "litert_xnnpack_arm64": {"int8|uint8": {"fuses_multiply_add": True}},
    },
}

_OVER_AXES = "mean"

LIMITS = [
    declines("litert_xnnpack", _OVER_AXES, "*", "it takes one to six axes", listed_axes=Outside(1, 6)),
    refuses("litert_xnnpack", _OVER_AXES, "*", "the delegate fails above rank 6", input_rank=Outside(0, 6)),
    refuses("litert_ref", _OVER_AXES, "int16", "its zero points must be 0", has_zero_point=True),
]
