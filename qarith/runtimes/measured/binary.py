"""Sums, differences, products and quotients of codes."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, IntegerRule, Rescaling, Rule
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import ARM, ARM64, AS_BASE, EVERY_ARM, Rows, declines, refuses

AddRule = Literal[IntegerRule, "double_floor", None]


@dataclass(frozen=True)
class Addition(Arithmetic):
    """ADD, SUB and SQUARED_DIFFERENCE.

    `common_scale` rescales each operand and then the result; `direct` rounds one weighted sum.
    """

    method: Literal["common_scale", "direct"] = "common_scale"
    rule: IntegerRule = "double"
    # The operands' rule in whole vectors, where both operands vary along the innermost run.
    vector_rule: AddRule = None
    lanes: int = 1
    vectors_when_broadcast: bool = False
    # The same, where one operand is constant along that run.
    splat_rule: AddRule = None
    splat_lanes: int = 1
    # With pot_scale_int16 and power-of-two scales, one operand is shifted and nothing is multiplied.
    shifts_powers_of_two: bool = False
    narrows_vectors: bool = False
    # In place of `rule`, where neither operand is broadcast.
    same_shape_rule: Literal[IntegerRule, None] = None
    scale_arithmetic: Literal["float64", "float32"] = "float64"


@dataclass(frozen=True)
class Multiplication(Rescaling):
    # Vectors narrow the result to int16 before they clamp it, so that a large one wraps.
    narrows_vectors: bool = False
    same_shape_rule: Literal[Rule, None] = None
    # A tensor times itself becomes a table of squares in float32, whose zero point may be added in a fused operation.
    squares: Literal["float32", "fused", None] = None


@dataclass(frozen=True)
class Division(Arithmetic):
    scale_arithmetic: Literal["float64", "float32"] = "float64"
    # How the processor takes the last shift, where that is 32 places or more. Otherwise such a quotient is refused.
    counts_modulo_32: bool = True


ROWS: Rows = {
    "add|sub": {
        "tflm": {"int8|int16": Addition()},
        "litert_ref": {"int8|uint8": Addition(), "int16": Addition(shifts_powers_of_two=True)},
        "litert_xnnpack": {"int8|uint8": Addition("direct")},
    },
    "add": {
        "litert_opt": {
            "int8|int16": {"vector_rule": "single", "lanes": 16},
            "uint8": {"vector_rule": "double_floor", "lanes": 8},
            "int8|uint8": {
                "vectors_when_broadcast": True,
                "splat_rule": "double_floor",
                "splat_lanes": 8,
                "narrows_vectors": True,
            },
        },
    },
    # The source of TFLM that CMSIS-NN was built with is older than the wheel, and divides these scales in float32.
    "sub": {f"litert_opt|{ARM64}": AS_BASE, "tflm_cmsis_nn": {"int8|int16": {"scale_arithmetic": "float32"}}},
    "div": {
        "tflm": {"int8": Division()},
        "litert_ref": {"int8|uint8|int16": Division()},
        "tflm_cmsis_nn": {"int8": Division("float32", counts_modulo_32=False)},
        f"litert_opt|{ARM64}": AS_BASE,
    },
    "squared_difference": {
        "tflm": {"int8|int16": Addition()},
        "litert_ref": {"int8": Addition()},
        f"litert_opt|{ARM}": AS_BASE,
    },
    "mul": {
        "tflm": {"int8|int16": Multiplication()},
        "litert_ref": {"int8|uint8|int16": Multiplication()},
        "litert_opt": {"int8": {"lanes": 16, "narrows_vectors": True}, "uint8": {"lanes": 8, "narrows_vectors": True}},
        "litert_xnnpack": {"int8|uint8": Multiplication("float32", scale_arithmetic="float32", squares="float32")},
        "litert_xnnpack_arm64": {"int8|uint8": {"rule": "single", "squares": "fused"}},
    },
    "add|mul": {EVERY_ARM: AS_BASE, "tflm_cmsis_nn_single": {"int8|int16": {"same_shape_rule": "single"}}},
}

_LITERT = "litert_ref|litert_xnnpack"
_ENLARGES = "the output's scale is so far below the inputs' that it aborts, or shifts by a negative count"
LIMITS = [
    declines(
        "litert_xnnpack", "sub", "*", "a ratio of the scales is out of its range", ratio=Outside(2**-10, 256 - 2**-16)
    ),
    refuses(f"tflm|{_LITERT}", "add|sub", "*", _ENLARGES, enlarges=True),
    refuses(_LITERT, "squared_difference", "*", _ENLARGES, enlarges=True),
    refuses(
        _LITERT,
        "add",
        "int16",
        "with pot_scale_int16 and power-of-two scales, it aborts on a broadcast",
        shifts_a_broadcast=True,
    ),
    refuses("tflm", "sub|mul|div|prelu", "*", "it gives garbage with eight axes", rank=Outside(0, 7)),
    refuses("tflm", "add", "float32|int32", "it aborts with eight axes", rank=Outside(0, 7)),
]
