"""Arithmetic on plain numbers, which have no scale: float32, the integers of shapes, and CAST."""

from dataclasses import dataclass
from typing import Literal

from qarith.runtimes.arithmetic import ACCEPTED, Arithmetic
from qarith.runtimes.limits import Outside
from qarith.runtimes.rows import ARM, AS_BASE, Rows, refuses


@dataclass(frozen=True)
class Activated(Arithmetic):
    """An operator with a fused activation. Even without one, `finite` clamps an infinity to the largest float32."""

    activation_option: Literal["honoured", "ignored", "finite"] = "honoured"


@dataclass(frozen=True)
class Casting(Arithmetic):
    """CAST from or to an integer type. A float beyond its range saturates, unless NaN is undefined: then both are."""

    nan: Literal["zero", "highest", "undefined"] = "zero"


_ELSEWHERE = {f"litert_opt|litert_xnnpack|{ARM}": AS_BASE}

ROWS: Rows = {
    "add|sub|mul|div": {
        "tflm|litert_ref": {"float32": Activated("finite"), "int32": Activated()},
        "litert_xnnpack": {"float32": Activated()},
    },
    "add|sub|mul": {"litert_ref": {"int64": Activated()}},
    "add": {"tflm": {"int32": Activated("ignored")}},
    "squared_difference": {"tflm|litert_ref": {"float32|int32": ACCEPTED}},
    "maximum|minimum": {
        "tflm": {"float32|int8|int16|int32|int64": ACCEPTED},
        "litert_ref": {"float32|int8|uint8|int16|int32|int64": ACCEPTED},
        **_ELSEWHERE,
    },
    "squared_difference|maximum|minimum": {"litert_xnnpack": {"float32": ACCEPTED}},
    "floor_div|floor_mod": {
        "tflm": {"float32": ACCEPTED},
        "litert_ref": {"float32|int8|int16|int32": ACCEPTED},
        **_ELSEWHERE,
    },
    "floor_mod": {"litert_ref": {"int64": ACCEPTED}},
    "cast": {
        "tflm": {"float32|bool": ACCEPTED, "int8|int16|int32|uint32": Casting()},
        "litert_ref": {
            "float32|float16|bool": ACCEPTED,
            "int8|uint8|int16|uint16|int32|uint32|int64": Casting("highest"),
        },
        **_ELSEWHERE,
        "tflm_cmsis_nn": {"int8|int16|int32|uint32": Casting("undefined")},
    },
}

LIMITS = [
    refuses(
        "tflm_cmsis_nn",
        "maximum|minimum",
        "int8",
        "CMSIS-NN reads the wrong values where an operand of shape [N, H, 1, 1] meets one with several columns",
        advice="Give that operand the other's width, or reshape both so that rows and columns change places.",
        column_meets_rows=True,
    ),
    refuses("tflm_cmsis_nn", "maximum|minimum", "*", "it aborts with more than four axes", rank=Outside(0, 4)),
    refuses("tflm_cmsis_nn", "cast", "bool", "that source of TFLM reads the type, but cannot write it", is_target=True),
]
