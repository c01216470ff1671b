"""SOFTMAX."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic, IntegerRule
from qarith.runtimes.rows import AS_BASE, EVERY_ARM, Rows


@dataclass(frozen=True)
class Softmax(Arithmetic):
    method: Literal["fixed_point", "float32", "integer_sum", "table"] = "fixed_point"
    rule: IntegerRule = "double"
    table_arithmetic: Literal["float64", "float32"] = "float64"
    exact_output_scale: bool = False
    # Otherwise the method `table` wraps a result of 32768.
    clamps_output: bool = True


_FROM_8_BITS = "int8->int8|int8->int16|uint8->uint8|uint8->int16"

ROWS: Rows = {
    "softmax": {
        "tflm": {
            "int8->int8": Softmax(exact_output_scale=True),
            "int8->int16": Softmax(),
            "int16->int16": Softmax("table", table_arithmetic="float32"),
            "float32": ACCEPTED,
        },
        "litert_ref": {_FROM_8_BITS: Softmax(), "int16->int16": Softmax("table"), "float32": ACCEPTED},
        "litert_opt": {_FROM_8_BITS: {"method": "float32"}},
        "litert_xnnpack": {"float32": ACCEPTED},
        EVERY_ARM: AS_BASE,
        "tflm_cmsis_nn": {"int16->int16": {"clamps_output": False}},
        "tflm_cmsis_nn_single": {"int16->int16": {"rule": "single"}},
        "litert_opt_arm64": {"int8->int8|uint8->uint8": Softmax("integer_sum")},
    },
}
