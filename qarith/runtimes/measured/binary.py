"""ADD and MUL."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import Arithmetic, IntegerRule, Rescaling, Rule
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows, refuses

AddRule = Literal[IntegerRule, "double_floor", None]


@dataclass(frozen=True)
class Addition(Arithmetic):
    """ADD. `common_scale` rescales each operand and then the sum; `direct` rounds one weighted sum."""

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


@dataclass(frozen=True)
class Multiplication(Rescaling):
    # Vectors narrow the result to int16 before they clamp it, so that a large one wraps.
    narrows_vectors: bool = False
    same_shape_rule: Literal[Rule, None] = None


ROWS: Rows = {
    "add": {
        "tflm": {"int8|int16": Addition()},
        "litert_ref": {"int8|uint8": Addition(), "int16": Addition(shifts_powers_of_two=True)},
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
        "litert_xnnpack": {"int8|uint8": Addition("direct")},
    },
    "mul": {
        "tflm": {"int8|int16": Multiplication()},
        "litert_ref": {"int8|uint8|int16": Multiplication()},
        "litert_opt": {"int8": {"lanes": 16, "narrows_vectors": True}, "uint8": {"lanes": 8, "narrows_vectors": True}},
        "litert_xnnpack": {"int8|uint8": Multiplication("float32", scale_arithmetic="float32")},
        "litert_xnnpack_arm64": {"int8|uint8": {"rule": "single"}},
    },
    "add|mul": {EVERY_ARM: AS_BASE, "tflm_cmsis_nn_single": {"int8|int16": {"same_shape_rule": "single"}}},
}

LIMITS = [
    refuses(
        "litert_xnnpack",
        "mul",
        "int8|uint8",
        "the delegate turns a tensor times itself into a square, which qarith lacks",
        square=True,
    ),
]
