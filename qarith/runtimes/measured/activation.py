"""LOGISTIC and TANH."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule, Treatment
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows


@dataclass(frozen=True)
class Activation8(Arithmetic):
    """8-bit LOGISTIC and TANH: gemmlowp's 32-bit functions, or float32 with ties away or to even."""

    method: Literal["fixed_point", "float32_away", "float32_even"] = "fixed_point"
    rule: IntegerRule = "double"
    # An output scale, or zero point, other than the one that converters write.
    unusual_output: Treatment = "honoured"
    unusual_zero_point: Treatment = "honoured"


@dataclass(frozen=True)
class Activation16(Arithmetic):
    """int16 LOGISTIC and TANH: TFLite's table, or gemmlowp's polynomial at the scales that suit it."""

    polynomial_at_powers_of_two: bool = False
    # Otherwise an output scale may be a little off.
    exact_output_scale: bool = False


ROWS: Rows = {
    "logistic|tanh": {
        "tflm": {
            "int8": Activation8(unusual_output="ignored", unusual_zero_point="ignored"),
            "int16": Activation16(),
            "float32": ACCEPTED,
        },
        "litert_ref": {"int8|uint8": Activation8("float32_away"), "int16": Activation16(), "float32": ACCEPTED},
        "litert_opt": {"int16": {"polynomial_at_powers_of_two": True}},
        "litert_xnnpack": {"int8|uint8": Activation8("float32_even"), "float32": ACCEPTED},
        EVERY_ARM: AS_BASE,
    },
    "logistic": {
        "tflm": {"int8": {"unusual_zero_point": "refused"}},
        "litert_ref": {"int8|uint8": {"unusual_output": "refused"}, "int16": {"exact_output_scale": True}},
    },
}
