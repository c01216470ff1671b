"""LOG_SOFTMAX and L2_NORMALIZATION."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import ARM, AS_BASE, Rows, refuses


@dataclass(frozen=True)
class LogSoftmax(Arithmetic):
    method: Literal["fixed_point", "float32"] = "fixed_point"
    rule: IntegerRule = "double"
    fuses_multiply_add: bool = False


@dataclass(frozen=True)
class L2Normalizing(Arithmetic):
    rule: IntegerRule = "double"
    # The output has 128 steps to the unit. That factor goes into each code, or else into the multiplier's shift.
    scales_codes_first: bool = False


ROWS: Rows = {
    "log_softmax": {
        "tflm": {"int8": LogSoftmax(), "float32": ACCEPTED},
        "litert_ref": {"int8|uint8": LogSoftmax(), "float32": ACCEPTED},
        "litert_opt": {"int8|uint8": {"method": "float32"}},
        f"litert_xnnpack|{ARM}": AS_BASE,
        "litert_opt_arm64": {"int8|uint8": {"fuses_multiply_add": True}},
    },
    "l2_normalization": {
        "tflm": {"int8": L2Normalizing(), "float32": ACCEPTED},
        "litert_ref": {"int8": L2Normalizing(), "uint8": L2Normalizing(scales_codes_first=True), "float32": ACCEPTED},
        f"litert_opt|litert_xnnpack|{ARM}": AS_BASE,
    },
}

_LOG_OUTPUT = "the output must have scale 1/16, with the highest code for its zero point"
_UNIT_OUTPUT = "the output must have scale 1/128, with the middle code for its zero point"

LIMITS = [
    refuses("tflm|litert_ref", "log_softmax", "*", _LOG_OUTPUT, unusual_output=True),
    refuses("litert_ref", "l2_normalization", "*", _UNIT_OUTPUT, unusual_output=True),
    refuses("tflm", "l2_normalization", "*", "it takes at most four axes", rank=Outside(0, 4)),
]
